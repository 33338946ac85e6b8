"""A built library on the oldest glibc that hone supports, which is that of Raspberry Pi OS bullseye; and on musl."""

import subprocess

import pytest

from harness import ROOT
from positions import TOOLCHAINS, try_every_position

GLIBC, MUSL = ROOT / "build/libc/glibc", ROOT / "build/libc/musl"


def triplet_of(compiler):
    return subprocess.check_output([compiler, "-dumpmachine"], text=True).strip()


@pytest.mark.parametrize("target", TOOLCHAINS)
def test_glibc_2_31(hone, target):
    compiler, emulator = TOOLCHAINS[target]
    shared, static = (GLIBC / folder / triplet_of(compiler) for folder in ("lib", "usr/lib"))
    flags = [f"--sysroot={GLIBC}", f"-B{static}", f"-L{static}", f"-Wl,-rpath-link,{shared}", "-Wl,--fatal-warnings"]
    launcher = [*emulator, shared / "ld-2.31.so", "--inhibit-cache", "--library-path", shared]
    try_every_position(hone, target, [compiler, *flags], launcher)


@pytest.mark.parametrize("target", TOOLCHAINS)
def test_musl(hone, target):
    compiler, emulator = TOOLCHAINS[target]
    headers, folder = (MUSL / "usr" / name / triplet_of(compiler).replace("gnu", "musl") for name in ("include", "lib"))
    # As on a system that has only musl, the linker finds no glibc.
    flags = ["-nostdlib", f"--sysroot={MUSL}", f"-I{headers}", f"-L{folder}", "-Wl,-nostdlib,--no-as-needed", "-lc"]
    try_every_position(hone, target, [compiler, *flags], [*emulator, folder / "libc.so"], [folder / "Scrt1.o"])
