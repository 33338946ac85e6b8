"""Targets that refine others: their dot instructions, the records that they share, and what their libraries need."""

import json
import re
import subprocess

import pytest

from harness import KERNELS, QUICK, SMALL, config_of, musl_compiler

INTEGER = f"{SMALL},type=i8"
DENSE = "dense:m=96,n=64,k=256,type=i8"
PADDED = "conv2d:c=32,h=14,w=14,o=64,k=3,pad=2,dilation=2,type=i8"
PAIR = "conv2d:c=32,h=28,w=28,o=128,k=1,type=i8+depthwise:k=3,pad=1"
DEPTHWISE = "conv2d:c=64,h=14,w=14,o=64,groups=64,k=3,pad=1,type=i8"
BRANCH = re.compile(r"(?:j\w+|b|b\.\w+|cbn?z|tbn?z)\s.*?0x([0-9a-f]+) <")
REFINED = {"x86-64-v3-vnni": "x86-64-v3", "x86-64-v4-vnni": "x86-64-v4", "rpi5": "aarch64"}
REFINED["aarch64-dotprod"] = "aarch64"


def disassemble(hone, workload, target):
    """The address, first byte and text of each instruction of the library, with destinations first."""
    hone.run("build", workload, "--target", target, "--threads", "1", "-o", "out")
    flags = ["-M", "intel"] if target.startswith("x86") else []
    command = ["llvm-objdump-19", "-d", *flags, hone.folder / "out/libnet.so"]
    listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    lines = re.findall(r"^ *([0-9a-f]+): ([0-9a-f]{2})[0-9a-f ]*\t(.*)$", listing, re.M)
    return [(int(address, 16), first, text.strip()) for address, first, text in lines]


def loops_with(code, mnemonic):
    """The shortest loop around each such instruction."""
    loops = [(int(branch[1], 16), at) for at, _, text in code if (branch := BRANCH.match(text))]
    found = set()
    for at in (at for at, _, text in code if mnemonic in text):
        around = [(end - start, start, end) for start, end in loops if start <= at <= end]
        found |= {min(around)} if around else set()
    return [[text for at, _, text in code if start <= at <= end] for _, start, end in found]


def unsigned_operands_are_broadcasts(loop):
    """A tile spreads a group of x over the lanes, and loads whole vectors of weights."""
    spread = {}
    for text in loop:
        mnemonic, _, rest = text.removeprefix("{vex}").strip().partition("\t")
        operands = rest.split(", ")
        if mnemonic == "vpdpbusd" and (not spread.get(operands[1]) or spread.get(operands[2]) or "{1to" in rest):
            return False
        spread[operands[0]] = "broadcast" in mnemonic
    return True


@pytest.mark.parametrize(("target", "register"), [("x86-64-v3-vnni", "ymm"), ("x86-64-v4-vnni", "zmm")])
def test_integer_layers_use_vnni_with_x_as_the_unsigned_operand(hone, target, register):
    for workload in (DENSE, PADDED, PAIR, DEPTHWISE):
        code = disassemble(hone, workload, target)
        tiles = loops_with(code, f"vpdpbusd\t{register}")
        assert tiles or workload == DEPTHWISE
        assert all(map(unsigned_operands_are_broadcasts, tiles)), workload
        assert workload != DEPTHWISE or loops_with(code, f"vpdpwssd\t{register}")
        assert not any("pmaddwd" in text for _, _, text in code), workload
        has_evex = any(first == "62" for _, first, _ in code)
        assert has_evex == (register == "zmm"), workload


@pytest.mark.parametrize("target", ["rpi5", "aarch64-dotprod"])
def test_integer_layers_use_sdot(hone, target):
    for workload in (DENSE, PADDED, PAIR):
        loops = loops_with(disassemble(hone, workload, target), "sdot")
        assert loops, workload
        assert not any(re.match(r"udot|smlal|smull", text) for loop in loops for text in loop), workload


@pytest.mark.parametrize(("workload", "runs"), [(SMALL, True), (INTEGER, False), (f"{SMALL},type=half", False)])
def test_a_library_checks_for_a_feature_only_if_it_uses_it(hone, workload, runs):
    hone.run("build", workload, "--target", "rpi5", "--threads", "1", "-o", "out")
    source = hone.write("main.c", '#include "out/net.h"\nint main(void) { return net_create(1) ? 0 : 7; }\n')
    program = hone.folder / "main"
    subprocess.run([*musl_compiler("aarch64"), source, hone.folder / "out/libnet.a", "-o", program], check=True)
    for core, status in (("cortex-a76", 0), ("cortex-a53", 0 if runs else 7)):
        assert subprocess.run(["qemu-aarch64", "-cpu", core, program], check=False).returncode == status


