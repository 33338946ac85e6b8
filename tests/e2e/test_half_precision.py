"""--precision half: what is stored in 16 bits, and what must not be."""

import math
import re

import numpy as np
import pytest

import harness
from models import Residual, conv, node, port, random, run, save

HALF = ("--precision", "half")
BOARDS = ["local", "qemu:rpi5"]


def error_of(got, wanted):
    return np.linalg.norm(got - wanted) / np.linalg.norm(wanted)


def halved(hone, model):
    """For each layer in turn."""
    return ["type=half" in layer["task"] for layer in hone.json("build", model, "-o", "out", *HALF)]


def weight_bytes(hone, model, *flags):
    hone.run("build", model, "-o", "out", *flags)
    return int(re.search(r"NET_WEIGHT_BYTES (\d+)", (hone.folder / "out/net.h").read_text())[1])


def products(hone, *weights, then=()):
    nodes = [node("MatMul", [f"t{i}", f"w{i}"], [f"t{i + 1}"]) for i in range(len(weights))] + list(then)
    named = {f"w{i}": w.astype(np.float32) for i, w in enumerate(weights)}
    return save(hone.folder / "products.onnx", nodes, [port("t0", (4, 32))], [port(nodes[-1].output[0])], named)


@pytest.mark.parametrize("board", BOARDS)
def test_a_network_stays_close(hone, board):
    network, image = Residual(), random(1, 3, 18, 22)
    model = network.save(hone.folder / "residual.onnx")
    assert all(halved(hone, model)) and not any("half" in task["task"] for task in hone.json("tasks", model))
    [got] = run(hone, model, image, flags=(*HALF, "--board", board))
    assert 1e-5 < error_of(got, network(image)) < 1e-2


def test_winograd_stays_close_with_the_small_weights_of_a_deep_layer(hone):
    x, w = random(1, 128, 28, 28), random(128, 128, 3, 3) / 300
    nodes = [node("Conv", ["x", "w"], ["y"], pads=[1] * 4)]
    model = save(hone.folder / "conv.onnx", nodes, [port("x", x.shape)], [port("y")], {"w": w})
    [layer] = harness.products(hone.json("build", model, "-o", "out", "--threads", "1", *HALF))
    assert layer["template"] == "conv2d.winograd"
    assert error_of(run(hone, model, x, flags=(*HALF, "--threads", "1"))[0], conv(x, w, pad=1)) < 2e-2


@pytest.mark.parametrize("board", BOARDS)
@pytest.mark.parametrize("scale", [1e6, 1e-8])
def test_extreme_weights_and_the_layers_that_they_scale_keep_32_bits(hone, board, scale):
    weights = [random(32, 32, seed=i) / 6 * factor for i, factor in enumerate([1, scale, 1, 1 / scale, 1])]
    model, x = products(hone, *weights), random(4, 32)
    assert halved(hone, model) == [True, False, False, False, True]
    assert error_of(run(hone, model, x, flags=(*HALF, "--board", board))[0], np.linalg.multi_dot([x, *weights])) < 1e-2


def test_a_faint_channel_may_go_unless_something_could_magnify_it(hone):
    faint, usual = random(32, 32) / 6, random(32, 32, seed=1) / 6
    faint[:, 3] *= 1e-7
    assert halved(hone, products(hone, faint, usual)) == [True, True]
    usual[3] *= 1e7
    assert halved(hone, products(hone, faint, usual)) == [False, False]


def test_weights_that_are_not_finite_keep_32_bits(hone):
    for value in (np.nan, np.inf):
        w = random(32, 32)
        w[5, 7] = value
        assert halved(hone, products(hone, w)) == [False]


