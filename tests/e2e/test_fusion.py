"""Layers that become one, and copies that vanish: the results, and what the log decides."""

import json

import numpy as np
import pytest

from harness import QUICK, products
from models import assert_close, conv, node, port, random, run, save

BOARDS = ["local", "qemu:rpi4", "qemu:rpi3-32"]


def max_pool(x, size, stride):
    return np.lib.stride_tricks.sliding_window_view(x, (size, size), (2, 3))[:, :, ::stride, ::stride].max((4, 5))


def profile(hone, model, *flags):
    [result] = hone.json("run", model, "--profile", *QUICK, *flags)
    return [layer.get("task") or layer["operator"] for layer in result["layers"]]


class Mobile:
    """A first layer with its pool, and a pointwise layer with its depthwise one."""

    def __init__(self, folder):
        self.image = random(1, 3, 50, 62)
        self.w = {"w1": random(24, 3, 3, 3) / 5, "w2": random(40, 24, 1, 1) / 5, "w3": random(40, 1, 3, 3) / 3}
        self.w["b3"] = random(40)
        nodes = [
            node("Conv", ["image", "w1"], ["c1"], pads=[1] * 4),
            node("MaxPool", ["c1"], ["p1"], kernel_shape=[3, 3], strides=[2, 2]),
            node("Conv", ["p1", "w2"], ["c2"]),
            node("Relu", ["c2"], ["r2"]),
            node("Conv", ["r2", "w3", "b3"], ["y"], pads=[1] * 4, strides=[2, 2], group=40),
        ]
        self.path = save(folder / "mobile.onnx", nodes, [port("image", self.image.shape)], [port("y")], self.w)

    def wanted(self):
        wide = np.maximum(conv(max_pool(conv(self.image, self.w["w1"], 1, 1), 3, 2), self.w["w2"]), 0)
        return conv(wide, self.w["w3"], 2, 1, 40) + self.w["b3"][:, None, None]


def test_the_log_picks_among_alternatives_and_each_is_right(hone):
    model = Mobile(hone.folder)
    tasks = hone.json("tasks", model.path)
    plain = [task["task"] for task in products(tasks) if task["layers"]]
    planar, pooled, paired = (task["task"] for task in tasks if task["alternatives"])
    assert planar == plain[0] + ",x_planar=1" and pooled == planar + "+max_pool:k=3,stride=2"
    assert paired == plain[1] + "+depthwise:k=3,stride=2,pad=1,bias=1"
    hone.run("tune", model.path, "--trials", "1", "--log", "all", *QUICK)

    def check(seconds, wanted):
        """With these times, and no record of any other product, these are the tasks that run."""
        records = [
            record | {"seconds": [seconds.get(record["task"], 1e-5)]}
            for record in hone.trials("all")
            if record["task"] in seconds or not products([record])
        ]
        hone.write("hone.jsonl", "".join(json.dumps(record) + "\n" for record in records))
        layers = hone.json("build", model.path, "-o", "out", "--strict")
        assert [layer["task"] for layer in products(layers)] == wanted
        assert_close(run(hone, model.path, model.image, flags=["--threads", "1"])[0], model.wanted())

    usual = dict.fromkeys(plain, 1e-3)
    check(usual, plain)
    check(usual | {planar: 1, pooled: 1, paired: 2.1e-3}, plain)
    check(usual | {planar: 1e-4, pooled: 1, paired: 1.9e-3}, [planar, paired])
    check({pooled: 1, paired: 1}, [pooled, paired])

    model.image[0, 0, 20, 31] = np.nan  # which the pool within a chain must pass on
    [y] = run(hone, model.path, model.image, flags=["--threads", "1"])
    assert np.isnan(y).any() and (np.isnan(y) == np.isnan(model.wanted())).all()


