"""NaNs, long sums and integers near their limits, in generated code and in constants that are folded."""

import numpy as np
import pytest

import graphdef
from models import node, port, random, run, save, softmax

BOARDS = ["local", "qemu:rpi4", "qemu:rpi3-32"]


def check(hone, board, cases, rtol=0.0, opset=13):
    """A case is an operator, its operands, its attributes and its result. Each runs on inputs and on constants."""
    nodes, fed, weights, outputs = [], {}, {}, []
    for number, (op, operands, attributes, wanted) in enumerate(cases):
        for kind, store in (("fed", fed), ("constant", weights)):
            names = [f"{kind}{id(operand)}" for operand in operands]
            store.update(zip(names, operands, strict=True))
            nodes.append(node(op, names, [f"{op} {number}, {kind}"], **attributes))
            outputs.append((nodes[-1].output[0], wanted))
    inputs = [port(name, value.shape, value.dtype) for name, value in fed.items()]
    model = save(hone.folder / "net.onnx", nodes, inputs, [port(n, dtype=y.dtype) for n, y in outputs], weights, opset)
    for (name, wanted), got in zip(outputs, run(hone, model, *fed.values(), flags=["--board", board]), strict=True):
        if rtol:
            np.testing.assert_allclose(got.reshape(wanted.shape), wanted, rtol, err_msg=name)
        else:
            np.testing.assert_array_equal(got.reshape(wanted.shape), wanted, name)


def with_nans(*shape, seed=0):
    return np.where(random(*shape, seed=seed + 100) > 1.9, np.float32("nan"), random(*shape, seed=seed))


@pytest.mark.parametrize("board", BOARDS)
def test_a_nan_comes_through_every_minimum_and_maximum(hone, board):
    x, y, image = with_nans(21, 37), with_nans(21, 37, seed=1), with_nans(1, 5, 8, 8)
    wide, nan, one = y.astype(np.float64), np.array(np.nan, np.float32), np.array(1, np.float32)
    cases = [
        ("Min", [x, y], {}, np.minimum(x, y)),
        ("Max", [x, y], {}, np.maximum(x, y)),
        ("Max", [one, x], {}, np.maximum(one, x)),
        ("Min", [x, nan], {}, np.minimum(x, nan)),
        ("Max", [wide[::-1].copy(), wide], {}, np.maximum(wide[::-1], wide)),
        ("Relu", [x], {}, np.maximum(x, 0)),
        ("Clip", [x, np.array(-1, np.float32), one], {}, np.clip(x, -1, 1)),
        ("MaxPool", [image], {"kernel_shape": [2, 2], "strides": [2, 2]}, image.reshape(5, 4, 2, 4, 2).max((2, 4))),
        ("GlobalMaxPool", [image], {}, image.max((2, 3))),
        ("ArgMax", [x], {"axis": 1, "select_last_index": 1}, 36 - x[:, ::-1].argmax(1)),
    ]
    for axis in (0, 1):
        cases += [("ReduceMax", [x], {"axes": [axis]}, x.max(axis)), ("ReduceMin", [x], {"axes": [axis]}, x.min(axis))]
        cases += [("ArgMax", [x], {"axis": axis}, x.argmax(axis)), ("ArgMin", [x], {"axis": axis}, x.argmin(axis))]
    check(hone, board, cases)


@pytest.mark.parametrize("board", BOARDS)
def test_powers_of_whole_numbers_are_exact(hone, board):
    cases = []
    for dtype, digits in ((np.float32, 24), (np.float64, 53), (np.int32, 31), (np.int64, 63)):
        pairs = [(x, y) for x in range(-300, 300) for y in range(64) if abs(x**y) < 2**digits]
        if digits in (24, 53):
            pairs += [(2, y) for y in range(-126, 128)] + [(x * x, 0.5) for x in range(4000)]
        bases, exponents = np.array(pairs, dtype).T.copy()
        cases.append(("Pow", [bases, exponents], {}, np.array([x**y for x, y in pairs], dtype)))
    x, y = np.array([1, -1, -1, 2, -3, 7, 3]), np.array([-3, -3, -2, -1, -1, 2, 33])
    wanted = np.array([1, -1, 1, 0, 0, 49, 3**33])
    cases += [
        ("Pow", [x, y.astype(np.int8)], {}, wanted),
        ("Pow", [x[5:], y[5:].astype(np.float32)], {}, wanted[5:]),
        ("Pow", [np.array([-1], np.float32), np.array([2**24 + 1])], {}, np.array([-1], np.float32)),
    ]
    check(hone, board, cases)


