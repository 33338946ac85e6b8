"""Maps, softmax and norms as tasks."""

import os

import numpy as np
import pytest

from harness import QUICK
from models import assert_close, node, port, random, run, save, softmax

X, GAIN = random(3, 41, 70), random(70)
WEIGHTS = {"gain": GAIN, "tiny": np.float32(1e-5), "two": np.float32(2)}


def normalized(x):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * GAIN


SPELLED_NORM = [
    node("GlobalAveragePool", ["x"], ["mean"]),
    node("Sub", ["x", "mean"], ["centred"]),
    node("Pow", ["centred", "two"], ["squares"]),
    node("GlobalAveragePool", ["squares"], ["variance"]),
    node("Add", ["variance", "tiny"], ["padded"]),
    node("Sqrt", ["padded"], ["deviation"]),
    node("Div", ["centred", "deviation"], ["unit"]),
    node("Mul", ["unit", "gain"], ["y"]),
]
CASES = {
    "softmax": ([node("Softmax", ["x"], ["y"], axis=2)], softmax(X, 2)),
    "softmax across rows": ([node("Softmax", ["x"], ["y"], axis=1)], softmax(X, 1)),
    "log softmax": ([node("LogSoftmax", ["x"], ["y"], axis=2)], np.log(softmax(X, 2))),
    "norm": ([node("LayerNormalization", ["x", "gain"], ["y"])], normalized(X)),
    "spelled norm": (SPELLED_NORM, normalized(X)),
    "transpose": ([node("Transpose", ["x"], ["y"], perm=[0, 2, 1])], X.transpose(0, 2, 1)),
    "map": ([node("Mul", ["x", "gain"], ["a"]), node("Tanh", ["a"], ["y"])], np.tanh(X * GAIN)),
}


@pytest.mark.parametrize("name", CASES)
def test_each_is_one_task_whose_configs_are_all_right(hone, name):
    nodes, wanted = CASES[name]
    model = save(hone.folder / "model.onnx", nodes, [port("x", X.shape)], [port("y")], WEIGHTS)
    [task] = hone.json("tasks", model)
    assert hone.json("tasks", task["task"])[0]["task"] == task["task"]
    hone.run("tune", model, "--tuner", "grid", "--trials", 12, *QUICK)
    assert len(hone.trials()) > 1 and {trial["status"] for trial in hone.trials()} <= {"ok", "too_slow"}
    assert_close(run(hone, model, X, flags=["--threads", "1"])[0], wanted)
    np.save(hone.folder / "x.npy", X)
    [layer] = hone.json("run", model, "--input", "x.npy", "--profile")[0]["layers"]
    assert layer["task"] == task["task"]


@pytest.mark.parametrize("board", ["qemu:rpi3", "qemu:rpi4-32"])
def test_on_arm(hone, board):
    nodes = [node("Softmax", ["x"], ["a"], axis=1), node("LayerNormalization", ["x", "gain"], ["y"])]
    model = save(hone.folder / "model.onnx", nodes, [port("x", X.shape)], [port("a"), port("y")], WEIGHTS)
    for got, wanted in zip(run(hone, model, X, flags=["--board", board]), (softmax(X, 1), normalized(X)), strict=True):
        assert_close(got, wanted)


def test_a_term_that_is_read_elsewhere_stays_outside(hone):
    model = save(hone.folder / "model.onnx", SPELLED_NORM, [port("x", X.shape)], [port("y"), port("centred")], WEIGHTS)
    y, centred = run(hone, model, X)
    assert_close(y, normalized(X))
    assert_close(centred, X - X.mean(-1, keepdims=True))


def random_graph(rng, x):
    """Nodes that mix rows, columns and views at random, and the value of each."""
    nodes, weights, values = [], {}, {"x": x.astype(np.float64)}

    def add(op, inputs, value, **attributes):
        name = f"t{len(nodes)}"
        nodes.append(node(op, inputs, [name], **attributes))
        values[name] = value

    def constant(value):
        weights[f"k{len(weights)}"] = value
        return f"k{len(weights) - 1}"

    for _ in range(14):
        last = list(values)[-1]
        a, step = values[last], rng.integers(7)
        other = rng.choice(
            [
                name
                for name, b in values.items()
                if all(1 in p or p[0] == p[1] for p in zip(a.shape, b.shape, strict=True))
            ]
        )
        axis = int(rng.integers(3))
        if step < 2:
            op, how = [("ReduceMax", np.max), ("ReduceMin", np.min), ("ReduceMean", np.mean)][rng.integers(3)]
            add(op, [last], how(a, axis, keepdims=True), axes=[axis])
            add("Sub", [last, nodes[-1].output[0]], a - how(a, axis, keepdims=True))
        elif step == 2:
            add("Add", [last, other], a + values[other])
        elif step == 3:
            k = random(*(size if rng.integers(2) else 1 for size in a.shape), seed=len(nodes))
            add("Mul", [last, constant(k)], a * k)
        elif step == 4:
            add("Tanh", [last], np.tanh(a))
        elif step == 5:
            order = rng.permutation(3).tolist()
            add("Transpose", [last], a.transpose(order), perm=order)
        else:
            bounds = [constant(np.array([value])) for value in (-1, -1000, axis, -1)]
            add("Slice", [last, *bounds], np.flip(a, axis))
    return nodes, weights, values


@pytest.mark.parametrize("seed", range(int(os.environ.get("RANDOM_ROUNDS", "1")) * 6))
def test_random_graphs_compute_the_same_in_any_grouping(hone, seed):
    rng = np.random.default_rng(seed)
    x = random(*[(20, 20, 20), (5, 33, 37), (1, 70, 70), (48, 3, 48)][seed % 4], seed=seed)
    nodes, weights, values = random_graph(rng, x)
    outputs = sorted({nodes[-1].output[0], nodes[rng.integers(len(nodes))].output[0]})
    model = save(hone.folder / "model.onnx", nodes, [port("x", x.shape)], [port(name) for name in outputs], weights)
    for got, name in zip(run(hone, model, x), outputs, strict=True):
        np.testing.assert_allclose(got, values[name], atol=1e-4)
