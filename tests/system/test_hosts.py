"""The set-up on hosts other than this one, as far as their package lists and a cross compiler can tell."""

import re
import shutil
import subprocess

import pytest

from harness import AGENT, ROOT, contents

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
    subprocess.run(f"{compiler} {cross} host/*/*.c host/*/*/*.c host/*/*/*/*.c", shell=True, cwd=ROOT, check=True)


THEIRS = "the only copy\n"


def installer(action, prefix):
    return subprocess.run(["toolchains/install.sh", action, prefix], cwd=ROOT, capture_output=True, text=True)


def test_make_install_and_uninstall_keep_what_they_did_not_write(hone):
    prefix = hone.folder / "prefix"
    names = ["bin/hone", "lib/hone/boards/mine.profile", "share/doc/hone/notes.md", "share/man/man1/hone-x.1"]
    for name in names:
        hone.write(f"prefix/{name}", THEIRS)
    shutil.copy(AGENT, prefix / "bin")  # as 'hone install' leaves it
    theirs = contents(prefix)
    refusal = installer("add", prefix)
    assert refusal.returncode and "bin/hone is in the way" in refusal.stderr
    assert installer("remove", prefix).returncode == 0 and contents(prefix) == theirs

    (prefix / "bin/hone").unlink()
    del theirs["bin/hone"]
    assert installer("add", prefix).returncode == 0
    (prefix / "lib/hone/installed.sha256").unlink()  # as the last release left it
    assert installer("add", prefix).returncode == 0
    theirs["lib/hone/boards/rpi4.profile"] = hone.write("prefix/lib/hone/boards/rpi4.profile", THEIRS).read_bytes()
    assert "lib/hone stays" in installer("remove", prefix).stdout and contents(prefix) == theirs


def test_the_doctors_benchmark_has_the_models_time_for_todays_configs(hone):
    findings = hone.run("doctor", "--benchmark", "--board", "qemu:rpi5").stdout
    rows = re.findall(r"^\S.*  1  .*[mu]s +(\S+)$", findings, re.M)
    assert len(rows) == 9 and "none" not in rows, "'make bench-doctor' models them again"
    assert re.search("layer +threads +emulated +estimated +modelled", findings)
