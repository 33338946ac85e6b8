"""The package in host/python."""

import os
import re
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

import hone as package
from harness import HONE, ROOT, SMALL, wait_until
from models import built, node, port, save

QUICK = {"threads": 1, "repeat": 1, "min_repeat_ms": 0}
WEIGHTS = np.arange(12, dtype=np.float32).reshape(4, 3)
X = np.arange(8, dtype=np.float32).reshape(2, 4)


@pytest.fixture
def inside(hone, monkeypatch):
    """This process works in the test's folder, with its keys."""
    hone.environment |= {"HONE": str(HONE), "PYTHONPATH": str(ROOT / "host/python")}
    for name in ("HONE", "HONE_HOME", "HONE_IGNORE_LOAD"):
        monkeypatch.setenv(name, hone.environment[name])
    monkeypatch.chdir(hone.folder)
    return hone


def product(folder, rows=2, weights=WEIGHTS, name="net.onnx"):
    return save(folder / name, [node("MatMul", ["x", "w"], ["y"])], [port("x", [rows, 4])], [port("y")], {"w": weights})


def test_from_tuning_to_a_result(inside, capsys):
    model = product(inside.folder, "rows", name="-my net's.onnx").name
    flags = {"shape": {"rows": range(1, 6)}, "log": inside.folder / "my log"}
    results = package.tune(model, trials=2, retry_failed=True, tracker=None, **flags, **QUICK)
    assert results and all(result["trials"] == 2 for result in results) and "new trials" in capsys.readouterr().err
    assert {result["task"] for result in package.best("my log")} == {result["task"] for result in results}
    layers = package.build(model, "out", quiet=True, **flags)
    assert {layer["state"] for layer in layers} == {"tuned"} and not capsys.readouterr().err
    assert np.array_equal(package.load("out").run(X)[0], X @ WEIGHTS)
    assert package.report("my log").read_text().startswith("<!doctype")
    assert package.tasks(model, shape={"x": (3, 4)})[0]["task"] == "dense:m=3,n=3,k=4"


def test_a_failure_raises_hones_own_words(inside, monkeypatch):
    with pytest.raises(package.Error, match=r"^unknown flag '--trails'; did you mean --trials N\?\nexample") as caught:
        package.tune(SMALL, trails=3)
    assert caught.value.status == 2
    with pytest.raises(package.Error, match="there is no libNAME.so"):
        package.load("nowhere")
    monkeypatch.setenv("HONE", "/no/hone")
    with pytest.raises(package.Error, match="cannot find the command '/no/hone'"):
        package.tasks(SMALL)


def test_ctrl_c_in_a_notebook_stops_the_search_and_keeps_its_trials(inside):
    script = "import signal, sys, hone\nsignal.signal(signal.SIGINT, signal.default_int_handler)\n"
    script += f"sys.modules['ipykernel'] = sys\nhone.tune({SMALL!r}, time='5m', threads=1)"
    with open(inside.folder / "shown", "wb") as shown:
        process = inside.spawn([sys.executable, "-c", script], stderr=shown)
    wait_until(lambda: b" left\r" in (inside.folder / "shown").read_bytes())
    process.send_signal(signal.SIGINT)
    process.wait(30)
    said = (inside.folder / "shown").read_bytes()
    assert b"the same command resumes" in said and said.endswith(b"KeyboardInterrupt\n") and b"\x1b" not in said
    assert inside.trials() and not inside.processes()


def test_any_memory_order_will_do_but_no_other_shape_or_type(hone):
    net = built(hone, product(hone.folder))
    unaligned = np.frombuffer(b"." + X.tobytes(), np.float32, offset=1).reshape(X.shape)
    for x in (X, np.asfortranarray(X), np.repeat(X, 2, 1)[:, ::2], X.astype(">f4"), unaligned, X.tolist(), {"x": X}):
        assert np.array_equal(net.run(x)[0], X @ WEIGHTS)
    assert not np.shares_memory(net.run(X)[0], net.run(X)[0])
    for x, error, words in (
        (X.astype(np.float64), TypeError, "must be float32, not float64"),
        (X.T, ValueError, r"must have the shape \(2, 4\), not \(4, 2\)"),
        (X.ravel(), ValueError, "must have the shape"),
        ({"image": X}, ValueError, r"inputs are \['x'\]"),
    ):
        with pytest.raises(error, match=words):
            net.run(x)
    net.close()
    with pytest.raises(ValueError, match="closed"):
        net.run(X)


def test_a_library_that_is_built_again_is_loaded_again(hone):
    first = built(hone, product(hone.folder))
    second = built(hone, product(hone.folder, weights=-WEIGHTS))
    assert np.array_equal(first.run(X)[0], -second.run(X)[0])


def test_a_library_for_another_board_says_so(hone):
    hone.run("build", product(hone.folder), "--target", "rpi3-32", "-o", "out")
    with pytest.raises(package.Error, match="is it for another --target"):
        package.load(hone.folder / "out")


def test_other_threads_go_on_during_a_run(hone):
    net = built(hone, "dense:m=1024,n=1024,k=1024")
    x, ticks, done = np.ones(net.inputs[0].shape, np.float32), [], threading.Event()

    def tick():
        while not done.wait(1e-4):
            ticks.append(time.monotonic())

    usual = sys.getswitchinterval()
    threading.Thread(target=tick).start()
    sys.setswitchinterval(1000)  # so that only a release of the GIL lets it in
    try:
        before = len(ticks)
        for _ in range(20):
            net.run(x, *(np.ones(port.shape, np.float32) for port in net.inputs[1:]))
        assert len(ticks) > before + 20
    finally:
        sys.setswitchinterval(usual)
        done.set()


def test_the_package_has_the_commands_version_and_needs_only_numpy(hone):
    assert package.__version__ == hone.run("--version").stdout.split()[1]
    sources = "".join(path.read_text() for path in (ROOT / "host/python/hone").glob("*.py"))
    imported = set(re.findall(r"^(?:from|import) (\w+)", sources, re.M))
    assert imported - sys.stdlib_module_names == {"numpy"}


CMAKE = """cmake_minimum_required(VERSION 3.16)
project(app C)
find_package(Ear REQUIRED)
find_package(Ear REQUIRED)
add_executable(app main.c)
target_link_libraries(app Ear::Ear)
add_executable(shared main.c)
target_link_libraries(shared Ear::Ear_shared)
"""
MAIN = """#include <Ear.h>
#include <stdio.h>
int main(void) {
    float x[8] = {1, 1}, y[6];
    Ear *net = Ear_create(0);
    return Ear_run(net, (const void *[]){x}, (void *[]){y}) || printf("%g", y[2]) < 0;
}
"""


def test_cmake_and_pkg_config_find_a_library_that_has_moved(hone):
    hone.run("build", product(hone.folder), "--name", "Ear", "-o", "out")
    moved = (hone.folder / "out").rename(hone.folder / "my libs")
    hone.write("app/CMakeLists.txt", CMAKE)
    hone.write("app/main.c", MAIN)
    hone.write("app/Makefile", "plain: main.c\n\t$(CC) main.c $(shell pkg-config --cflags --libs Ear) -o $@\n")
    script = 'cmake -B b -DCMAKE_PREFIX_PATH="$PKG_CONFIG_PATH" && cmake --build b && make'
    environment = {**os.environ, "PKG_CONFIG_PATH": str(moved)}
    subprocess.run(script, shell=True, cwd=hone.folder / "app", env=environment, check=True, stdout=subprocess.DEVNULL)
    for program in ("b/app", "b/shared", "plain"):
        assert subprocess.check_output([hone.folder / "app" / program]) == b"7"