def test_a_filter_bank_before_a_logarithm_keeps_32_bits_but_a_layer_before_a_norm_need_not(hone):
    square = node("Mul", ["t1", "t1"], ["power"])
    assert halved(hone, products(hone, random(32, 32), then=[square, node("Log", ["power"], ["y"])])) == [False]
    norm = [node("ReduceMean", ["power"], ["mean"], axes=[1]), node("Sqrt", ["mean"], ["root"])]
    model = products(hone, random(32, 32), then=[square, *norm, node("Div", ["t1", "root"], ["y"])])
    assert halved(hone, model) == [True]


@pytest.mark.parametrize(("scale", "pairs"), [(1, 2), (1e5, 1)])
def test_pairs_are_offered_where_both_layers_have_one_type(hone, scale, pairs):
    weights = {
        "a": random(32, 8, 3, 3) / 8,
        "b": random(32, 32, 1, 1) / 6,
        "d": random(32, 1, 3, 3) * np.float32(scale),
    }
    nodes = [
        node("Conv", ["x", "a"], ["t0"], pads=[1] * 4),
        node("MaxPool", ["t0"], ["t1"], kernel_shape=[2, 2], strides=[2, 2]),
        node("Conv", ["t1", "b"], ["t2"]),
        node("Conv", ["t2", "d"], ["y"], pads=[1] * 4, group=32),
    ]
    model = save(hone.folder / "pairs.onnx", nodes, [port("x", (1, 8, 64, 64))], [port("y")], weights)
    offered = [task["task"] for task in hone.json("tasks", model, *HALF) if "+" in task["task"]]
    assert len(offered) == pairs and all("type=half" in task for task in offered)


def tables(hone, words, places):
    nodes = [node("Gather", ["words", "ids"], ["rows"]), node("Add", ["rows", "places"], ["y"])]
    inputs = [port("ids", (len(places),), np.int64)]
    return save(hone.folder / "tables.onnx", nodes, inputs, [port("y")], {"words": words, "places": places})


@pytest.mark.parametrize("board", ["local", "qemu:rpi4-32"])
def test_large_tables_are_halved(hone, board):
    words, places, ids = random(1000, 67), random(256, 67), np.arange(256) * 7 % 1000
    model = tables(hone, words, places)
    assert weight_bytes(hone, model, *HALF) < 0.51 * weight_bytes(hone, model)
    [got] = run(hone, model, ids, flags=(*HALF, "--board", board))
    assert np.array_equal(got, words.astype(np.float16)[ids].astype(np.float32) + places.astype(np.float16))


def test_tables_out_of_range_stay_and_one_that_loses_nothing_needs_no_flag(hone):
    words, places, ids = random(1000, 67), random(256, 67), np.arange(256)
    assert weight_bytes(hone, tables(hone, words * 1e5, places * 1e3), *HALF) >= words.nbytes + places.nbytes
    words = words.astype(np.float16).astype(np.float32)
    model = tables(hone, words, places)
    assert weight_bytes(hone, model) < 0.51 * words.nbytes + places.nbytes
    assert np.array_equal(run(hone, model, ids)[0], words[ids] + places)


def test_a_workload_takes_the_type(hone):
    assert hone.json("tasks", "dense:m=4,n=8,k=16", *HALF)[0]["task"] == "dense:m=4,n=8,k=16,type=half"


ON_PI_5 = (*HALF, "--board", "qemu:rpi5")


@pytest.mark.parametrize(
    ("x_shape", "w_shape", "pad"),
    [
        ((1, 8192, 2, 3), (9, 8192, 1, 1), 0),
        ((1, 2048, 5, 6), (16, 2048, 3, 3), 1),
        ((1, 24, 20, 20), (8, 24, 15, 15), 0),
    ],
)
def test_a_long_sum_keeps_growing(hone, x_shape, w_shape, pad):
    x, w = 1 + random(*x_shape) / 8, np.full(w_shape, 1 / np.prod(w_shape[1:]), np.float32)
    nodes = [node("Conv", ["x", "w"], ["y"], pads=[pad] * 4)]
    model = save(hone.folder / "conv.onnx", nodes, [port("x", x.shape)], [port("y")], {"w": w * 3})
    assert halved(hone, model).count(True) == 1
    assert error_of(run(hone, model, x, flags=ON_PI_5)[0], conv(x, w * 3, pad=pad)) < 5e-3


