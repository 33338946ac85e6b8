"""The inner loops of libraries built for ARM, as the disassembler sees them."""

import json
import re
import subprocess

import pytest

TARGETS = ["rpi3", "rpi4", "rpi5", "aarch64", "rpi3-32", "rpi4-32", "armv7"]
DENSE = "dense:m=96,n=48,k=256"
WORKLOADS = {
    "dense.tiled": DENSE,
    "conv2d.pointwise": "conv2d:c=32,h=28,w=28,o=192,k=1,bias=1,act=relu6",
    "conv2d.padded": "conv2d:c=64,h=24,w=24,o=96,k=3,dilation=2,groups=2,bias=1,act=relu",
    "conv2d.winograd": "conv2d:c=64,h=56,w=56,o=64,k=3,pad=1,bias=1,act=relu",
}
BY_ELEMENT = re.compile(r"(fmla|smlal2?|sdot|vmla\.f32|vmlal\.s16)\s.*\[\d\]$|sm(ul|la)l2?\s+v\d+\.8h")
BRANCH = re.compile(r"(b|b\.?[a-z]{2}|cbn?z|tbn?z)\s.*?0x([0-9a-f]+)")


def tool(*words, text=None):
    return subprocess.run(words, input=text, capture_output=True, text=True, check=True).stdout


def tile_loops(hone, workload, target):
    """The template that a build used, and its innermost loops of multiply-adds by element, the largest first."""
    [layer] = hone.json("build", workload, "--target", target, "--threads", "1", "-o", "out")
    triple = ["--triple=armv7", "--mattr=+neon,+vfp4"] if target.endswith(("32", "v7")) else []
    listing = tool("llvm-objdump-19", "-d", "--no-show-raw-insn", *triple, hone.folder / "out/libnet.so")
    listing = "".join(re.findall(r"<\w+\.(?:multiply|chain)>:\n.*?\n\n", listing + "\n", re.S))
    code = [(int(at, 16), text) for at, text in re.findall(r"^ *([0-9a-f]+):\s+(.*?)\s*(?://.*|@.*)?$", listing, re.M)]
    positions = {at: position for position, (at, _) in enumerate(code)}
    loops, last_branch = [], -1
    for position, (_, text) in enumerate(code):
        if branch := BRANCH.match(text):
            start = positions.get(int(branch[2], 16), -1)
            if last_branch < start <= position:
                loops.append([line for _, line in code[start : position + 1]])
            last_branch = position
    return layer["template"], sorted(filter(multiply_adds, loops), key=multiply_adds, reverse=True)


def multiply_adds(loop):
    return sum(bool(BY_ELEMENT.match(line)) for line in loop)


def assert_clean(loop):
    listing = "\n".join(loop)
    assert not re.search(r"\bsp\b|^v?st|^v?push|^v?pop", listing, re.M), f"it spills:\n{listing}"
    assert not re.search(r"^bl[rx]?\s", listing, re.M), f"it calls:\n{listing}"


@pytest.mark.parametrize("target", TARGETS)
def test_default_loops_multiply_by_element_with_no_spills_or_calls(hone, target):
    for wanted, workload in WORKLOADS.items():
        template, loops = tile_loops(hone, workload, target)
        assert template == wanted
        assert multiply_adds(loops[0]) >= max(8, len(loops[0]) * 0.45)
        for loop in loops:
            assert_clean(loop)


@pytest.mark.parametrize("target", ["rpi3", "rpi4-32"])
def test_nor_do_those_of_a_fused_pair_or_a_strided_winograd_layer(hone, target):
    for workload in ("conv2d:c=24,h=56,w=56,o=144,k=1+depthwise:k=3,pad=1", "conv2d:c=64,h=56,w=56,o=128,k=3,stride=2"):
        _, loops = tile_loops(hone, workload, target)
        assert loops
        for loop in loops:
            assert_clean(loop)


@pytest.mark.parametrize("target", ["rpi3", "rpi4", "rpi5", "rpi3-32", "rpi4-32"])
def test_nor_do_those_of_integers(hone, target):
    for workload in ("conv2d:c=192,h=28,w=28,o=64,k=1", "conv2d:c=64,h=56,w=56,o=64,k=3,pad=1"):
        _, loops = tile_loops(hone, f"{workload},type=i8,w_max=127", target)
        assert multiply_adds(loops[0]) >= 16
        assert_clean(loops[0])


@pytest.mark.parametrize("target", ["rpi3", "rpi4", "rpi3-32", "rpi4-32"])
def test_every_board_fetches_ahead(hone, target):
    for workload in WORKLOADS.values():
        assert any(re.match("prfm|pld", line) for line in tile_loops(hone, workload, target)[1][0])


@pytest.mark.parametrize("template", WORKLOADS)
def test_an_in_order_core_splits_its_loads_by_default(hone, template):
    loop = tile_loops(hone, WORKLOADS[template], "rpi3")[1][0]
    assert not [line for line in loop if re.match(r"ldr\s+q|ldp", line)]
    assert multiply_adds(loop) >= 3 * sum(bool(re.match(r"ldr\s+d", line)) for line in loop) > 0


@pytest.mark.parametrize(("rows", "pack_x"), [(8, 1), (6, 0)])
def test_split_loads_cost_one_cycle_a_vector(hone, rows, pack_x):
    """Each 64-bit load shares its cycle with an insert, and each integer load follows a multiply-add."""
    hone.run("tune", DENSE, "--board", "qemu:rpi3", "--threads", "1", "--trials", "1", "--log", "first")
    record = hone.trials("first")[0]
    del record["emulated"]
    record["config"] |= {"tile_rows": rows, "tile_vectors": 3, "pack_x": pack_x, "unroll": 1, "split_loads": 1}
    hone.write("hone.jsonl", json.dumps(record) + "\n")
    loop = tile_loops(hone, DENSE, "rpi3")[1][0]
    assert_clean(loop)

    letters = {"fmla": "F", r"ldr\s+d": "D", r"ldr\s+x": "X", r"ldr\s+q|ldp": "Q", r"mov\s+v\d+\.d\[1\]": "I"}
    pattern = "".join(next((letters[key] for key in letters if re.match(key, line)), ".") for line in loop)
    vectors = 10 if pack_x else 18
    assert [pattern.count(letter) for letter in "DXIQ"] == [vectors, vectors, vectors, 0], pattern
    assert min(pattern.count("FX"), pattern.count("DI")) >= vectors - 1, pattern
