"""Variants of the operators that exporters and optimizers write, against ONNX Runtime itself."""

import itertools

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

from models import assert_close, body, built, node, port, random, run


class Model:
    """Many nodes side by side, each of whose results is an output."""

    def __init__(self, **inputs):
        self.inputs, self.nodes, self.weights, self.outputs = inputs, [], [], []

    def name(self, operand):
        if isinstance(operand, str):
            return operand
        self.weights.append(numpy_helper.from_array(np.asarray(operand), f"w{len(self.weights)}"))
        return self.weights[-1].name

    def inner(self, op, *operands, results=1, **attributes):
        names = [f"{op.split('.')[-1]}{len(self.nodes)}_{number}" for number in range(results)]
        domain = {"domain": "com.microsoft"} if op.startswith("ms.") else {}
        self.nodes.append(node(op.removeprefix("ms."), list(map(self.name, operands)), names, **domain, **attributes))
        return names if results > 1 else names[0]

    def add(self, *words, **attributes):
        names = self.inner(*words, **attributes)
        self.outputs += [names] if isinstance(names, str) else names
        return names

    def save(self, hone, open_axes=None):
        shapes = {name: list(value.shape) for name, value in self.inputs.items()} | (open_axes or {})
        inputs = [port(name, shapes[name], value.dtype) for name, value in self.inputs.items()]
        outputs = [helper.make_empty_tensor_value_info(name) for name in self.outputs]
        opsets = [helper.make_opsetid("", 22), helper.make_opsetid("com.microsoft", 1)]
        graph = helper.make_graph(self.nodes, "test", inputs, outputs, self.weights)
        onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), hone.folder / "model.onnx")
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        return onnxruntime.InferenceSession(hone.folder / "model.onnx", options)

    def compare(self, got, wanted, steps=0):
        for name, own, right in zip(self.outputs, got, wanted, strict=True):
            assert (name, own.dtype, own.shape) == (name, right.dtype, right.shape)
            if right.dtype.kind == "f":
                assert np.linalg.norm(own - right) <= 1e-4 * np.linalg.norm(right), name
            else:
                assert np.abs(own.astype(int) - right).max() <= steps, name

    def check(self, hone, steps=0):
        wanted = self.save(hone).run(None, self.inputs)
        self.compare(run(hone, "model.onnx", *self.inputs.values(), flags=["--threads", "1"]), wanted, steps)

    def check_sizes(self, hone, open_axes, flags, feeds):
        session = self.save(hone, open_axes)
        net = built(hone, "model.onnx", *flags.split())
        for feed in feeds:
            self.compare(net.run(feed), session.run(None, feed))


def floats(*values):
    return np.array(values, np.float32)


IMAGE_AXES, IMAGE_FLAGS = {"x": ["n", 4, "h", "w"]}, "--shape n=1..2 --shape h=8..20 --shape w=8..24"
IMAGES = [{"x": random(*shape)} for shape in [(2, 4, 20, 24), (1, 4, 8, 8), (2, 4, 13, 17)]]


def test_antialiased_resizes(hone):
    m = Model(x=random(1, 3, 37, 150), levels=np.random.default_rng(0).integers(0, 256, (1, 3, 37, 50), np.uint8))
    for mode, outside, size in itertools.product(("linear", "cubic"), (0, 1), ([9, 31], [50, 4], [1, 150])):
        m.add("Resize", "x", "", "", [1, 3, *size], mode=mode, antialias=1, exclude_outside=outside)
    for mode in ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric", "half_pixel_symmetric"):
        how = {"mode": "linear", "antialias": 1, "coordinate_transformation_mode": mode}
        m.add("Resize", "x", "", floats(1, 1, 0.4, 0.25), **how)
    for mode in ("linear", "cubic"):
        m.add("Resize", "levels", "", "", [1, 3, 10, 21], mode=mode, antialias=1)
    m.check(hone, steps=1)


def test_resizes_that_crop_or_keep_their_aspect(hone):
    m = Model(x=random(1, 3, 17, 30), region=floats(0, 0, -0.13, 0.21, 1, 1, 0.83, 1.17))
    for policy, mode in itertools.product(("not_larger", "not_smaller"), ("linear", "nearest")):
        m.add("Resize", "x", "", "", [11, 13], axes=[2, 3], mode=mode, keep_aspect_ratio_policy=policy)
    crop = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 5.0}
    for mode, size in itertools.product(("linear", "nearest"), ([8, 9], [1, 40])):
        m.add("Resize", "x", floats(0, 0, 0.11, -0.3, 1, 1, 0.9, 0.71), "", [1, 3, *size], mode=mode, **crop)
    m.add("Resize", "x", "region", "", [1, 3, 8, 9], mode="linear", **crop)
    m.check(hone)