@pytest.mark.parametrize("value", [1e5, 3e4], ids=["an input", "a sum"])
def test_an_overflow_fails_a_check_that_names_the_node(hone, value):
    nodes = [node("MatMul", ["x", "w"], ["y"], "wide")]
    model = save(hone.folder / "m.onnx", nodes, [port("x", (64, 32))], [port("y")], {"w": np.ones((32, 512), "f") / 4})
    x = random(64, 32)
    x[50] = value
    np.save(hone.folder / "x.npy", x)
    message = hone.run("run", model, "--input", "x.npy", *ON_PI_5, "--threads", "4", status=1).stderr
    assert "passed 65504" in message and "node 'wide'" in message


def test_what_only_saturates_or_was_never_finite_is_no_overflow(hone):
    x = np.linspace(-300, 300, 4096 * 32, dtype=np.float32).reshape(4096, 32)
    x[7, 3], x[9, 1] = np.nan, np.inf
    w = np.full((32, 8), 1 / 32, np.float32) + random(32, 8) / 999
    for function in ("Sigmoid", "Tanh"):
        nodes = [node("MatMul", ["x", "w"], ["p"]), node(function, ["p"], ["y"])]
        model = save(hone.folder / "m.onnx", nodes, [port("x", x.shape)], [port("y")], {"w": w})
        [got] = run(hone, model, x, flags=ON_PI_5)
        assert np.isnan(got).any(1).nonzero()[0].tolist() == [7] and (got[-1] == 1).all()


def test_winograd_does_again_in_32_bits_what_its_transforms_overflow(hone):
    x, w = random(1, 64, 16, 16) * 12000, random(64, 64, 3, 3) / 240
    nodes = [node("Conv", ["x", "w"], ["y"], pads=[1] * 4)]
    model = save(hone.folder / "conv.onnx", nodes, [port("x", x.shape)], [port("y")], {"w": w})
    assert error_of(run(hone, model, x, flags=(*ON_PI_5, "--threads", "1"))[0], conv(x, w, pad=1)) < 2e-2


def stored_types(hone, model, target="rpi5"):
    """Of the tensors that the nodes make, in order."""
    text = hone.run("tasks", model, *HALF, "--target", target, "--emit", "graph").stdout
    return re.findall(r"^%\d+ (\w+)\[", text, re.MULTILINE)


def silu(x, y):
    return [node("Sigmoid", [x], [f"{x}_gate"]), node("Mul", [x, f"{x}_gate"], [y])]


def detector(hone):
    """With a split, a shortcut, a pool, a resize, a scale by the mean, and a concatenation of them all."""
    shapes = {"a": (32, 3, 3, 3), "b": (16, 16, 3, 3), "c": (16, 1, 3, 3), "d": (16, 16, 1, 1), "e": (8, 64, 1, 1)}
    weights = {name: random(*shape) * 3 / np.float32(np.prod(shape[1:])) ** 0.5 for name, shape in shapes.items()}
    nodes = [
        node("Conv", ["x", "a"], ["stem"], pads=[1] * 4),
        *silu("stem", "both"),
        node("Split", ["both"], ["left", "right"], axis=1),
        node("Conv", ["right", "b"], ["inner"], pads=[1] * 4),
        *silu("inner", "branch"),
        node("Add", ["right", "branch"], ["sum"]),
        node("MaxPool", ["sum"], ["small"], kernel_shape=[2, 2], strides=[2, 2]),
        node("Resize", ["small", "", "twice"], ["large"]),
        node("Conv", ["sum", "c"], ["filtered"], pads=[1] * 4, group=16),
        node("GlobalAveragePool", ["filtered"], ["mean"]),
        node("Conv", ["mean", "d"], ["excited"]),
        node("Sigmoid", ["excited"], ["gate"]),
        node("Mul", ["filtered", "gate"], ["scaled"]),
        node("Concat", ["left", "sum", "large", "scaled"], ["all"], axis=1),
        node("Conv", ["all", "e"], ["y"]),
    ]
    weights["twice"] = np.float32([1, 1, 2, 2])
    return save(hone.folder / "detector.onnx", nodes, [port("x", (1, 3, 24, 20))], [port("y")], weights)


