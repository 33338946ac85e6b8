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


def random_epilogue(dice, residual):
    return f"bias={dice.randint(0, 1)},residual={int(residual)},act={dice.choice(ACTIVATIONS)}"


def random_follower(dice):
    windows = ",".join(random_axis(dice, axis, "chain")[1] for axis in "hw")
    return dice.choice([f"+max_pool:{windows}", f"+depthwise:{windows},{random_epilogue(dice, False)}"])


def random_workload(dice, kind):
    least = 64 if "large" in kind else 1
    residual = kind != "chain" and dice.random() < 0.4
    if "dense" in kind:
        batch = 1 if "large" in kind else dice.randint(1, 2)
        m, n, k = dice.randint(least // 4 + 1, 50), dice.randint(least, 140), dice.randint(least, 150)
        return f"dense:batch={batch},m={m},n={n},k={k},{random_epilogue(dice, residual)}"
    groups = {"depthwise": dice.randint(2, 70), "grouped": dice.randint(2, 3)}.get(kind, 1)
    channels, filters = (
        groups * (1 if kind == "depthwise" else dice.randint(least, least + most // groups)) for most in (36, 70)
    )
    fields = [f"n={dice.randint(1, 2)},c={channels},o={filters},groups={groups}", random_epilogue(dice, residual)]
    fields += ["{}={},{}".format(axis, *random_axis(dice, axis, kind)) for axis in "hw"]
    planar = groups == 1 and "large" not in kind
    fields.append(dice.choice(["", f"x_pitch={channels + dice.randint(1, 20)}", f"x_planar={int(planar)}"]))
    fields.append(dice.choice(["", "" if residual else f"y_pitch={filters + dice.randint(1, 20)}"]))
    return f"conv2d:{','.join(fields)}{random_follower(dice) if kind == 'chain' else ''}"


def check_random_configs(hone, seed, shapes, configs, *flags):
    shapes *= ROUNDS
    dice = random.Random(seed)
    workloads = [random_workload(dice, KINDS[i % len(KINDS)]) for i in range(shapes)]
    hone.run(
        "tune", *workloads, "--tuner", "random", "--trials", configs, "--repeat", "1", "--min-repeat-ms", "0", *flags
    )
    trials = hone.trials()
    assert len(trials) == shapes * configs
    assert not [json.dumps(trial) for trial in trials if trial["status"] not in ("ok", "too_slow")]
    assert {trial["template"] for trial in trials} == TEMPLATES
    return trials


@pytest.mark.parametrize("target", ["x86-64-v2", "x86-64-v3", "x86-64-v4"])
def test_natively(hone, target):
    if platform.machine() != "x86_64" or hone.json("build", "dense:m=1,n=1,k=1", "-o", "out")[0]["target"] < target:
        pytest.skip(f"this machine cannot run {target}")
    check_random_configs(hone, target, len(KINDS), 5, "--target", target)


@pytest.mark.parametrize("target", ["rpi3", "rpi3-32", "rpi4", "rpi4-32", "armv7"])
def test_under_qemu(hone, target):
    trials = check_random_configs(hone, target, len(KINDS), 5, "--board", f"qemu:{target}")
    assert all(trial["emulated"] and trial["target"] == target for trial in trials)
    assert any(trial["config"].get("split_loads") for trial in trials) == (target in ("rpi3", "rpi4"))
