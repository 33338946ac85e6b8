"""A built library, and its thread pool, inside someone else's program."""

import platform
import subprocess
import sys

import pytest

from harness import ROOT, musl_compiler

PROGRAMS = ROOT / "tests/programs"
PRODUCT = "dense:m=64,n=64,k=64"


@pytest.mark.parametrize("habit", ["fork", "signals"])
@pytest.mark.parametrize("compiler", [["gcc"], musl_compiler(platform.machine())], ids=["glibc", "musl"])
def test_a_program_may_fork_and_wait_for_signals(hone, compiler, habit):
    hone.run("build", PRODUCT, "-o", "out", "--threads", "3")
    hone.finish(hone.spawn([*compiler, PROGRAMS / "embedder.c", "out/libnet.a", "-pthread", "-o", "main"]))
    hone.finish(hone.spawn(["./main", habit]))


MULTIPROCESSING = """
import _ctypes, ctypes, multiprocessing, os
import numpy as np

library = ctypes.CDLL("out/libnet.so")
library.net_create.restype = ctypes.c_void_p
context = ctypes.c_void_p(library.net_create(3))

def total(value):
    x, y = np.full((64, 64), value, np.float32), np.zeros((64, 64), np.float32)
    inputs, outputs = (ctypes.c_void_p * 2)(x.ctypes.data, x.ctypes.data), (ctypes.c_void_p * 1)(y.ctypes.data)
    assert library.net_run(context, inputs, outputs) == 0
    return float(y.mean())

def in_child(value):
    threads = len(os.listdir("/proc/self/task"))
    result = total(value)
    assert len(os.listdir("/proc/self/task")) == threads + 2
    library.net_destroy(context)
    return result

total(1)
with multiprocessing.get_context("fork").Pool(2, maxtasksperchild=1) as pool:
    print(*pool.map(in_child, [1, 2, 3], chunksize=1), total(4))
library.net_destroy(context)
_ctypes.dlclose(library._handle)
assert "libnet" not in open("/proc/self/maps").read()
assert os.waitpid(os.fork() or os._exit(0), 0)[1] == 0
"""


def test_pythons_children_get_threads_and_an_unloaded_library_leaves_no_handler(hone):
    hone.run("build", PRODUCT, "-o", "out", "--threads", "3")
    python = hone.spawn([sys.executable, "-c", MULTIPROCESSING], stdout=subprocess.PIPE)
    assert hone.finish(python, seconds=60).stdout.split() == ["64.0", "256.0", "576.0", "1024.0"]


def test_no_wake_up_is_lost_under_qemu(hone):
    sources = [PROGRAMS / "pool_race.c", ROOT / "build/objects/library-aarch64/common/runtime/pool.o"]
    flags = ["-O2", "-D_GNU_SOURCE", "-I", ROOT, "-static", "-pthread", "-Wl,--wrap=syscall"]
    hone.finish(hone.spawn(["aarch64-linux-gnu-gcc", *flags, *sources, "-o", "race"]))
    race = hone.spawn(["qemu-aarch64", "-cpu", "cortex-a72", "./race"], stdout=subprocess.PIPE)
    assert "sleeps" in hone.finish(race, seconds=60).stdout