@pytest.mark.parametrize("target", ["x86-64-v3-vnni", "x86-64-v4-vnni"])
def test_a_float_library_is_that_of_the_plain_target(hone, target):
    for name in (target, REFINED[target]):
        hone.run("build", SMALL, "--target", name, "--threads", "1", "-o", name)
    folders = [hone.folder / name for name in (target, REFINED[target])]
    code = {subprocess.check_output(["objdump", "-d", "libnet.a"], cwd=folder) for folder in folders}
    assert len(code) == 1 and b"vfmadd" in code.pop()


def tune(hone, target, trials, *workloads):
    flags = ["--board", f"qemu:{target}", "--trials", trials, "--tuner", "random", *QUICK]
    return hone.json("tune", *workloads, *flags)


def as_measured(trial, **changes):
    return json.dumps({key: value for key, value in trial.items() if key != "emulated"} | changes) + "\n"


def test_a_run_resumes_from_the_older_target_where_the_code_is_the_same(hone):
    tune(hone, "aarch64", 3, SMALL, INTEGER)
    tune(hone, "aarch64-dotprod", 4, SMALL, INTEGER)
    new = [trial["task"] for trial in hone.trials() if trial["target"] == "aarch64-dotprod"]
    assert sorted("i8" in task for task in new) == [False, True, True, True, True]
    assert len({config_of(trial) for trial in hone.trials() if "i8" not in trial["task"]}) == 4
    tune(hone, "aarch64-dotprod", 4, SMALL, INTEGER)
    assert len(hone.trials()) == 11


def test_builds_share_the_records_of_two_names_of_a_board(hone):
    tune(hone, "aarch64", 3, SMALL, INTEGER)
    floats, integers = ([trial for trial in hone.trials() if ("i8" in trial["task"]) == kind] for kind in (False, True))
    old = [as_measured(floats[0], seconds=[2]), as_measured(floats[1], seconds=[1], default_seconds=2)]
    old += map(as_measured, integers)

    def build(workload, lines, *flags):
        hone.write("real.jsonl", "".join(lines))
        [layer] = hone.json("build", workload, "--log", "real.jsonl", "-o", "out", *flags)
        return layer["target"], layer["threads"], layer.get("id")

    assert build(SMALL, old) == ("aarch64", 1, floats[1]["id"])
    assert build(SMALL, old, "--target", "rpi5", "--strict") == ("rpi5", 1, floats[1]["id"])
    assert build(INTEGER, old, "--target", "rpi5", "--threads", "1") == ("rpi5", 1, None)
    assert build(SMALL, old, "--target", "rpi4", "--threads", "1") == ("rpi4", 1, None)
    tasks = hone.json("tasks", SMALL, INTEGER, "--log", "real.jsonl", "--target", "rpi5")
    assert [task["tuned"] for task in tasks] == [True, False]

    for seconds, winner in ((0.5, 2), (1.5, 1)):
        new = as_measured(floats[2], target="rpi5", seconds=[seconds], default_seconds=2)
        assert build(SMALL, [*old, new], "--strict") == ("rpi5", 1, floats[winner]["id"])
        assert floats[1]["id"] in [result["id"] for result in hone.json("best", "real.jsonl")]
    assert build(SMALL, [new], "--target", "aarch64", "--strict") == ("aarch64", 1, floats[2]["id"])


def test_the_new_pis_run_integer_layers(hone):
    for board, target in (("rpi5", "rpi5"), ("rpi-zero2", "rpi3")):
        [result] = tune(hone, board, 2, INTEGER)
        assert result["target"] == target
    assert {trial["status"] for trial in hone.trials()} == {"ok"}


@pytest.mark.parametrize(
    ("target", "macro"),
    [
        ("x86-64-v3-vnni", "__AVXVNNI__"),
        ("x86-64-v4-vnni", "__AVX512VNNI__"),
        ("aarch64-dotprod", "__ARM_FEATURE_DOTPROD"),
    ],
)
def test_a_users_kernel_is_compiled_with_the_feature(hone, target, macro):
    source = (KERNELS / "mixed.c").read_text()
    hone.write("kernel.c", f"#ifndef {macro}\n#error lacking\n#endif\n{source}")
    hone.run("build", "kernel.c", "--target", target, "-o", "out")
    assert "lacking" in hone.run("build", "kernel.c", "--target", REFINED[target], "-o", "out", status=None).stderr
