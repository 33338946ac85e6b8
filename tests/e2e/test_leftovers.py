"""A command that is killed, or meets a full disk, says why and leaves nothing behind."""

import os
import resource
import signal
import subprocess

import psutil
import pytest

from harness import HONE, SMALL, wait_until
from models import node, port, random, save

LIBRARY = ["libnet.a", "libnet.so", "net-config.cmake", "net.h", "net.pc"]


@pytest.fixture
def model(hone):
    """With 4 MiB of weights."""
    nodes = [node("MatMul", ["x", "w"], ["y"])]
    return save(hone.folder / "net.onnx", nodes, [port("x", [1, 1024])], [port("y")], {"w": random(1024, 1024)})


def names(hone):
    return sorted(path.name for path in (hone.folder / "out").iterdir())


def assert_blames(errors, cause):
    first, advice = errors.splitlines()
    assert first == f"hone: cannot write the library in out: {cause}" and "make room" in advice


@pytest.mark.parametrize("size", ["8k", "2m", "6m", "10m"])
def test_a_full_disk_is_named_whichever_tool_meets_it(hone, model, size):
    (hone.folder / "out").mkdir()
    mount = f"mount -t tmpfs -o size={size} none out"
    if hone.spawn(["unshare", "-rm", "sh", "-c", mount]).wait() != 0:
        pytest.skip("this user cannot mount a small disk")
    script = f'{mount}; "$0" build "$1" -o out >/dev/null; echo $? $(ls -A out)'
    build = hone.spawn(
        ["unshare", "-rm", "sh", "-c", script, HONE, model], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )
    result = hone.finish(build)
    assert_blames(result.stderr, "No space left on device")
    assert result.stdout.split() == ["1"]


def test_a_limit_on_files_is_named_and_the_old_library_stays(hone, model):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20))

    hone.run("build", SMALL, "-o", "out")
    assert_blames(hone.run("build", model, "-o", "out", status=1, preexec_fn=limit_files).stderr, "File too large")
    assert names(hone) == LIBRARY


def freeze_midway(hone, model):
    """A build that has begun to write, and cannot finish."""
    while True:
        build = hone.start("build", model, "-o", "out")
        while build.poll() is None and not any(hone.folder.glob("out/.hone*/*")):
            pass
        build.send_signal(signal.SIGSTOP)
        if any(hone.folder.glob("out/.hone*/*")):
            return build
        build.send_signal(signal.SIGCONT)
        hone.finish(build)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGHUP])
def test_a_killed_build_leaves_nothing(hone, model, number):
    build = freeze_midway(hone, model)
    os.killpg(build.pid, number)
    build.send_signal(signal.SIGCONT)
    wait_until(lambda: set(names(hone)) <= set(LIBRARY), 10)


def test_the_next_command_clears_what_a_power_cut_left_but_no_live_work(hone, model):
    build = freeze_midway(hone, model)
    unfinished = {name for name in names(hone) if name.startswith(".")}
    hone.run("build", SMALL, "-o", "out")
    assert unfinished < set(names(hone))

    family = [*psutil.Process(build.pid).children(), psutil.Process(build.pid)]
    for process in family:
        process.kill()
    wait_until(lambda: not hone.processes())
    hone.run("report", hone.write("empty.jsonl", ""), "-o", "out/report.html")
    assert names(hone) == [*LIBRARY, "report.html"]


@pytest.mark.parametrize("obstacle", ["export TMPDIR=/nonexistent", "export TMPDIR=$PWD; ulimit -f 64"])
def test_an_install_on_a_full_board_touches_nothing_there(hone, obstacle):
    (hone.folder / "out").mkdir()
    ssh = hone.write("ssh", f'case "$*" in *"sh -s") cd out; {obstacle}; exec sh -s ;; *) touch out/installed ;; esac')
    hone.run("install", "pi", "--listen", "127.0.0.1:9090", "--ssh", f"sh {ssh}", status=1)
    assert names(hone) == []
