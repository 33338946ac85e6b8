"""Random shapes by random configs, each checked against the reference by a real agent."""

import json
import os
import platform
import random

import pytest

ACTIVATIONS = [
    "none",
    "relu",
    "relu6",
    "clip,alpha=-0.5,beta=1",
    "leaky_relu,alpha=0.1",
    "hard_sigmoid,alpha=0.2,beta=0.5",
    "hard_swish",
    "sigmoid",
    "silu",
    "tanh",
    "gelu",
]
KINDS = ["dense", "pointwise", "depthwise", "grouped", "plain", "winograd", "large dense", "large pointwise", "chain"]
TEMPLATES = {
    "dense.tiled",
    "dense.strassen",
    "conv2d.pointwise",
    "conv2d.depthwise",
    "conv2d.rows",
    "conv2d.padded",
    "conv2d.winograd",
    "conv2d.strassen",
    "conv2d.chained",
}
PIECEWISE = ACTIVATIONS[:7]
# For each kind of layer, the other types that it is tried in.
TYPES = {
    "dense": ["i8", "i8,w_max=127", "i8_i32,w_max=64", "i8_f32,row_scales=1", "w4,w_zero=1"],
    "pointwise": ["i8,w_zero=1", "w8"],
    "depthwise": ["i8", "i16", "f16"],
    "grouped": ["i8_i32"],
    "plain": ["i8", "half"],
    "winograd": ["i8", "i8_i32,w_zero=1", "f16"],
    "chain": ["i8,w_max=127", "i8,w_zero=1", "f32_f16"],
}
ROUNDS = int(os.environ.get("RANDOM_ROUNDS", "1"))  # more, for a longer search after a change to a template


