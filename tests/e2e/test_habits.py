"""What every command should do alike, and the commands that the docs show."""

import re
import shlex
import subprocess

import numpy as np
import pytest

from detector import save_detector
from harness import AGENT, HONE, QUICK, ROOT, SMALL, free_port, on_terminal
from rack import Rack, old_agent

QUICK_START = ["README.md", "docs/tuning.md", "docs/autotvm.md"]


def commands(hone):
    return re.findall(r"^  hone (\w+)", hone.run("--help").stdout, re.M)


def test_each_command_has_help_and_an_example_that_uses_its_own_flags(hone):
    assert {"tune", "report", "doctor", "upgrade"} <= set(commands(hone))
    for command in commands(hone):
        text = hone.run(command, "--help").stdout
        assert text == hone.run("help", command).stdout
        example = re.search("^example: hone (.*)", text, re.M)[1]
        assert hone.run(*shlex.split(example), "--help").stdout == text


@pytest.mark.parametrize("columns", [40, 72])
def test_a_narrow_terminal_gets_narrow_lines_and_no_colour(hone, columns):
    task = "conv2d:c=8,h=6,w=6,o=8,k=3,stride=2,pad=1,bias=1,act=hard_swish"
    hone.run("tune", task, "--trials", "1", *QUICK)
    for words in (["--help"], ["tune", "--help"], ["best"], ["tasks", task]):
        output = on_terminal(hone, columns, *words)
        assert max(map(len, output.splitlines())) <= columns and "\x1b" not in output
    assert hone.trials()[0]["id"] in on_terminal(hone, columns, "best")


def test_the_commands_in_the_docs_run_in_a_folder_with_spaces(hone):
    hone.folder = hone.folder / "my work's"
    hone.folder.mkdir()
    hone.environment["HONE_HOME"] = str(hone.folder / "home")
    subprocess.run([ROOT / "build/demo/write-model", hone.folder / "model.onnx"], check=True)
    np.save(hone.folder / "image.npy", np.zeros((1, 3, 96, 96), np.float32))
    save_detector(hone.folder / "yolo11n.onnx")
    cells = np.random.default_rng(0).random((12, 3, 10, 10), np.float32)
    np.save(hone.folder / "photos.npy", cells.repeat(32, 2).repeat(32, 3))
    tensors = '[["TENSOR", [1, 8], "float32"], ["TENSOR", [4, 8], "float32"]]'
    hone.write("old.log", f'{{"input": ["llvm", "dense_pack.x86", {tensors}, {{}}], "result": [[0.1], 0, 1, 1]}}')

    blocks = [
        block for page in QUICK_START for block in re.findall(r"```sh\n(.*?)```", (ROOT / page).read_text(), re.S)
    ]
    lines = [
        shlex.split(line, comments=True) for line in "".join(blocks).replace("pi.local:9090", "qemu:rpi5").splitlines()
    ]
    goals = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.M)
    assert sum(words[0] == "hone" for words in lines) >= 10
    for program, *words in (words[words[0] == "sudo" :] for words in lines):
        if program == "make":
            assert words[0] in goals
        elif program == "pip":
            assert words == ["install", "hone-*.whl", "hone_compiler-*.whl"]  # tests/system/test_wheels.py does that
        else:
            assert program == "hone"
            hone.run(*words, *(["--trials", "1"] if words[0] == "tune" else []))
    assert {"report.html", "out", "output0.npy"} <= {path.name for path in hone.folder.iterdir()}


def test_every_link_between_pages_leads_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for path, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else []
            assert not anchor or anchor in [re.sub(r"[^\w -]", "", name).lower().replace(" ", "-") for name in headings]


def test_the_doctor_says_what_to_do(hone):
    assert "PROBLEM" not in hone.run("doctor").stdout
    rack = Rack(hone)
    rack.join("good")
    rack.join("old", program=(old_agent(hone),), state="mismatch")
    findings = hone.run("doctor", *rack.flag, "--board", f"127.0.0.1:{free_port()}", status=3).stdout
    assert all(part in findings for part in ("Connection refused", "run: hone upgrade", "has 1 ready"))

    (hone.folder / "home/keys/fleet.credential").chmod(0o644)
    hone.environment["PATH"] = "/nowhere"
    findings = hone.run("doctor", status=1).stdout
    assert "chmod 600" in findings and "install the packages" in findings


def test_an_installation_works_without_the_build_and_is_removed_whole(hone):
    stage = hone.folder / "stage area"
    make = ["make", "-s", "-C", ROOT, "-o", "all", f"DESTDIR={stage}", "PREFIX=/opt/my tools"]
    subprocess.run([*make, "install"], check=True, stdout=subprocess.DEVNULL)
    prefix = (stage / "opt/my tools").rename(hone.folder / "moved")
    hone.program = prefix / "bin/hone"
    hone.run("tune", SMALL, "--trials", "1", "--board", "qemu:rpi4-32")
    hone.run("build", SMALL, "-o", "out")
    assert (prefix / "bin/hone-agent").read_bytes() == AGENT.read_bytes()
    pages = {path.stem for path in (prefix / "share/man/man1").iterdir()}
    assert pages == {"hone", "hone-agent", *(f"hone-{command}" for command in commands(hone))}
    assert r"\fB\-\-early\-stop N\fR" in (prefix / "share/man/man1/hone-tune.1").read_text()
    assert {"musl", "libffi", "mbedtls", "nanopb"} <= {
        path.name for path in (prefix / "share/doc/hone/notices").iterdir()
    }

    for typed, offered in (("tu", "tune"), ("tune --tun", "--tuner"), ("tune --tuner g", "ga grid")):
        script = (
            f'. "$0"; COMP_WORDS=(hone {typed}); COMP_CWORD={len(typed.split())}; _hone "$1"; echo "${{COMPREPLY[*]}}"'
        )
        words = ["bash", "-c", script, prefix / "share/bash-completion/completions/hone", HONE]
        assert subprocess.check_output(words, text=True).strip() == offered

    prefix.rename(stage / "opt/my tools")
    subprocess.run([*make, "uninstall"], check=True)
    assert not [path for path in stage.rglob("*") if path.is_symlink() or path.is_file()]