def test_tensors_stay_in_16_bits_where_the_core_computes_in_them(hone):
    model, x = detector(hone), random(1, 3, 24, 20)
    on_pi_5 = stored_types(hone, model)
    assert on_pi_5.count("f32") == 3 and on_pi_5.count("f16") > 10  # the sums of the mean, the result and its copy
    assert set(stored_types(hone, model, "rpi4")) == {"f32"}
    [exact], [got] = run(hone, model, x), run(hone, model, x, flags=ON_PI_5)
    assert 1e-5 < error_of(got, exact) < 5e-3


def test_attention_reads_and_writes_16_bits(hone):
    weights = {name: random(32, 32, seed=seed) / 3 for seed, name in enumerate("qkvo")}
    nodes = [node("MatMul", ["x", name], [f"x{name}"]) for name in "qkv"] + [
        node("Transpose", ["xk"], ["keys"], perm=[0, 2, 1]),
        node("MatMul", ["xq", "keys"], ["scores"]),
        node("Softmax", ["scores"], ["shares"]),
        node("MatMul", ["shares", "xv"], ["mixed"]),
        node("MatMul", ["mixed", "o"], ["y"]),
    ]
    model, x = save(hone.folder / "m.onnx", nodes, [port("x", (2, 21, 32))], [port("y")], weights), random(2, 21, 32)
    assert stored_types(hone, model) == ["f16"] * 4 + ["f32"]
    assert error_of(run(hone, model, x, flags=ON_PI_5)[0], run(hone, model, x)[0]) < 5e-3


def test_a_board_tunes_the_tasks_that_it_will_run(hone):
    model = products(hone, random(32, 32) / 6, random(32, 32, seed=1) / 6)
    for board, types in (("qemu:rpi5", {"f32_f16", "f16_f32"}), ("local", {"half"})):
        hone.run("tune", model, *HALF, "--board", board, "--trials", 1, "--repeat", 1, "--min-repeat-ms", 0)
        assert {re.search(r"type=(\w+)", trial["task"])[1] for trial in hone.trials()} == types
        (hone.folder / "hone.jsonl").unlink()


def test_values_that_no_layer_rounds_or_bounds_keep_32_bits(hone):
    w = {
        "w": random(32, 32) / 6,
        "huge": np.float32(1e6),
        "tiny": np.float32(1e-6),
        "first": np.int64([0]),
        "axis": np.int64([1]),
        "last": np.int64([32]),
    }
    nodes = [
        node("MatMul", ["x", "w"], ["p"]),
        node("Mul", ["p", "huge"], ["large"]),
        node("Concat", ["p", "large"], ["both"], axis=1),
        node("Slice", ["both", "first", "last", "axis"], ["again"]),
        node("MatMul", ["again", "w"], ["q"]),
        node("ReduceMax", ["both"], ["y"], axes=[1]),
    ]
    model, x = save(hone.folder / "m.onnx", nodes, [port("x", (8, 32))], [port("y"), port("q")], w), random(8, 32)
    assert error_of(run(hone, model, x, flags=ON_PI_5)[0], (x @ w["w"]).max(1, keepdims=True) * 1e6) < 5e-3


