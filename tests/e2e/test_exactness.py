"""Rewrites and fast methods must not change what a model computes."""

import json
import math

import numpy as np
import pytest

from harness import products
from models import assert_close, conv, node, port, random, run, save

ONE_THREAD = ("--threads", "1")


def templates(hone, model, *flags):
    layers = hone.json("build", model, "-o", "out", "--target", "x86-64-v3", *ONE_THREAD, *flags)
    return [layer["template"] for layer in products(layers)]


def chain_model(hone, shape, weights, *steps, name="model.onnx"):
    """Each step is (operator, inputs, attributes). "." is the step before, and a whole number that step's result."""
    nodes, weights = [], dict(weights)
    for number, (op, inputs, *attributes) in enumerate(steps):
        names = []
        for each in inputs:
            if isinstance(each, float):
                weights[f"k{len(weights)}"] = np.float32(each)
                names.append(f"k{len(weights) - 1}")
            else:
                names.append(f"t{number - 1}" if each == "." else f"t{each}" if isinstance(each, int) else each)
        nodes.append(node(op, names, [f"t{number}"], **(attributes[0] if attributes else {})))
    return save(hone.folder / name, nodes, [port("x", shape)], [port(nodes[-1].output[0])], weights)


def test_kernels_that_differ_only_in_a_table_stay_apart(hone):
    x, w = random(1, 128, 28, 28), random(128, 128, 3, 3) / 30
    nodes = [node("Conv", ["x", "w"], [f"y{stride}"], pads=[1] * 4, strides=[stride] * 2) for stride in (1, 2)]
    model = save(hone.folder / "two.onnx", nodes, [port("x", x.shape), port("w", w.shape)], [port("y1"), port("y2")])
    assert templates(hone, model) == ["conv2d.winograd"] * 2
    for stride, got in enumerate(run(hone, model, x, w, flags=ONE_THREAD), 1):
        assert_close(got, conv(x, w, stride, 1))


PRODUCT = ("MatMul", ["x", "w"])
ROOT_2 = math.sqrt(2)


def gelu(root, half):
    return [("Div", [0, root]), ("Erf", ["."]), ("Add", [".", 1.0]), ("Mul", [0, "."]), ("Mul", [".", half])]


def hard_swish(three, last):
    return [("Add", [0, three]), ("Clip", [".", 0.0, 6.0]), ("Mul", [".", 0]), last]


@pytest.mark.parametrize(
    ("activation", "steps"),
    [
        ("relu", [("Max", [0.0, 0])]),
        ("silu", [("Sigmoid", [0]), ("Mul", [".", 0])]),
        ("silu", [("Neg", [0]), ("Exp", ["."]), ("Add", [1.0, "."]), ("Div", [0, "."])]),
        ("gelu", gelu(ROOT_2, 0.5)),
        ("hard_swish", hard_swish(3.0, ("Div", [".", 6.0]))),
        ("hard_swish", hard_swish(3.0, ("Mul", [".", 1 / 6]))),
        ("hard_swish", [("HardSigmoid", [0], {"alpha": 1 / 6}), ("Mul", [0, "."])]),
        ("relu6", [("Min", [0, 6.0]), ("Max", [".", 0.0])]),
        (None, [("Max", [0, 1e-7])]),
        (None, [("Max", [0, 1e-38])]),
        (None, [("Min", [0, 6.000001]), ("Max", [".", 0.0])]),
        (None, [("Sigmoid", [0]), ("Mul", [".", 0]), ("Add", [".", 1e-9])]),
        (None, gelu(ROOT_2 * (1 + 3e-7), 0.5)),
        (None, gelu(ROOT_2, 0.5000001)),
        (None, hard_swish(3.000001, ("Div", [".", 6.0]))),
    ],
)
def test_only_an_exact_spelling_is_an_activation(hone, activation, steps):
    (task,) = hone.json("tasks", chain_model(hone, (4, 8), {"w": random(8, 8)}, PRODUCT, *steps))
    found = task["task"].partition("act=")[2] or None
    # What follows a whole activation stays a step of its own.
    assert found == ("silu" if steps[-1] == ("Add", [".", 1e-9]) else activation)