def test_a_slow_spell_during_the_last_timing_does_not_decide_a_fusion(hone):
    model = Mobile(hone.folder)
    hone.run("tune", model.path, "--trials", "1", "--log", "all", *QUICK)
    records = [record | {"seconds": [1e-3]} for record in hone.trials("all")]
    [paired] = (record for record in records if "+depthwise" in record["task"])
    retiming = {key: paired[key] for key in ("v", "task", "target", "threads", "board", "time")}
    retiming |= {"kind": "retiming", "trials": [paired["id"]], "retimed_seconds": [5e-3]}
    hone.write("hone.jsonl", "".join(json.dumps(line) + "\n" for line in [*records, retiming]))
    last = products(hone.json("build", model.path, "-o", "out"))[-1]
    assert last["task"] == paired["task"] and last["seconds"] > 2e-3


@pytest.mark.parametrize("board", BOARDS)
@pytest.mark.parametrize("groups", [2, 3])
def test_slices_concatenations_and_shuffles_make_no_copy_of_their_own(hone, board, groups):
    x, width = random(2, 5, 7, 9), 7 * groups
    w = {"w1": random(width, 5, 1, 1), "w2": random(7, 7, 3, 3) / 8, "w3": random(19, width, 1, 1) / 4}
    w |= {"apart": [2, groups, 7, 7, 9], "together": [2, width, 7, 9]}
    parts = [f"part{i}" for i in range(groups)]
    nodes = [
        node("Conv", ["x", "w1"], ["wide"]),
        node("Split", ["wide"], parts, axis=1),
        node("Conv", [parts[-1], "w2"], ["branch"], pads=[1] * 4),
        node("Concat", [*parts[:-1], "branch"], ["joined"], axis=1),
        node("Reshape", ["joined", "apart"], ["split"]),
        node("Transpose", ["split"], ["swapped"], perm=[0, 2, 1, 3, 4]),
        node("Reshape", ["swapped", "together"], ["shuffled"]),
        node("Conv", ["shuffled", "w3"], ["left"]),
        node("MaxPool", ["shuffled"], ["right"], kernel_shape=[1, 1]),
        node("Concat", ["left", "shuffled", "right"], ["y"], axis=1),
    ]
    model = save(hone.folder / "shuffle.onnx", nodes, [port("x", x.shape)], [port("y")], w)
    wide = conv(x, w["w1"])
    joined = np.concatenate([wide[:, :-7], conv(wide[:, -7:], w["w2"], 1, 1)], 1)
    shuffled = joined.reshape(w["apart"]).swapaxes(1, 2).reshape(w["together"])
    wanted = np.concatenate([conv(shuffled, w["w3"]), shuffled, shuffled], 1)
    assert_close(run(hone, model, x, flags=["--board", board])[0], wanted)
    if board == "local":
        layers = profile(hone, model)
        assert any(layer.endswith(f"x_pitch={width}") for layer in layers) and "Concat+shuffle" in layers
        assert any(layer.endswith(f"o=19,k=1,y_pitch={19 + 2 * width}") for layer in layers)


@pytest.mark.parametrize("board", BOARDS)
def test_transposes_of_every_size(hone, board):
    shapes = [(2, rows, columns) for rows, columns in [(2, 35), (3, 33), (4, 9), (5, 70), (16, 16), (37, 300), (41, 3)]]
    inputs, names = [random(*shape) for shape in shapes], [f"x{i}" for i in range(len(shapes))]
    nodes = [node("Transpose", [name], [f"y{name}"], perm=[0, 2, 1]) for name in names]
    ports = [port(name, shape) for name, shape in zip(names, shapes, strict=True)]
    model = save(hone.folder / "flip.onnx", nodes, ports, [port(f"y{name}") for name in names])
    for got, x in zip(run(hone, model, *inputs, flags=["--board", board]), inputs, strict=True):
        assert np.array_equal(got, x.swapaxes(1, 2))


def test_a_record_from_before_a_knob_was_added_still_applies(hone):
    task = "dense:m=24,n=40,k=50"
    hone.run("tune", task, "--trials", "1", "--threads", "2", "--log", "new")
    [record] = hone.trials("new")

    def state_without(*knobs):
        config = {knob: value for knob, value in record["config"].items() if knob not in knobs}
        hone.write("hone.jsonl", json.dumps(record | {"config": config}) + "\n")
        return hone.json("build", task, "-o", "out")[0]["state"]

    assert state_without("stream_w", "split_loads", "threads") == "tuned"
    assert state_without("unroll") == "default"