@pytest.mark.parametrize("name", ["silu", "gelu"])
def test_an_activation_in_16_bits_is_as_close_as_they_allow(hone, name):
    x = np.geomspace(1e-3, 6e4, 2048).astype(np.float16).astype(np.float32)
    x = np.concatenate([x, -x]).reshape(-1, 32)
    activation = silu("p", "s") if name == "silu" else [node("Gelu", ["p"], ["s"])]
    nodes = [node("MatMul", ["x", "w"], ["p"]), *activation, node("MatMul", ["s", "w"], ["y"])]
    model = save(
        hone.folder / "m.onnx", nodes, [port("x", x.shape)], [port("y")], {"w": np.eye(32, dtype="f")}, opset=20
    )
    wide = x.astype(float)
    wanted = x * (1 + (np.tanh(wide / 2) if name == "silu" else np.vectorize(math.erf)(wide / 2**0.5))) / 2
    assert stored_types(hone, model)[0] == "f16"
    np.testing.assert_allclose(run(hone, model, x, flags=ON_PI_5)[0], wanted, rtol=3e-3, atol=3e-4)


def between_layers(hone, middle, gain):
    """The middle's nodes take `a`, which equals x, to `b`. Their weights sum to the gain."""
    weights = {"same": np.eye(64, dtype="f").reshape(64, 64, 1, 1), "w": np.full((64, 64, 3, 3), gain / 576, "f")}
    weights["depthwise"] = np.full((64, 1, 3, 3), gain / 9, "f")
    nodes = [node("Conv", ["x", "same"], ["a"]), *middle, node("Conv", ["b", "same"], ["y"])]
    return save(hone.folder / "m.onnx", nodes, [port("x", (1, 64, 16, 16))], [port("y")], weights)


@pytest.mark.parametrize(
    ("middle", "gain"),
    [
        ([node("Conv", ["a", "w"], ["c"], "wide", pads=[1] * 4), node("Add", ["c", "a"], ["b"])], 1),
        ([node("Conv", ["a", "depthwise"], ["b"], "wide", pads=[1] * 4, group=64)], 2),
        ([node("Relu", ["a"], ["c"]), node("Add", ["c", "a"], ["b"], "wide")], 1),
    ],
    ids=["Winograd and a residual", "depthwise", "an addition"],
)
def test_a_tensor_of_16_bits_holds_its_values_or_fails_the_check(hone, middle, gain):
    model, flags = between_layers(hone, middle, gain), (*ON_PI_5, "--threads", "1")
    x = np.full((1, 64, 16, 16), 3e4, np.float32)
    np.testing.assert_allclose(run(hone, model, x, flags=flags)[0][..., 1:-1, 1:-1], 6e4, rtol=2e-2)
    np.save(hone.folder / "x.npy", x * 1.2)
    message = hone.run("run", model, "--input", "x.npy", *flags, status=1).stderr
    assert "passed 65504" in message and "node 'wide'" in message


def test_tensors_of_16_bits_may_vary_in_size(hone):
    weights = {"a": random(24, 3, 3, 3) / 3, "b": random(24, 1, 3, 3) / 2, "c": random(5, 48, 3, 3) / 12}
    nodes = [
        node("Conv", ["x", "a"], ["stem"], pads=[1] * 4),
        node("Conv", ["stem", "b"], ["filtered"], pads=[1] * 4, group=24),
        node("Concat", ["stem", "filtered"], ["both"], axis=1),
        node("MaxPool", ["both"], ["small"], kernel_shape=[2, 2], strides=[2, 2]),
        node("Conv", ["small", "c"], ["y"], pads=[1] * 4),
    ]
    model = save(hone.folder / "m.onnx", nodes, [port("x", (1, 3, "height", "width"))], [port("y")], weights)
    x, shapes = random(1, 3, 13, 21), ("--shape", "height=4..40", "--shape", "width=4..40")
    assert "type=f16 " in hone.run("tasks", model, *shapes, *HALF, "--target", "rpi5").stdout
    assert error_of(run(hone, model, x, flags=(*shapes, *ON_PI_5))[0], run(hone, model, x, flags=shapes)[0]) < 5e-3
