"""The package in host/python."""

import os
import platform
import re
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

import hone as package
from harness import ROOT, SMALL, wait_until
from models import built, node, port, save

QUICK = {"threads": 1, "repeat": 1, "min_repeat_ms": 0}
WEIGHTS = np.arange(12, dtype=np.float32).reshape(4, 3)
X = np.arange(8, dtype=np.float32).reshape(2, 4)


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
    wait_until(lambda: b" left\r" in (inside.folder / "shown").read_bytes() and inside.trials())
    process.send_signal(signal.SIGINT)
    process.wait(30)
    said = (inside.folder / "shown").read_bytes()
    assert b"the same command resumes" in said and said.endswith(b"KeyboardInterrupt\n") and b"\x1b" not in said
    assert inside.trials() and not inside.processes()


def test_any_memory_order_will_do_but_no_other_shape_or_type(hone):
    net = built(hone, product(hone.folder))
    unaligned = np.frombuffer(bytearray(b"." + X.tobytes()), np.float32, offset=1).reshape(X.shape)
    read_only = np.broadcast_to(X, X.shape)
    for x in (
        X,
        np.asfortranarray(X),
        np.repeat(X, 2, 1)[:, ::2],
        X.astype(">f4"),
        unaligned,
        read_only,
        X.tolist(),
        {"x": X},
    ):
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


def in_new_python(hone, script):
    """What may crash or hang."""
    start = "import os, shutil, signal, threading, hone, numpy as np\nx = np.arange(8, dtype='f').reshape(2, 4)\n"
    process = hone.spawn([sys.executable, "-c", start + script], stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    result = hone.finish(process, seconds=60)
    assert "Exception ignored" not in result.stderr
    return result.stdout.split()


COPIED_OVER = """
def load_copy(folder):
    shutil.copyfile(f"{folder}/libnet.so", "libnet.so")
    os.utime("libnet.so", (0, 0))
    return hone.load("libnet.so", threads=2)

def copies():
    return len({line.split()[4] for line in open("/proc/self/maps") if "libnet.so" in line})

for folder in ("plus", "minus", "plus"):
    with load_copy(folder) as net:
        print(net.run(x)[0][0, 0])
print(copies())
nets = [load_copy(folder) for folder in ("plus", "minus", "minus")]
os.truncate("libnet.so", 0)
print(*(net.run(x)[0][0, 0] for net in nets), copies())
"""
WITHOUT_FILES_IN_MEMORY = "hone.library._system.memfd_create = lambda *arguments: -1"


@pytest.mark.parametrize("setting", ["", WITHOUT_FILES_IN_MEMORY], ids=["memory", "disk"])
def test_a_library_may_be_copied_over_a_closed_or_an_open_one(inside, setting):
    for folder, weights in (("plus", WEIGHTS), ("minus", -WEIGHTS)):
        inside.run("build", product(inside.folder, weights=weights), "-o", folder)
    assert in_new_python(inside, setting + COPIED_OVER) == ["42.0", "-42.0", "42.0", "0", "42.0", "-42.0", "-42.0", "2"]


CUT_SHORT = """
whole = open("out/libnet.so", "rb").read()
ends = [*range(0, 80, 3), *range(80, len(whole), 499), len(whole) - 1]
for content in [*(whole[:end] for end in ends), whole[:4096].ljust(len(whole), b"\\0")]:
    with open("libnet.so", "wb") as file:
        file.write(content)
    try:
        print(hone.load("libnet.so"))
    except hone.Error as error:
        print("libnet.so is cut short" in str(error))
"""


def test_a_library_that_is_cut_short_says_so(inside):
    inside.run("build", product(inside.folder), "-o", "out")
    assert set(in_new_python(inside, CUT_SHORT)) == {"True"}


@pytest.mark.parametrize(
    ("target", "kind"), [("rpi3-32", "32-bit ARM"), ("rpi4", "64-bit ARM"), ("x86-64-v2", "x86-64")]
)
def test_a_library_for_another_architecture_says_so(hone, target, kind):
    own = {"x86_64": "x86-64", "aarch64": "64-bit ARM"}[platform.machine()]
    hone.run("build", product(hone.folder), "--target", target, "-o", "out")
    if kind == own:
        assert package.load(hone.folder / "out").target == target
        return
    with pytest.raises(package.Error, match=f"libnet.so is built for {kind}, and this Python runs on {own}; build"):
        package.load(hone.folder / "out")


def test_what_is_no_shared_library_says_so(hone):
    hone.run("build", product(hone.folder), "-o", "out")
    for name in ("libnet.a", "net.h"):
        with pytest.raises(package.Error, match=f"{name} is not a shared library"):
            package.load(hone.folder / "out" / name)


FORK_IN_RUN = """
net = hone.load("out", threads=2)
ones = [np.ones(port.shape, "f") for port in net.inputs]

def keep_running():
    while True:
        net.run(*ones)

threading.Thread(target=keep_running, daemon=True).start()
for _ in range(20):
    if not os.fork():
        signal.alarm(20)
        [y] = net.run(*ones)
        net.close()
        os._exit(int(y.min() != y.max() or y.min() < 256))
    print(os.wait()[1])
"""


@pytest.mark.parametrize("flags", [[], ["--state", "next=total"]], ids=["plain", "state"])
def test_a_child_that_is_forked_during_a_run_can_run(inside, flags):
    nodes = [node("MatMul", ["x", "x"], ["p"]), node("Add", ["p", "total"], ["next"]), node("Abs", ["next"], ["y"])]
    outputs = [port("y"), port("next")] if flags else [port("y")]
    model = save(inside.folder / "net.onnx", nodes, [port("x", [256, 256]), port("total", [256, 256])], outputs)
    inside.run("build", model, "-o", "out", "--threads", "2", "--precision", "exact", *flags)
    assert in_new_python(inside, FORK_IN_RUN) == ["0"] * 20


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


CMAKE = """cmake_minimum_required(VERSION 3.17)
project(app C)
find_package(Ear REQUIRED)
find_package(Ear REQUIRED)
add_executable(app main.c)
target_link_libraries(app Ear::Ear)
add_executable(shared main.c)
target_link_libraries(shared Ear::Ear_shared)
find_package(PkgConfig REQUIRED)
pkg_check_modules(EAR REQUIRED IMPORTED_TARGET Ear)
add_executable(imported main.c)
target_link_libraries(imported PkgConfig::EAR)
add_library(own SHARED main.c)
target_link_libraries(own PRIVATE PkgConfig::EAR -Wl,--no-undefined)
add_library(inner STATIC main.c)
target_link_libraries(inner PRIVATE PkgConfig::EAR)
file(WRITE empty.c "")
add_executable(outer empty.c)
target_link_libraries(outer inner)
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
    for program in ("b/app", "b/shared", "b/imported", "b/outer", "plain"):
        assert subprocess.check_output([hone.folder / "app" / program]) == b"7"
