"""The two wheels, with nothing of this machine's toolchain in reach. `make fresh` tries them on other releases."""

import subprocess
import sys
import zipfile

import pytest

from harness import KERNELS, ROOT, Hone

WHEELS = [*ROOT.glob("build/hone-*.whl"), *ROOT.glob("build/hone_compiler-*.whl")]


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheels") / "an env"
    assert len(WHEELS) == 2, "'make wheel' writes them"
    subprocess.run([sys.executable, "-m", "venv", "--system-site-packages", "--without-pip", folder], check=True)
    subprocess.run([folder / "bin/python", "-m", "pip", "install", "--quiet", "--no-index", *WHEELS], check=True)
    return folder


@pytest.fixture
def packed(environment, tmp_path):
    instance = Hone(tmp_path, environment / "bin/hone")
    instance.environment |= {"PATH": "/nowhere", "PYTHONPATH": ""}
    instance.environment.pop("HONE", None)
    yield instance
    instance.close()


def test_python_takes_a_float_model_to_a_result(environment, packed):
    subprocess.run([ROOT / "build/demo/write-model", packed.folder / "small.onnx"], check=True)
    command = [environment / "bin/python", ROOT / "tests/system/try_wheels.py", "small.onnx"]
    said = subprocess.check_output(command, cwd=packed.folder, env=packed.environment, text=True)
    assert said == "the wheels work\n"


def test_only_a_kernel_in_c_needs_more(packed):
    findings = packed.run("doctor", "--board", "local", "--board", "qemu:rpi3-32").stdout
    assert "PROBLEM" not in findings and "QEMU" in findings and findings.count("GFLOPS on one core") == 2
    assert "install the package clang" in findings
    assert "install the package clang" in packed.run("tune", KERNELS / "mixed.c", status=1).stderr
    assert not (packed.folder / "hone.jsonl").exists()


def test_the_command_loads_only_its_own_libraries_and_glibc(environment):
    [package] = environment.glob("lib/*/site-packages/hone_compiler")
    lines = subprocess.check_output(["ldd", package / "hone", package / "tools/ld.lld"], text=True).splitlines()
    foreign = {line.split()[0].split(".")[0] for line in lines if "=>" in line and str(package) not in line}
    assert {"libc"} <= foreign <= {"libc", "libm", "libdl", "librt", "libpthread", "libresolv"}


def test_each_part_has_its_notice():
    notices = " ".join(name for name in zipfile.ZipFile(WHEELS[1]).namelist() if "/licenses/" in name)
    parts = "libllvm19 lld libxgboost libstdcxx libgomp jansson libzip openssl qemu musl mbedtls"
    assert [part for part in parts.split() if f"/licenses/{part}" not in notices] == []