def test_powers_keep_the_signs_of_zeros_and_infinities(hone):
    x = np.array([0, -0.0, np.inf, -np.inf, -1, -2], np.float32)
    exponents = {str(y): np.float32(y) for y in (0.5, -0.5, 3, 5, -5, 6, -6, np.inf, -np.inf)}
    nodes = [node("Pow", ["x", name], [f"x^{name}"]) for name in exponents]
    model = save(hone.folder / "net.onnx", nodes, [port("x")], [port(f"x^{name}") for name in exponents], exponents)
    for got, y in zip(run(hone, model, x), exponents.values(), strict=True):
        with np.errstate(all="ignore"):
            wanted = np.power(x.astype(np.longdouble), np.full_like(x, y)).astype(np.float32)
        assert list(map(str, got)) == list(map(str, wanted)), y


@pytest.mark.parametrize("board", ["local", "qemu:rpi3-32"])
def test_long_sums_do_not_drift(hone, board):
    flat = np.full((100_003, 3), 0.7, np.float32)
    rows, image, mean = flat.T.copy(), flat[:90_000].reshape(1, 3, 300, 300), np.full(3, 0.7, np.float32)
    uneven = random(4100, 70) + 9
    cases = [
        ("ReduceMean", [flat], {"axes": [0]}, mean),
        ("ReduceMean", [rows], {"axes": [1]}, mean),
        ("ReduceMean", [uneven], {"axes": [0]}, uneven.mean(0, np.float64).astype(np.float32)),
        ("ReduceMean", [uneven], {}, np.array(uneven.mean(dtype=np.float64), np.float32)),
        ("ReduceL2", [flat], {"axes": [0]}, mean * np.float32(len(flat) ** 0.5)),
        ("GlobalAveragePool", [image], {}, mean),
        ("AveragePool", [image], {"kernel_shape": [300, 300]}, mean),
    ]
    check(hone, board, cases, 2e-6)