def random_axis(dice, axis, kind):
    """The size of the input, and the fields of the window."""
    size = dice.choice({"winograd": [3, 3, 3, 4, 5, 7], "chain": [1, 2, 3, 3, 5]}.get(kind, [1, 2, 3, 3, 3, 5, 11]))
    dilation = 1 if kind == "winograd" else dice.choice([1, 1, 2 if kind != "chain" or size < 5 else 1])
    pads = [dice.randint(0, size // 2 if kind == "chain" else 3) for _ in range(2)]
    if "pointwise" in kind:
        size, dilation, pads = 1, 1, [0, 0]
    stride = dice.choice([1, 1, 2] if kind == "winograd" else [1, 1, 2, 3])
    least = {"winograd": 4, "large pointwise": 10, "chain": 18}.get(kind, 0)
    length = max(1, (size - 1) * dilation + 1 - sum(pads)) + least + dice.randint(0, 17 - min(least, 10))
    before, after = ("top", "bottom") if axis == "h" else ("left", "right")
    fields = f"k{axis}={size},stride_{axis}={stride},dilation_{axis}={dilation}"
    return length, f"{fields},pad_{before}={pads[0]},pad_{after}={pads[1]}"


def random_epilogue(dice, residual, type_name):
    activation = dice.choice({"i8": PIECEWISE, "i16": PIECEWISE, "i8_i32": ["none"]}.get(type_name, ACTIVATIONS))
    return f"bias={dice.randint(0, 1)},residual={int(residual)},act={activation}"


def random_follower(dice, type_name):
    windows = ",".join(random_axis(dice, axis, "chain")[1] for axis in "hw")
    return dice.choice([f"+max_pool:{windows}", f"+depthwise:{windows},{random_epilogue(dice, False, type_name)}"])


def random_workload(dice, kind, types):
    least, type_name = 64 if "large" in kind else 1, types.split(",")[0]
    residual = kind != "chain" and type_name != "i8_i32" and dice.random() < 0.4
    epilogue = f"type={types},{random_epilogue(dice, residual, type_name)}"
    if "dense" in kind:
        batch = 1 if "large" in kind else dice.randint(1, 2)
        m, n, k = dice.randint(least // 4 + 1, 50), dice.randint(least, 140), dice.randint(least, 150)
        depth = f"k={3 * k},block={k}" if type_name == "w4" else f"k={k}"
        return f"dense:batch={batch},m={m},n={n},{depth},{epilogue}"
    groups = {"depthwise": dice.randint(2, 70), "grouped": dice.randint(2, 3)}.get(kind, 1)
    channels, filters = (
        groups * (1 if kind == "depthwise" else dice.randint(least, least + most // groups)) for most in (36, 70)
    )
    fields = [f"n={dice.randint(1, 2)},c={channels},o={filters},groups={groups}", epilogue]
    fields += ["{}={},{}".format(axis, *random_axis(dice, axis, kind)) for axis in "hw"]
    planar = groups == 1 and "large" not in kind
    fields.append(dice.choice(["", f"x_pitch={channels + dice.randint(1, 20)}", f"x_planar={int(planar)}"]))
    fields.append(dice.choice(["", "" if residual else f"y_pitch={filters + dice.randint(1, 20)}"]))
    return f"conv2d:{','.join(fields)}{random_follower(dice, type_name) if kind == 'chain' else ''}"


def check_random_configs(hone, seed, layers, configs, *flags):
    dice = random.Random(seed)
    workloads = [random_workload(dice, *layer) for layer in layers * ROUNDS]
    hone.run(
        "tune", *workloads, "--tuner", "random", "--trials", configs, "--repeat", "1", "--min-repeat-ms", "0", *flags
    )
    trials = hone.trials()
    assert len(trials) == len(workloads) * configs
    assert not [json.dumps(trial) for trial in trials if trial["status"] not in ("ok", "too_slow")]
    return trials


def check_floats(hone, seed, *flags):
    trials = check_random_configs(hone, seed, [(kind, "f32") for kind in KINDS], 5, *flags)
    assert {trial["template"] for trial in trials if "crossed" not in trial["template"]} == TEMPLATES
    return trials


def check_other_types(hone, seed, *flags):
    """Levels span their whole range, and must come out exactly."""
    trials = check_random_configs(hone, seed, [(kind, each) for kind in TYPES for each in TYPES[kind]], 3, *flags)
    in_integers = {trial["template"] for trial in trials if "type=i" in trial["task"]}
    assert in_integers == TEMPLATES - {"dense.strassen", "conv2d.strassen", "conv2d.rows"}


@pytest.mark.parametrize("check", [check_floats, check_other_types])
@pytest.mark.parametrize("target", ["x86-64-v2", "x86-64-v3", "x86-64-v4"])
def test_natively(hone, target, check):
    if platform.machine() != "x86_64" or hone.json("build", "dense:m=1,n=1,k=1", "-o", "out")[0]["target"] < target:
        pytest.skip(f"this machine cannot run {target}")
    check(hone, target, "--target", target)


@pytest.mark.parametrize("target", ["rpi3", "rpi3-32", "rpi4", "rpi4-32", "armv7"])
def test_under_qemu(hone, target):
    trials = check_floats(hone, target, "--board", f"qemu:{target}")
    assert all(trial["emulated"] and trial["target"] == target for trial in trials)
    assert any(trial["config"].get("split_loads") for trial in trials) == (target in ("rpi3", "rpi4"))


@pytest.mark.parametrize("target", ["rpi3", "rpi4", "rpi5", "rpi4-32", "armv7"])
def test_other_types_under_qemu(hone, target):
    check_other_types(hone, target, "--board", f"qemu:{target}")


@pytest.mark.parametrize("board", ["local", "qemu:rpi5", "qemu:rpi4-32"])
def test_fixed_point_has_the_same_levels_everywhere(hone, board):
    fixed = "bias=1,round_once=1,fixed_point=1"
    workloads = [
        f"dense:m=11,n=53,k=40,type=i8,residual=1,act=silu,residual_last=1,{fixed}",
        f"conv2d:c=8,h=9,w=9,o=21,k=1,type=i8,{fixed}+depthwise:k=3,pad=1,act=hard_swish,{fixed}",
    ]
    flags = ["--tuner", "random", "--trials", 2, "--repeat", "1", "--min-repeat-ms", "0", "--board", board]
    hone.run("tune", *workloads, *flags)
    assert [trial["status"] in ("ok", "too_slow") for trial in hone.trials()] == [True] * 4


def test_the_loop_on_bytes_loads_ahead_only_within_its_operands(hone):
    """Trials put guard pages after x and the weights. These sums end in a whole round, half a round and one step."""
    workloads = [f"dense:m=13,n=44,k={k},type=i8,w_max=127" for k in (8, 12, 64, 70)]
    flags = ["--tuner", "random", "--trials", 5, "--repeat", "1", "--min-repeat-ms", "0", "--board", "qemu:rpi4"]
    hone.run("tune", *workloads, *flags)
    assert [trial["status"] in ("ok", "too_slow") for trial in hone.trials()] == [True] * 20


def test_dilated_and_long_layers_by_winograd(hone):
    dice, workloads = random.Random(0), []
    for types in ["f32,varying=1:2", "i8"] * ROUNDS:
        fields = [f"conv2d:type={types},n=2,c={dice.randint(1, 30)},o={dice.randint(1, 30)},bias=1"]
        for axis, before in (("h", "top"), ("w", "left")):
            size, dilation = dice.choice([1, 3, 3, 5] if axis == "h" else [2, 3, 7]), dice.randint(1 + (axis == "w"), 4)
            fields += [f"{axis}={size * dilation + dice.randint(2, 20)},k{axis}={size},dilation_{axis}={dilation}"]
            fields += [f"pad_{before}={dice.randint(0, 5)}"]
        workloads.append(",".join(fields))
    for _ in range(ROUNDS):
        workloads.append(
            f"conv2d:c=20,o=9,h=1,w=90,kh=1,kw={dice.randint(8, 14)},dilation_w={dice.randint(1, 3)},pad_w=5"
        )
    hone.run("tune", *workloads, "--tuner", "random", "--trials", "4", "--repeat", "1", "--min-repeat-ms", "0")
    trials = [trial for trial in hone.trials() if "winograd" in trial["template"]]
    assert len(trials) > 2 and {trial["status"] for trial in trials} <= {"ok", "too_slow"}
