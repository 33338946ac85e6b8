"""A built library, and its thread pool, inside someone else's program."""

import os
import platform
import re
import subprocess
import sys

import numpy as np
import pytest

from harness import HONE, KERNELS, ROOT, musl_compiler
from models import node, port, save
from positions import PRODUCT, PROGRAMS, TOOLCHAINS, try_every_position


@pytest.mark.parametrize("target", TOOLCHAINS)
def test_it_loads_in_every_position(hone, target):
    compiler, emulator = TOOLCHAINS[target]
    try_every_position(hone, target, [compiler, "-Wl,--fatal-warnings"], emulator)


@pytest.mark.parametrize("target", TOOLCHAINS)
def test_all_that_it_calls_has_a_version_that_an_old_glibc_knows(hone, target):
    hone.run("build", PRODUCT, "-o", "out", "--target", target)
    listing = subprocess.check_output(["readelf", "-W", "--dyn-syms", "-d", hone.folder / "out/libnet.so"], text=True)
    assert re.findall(r"NEEDED.*\[(.*)\]", listing) == ["libpthread.so.0", "libc.so.6"]
    called = re.findall(r"UND (\w\S*)", listing)
    assert called and [name for name in called if not re.search(r"@GLIBC_2\.(2\.5|4|14|16|17)$", name)] == []


def test_a_kernels_library_calls_nothing(hone):
    hone.run("build", KERNELS / "mixed.c", "-o", "out")
    listing = subprocess.check_output(["readelf", "-W", "--dyn-syms", "-d", hone.folder / "out/libnet.so"], text=True)
    assert "net_kernel" in listing and not re.search(r"NEEDED|UND \w", listing)


@pytest.mark.parametrize("habit", ["fork", "fork-in-run", "signals"])
@pytest.mark.parametrize("compiler", [["gcc"], musl_compiler(platform.machine())], ids=["glibc", "musl"])
def test_a_program_may_fork_and_wait_for_signals(hone, compiler, habit):
    hone.run("build", PRODUCT, "-o", "out", "--threads", "3")
    hone.finish(hone.spawn([*compiler, PROGRAMS / "embedder.c", "out/libnet.a", "-pthread", "-o", "main"]))
    hone.finish(hone.spawn(["./main", habit]))


def test_a_state_that_a_fork_cut_off_is_refused_until_it_is_reset(hone):
    nodes = [node("MatMul", ["x", "w"], ["y"]), node("Add", ["y", "total"], ["next"])]
    inputs = [port("x", [64, 64]), port("total", [64, 64])]
    model = save(hone.folder / "net.onnx", nodes, inputs, [port("y"), port("next")], {"w": np.ones((64, 64), "f")})
    hone.run("build", model, "-o", "out", "--threads", "3", "--state", "next=total")
    hone.finish(hone.spawn(["gcc", PROGRAMS / "embedder.c", "out/libnet.a", "-pthread", "-o", "main"]))
    hone.finish(hone.spawn(["./main", "fork-in-run-with-state"]))


COUNT_THREADS = """
import ctypes, os
library = ctypes.CDLL("out/libnet.so")
for threads in (0, 3):
    before = len(os.listdir("/proc/self/task"))
    library.net_create(threads)
    print(len(os.listdir("/proc/self/task")) - before + 1)
"""


def with_a_quota_of_one_core(hone, *command):
    """In a namespace of its own, where the files of /proc that describe its groups are ours."""
    hone.write("groups/job/cpu.max", "100000 100000\n")
    hone.write("cgroup", "0::/job\n")
    hone.write("mountinfo", f"30 1 0:26 / {hone.folder}/groups rw - cgroup2 cgroup2 rw\n")
    script = 'mount --bind cgroup /proc/$$/cgroup && mount --bind mountinfo /proc/$$/mountinfo || exit 77; exec "$@"'
    process = hone.spawn(["unshare", "-rm", "sh", "-c", script, "sh", *command], stdout=subprocess.PIPE)
    result = hone.finish(process, status=None)
    if result.returncode == 77:
        pytest.skip("this system lets nothing be mounted there")
    assert result.returncode == 0
    return result.stdout


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="one core is as few as any quota gives")
def test_a_containers_quota_limits_the_usual_threads(hone):
    if subprocess.run(["unshare", "-rm", "true"]).returncode:
        pytest.skip("this user can make no namespace")
    hone.run("build", PRODUCT, "-o", "out", "--threads", "2")
    assert with_a_quota_of_one_core(hone, sys.executable, "-c", COUNT_THREADS).split() == ["1", "3"]

    with_a_quota_of_one_core(hone, HONE, "build", PRODUCT, "-o", "usual")
    assert "#define NET_THREADS 1\n" in (hone.folder / "usual/net.h").read_text()
    with_a_quota_of_one_core(hone, HONE, "tune", PRODUCT, "--trials", "1")
    assert {trial["threads"] for trial in hone.trials()} == {1}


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