@pytest.mark.parametrize(
    ("steps", "function"),
    [
        ([("Max", [".", 1e-10]), ("Log", ["."])], lambda y: np.log(np.maximum(y, np.float32(1e-10)))),
        ([("Div", [".", 41.0]), ("Floor", ["."])], lambda y: np.floor(y / np.float32(41))),
        ([("Div", [".", 41.0]), ("Cast", ["."], {"to": 6})], lambda y: np.trunc(y / np.float32(41))),
        ([("Mul", [".", 0.1]), ("Less", [".", 4.1])], lambda y: y * np.float32(0.1) < np.float32(4.1)),
        (
            [("Mul", [".", 0.375]), ("Add", [".", 12582912.0]), ("Sub", [".", 12582912.0])],
            lambda y: np.rint(y * np.float32(0.375)),
        ),
    ],
)
def test_a_fold_keeps_the_roundings_that_count(hone, steps, function):
    x = (41 * np.arange(400).reshape(100, 4) * (np.arange(100)[:, None] % 5 > 0)).astype(np.float32)
    w = np.array([[1, 0, 2], [0, 1, 1], [0, 0, 3], [0, 2, 0]], np.float32)
    (got,) = run(hone, chain_model(hone, x.shape, {"w": w}, PRODUCT, *steps), x)
    np.testing.assert_allclose(got, function(x @ w), rtol=1e-6)


def test_a_scale_that_would_overflow_the_weights_stays_apart(hone):
    x, w = np.full((2, 4), 1e-30, np.float32), np.full((4, 3), 1e20, np.float32)
    (got,) = run(hone, chain_model(hone, x.shape, {"w": w}, PRODUCT, ("Mul", [".", 1e20])), x)
    np.testing.assert_allclose(got, 4e10, rtol=1e-6)


IMAGE = (1, 64, 28, 28)
CONV = ("Conv", ["x", "w"], {"pads": [1] * 4})
CONV_WEIGHTS = {"w": abs(random(64, 64, 3, 3)) / 24, "b": random(64), "ones": np.ones(64, np.float32)}


@pytest.mark.parametrize(
    "steps",
    [
        [("Sqrt", ["."])],
        [("Relu", ["."]), ("Add", [".", 1e-9]), ("Log", ["."])],
        [("MaxPool", ["."], {"kernel_shape": [2, 2]}), ("Transpose", ["."]), ("Reciprocal", ["."])],
        [("Div", ["x", "."])],
        [("Pow", [".", 0.3])],
        [("Greater", [".", 0.0])],
        [("Greater", [".", 0.0]), ("Where", [".", "x", 0])],
        [("Tanh", ["."]), ("Round", ["."])],
        [("ArgMax", ["."], {"axis": 1})],
        [("Conv", [".", "w"], {"pads": [1] * 4}), ("Sqrt", ["."])],
    ],
    ids=lambda steps: "-".join(step[0] for step in steps),
)
def test_a_sensitive_result_is_computed_directly(hone, steps):
    assert "conv2d.winograd" not in templates(hone, chain_model(hone, IMAGE, CONV_WEIGHTS, CONV, *steps))


@pytest.mark.parametrize(
    "steps",
    [
        [("Softmax", ["."], {"axis": 1})],
        [("PRelu", [".", 0.1]), ("Div", [".", 3.0])],
        [("Elu", ["."])],
        [("Softplus", ["."])],
        [("ReduceL2", ["."], {"axes": [1]})],
        [("InstanceNormalization", [".", "ones", "b"])],
        [("Conv", [".", "w", "b"], {"pads": [1] * 4}), ("Sqrt", ["."])],
    ],
    ids=lambda steps: "-".join(step[0] for step in steps),
)
def test_other_results_keep_the_fast_methods_unless_asked(hone, steps):
    model = chain_model(hone, IMAGE, CONV_WEIGHTS, CONV, *steps)
    assert templates(hone, model)[0] == "conv2d.winograd"
    assert "conv2d.winograd" not in templates(hone, model, "--precision", "exact")


def test_a_matrix_that_selects_keeps_the_rest_of_its_row_out(hone):
    x, w = random(128, 512), np.kron(np.eye(2, dtype=np.float32), random(256, 256))
    assert templates(hone, chain_model(hone, x.shape, {"w": random(512, 512)}, PRODUCT)) == ["dense.strassen"]
    x[:, :256] *= 1e7
    (got,) = run(hone, chain_model(hone, x.shape, {"w": w}, PRODUCT), x, flags=ONE_THREAD)
    assert_close(got[:, 256:], (x @ w)[:, 256:])


def test_a_dilated_convolution_spreads_a_nan_no_farther_than_its_taps(hone):
    x, w = random(1, 64, 31, 29), random(64, 64, 3, 3) / 30
    x[0, 5, 14, 9] = np.nan
    model = chain_model(hone, x.shape, {"w": w}, ("Conv", ["x", "w"], {"dilations": [2, 3]}))
    assert "winograd" in templates(hone, model)[0]
    [got] = run(hone, model, x, flags=ONE_THREAD)
    for row, column in np.ndindex(2, 3):
        part, wanted = got[..., row::2, column::3], conv(x[..., row::2, column::3], w)
        assert np.array_equal(np.isnan(part), np.isnan(wanted))
        assert_close(np.nan_to_num(part), np.nan_to_num(wanted))


