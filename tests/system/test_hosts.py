"""The set-up on hosts other than this one, as far as their package lists and a cross compiler can tell."""

import re
import subprocess

import pytest

from harness import ROOT

GOALS = re.findall(r"^    (\w+)\)", (ROOT / "toolchains/packages.sh").read_text(), re.M)
SIMULATE = """
. toolchains/debian.sh
DEBIAN_RELEASE=$2
debian_open "$1" "$3"
debian_apt --simulate --no-install-recommends install $4
"""


@pytest.mark.parametrize(("release", "arch"), [("bookworm", "arm64"), ("trixie", "arm64"), ("trixie", "amd64")])
def test_every_package_is_there_under_its_own_name(tmp_path, release, arch):
    wanted = subprocess.check_output(["toolchains/packages.sh", "--list", arch, *GOALS], cwd=ROOT, text=True)
    plan = subprocess.check_output(["sh", "-ec", SIMULATE, "sh", tmp_path, release, arch, wanted], cwd=ROOT, text=True)
    assert len(GOALS) > 5 and set(wanted.split()) <= set(re.findall(r"^Inst (\S+)", plan, re.M))


def test_hone_compiles_for_an_arm64_host():
    """There, char has no sign, among other things that the warnings notice."""
    commands = subprocess.check_output(["make", "-nB", "-f", "toolchains/build.mk", "build/hone"], cwd=ROOT, text=True)
    compiler = re.search(r"^(.*) -MD -MP -c host/cli/main.c", commands, re.M)[1]
    cross = "--target=aarch64-linux-gnu -idirafter /usr/include -fsyntax-only"
    subprocess.run(f"{compiler} {cross} host/*/*.c host/*/*/*.c", shell=True, cwd=ROOT, check=True)