def test_antialiased_resizes_from_any_size(hone):
    m = Model(x=random(1, 4, 8, 8))
    m.add("Resize", "x", "", "", [5, 10], axes=[2, 3], mode="linear", antialias=1, exclude_outside=1)
    m.add("Resize", "x", "", floats(1, 1, 0.5, 0.5), mode="cubic", antialias=1)
    m.check_sizes(hone, IMAGE_AXES, IMAGE_FLAGS, IMAGES)


POOLS = [
    {"kernel_shape": [2, 2], "strides": [2, 2]},
    {"kernel_shape": [3, 2], "strides": [2, 1], "pads": [1, 0, 1, 1], "storage_order": 1},
    {"kernel_shape": [3, 3], "strides": [2, 2], "ceil_mode": 1},
    {"kernel_shape": [3, 3], "dilations": [2, 3], "pads": [1, 2, 1, 2]},
    {"kernel_shape": [3, 4], "strides": [2, 3], "auto_pad": "SAME_LOWER"},
    {"kernel_shape": [1, 1]},
]


def test_the_indices_of_max_pools(hone):
    m = Model(x=np.round(random(2, 3, 9, 11)), line=random(2, 3, 10), volume=random(1, 2, 5, 6, 7))
    for how in POOLS:
        m.add("MaxPool", "x", results=2, **how)
    for x, axes, order in [("line", 1, 0), ("volume", 3, 0), ("volume", 3, 1)]:
        how = {"kernel_shape": [2] * axes, "strides": [2] * axes}
        pooled = m.add("MaxPool", x, results=2, storage_order=order, **how)
        m.add("MaxUnpool", *pooled, m.inner("Shape", x), **how)
    m.add(
        "MaxUnpool", *m.add("MaxPool", "line", results=2, kernel_shape=[2], strides=[2]), kernel_shape=[2], strides=[2]
    )
    m.check(hone)


def test_the_indices_of_max_pools_at_any_size(hone):
    m = Model(x=random(1, 4, 8, 8))
    pooled = [m.add("MaxPool", "x", results=2, **how) for how in POOLS]
    m.add("MaxUnpool", *pooled[0], m.inner("Shape", "x"), **POOLS[0])
    m.check_sizes(hone, IMAGE_AXES, IMAGE_FLAGS, IMAGES)


def test_folding_patches(hone):
    m = Model()
    for image, block, stride, dilation, pad in [
        ([8, 6], [2, 3], [2, 3], [1, 1], [0, 0, 0, 0]),
        ([7, 9], [3, 3], [1, 2], [1, 1], [1, 0, 2, 1]),
        ([12, 11], [3, 4], [2, 3], [3, 2], [1, 1, 0, 0]),
        ([11, 13], [2, 5], [4, 4], [1, 2], [0, 0, 0, 0]),
        ([10], [4], [2], [1], [1, 1]),
    ]:
        reach = (np.array(block) - 1) * dilation + 1
        counts = (np.array(image) + pad[: len(image)] + pad[len(image) :] - reach) // stride + 1
        m.inputs[name := f"x{len(m.inputs)}"] = random(2, 3 * int(np.prod(block)), int(counts.prod()))
        m.add("Col2Im", name, image, block, strides=stride, dilations=dilation, pads=pad)
    m.check(hone)


def test_folding_and_deforming_at_any_size(hone):
    m = Model(x=random(1, 4, 8, 8))
    patches = m.inner("Reshape", m.inner("Conv", "x", random(18, 4, 3, 3), strides=[2, 2]), [0, 0, -1])
    m.add("Col2Im", patches, m.inner("Shape", "x", start=2), [3, 3], strides=[2, 2])
    offsets = m.inner("Conv", "x", random(36, 4, 3, 3) / 4)
    m.add("DeformConv", "x", random(6, 4, 3, 3), offsets, offset_group=2)
    m.check_sizes(hone, IMAGE_AXES, IMAGE_FLAGS, IMAGES)


