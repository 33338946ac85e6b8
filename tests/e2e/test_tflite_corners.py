"""TFLite models with several signatures, and those whose scales LiteRT does not heed."""

import numpy as np
import pytest

import tflite
from models import Residual, assert_close, built, random, run
from quantized_cases import scaled

X = random(2, 3)


def with_signatures(hone, **signatures):
    """Subgraph 0 doubles x, and 1 triples it. 2 calls the first if its mean is negative, and else the second."""
    first = tflite.Model()
    second, third = tflite.Model(first), tflite.Model(first)
    doubled = first.add("MUL", [first.input("x", X.shape), np.float32([2])], name="doubled")
    second.close(second.add("MUL", [second.input("x", X.shape), np.float32([3])], name="tripled"))
    x = third.input("x", X.shape)
    is_negative = third.add("LESS", [third.add("MEAN", [x, [0, 1]]), np.float32([0])], dtype="bool")
    chosen = third.add("IF", [is_negative, x], 0, 1, name="chosen", shape=X.shape)
    third.close(third.add("ADD", [chosen, np.float32([1])], name="y"))
    (hone.folder / "net.tflite").write_bytes(first.finish(doubled, signatures=signatures))
    return "net.tflite"


@pytest.mark.parametrize(
    ("signatures", "flags", "factor"),
    [
        ({}, [], 2),
        ({"embed": 0, "serving_default": 1}, [], 3),
        ({"embed": 0, "serving_default": 1}, ["--signature", "embed"], 2),
        ({"only": 1}, [], 3),
    ],
)
def test_the_signature_picks_the_function(hone, signatures, flags, factor):
    assert_close(run(hone, with_signatures(hone, **signatures), X, flags=flags)[0], factor * X)


def test_a_signature_may_call_the_first_subgraph_and_be_cut(hone):
    model = with_signatures(hone, a=0, b=2)
    net = built(hone, model, "--signature", "b")
    assert_close(net.run(-abs(X))[0], 1 - 2 * abs(X))
    assert_close(net.run(abs(X))[0], 1 + 3 * abs(X))
    assert_close(built(hone, model, "--signature", "b", "--from", "chosen").run(X)[0], X + 1)


@pytest.mark.parametrize(
    ("signatures", "flags", "words"),
    [
        ({"encode": 0, "decode": 1}, [], "pick one with --signature: encode, decode"),
        ({"encode": 0, "decode": 1}, ["--signature", "Decode"], "no such signature; it has: encode, decode"),
        ({}, ["--signature", "decode"], "the model has no signatures"),
        ({"far": 3}, [], "a signature refers to subgraph 3 of 3"),
    ],
)
def test_a_signature_that_is_unclear_is_refused(hone, signatures, flags, words):
    assert words in hone.run("tasks", with_signatures(hone, **signatures), *flags, status=2).stderr


def test_other_formats_have_no_signatures(hone):
    model = Residual().save(hone.folder / "net.onnx")
    assert "only a TFLite model has signatures" in hone.run("tasks", model, "--signature", "a", status=2).stderr


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int16"])
def test_operators_that_ignore_scales_keep_their_levels(hone, dtype):
    levels = (np.random.default_rng(0).integers(0, 30, (1, 4, 4, 2)) * 4).astype(dtype)
    other, model = levels[:, ::-1].copy(), tflite.Model()
    zero, result = 9, {"dtype": dtype, **scaled([0.125], [9])}
    x = model.input("x", levels.shape, dtype, **scaled([0.5], [3]))
    halves = [model.tensor("left", **result), model.tensor("right", dtype=dtype, **scaled([3], [1]))]
    model.connect("SPLIT", [np.array(1, np.int32), x], halves, 2)

    blocks, window = levels.reshape(1, 2, 2, 2, 2, 2), (tflite.VALID, 2, 2, 2, 2)
    margins = [[0, 0], [1, 0], [0, 2], [0, 0]]
    wanted = {
        model.add("AVERAGE_POOL_2D", [x], *window, **result): blocks.mean((2, 4)),
        model.add("MAX_POOL_2D", [x], *window, tflite.RELU6, **result): blocks.max((2, 4)).clip(zero, zero + 48),
        model.add("RESHAPE", [x, [32]], **result): levels.ravel(),
        model.add("TRANSPOSE", [x, [3, 2, 1, 0]], **result): levels.T,
        model.add("GATHER", [x, [3, 0]], 1, **result): levels[:, [3, 0]],
        model.add("PAD", [x, margins], **result): np.pad(levels, margins, constant_values=zero),
        model.add("MAXIMUM", [x, model.constant(other, **scaled([2], [7]))], **result): np.maximum(levels, other),
        halves[0]: levels[:, :2],
        halves[1]: levels[:, 2:],
    }
    if dtype != "uint8":
        wanted[model.add("NEG", [x], **result)] = -levels
    (hone.folder / "net.tflite").write_bytes(model.finish(*wanted))

    net = built(hone, "net.tflite")
    for got, right in zip(net.run(levels), wanted.values(), strict=True):
        assert got.dtype == dtype and np.array_equal(got, right)
    grids = [(port.scale, port.zero_point) for port in (*net.inputs, *net.outputs)]
    assert grids[:10] == [(0.5, 3), *[(0.125, 9)] * 8, (3, 1)]


def test_weights_that_become_floats_are_signed_and_centred(hone):
    weights, model = np.int8([[-100, 3, 127], [5, -7, -1]]), tflite.Model()
    image = np.float32([3, 0, 3]).reshape(1, 1, 1, 3)  # which rounding to 8 bits leaves as it is
    x, rows = model.input("x", image.shape), model.input("rows", [2], "int32")
    table = model.constant(weights.view(np.uint8), **scaled([0.5]))
    filters = model.constant(weights.reshape(2, 1, 1, 3), **scaled([0.5], [20]))
    looked_up = model.add("EMBEDDING_LOOKUP", [rows, table])
    convolved = model.add("CONV_2D", [x, filters, np.float32([0, 0])], tflite.VALID, 1, 1)
    (hone.folder / "net.tflite").write_bytes(model.finish(looked_up, convolved))

    got = run(hone, "net.tflite", image, np.int32([1, 0]))
    assert_close(got[0], weights[::-1] / 2)
    assert_close(got[1], image @ weights.T / 2)
