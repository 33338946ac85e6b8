"""Frozen graphs and TFLite models for tests and fuzzers, each with its inputs and what NumPy makes of them."""

from typing import NamedTuple

import numpy as np

import tflite
from graphdef import call, constant, field, fields, function, graph, node, placeholder, stored_constant, type_value
from models import Residual, conv, random, softmax

PLANES_FIRST, PLANES_LAST = (0, 3, 1, 2), (0, 2, 3, 1)
IMAGE = random(1, 18, 22, 3)


class Case(NamedTuple):
    content: bytes
    inputs: list
    outputs: list


def pad_same(x, reach, strides, fill=0):
    totals = [max((-(-n // s) - 1) * s + k - n, 0) for n, k, s in zip(x.shape[1:3], reach, strides, strict=True)]
    return np.pad(x, [(0, 0), *[(total // 2, total - total // 2) for total in totals], (0, 0)], constant_values=fill)


def convolve(x, w, strides=(1, 1), same=True, dilation=1):
    """w is [height][width][channels / groups][filters]."""
    spread = np.zeros((*[(size - 1) * dilation + 1 for size in w.shape[:2]], *w.shape[2:]))
    spread[::dilation, ::dilation] = w
    x = pad_same(x, spread.shape[:2], strides) if same else x
    y = conv(x.transpose(PLANES_FIRST), spread.transpose(3, 2, 0, 1), groups=x.shape[3] // w.shape[2])
    return y.transpose(PLANES_LAST)[:, :: strides[0], :: strides[1]]


def convolve_transposed(x, w, shape, strides):
    """The transpose of the matrix that `convolve` is, with a batch of one."""
    columns = convolve(np.eye(np.prod(shape)).reshape(-1, *shape[1:]), w, strides)
    return np.einsum("nhwc,hwc->n", columns, x[0]).reshape(shape)


def pool(x, reduce, size, strides):
    windows = np.lib.stride_tricks.sliding_window_view(pad_same(x, size, strides, np.nan), size, (1, 2))
    return reduce(windows[:, :: strides[0], :: strides[1]], (4, 5))


def resize_bilinear(x, sizes):
    """With half-pixel centres."""
    for axis, size in enumerate(sizes, 1):
        places = (np.arange(size) + 0.5) * x.shape[axis] / size - 0.5
        x = np.apply_along_axis(lambda row, at=places: np.interp(at, np.arange(len(row)), row), axis, x)
    return x


def residual_graph(source="image"):
    """models.Residual, from its first layer on."""
    weights = Residual().weights
    return [
        *[constant(name, weights[name]) for name in ("scale", "shift", "mean", "variance", "w3")],
        constant("w1", weights["w1"].transpose(2, 3, 1, 0)),
        constant("w2", weights["w2"].transpose(2, 3, 0, 1)),
        constant("margins", [[0, 0], [1, 1], [1, 1], [0, 0]]),
        constant("axes", [1, 2]),
        constant("no_bias", np.zeros(7, np.float32)),
        node("Identity", "w1/read", "w1", _class=["loc:@w1"]),
        node("Pad", "padded", source, "margins"),
        node("Conv2D", "stem", "padded", "w1/read:0", strides=[1, 2, 2, 1], padding="VALID", use_cudnn_on_gpu=True),
        node("FusedBatchNormV3", "b1", "stem", "scale", "shift", "mean", "variance", epsilon=1e-5, is_training=False),
        node("Relu", "features", "b1"),
        node("DepthwiseConv2dNative", "c2", "features", "w2", strides=[1] * 4, padding="SAME"),
        node("AddV2", "sum", "c2", "features"),
        node("Mean", "pooled", "sum", "axes"),
        node("MatMul", "product", "pooled", "w3", transpose_b=True),
        node("BiasAdd", "logits", "product", "no_bias"),
    ]


def residual_frozen():
    """In no useful order, with a check that only a control input leads to, and a placeholder that nothing reads."""
    nodes = [
        placeholder("keep_prob", []),
        placeholder("image", [-1, -1, -1, 3]),
        *residual_graph(),
        node("IsFinite", "finite", "features"),
        node("Assert", "check", "finite"),
        node("NoOp", "NoOp", "^check"),
        node("Identity", "output", "logits", "^NoOp"),
    ]
    shuffled = [nodes[i] for i in np.random.default_rng(0).permutation(len(nodes))]
    return Case(graph(shuffled), [IMAGE], [Residual()(IMAGE.transpose(PLANES_FIRST))])


def residual_layers(model, image):
    weights = Residual().weights
    scale = weights["scale"] / np.sqrt(weights["variance"] + 1e-5)
    w1, w2 = weights["w1"].transpose(PLANES_LAST) * scale[:, None, None, None], weights["w2"].transpose(1, 2, 3, 0)
    padded = model.add("PAD", [image, [[0, 0], [1, 1], [1, 1], [0, 0]]])
    operands = [padded, w1, weights["shift"] - weights["mean"] * scale]
    features = model.add("CONV_2D", operands, tflite.VALID, 2, 2, tflite.RELU, name="features")
    c2 = model.add("DEPTHWISE_CONV_2D", [features, w2, np.zeros(20, np.float32)], tflite.SAME, 1, 1, 1)
    pooled = model.add("MEAN", [model.add("ADD", [c2, features]), [1, 2]])
    return model.add("FULLY_CONNECTED", [pooled, weights["w3"], -1], name="logits")


def residual_tflite():
    model = tflite.Model()
    logits = residual_layers(model, model.input("image:0", (-1, 18, 22, 3)))
    return Case(model.finish(logits), [IMAGE], [Residual()(IMAGE.transpose(PLANES_FIRST))])


def frozen_case(x, results, nodes, functions=()):
    """`results` has each output's value under its tensor's name. They are listed backwards, as TensorFlow 2 may."""
    ends = [node("Identity", f"Identity_{i}" if i else "Identity", name) for i, name in enumerate(results)]
    return Case(graph([placeholder("x", x.shape), *nodes, *ends[::-1]], functions), [x], list(results.values()))


def layers_frozen():
    x, w, deep, back = random(1, 6, 7, 4), random(3, 2, 4, 5), random(3, 3, 4, 2), random(3, 3, 2, 4)
    squares = np.pad(x * x, [(0, 0)] * 3 + [(1, 1)])
    window = {"strides": [1, 2, 3, 1], "padding": "SAME"}
    nodes = [
        *[constant(name, value) for name, value in {"w": w, "deep": deep, "back": back}.items()],
        constant("large", [1, 11, 20, 2]),
        constant("size", [9, 4]),
        constant("blocks", [2, 2]),
        constant("margins", [[2, 2], [1, 2]]),
        constant("crops", [[0, 0], [0, 1]]),
        constant("slope", 0.1),
        node("Conv2D", "same", "x", "w", **window),
        node("Mul", "sloped", "slope", "same"),
        node("Maximum", "leaky", "sloped", "same"),
        node("DepthwiseConv2dNative", "doubled", "x", "deep", **window),
        node("Conv2DBackpropInput", "grown", "large", "back", "x", **window),
        node("SpaceToBatchND", "spread", "x", "blocks", "margins"),
        node("Conv2D", "phases", "spread", "w", strides=[1] * 4, padding="VALID"),
        node("BatchToSpaceND", "dilated", "phases", "blocks", "crops"),
        node("MaxPool", "largest", "x", ksize=[1, 3, 2, 1], **window),
        node("AvgPool", "mean", "x", ksize=[1, 3, 2, 1], **window),
        node("ResizeBilinear", "resized", "x", "size", half_pixel_centers=True),
        node("LRN", "damped", "x", depth_radius=1, alpha=0.3),
    ]
    same = convolve(x, w, (2, 3))
    results = {
        "leaky": np.maximum(same, 0.1 * same),
        "doubled": convolve(x, deep.reshape(3, 3, 1, 8), (2, 3)),
        "grown": convolve_transposed(x, back, (1, 11, 20, 2), (2, 3)),
        "dilated": convolve(x, w, dilation=2),
        "largest": pool(x, np.nanmax, (3, 2), (2, 3)),
        "mean": pool(x, np.nanmean, (3, 2), (2, 3)),
        "resized": resize_bilinear(x, (9, 4)),
        "damped": x / np.sqrt(1 + 0.3 * (squares[..., :-2] + squares[..., 1:-1] + squares[..., 2:])),
    }
    return frozen_case(x, results, nodes)


def shapes_frozen():
    x, w = random(2, 3, 4), random(4, 5, 2)
    nodes = [
        *[constant(name, value) for name, value in {"0": [0], "1": [1], "rest": -1, "axis": 2, "w": w}.items()],
        stored_constant("short", "float32", [4], fields(5, [1.0, 2.0])),
        stored_constant("halves", "float16", [3, 1], field(13, 0x3800)),
        stored_constant("zeros", "float32", [2, 3, 1], b""),
        node("Shape", "shape", "x"),
        node("StridedSlice", "batch", "shape", "0", "1", "1", shrink_axis_mask=1),
        node("Pack", "flat_shape", "batch", "rest", N=2),
        node("Reshape", "flat", "x", "flat_shape"),
        node("Split", "split", "axis", "x", num_split=2),
        node("Concat", "swapped", "axis", "split:1", "zeros", "split"),
        node("Cast", "wide", "halves", DstT=type_value("float32")),
        node("AddN", "sum", "short", "wide", "x"),
        node("Einsum", "mixed", "x", "w", equation="...c,cde->e...d"),
    ]
    results = {
        "flat": x.reshape(2, -1),
        "swapped": np.concatenate([x[..., 2:], np.zeros((2, 3, 1)), x[..., :2]], 2),
        "sum": x + [1.5, 2.5, 2.5, 2.5],
        "mixed": np.einsum("...c,cde->e...d", x, w),
    }
    return frozen_case(x, results, nodes)


def flow_frozen():
    """Dropout behind Keras's learning phase, and functions that call functions."""
    x = random(2, 5)
    nodes = [
        constant("no", False),
        node("PlaceholderWithDefault", "training", "no"),
        node("Switch", "branch", "training", "training"),
        node("Identity", "if_true", "branch:1"),
        node("Identity", "if_false", "branch"),
        node("Switch", "fork", "x", "training"),
        constant("noise_shape", [2, 5], "^if_true"),
        node("RandomUniform", "noise", "noise_shape"),
        node("Mul", "dropped", "fork:1", "noise"),
        node("Merge", "joined", "dropped", "fork"),
        constant("one", 1.0, "^if_true"),
        constant("three", 3.0, "^if_false"),
        node("Merge", "factor", "three", "one"),
        call("call", "outer", "joined", "factor"),
    ]
    swish = function("swish", ["a"], [node("Sigmoid", "gate", "a"), node("Mul", "y", "a", "gate:y:0")], ["y:z:0"])
    body = [node("Mul", "y", "a", "b"), node("swish", "inner", "y:z:0")]
    outer = function("outer", ["a", "b"], body, ["inner:result0:0", "a"])
    return frozen_case(x, {"call": 3 * x / (1 + np.exp(-3 * x)), "call:1": x}, nodes, [outer, swish])


def tflite_case(model, inputs, results):
    return Case(model.finish(*results), inputs, list(results.values()))


def layers_tflite():
    x, w, deep, back = random(1, 6, 7, 4), random(3, 2, 4, 5), random(3, 3, 1, 8), random(3, 3, 2, 4)
    model = tflite.Model()
    image, window = model.input("x", x.shape), (tflite.SAME, 3, 2)
    filters, grown = w.transpose(3, 0, 1, 2), [[1, 11, 20, 2], back.transpose(2, 0, 1, 3), image, random(2)]
    results = {
        model.add("CONV_2D", [image, filters, random(5)], *window, tflite.RELU_N1_TO_1): np.clip(
            convolve(x, w, (2, 3)) + random(5), -1, 1
        ),
        model.add("CONV_2D", [image, filters, random(5)], tflite.VALID, 1, 1, tflite.LINEAR, 2, 2): (
            convolve(x, w, same=False, dilation=2) + random(5)
        ),
        model.add("DEPTHWISE_CONV_2D", [image, deep.reshape(1, 3, 3, 8), random(8)], *window, 2, tflite.RELU6): np.clip(
            convolve(x, deep, (2, 3)) + random(8), 0, 6
        ),
        model.add("TRANSPOSE_CONV", grown, *window, tflite.RELU): np.maximum(
            convolve_transposed(x, back, (1, 11, 20, 2), (2, 3)) + random(2), 0
        ),
        model.add("MAX_POOL_2D", [image], *window, 2, 3): pool(x, np.nanmax, (3, 2), (2, 3)),
        model.add("AVERAGE_POOL_2D", [image], *window, 2, 3): pool(x, np.nanmean, (3, 2), (2, 3)),
        model.add("L2_POOL_2D", [image], *window, 2, 3): pool(x * x, np.nanmean, (3, 2), (2, 3)) ** 0.5,
        model.add("RESIZE_BILINEAR", [image, [9, 4]], None, None, None, np.int8(1)): resize_bilinear(x, (9, 4)),
        model.add("FULLY_CONNECTED", [image, random(3, 28), -1]): x.reshape(-1, 28) @ random(3, 28).T,
        model.add("RELU_0_TO_1", [image]): np.clip(x, 0, 1),
        model.add("SOFTMAX", [image], 0.5): softmax(x / 2),
        model.add("CONCATENATION", [image, x], -2): np.concatenate([x, x], 2),
        model.add("RESHAPE", [image], tflite.integers([-1, 2])): x.reshape(-1, 2),
        model.add("SQUEEZE", [image], tflite.integers([0])): x[0],
        model.add("RANK", [image], dtype="int32"): np.int32(4),
    }
    return tflite_case(model, [x], results)


def sparse_rows(model, dense):
    """A matrix, as the blocks of 1x2 in it that are not zero."""
    blocks = dense.reshape(len(dense), -1, 2)
    kept = blocks.any(2)
    starts, columns = np.cumsum([0, *kept.sum(1)]).astype(np.uint16), np.nonzero(kept)[1].astype(np.uint8)
    levels = [(None, len(dense)), (np.int8(1), None, np.uint8(2), (starts,), np.uint8(3), (columns,)), (None, 2)]
    sparsity = (tflite.integers([0, 1, 2]), tflite.integers([1]), levels)
    return model.tensor("pruned", dense.shape, data=blocks[kept], sparsity=sparsity)


def weights_tflite():
    """Each way to store weights. The products are exact enough for TFLite's own, which quantizes x on the fly."""
    generator, model = np.random.default_rng(0), tflite.Model()
    x = np.float32([[127, -3, 40, 8, 0, -90], [5, -127, 1, 2, 77, 30]])
    levels, scales = generator.integers(-7, 8, (4, 6), np.int8), np.float32([0.5, 0.1, 2, 0.03])
    pruned = random(4, 6) * np.repeat(generator.random((4, 3)) < 0.5, 2, 1)
    nibbles = (levels.ravel()[::2] & 15 | levels.ravel()[1::2] << 4).astype(np.int8)
    by_row, shifted = tflite.quantization(scales), tflite.quantization([0.25], [7])
    source = model.input("x", x.shape)
    stored = {
        model.add("DEQUANTIZE", [random(4, 6).astype(np.float16)]): random(4, 6).astype(np.float16),
        model.constant(levels, scales=by_row): levels * scales[:, None],
        model.tensor("nibbles", (4, 6), "int4", nibbles, by_row): levels * scales[:, None],
        model.add("DEQUANTIZE", [model.constant((levels + 7).astype(np.uint8), scales=shifted)]): levels / 4,
        model.constant(levels.view(np.uint8), scales=tflite.quantization([0.25])): levels / 4,
        model.add("DENSIFY", [sparse_rows(model, pruned)]): pruned,
    }
    results = {model.add("FULLY_CONNECTED", [source, w, -1]): x @ value.T for w, value in stored.items()}
    rounded = model.add("QUANTIZE", [source], dtype="int8", scales=tflite.quantization([0.7], [3]))
    results[model.add("DEQUANTIZE", [rounded])] = (np.clip(np.round(x / 0.7) + 3, -128, 127) - 3) * 0.7
    results[model.add("EMBEDDING_LOOKUP", [[1, 1, 0], source])] = x[[1, 1, 0]]
    return tflite_case(model, [x], results)


def audio_front_end():
    """It makes 18 frames of 66 coefficients, which a Reshape turns into IMAGE's shape."""
    return [
        placeholder("wav", [], "string"),
        node("DecodeWav", "sound", "wav", desired_samples=2000, desired_channels=1),
        node("AudioSpectrogram", "spectrum", "sound", window_size=300, stride=100),
        node("Mfcc", "Mfcc", "spectrum", "sound:1", dct_coefficient_count=66),
        constant("image_shape", [-1, 18, 22, 3]),
        node("Reshape", "image", "Mfcc", "image_shape"),
    ]


def loop(name, op, *operands):
    """A while loop whose result depends on the operands only through its body, as that of tf.map_fn does."""
    return [
        constant(f"{name}/start", 0),
        node("Enter", f"{name}/enter", f"{name}/start", frame_name=name),
        *[node("Enter", f"{name}/{operand}", operand, frame_name=name, is_constant=True) for operand in operands],
        node("Merge", f"{name}/merge", f"{name}/enter", f"{name}/again"),
        node("Less", f"{name}/less", f"{name}/merge", f"{name}/start"),
        node("LoopCond", f"{name}/more", f"{name}/less"),
        node("Switch", f"{name}/switch", f"{name}/merge", f"{name}/more"),
        node(op, f"{name}/body", f"{name}/switch:1", *[f"{name}/{operand}" for operand in operands]),
        node("NextIteration", f"{name}/again", f"{name}/body"),
        node("Exit", name, f"{name}/switch"),
    ]


def recurrent_frozen_graph(w):
    """As dynamic_rnn writes it: a loop that reads one TensorArray and fills another."""
    floats = {"dtype": type_value("float32")}
    nodes = [placeholder("x", [5, 1, 3]), constant("five", 5), constant("all", range(5)), constant("w", w)]
    nodes += [constant("zero", 0), constant("one", 1), constant("zeros", np.zeros((1, 3), np.float32))]
    nodes += [node("TensorArrayV3", name, "five", **floats) for name in ("inputs", "outputs")]
    nodes += [node("TensorArrayScatterV3", "filled", "inputs", "all", "x", "inputs:1")]
    for name in ("inputs", "outputs", "filled", "w"):
        nodes += [node("Enter", f"in/{name}", name, frame_name="rnn", is_constant=True)]
    for name, first in {"time": "zero", "state": "zeros", "flow": "outputs:1"}.items():
        nodes += [
            node("Enter", f"{name}/enter", first, frame_name="rnn"),
            node("Merge", f"{name}/merge", f"{name}/enter", f"{name}/again"),
            node("Switch", name, f"{name}/merge", "more"),
            node("NextIteration", f"{name}/again", f"{name}/next"),
            node("Exit", f"{name}/exit", name),
        ]
    return graph(
        [
            *nodes,
            node("Less", "less", "time/merge", "five"),
            node("LoopCond", "more", "less"),
            node("AddV2", "time/next", "time:1", "one"),
            node("TensorArrayReadV3", "frame", "in/inputs", "time:1", "in/filled", **floats),
            node("MatMul", "product", "state:1", "in/w"),
            node("AddV2", "state/next", "product", "frame"),
            node("TensorArrayWriteV3", "flow/next", "in/outputs", "time:1", "state/next", "flow:1"),
            node("TensorArrayGatherV3", "y", "outputs", "all", "flow/exit", **floats),
        ]
    )


def detector():
    return [
        placeholder("pixels", [-1, -1, -1, 3], "uint8"),
        *loop("image", "AdjustHue", "pixels"),
        *residual_graph(),
        node("Shape", "grid", "features"),
        node("Shape", "size", "pixels"),
        *loop("detections", "CombinedNonMaxSuppression", "pooled", "logits", "grid", "size"),
    ]


def jpeg_front_end():
    return [
        stored_constant("DecodeJpeg/contents", "string", [], field(8, "JFIF")),
        node("DecodeJpeg", "DecodeJpeg", "DecodeJpeg/contents", channels=3),
        node("Cast", "Cast", "DecodeJpeg", DstT=type_value("float32")),
        constant("first", 0),
        node("ExpandDims", "batch", "Cast", "first"),
        constant("size", [18, 22]),
        node("ResizeBilinear", "image", "batch", "size"),
    ]


FROZEN = [residual_frozen, layers_frozen, shapes_frozen, flow_frozen]
TFLITE = [residual_tflite, layers_tflite, weights_tflite]