def test_a_long_filter_spreads_a_nan_no_farther_than_its_taps(hone):
    x, w = random(1, 128, 1, 600), random(128, 128, 1, 11) / 30
    x[0, 5, 0, 301] = np.nan
    model = chain_model(hone, x.shape, {"w": w}, ("Conv", ["x", "w"]))
    assert "winograd" in templates(hone, model)[0]
    [got], wanted = run(hone, model, x, flags=ONE_THREAD), conv(x, w)
    assert np.array_equal(np.isnan(got), np.isnan(wanted))
    assert_close(np.nan_to_num(got), np.nan_to_num(wanted))


def test_a_transposed_convolution_spreads_a_nan_no_farther_than_its_kernel(hone):
    x, w = random(1, 4, 6, 7), random(4, 5, 3, 3)
    x[0, 1, 2, 3] = np.nan
    (got,) = run(hone, chain_model(hone, x.shape, {"w": w}, ("ConvTranspose", ["x", "w"], {"strides": [2, 2]})), x)
    assert np.isnan(got[0, :, 4:7, 6:9]).all() and np.isnan(got).sum() == 5 * 9


def test_the_first_layers_of_a_deep_network_round_no_more_than_direct_sums(hone):
    weights = {"w": random(64, 64, 3, 3) / 24}
    model = chain_model(hone, IMAGE, weights, CONV, *[("Conv", [".", "w"], {"pads": [1] * 4})] * 35)
    tasks = [line for line in hone.run("tasks", model, "--emit", "graph").stdout.splitlines() if "task conv2d" in line]
    assert ["(deep)" in line for line in tasks[:36]] == [True] * 3 + [False] * 33


def test_a_short_way_to_an_output_makes_a_layer_no_less_deep(hone):
    steps = [CONV, *[("Conv", [".", "w"], {"pads": [1] * 4})] * 35]
    nodes = [node(op, [f"t{i}", "w"], [f"t{i + 1}"], **attributes) for i, (op, _, attributes) in enumerate(steps)]
    nodes.append(node("Concat", ["t3", "t36"], ["y"], axis=1))
    model = save(hone.folder / "net.onnx", nodes, [port("t0", IMAGE)], [port("y")], {"w": random(64, 64, 3, 3) / 24})
    tasks = [line for line in hone.run("tasks", model, "--emit", "graph").stdout.splitlines() if "task conv2d" in line]
    assert ["(deep)" in line for line in tasks[:4]] == [True] * 3 + [False]


def test_the_root_of_a_sum_of_squares_is_never_nan(hone):
    x = 10 * random(*IMAGE)
    x[:, :, :, 13:] = 0
    steps = ("Mul", ["x", "x"]), ("Conv", [".", "w"], {"pads": [1] * 4}), ("Sqrt", ["."])
    (got,) = run(hone, chain_model(hone, IMAGE, CONV_WEIGHTS, *steps), x)
    np.testing.assert_allclose(got, np.sqrt(conv(x * x, CONV_WEIGHTS["w"], 1, 1)), rtol=1e-5)


def test_exact_layers_neither_tune_nor_take_a_method_that_mixes(hone):
    layer, quick = "conv2d:c=64,h=28,w=28,o=64,k=3,pad=1", (*ONE_THREAD, "--repeat", "1", "--min-repeat-ms", "0")
    hone.run("tune", layer, "--trials", "1", *quick)
    assert [trial["template"] for trial in hone.trials()] == ["conv2d.winograd"]
    refusal = hone.run("build", layer, "-o", "out", "--precision", "exact", "--strict", status=1).stderr
    assert "this layer must be exact" in refusal

    root = chain_model(hone, IMAGE, CONV_WEIGHTS, CONV, ("Sqrt", ["."]))
    layers = json.loads(hone.run("build", root, "-o", "out", "--strict", "--json", status=1).stdout)
    assert [each["state"] for each in products(layers)] == ["default"]

    hone.run("tune", layer, "--precision", "exact", "--trials", "4", *quick)
    assert len(hone.trials()) > 1 and "conv2d.winograd" not in [trial["template"] for trial in hone.trials()[1:]]
    hone.run("build", layer, "-o", "out", "--precision", "exact", "--strict")
    assert "needs exact" in hone.run("tasks", layer, "--precision", "high", status=2).stderr


def test_a_mean_pool_of_equal_values_is_that_value(hone):
    x = np.broadcast_to(np.arange(64, dtype=np.float32)[:, None, None], (1, 64, 9, 9))
    pool = ("AveragePool", ["x"], {"kernel_shape": [3, 7], "pads": [1, 3, 1, 3]})
    (got,) = run(hone, chain_model(hone, x.shape, {}, pool, ("Floor", ["."])), x)
    np.testing.assert_array_equal(got, x)
