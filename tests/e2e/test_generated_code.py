"""Random shapes by random configs, each checked against the reference by a real agent."""

import json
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
KINDS = ["dense", "pointwise", "depthwise", "grouped", "plain"]
TEMPLATES = {"dense.tiled", "conv2d.pointwise", "conv2d.depthwise", "conv2d.rows", "conv2d.padded"}


def random_axis(dice, axis, sides, pointwise):
    size = 1 if pointwise else dice.choice([1, 2, 3, 3, 3, 5, 11])
    dilation = 1 if pointwise else dice.choice([1, 1, 2])
    pads = [0, 0] if pointwise else [dice.randint(0, 3), dice.randint(0, 3)]
    length = max(1, (size - 1) * dilation + 1 - sum(pads)) + dice.randint(0, 17)
    fields = f"{axis}={length},k{axis}={size},stride_{axis}={dice.choice([1, 1, 2, 3])},dilation_{axis}={dilation}"
    return f"{fields},pad_{sides[0]}={pads[0]},pad_{sides[1]}={pads[1]}"


def random_workload(dice, kind):
    epilogue = f"bias={dice.randint(0, 1)},residual={dice.randint(0, 1)},act={dice.choice(ACTIVATIONS)}"
    if kind == "dense":
        batch, m, n, k = (dice.randint(1, most) for most in (2, 50, 140, 150))
        return f"dense:batch={batch},m={m},n={n},k={k},{epilogue}"
    groups = {"depthwise": dice.randint(2, 70), "grouped": dice.randint(2, 3)}.get(kind, 1)
    channels, filters = (
        (1, 1) if kind == "depthwise" else (dice.randint(1, 36 // groups), dice.randint(1, 70 // groups))
    )
    axes = [
        random_axis(dice, *axis, kind == "pointwise") for axis in (("h", ("top", "bottom")), ("w", ("left", "right")))
    ]
    sizes = f"n={dice.randint(1, 2)},c={channels * groups},o={filters * groups},groups={groups}"
    return f"conv2d:{sizes},{axes[0]},{axes[1]},{epilogue}"


def check_random_configs(hone, seed, shapes, configs, *flags):
    dice = random.Random(seed)
    workloads = [random_workload(dice, KINDS[i % len(KINDS)]) for i in range(shapes)]
    hone.run(
        "tune", *workloads, "--tuner", "random", "--trials", configs, "--repeat", "1", "--min-repeat-ms", "0", *flags
    )
    trials = hone.trials()
    assert not [json.dumps(trial) for trial in trials if trial["status"] not in ("ok", "too_slow")]
    assert len(trials) == shapes * configs
    assert {trial["template"] for trial in trials} == TEMPLATES
    return trials


@pytest.mark.parametrize("target", ["x86-64-v2", "x86-64-v3", "x86-64-v4"])
def test_natively(hone, target):
    if platform.machine() != "x86_64" or hone.json("build", "dense:m=1,n=1,k=1", "-o", "out")[0]["target"] < target:
        pytest.skip(f"this machine cannot run {target}")
    check_random_configs(hone, target, 15, 5, "--target", target)


@pytest.mark.parametrize("target", ["rpi3", "rpi3-32", "rpi4", "rpi4-32", "armv7"])
def test_under_qemu(hone, target):
    trials = check_random_configs(hone, target, 10, 5, "--board", f"qemu:{target}")
    assert all(trial["emulated"] and trial["target"] == target for trial in trials)