@pytest.mark.parametrize("board", ["local", "qemu:rpi3-32"])
def test_integer_means_do_not_overflow(hone, board):
    dice, cases = np.random.default_rng(0), []
    for dtype in (np.uint8, np.int8, np.int16, np.int32, np.int64):
        least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
        length = 40_000 if dtype == np.int16 else 300  # more than the narrow types can count
        x = dice.integers(least, most, (12, length), dtype, endpoint=True)
        x[0], x[1], x[2], x[3] = least, most, 0, 0
        x[2:4, :2] = np.array([[length, -1], [-length, 1]]).astype(dtype)
        totals = [sum(row) for row in x.tolist()]
        cases.append(
            ("ReduceMean", [x], {"axes": [1]}, np.array([abs(t) // length * (-1) ** (t < 0) for t in totals], dtype))
        )
    large = np.array([3 * 10**8, 4 * 10**8], np.int32)
    cases += [("ReduceL2", [large], {}, np.array(5 * 10**8, np.int32)), ("Mean", [large] * 8, {}, large)]
    check(hone, board, cases)


def test_logarithms_of_sums_keep_small_terms_and_infinities(hone):
    inf, nan, tail = np.inf, np.nan, np.exp(-30)
    x = np.array([[0, -30], [3e38, 3e38], [-3e38, -inf], [inf, 1], [-inf, -inf], [nan, 1]], np.float32)
    totals = np.array([tail, 3e38, -3e38, inf, -inf, nan], np.float32)
    shares = np.array([[-tail, -30], [-np.log(2)] * 2, [0, -inf], *[[nan, nan]] * 3], np.float32)
    check(hone, "local", [("ReduceLogSumExp", [x], {"axes": [1]}, totals), ("LogSoftmax", [x], {}, shares)], 1e-6)


def test_doubles_keep_their_digits(hone):
    x = np.random.default_rng(0).normal(size=(1, 3, 4, 6))
    blocks, powers = x.reshape(3, 2, 2, 3, 2), np.exp(x)
    cases = [
        ("Softmax", [x], {}, softmax(x)),
        ("ReduceLogSumExp", [x], {"axes": [3]}, np.log(powers.sum(-1))),
        ("LeakyRelu", [x], {"alpha": 0.25}, np.maximum(x, x / 4)),
        ("MaxPool", [x], {"kernel_shape": [2, 2], "strides": [2, 2]}, blocks.max((2, 4))),
        ("AveragePool", [x], {"kernel_shape": [4, 6]}, x.mean((2, 3))),
        ("LRN", [x], {"size": 1, "alpha": 0.5}, x / (1 + x * x / 2) ** 0.75),
        ("Gelu", [x + 40], {}, x + 40),
    ]
    check(hone, "local", cases, 1e-13)


def test_the_largest_float_is_not_infinity(hone):
    bounds = {"low": np.float32(0), "high": np.finfo(np.float32).max, "w": np.ones((1, 1), np.float32)}
    nodes = [node("MatMul", ["x", "w"], ["product"]), node("Clip", ["product", "low", "high"], ["y"])]
    model = save(hone.folder / "net.onnx", nodes, [port("x", [3, 1])], [port("y")], bounds)
    assert run(hone, model, np.array([[np.inf], [-1], [2]], np.float32))[0].ravel().tolist() == [bounds["high"], 0, 2]
    assert [task["task"] for task in hone.json("tasks", model)] == ["dense:m=3,n=1,k=1,act=relu"]


def test_integers_near_their_limits_are_divided_and_counted_exactly(hone):
    x, y, start = np.array([-(2**31), 2**31 - 1, -7, 6], np.int32), np.array([3, -3, 2, -3], np.int32), 2**60 + 1
    nodes = [graphdef.placeholder(name, [4], "int32") for name in "xy"]
    nodes += [graphdef.constant(name, np.int64(n)) for name, n in {"from": start, "to": start + 5, "by": 2}.items()]
    nodes += [graphdef.node("FloorDiv", "quotient", "x", "y"), graphdef.node("Range", "range", "from", "to", "by")]
    (hone.folder / "net.pb").write_bytes(graphdef.graph(nodes))
    quotient, counted = run(hone, "net.pb", x, y, flags=["--to", "quotient", "--to", "range"])
    assert (quotient == x // y).all() and counted.tolist() == [start, start + 2, start + 4]


@pytest.mark.parametrize(
    ("op", "holds"), [("Equal", np.equal), ("Less", np.less), ("GreaterOrEqual", np.greater_equal)]
)
def test_large_constants_stay_apart_beside_data(hone, op, holds):
    left, right = np.array([2**41, 2**62, -(2**50), 2**40, 2**45]), np.array([2**42, 2**41, -(2**51), 2**40, 3])
    nodes = [
        node("Concat", ["left", "x"], ["joined"], axis=0),
        node("Slice", ["joined", "zero", "minus"], ["known"]),
        node(op, ["known", "right"], ["y"]),
    ]
    ports = [port("x", [1], np.int64)], [port("y", dtype=bool)]
    model = save(hone.folder / "net.onnx", nodes, *ports, {"left": left, "right": right, "zero": [0], "minus": [-1]})
    assert run(hone, model, np.array([1]))[0].tolist() == holds(left, right).tolist()


def test_a_nearest_sample_is_rounded_before_it_is_reflected(hone):
    positions = np.float32([-2.5, -1.5, -0.5, 0.5, 3.5, 4.5, 5.5])  # ties, which go to -2, -2, 0, 0, 4, 4 and 6
    operands = [np.float32([[[0, 1, 2, 3]]]), ((positions + 0.5) / 2 - 1).reshape(1, -1, 1)]
    attributes = {"mode": "nearest", "padding_mode": "reflection"}
    check(hone, "local", [("GridSample", operands, attributes, np.float32([1, 1, 0, 0, 3, 3, 1]))], opset=20)