def test_deformed_convolutions(hone):
    m = Model(x=random(2, 8, 9, 11))
    for groups, moving, kernel, how in [
        (1, 1, [3, 3], {"pads": [1] * 4}),
        (2, 4, [3, 2], {"strides": [2, 1], "dilations": [1, 2], "pads": [0, 1, 2, 0]}),
        (8, 2, [3, 3], {}),
        (1, 2, [1, 1], {}),
    ]:
        taps = moving * kernel[0] * kernel[1]
        offsets, mask = (m.inner("Conv", "x", random(parts * taps, 8, *kernel) / 4, **how) for parts in (2, 1))
        w, how = random(16, 8 // groups, *kernel), {"group": groups, "offset_group": moving, **how}
        m.add("DeformConv", "x", w, offsets, **how)
        m.add("DeformConv", "x", w, offsets, random(16), mask, **how)
    m.check(hone)


def test_sequences(hone):
    m = Model(x=random(3, 7, 4), position=np.array(-2))
    rows, parts = m.inner("SplitToSequence", "x", keepdims=0), m.inner("SplitToSequence", "x", 3, axis=1)
    m.add("SequenceAt", rows, "position")
    m.add("SequenceAt", parts, -1)
    m.add("SequenceLength", parts)
    m.add("SequenceAt", m.inner("SplitToSequence", "x", [1, 3], axis=-1), 1)
    m.add("ConcatFromSequence", m.inner("SequenceErase", parts, 0), axis=1)
    m.add("ConcatFromSequence", m.inner("SequenceInsert", rows, random(7, 4), -1), axis=-1, new_axis=1)
    m.add("ConcatFromSequence", m.inner("SequenceErase", m.inner("SequenceConstruct", "x", "x", "x")), axis=0)

    typed = [port("row"), port("other")], [port("sum")]
    adding = helper.make_graph([node("Add", ["row", "other"], ["sum"])], "adding", *typed)
    m.add("ConcatFromSequence", m.inner("SequenceMap", rows, random(4), body=adding), axis=0)

    steps = [node("SequenceAt", [rows, "trip"], ["row"]), node("Sin", ["row"], ["made"])]
    steps += [node("SequenceInsert", ["list", "made"], ["longer"]), node("Identity", ["go"], ["on"])]
    appending = body(steps, ["trip", "go", "list"], ["on", "longer", "made"])
    appending.input[0].CopyFrom(port("trip", [], np.int64))
    appending.input[1].CopyFrom(port("go", [], bool))
    made = m.inner("Loop", m.inner("SequenceLength", rows), True, m.inner("SequenceEmpty"), body=appending, results=2)
    m.add("ConcatFromSequence", made[0], axis=1)
    m.outputs.append(made[1])
    m.check(hone)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_scales_of_zero_and_below(hone, dtype):
    dice, middle = np.random.default_rng(0), dtype(3 if dtype == np.int8 else 130)
    m = Model(x=dice.integers(0, 256, (1, 8, 6, 6)).astype(dtype))
    scales = floats(0.01, 0, -0.02, 0.01, -0.0, 0.03, -0.01, 0)

    def weights(*shape, axis=0):
        return m.inner(
            "DequantizeLinear", dice.integers(-99, 99, shape, np.int8), scales, np.zeros(8, np.int8), axis=axis
        )

    for before, after in [(0.02, 0.1), (-0.02, 0.1), (0.02, -0.1), (-0.02, -0.1), (0, 0.1)]:
        x = m.inner("DequantizeLinear", "x", np.float32(before), middle)
        bias = m.inner("DequantizeLinear", dice.integers(-999, 999, 8, np.int32), scales * np.float32(before), axis=0)
        convolved = m.inner("Conv", x, weights(8, 8, 3, 3), bias, pads=[1] * 4)
        for y in (
            m.inner("Relu", convolved),
            m.inner("MaxPool", convolved, kernel_shape=[2, 2]),
            m.inner("Conv", x, weights(8, 1, 3, 3), random(8), group=8),
            m.inner("MatMul", x, weights(6, 8, axis=1)),
            m.inner("MaxPool", x, kernel_shape=[2, 2]),
            m.inner("Add", x, m.inner("Pad", m.inner("AveragePool", x, kernel_shape=[2, 2]), [0] * 6 + [1, 1])),
        ):
            m.add("QuantizeLinear", y, np.float32(after), middle)
    m.check(hone, steps=1)


def test_fused_products_and_norms(hone):
    m = Model(x=random(1, 4, 7, 7), rows=random(5, 8), s=random(2, 5, 8), ids=np.int32([[3, 1, 4, 0]]))
    for name, values in {
        "Relu": [],
        "Clip": [-1.0, 0.5],
        "LeakyRelu": [0.3],
        "HardSigmoid": [0.3, 0.4],
        "Tanh": [],
    }.items():
        how = {"activation": name} | ({"activation_params": values} if values else {})
        m.add("ms.FusedConv", "x", random(4, 2, 3, 3), random(4), "x", group=2, pads=[1] * 4, **how)
    m.add(
        "ms.FusedGemm",
        "rows",
        random(6, 8),
        random(6),
        transB=1,
        alpha=0.5,
        activation="LeakyRelu",
        activation_alpha=0.2,
    )
    m.add("ms.FusedMatMul", "s", "s", transB=1, alpha=0.3)
    m.add("ms.FusedMatMul", "s", random(5, 2, 3), transA=1, transBatchA=1)
    for op, operands in {"Gelu": [], "QuickGelu": [], "BiasGelu": [random(8)], "FastGelu": [random(8)]}.items():
        m.add(f"ms.{op}", "s", *operands)
    m.add("ms.SkipLayerNormalization", "s", random(1, 5, 8), random(8), random(8, seed=1), random(8, seed=2))
    m.add("ms.SkipSimplifiedLayerNormalization", "s", "s", random(8), epsilon=0.1)
    tables = random(5, 8), random(6, 8), random(2, 8), random(8), random(8, seed=1)
    m.add("ms.EmbedLayerNormalization", "ids", np.int32([[0, 1, 1, 0]]), *tables, np.int32([[1, 1, 1, 0]]), results=2)
    m.check(hone)


def test_fused_attention(hone):
    m = Model(x=random(2, 5, 16), other=random(2, 7, 16), past=random(2, 2, 4, 3, 4))
    w, bias, mask = random(16, 48) / 4, random(48), np.int32([[1, 1, 1, 0, 0], [1] * 5])
    for given in ("", mask, np.int32([3, 5]), np.int32([4, 5, 1, 0])):
        m.add("ms.Attention", "x", w, bias, given, num_heads=4)
    m.add("ms.Attention", "x", w, bias, "", "past", num_heads=4, unidirectional=1, results=2)
    m.add(
        "ms.Attention", "x", w, bias, "", "", random(2, 4, 5, 5), num_heads=4, qkv_hidden_sizes=[12, 12, 24], scale=0.3
    )
    m.add("ms.MultiHeadAttention", "x", "other", "other", bias, num_heads=2)
    m.add("ms.MultiHeadAttention", "x", "x", "x", "", mask, random(1, 2, 5, 5), num_heads=2, unidirectional=1)
    m.add("ms.MultiHeadAttention", "x", "x", "x", "", "", "", *random(2, 2, 2, 3, 8), num_heads=2, results=3)
    m.check(hone)


COSINES, SINES = np.cos(random(32, 8)), np.sin(random(32, 8))
GROUPED = [{}, {"do_rotary": 1}, {"do_rotary": 1, "rotary_interleaved": 1}, {"local_window_size": 3, "softcap": 2.0}]


@pytest.mark.parametrize("how", GROUPED, ids=str)
def test_a_decoder_with_grouped_queries_and_a_growing_cache(hone, how):
    empty = random(1, 2, 0, 16)
    m = Model(packed=random(1, 1, 128), keys=empty, values=empty, last=np.int32([0]), total=np.array(1, np.int32))
    operands = "packed", "", "", "keys", "values", "last", "total", COSINES, SINES
    _, keys, values = m.add("ms.GroupQueryAttention", *operands, num_heads=4, kv_num_heads=2, results=3, **how)
    session = m.save(hone, {"packed": [1, "n", 128], "keys": [1, 2, "past", 16], "values": [1, 2, "past", 16]})
    flags = f"--shape n=1..6 --shape past=0..20 --state {keys}=keys --state {values}=values"
    net, cache, total = built(hone, "model.onnx", *flags.split()), [empty, empty], 0
    for count in (5, 1, 1, 4):
        total += count
        feed = {
            "packed": random(1, count, 128, seed=total),
            "last": np.int32([total - 1]),
            "total": np.array(total, np.int32),
        }
        wanted, *cache = session.run(None, feed | {"keys": cache[0], "values": cache[1]})
        assert_close(net.run(feed)[0], wanted)


def test_rotations_and_tables_in_blocks(hone):
    m = Model(x=random(2, 3, 32), ids=np.array([[4, 0, 2], [1, 1, 3]]))
    m.add("ms.RotaryEmbedding", "x", "ids", COSINES, SINES)
    m.add(
        "ms.RotaryEmbedding", "x", [5], COSINES[:, :4], SINES[:, :4], interleaved=1, num_heads=2, rotary_embedding_dim=8
    )
    dice = np.random.default_rng(0)
    for bits in (4, 8):
        table, zeros = (dice.integers(0, 256, (5, count * bits // 8), np.uint8) for count in (64, 2))
        for given in ([], [zeros]):
            m.add("ms.GatherBlockQuantized", table, "ids", random(5, 2), *given, bits=bits, block_size=32)
    m.check(hone)
