"""One small ONNX model for each operator, or several where its uses differ. operators.py times them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from peers import Array
from rows import Row, Rows, Sizes

MICROSOFT = "com.microsoft"
Operand = Any  # a tensor's name, or the value of a constant


class Net(Sizes):
    """`n.Relu(x)` adds a node, and returns the name of its result."""

    suffix = ".onnx"

    def __init__(self, large: bool, opset: int = 23) -> None:
        super().__init__(large)
        self.opset = opset
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.inputs: list[Any] = []
        self.image_shape = self.pick((1, 32, 14, 14), (1, 64, 112, 112))

    def input(self, value: Array) -> str:
        kind = helper.np_dtype_to_tensor_dtype(value.dtype)
        self.inputs.append(helper.make_tensor_value_info(f"x{len(self.feed)}", kind, value.shape))
        self.feed.append(value)
        return str(self.inputs[-1].name)

    def floats(self, *shape: int) -> str:
        return self.input(self.noise(*shape))

    def image(self, dtype: Any = np.float32) -> str:
        return self.input(self.of_type(self.image_shape, dtype))

    def tokens(self, dtype: Any = np.float32) -> str:
        return self.input(self.of_type(self.token_shape, dtype))

    def name_of(self, operand: Operand) -> str:
        if isinstance(operand, str):
            return operand
        value = np.asarray(operand, np.float32 if isinstance(operand, float) else None)
        self.constants.append(numpy_helper.from_array(value, f"c{len(self.constants)}"))
        return str(self.constants[-1].name)

    def add(self, operator: str, *operands: Operand, results: int = 1, **attributes: Any) -> str:
        names = [f"t{len(self.nodes)}_{i}" for i in range(results)]
        self.nodes.append(helper.make_node(operator, list(map(self.name_of, operands)), names, **attributes))
        return names[0]

    def __getattr__(self, operator: str) -> Callable[..., str]:
        return partial(self.add, operator)

    def finish(self) -> bytes:
        """All results of the last node are outputs."""
        outputs = [helper.make_empty_tensor_value_info(name) for name in self.nodes[-1].output]
        graph = helper.make_graph(self.nodes, "row", self.inputs, outputs, self.constants)
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid(MICROSOFT, 1)]
        model = helper.make_model(graph, ir_version=10, opset_imports=opsets)
        return bytes(model.SerializeToString())


ROWS: Rows = {}


def row(name: str, describe: Callable[[Net], object], opset: int = 23) -> None:
    """The name is the operator's, and after a dash what tells its rows apart."""
    ROWS[name] = Row(partial(Net, opset=opset), describe)


def each(
    operators: str, describe: Callable[[Net, Callable[..., str]], object], variant: str = "", opset: int = 23
) -> None:
    for operator in operators.split():
        apply = partial(lambda name, n: describe(n, getattr(n, name)), operator)
        row(f"{operator}-{variant}" if variant else operator, apply, opset)


def between(n: Net, low: float, high: float) -> str:
    return n.input(n.rng.uniform(low, high, n.token_shape).astype(np.float32))


def by_channel(n: Net, count: int) -> list[Array]:
    return [1 + n.noise(n.image_shape[1]) / 8 for _ in range(count)]


def by_column(n: Net) -> Array:
    return n.noise(n.token_shape[-1])


def filters(n: Net, size: int, groups: int = 1) -> Array:
    return n.noise(n.image_shape[1], n.image_shape[1] // groups, size, size) / 16


def square(n: Net) -> Array:
    return n.noise(n.token_shape[-1], n.token_shape[-1]) / 16


def as_bytes(weights: Array) -> Array:
    return (weights * 256).clip(-63, 63).astype(np.int8)


def heads(n: Net) -> str:
    return n.floats(1, 8, n.token_shape[1], 64)


def detections(n: Net) -> tuple[int, int]:
    return n.pick((300, 4), (8400, 80))


# Products.
GRID = np.float32(0.05), np.uint8(128)
WEIGHT_GRID = np.float32(0.002), np.int8(0)
row("Attention", lambda n: n.Attention(heads(n), heads(n), heads(n)))
row("Attention-causal", lambda n: n.Attention(heads(n), heads(n), heads(n), is_causal=1))
row("Conv", lambda n: n.Conv(n.image(), filters(n, 3), pads=[1] * 4))
row("Conv-depthwise", lambda n: n.Conv(n.image(), filters(n, 3, n.image_shape[1]), group=n.image_shape[1]))
row("Conv-wide", lambda n: n.Conv(n.image(), filters(n, 13, n.image_shape[1]), group=n.image_shape[1], pads=[6] * 4))
row("Conv-grouped", lambda n: n.Conv(n.image(), filters(n, 3, 8), group=8))
row("Conv-filter", lambda n: n.Conv(n.floats(1, 1, n.samples), n.noise(1, 1, 101)))
row("Conv-filterbank", lambda n: n.Conv(n.floats(1, 1, n.samples), n.noise(80, 1, 251), strides=[10]))
row("Conv-blur", lambda n: n.Conv(n.floats(1, 3, *n.photo), n.noise(3, 1, 5, 5), group=3))
row("Conv-edges", lambda n: n.Conv(n.floats(1, 1, *n.photo), n.noise(2, 1, 3, 3)))
row("Conv-waveform", lambda n: n.Conv(n.floats(1, 32, n.samples // 4), n.noise(1, 32, 7), pads=[3, 3]))
row("Conv-volume", lambda n: n.Conv(n.floats(1, 16, *[n.pick(8, 32)] * 3), n.noise(16, 16, 3, 3, 3), pads=[1] * 6))
row("ConvTranspose", lambda n: n.ConvTranspose(n.image(), filters(n, 2), strides=[2, 2]))
row("ConvTranspose-overlapping", lambda n: n.ConvTranspose(n.image(), filters(n, 3), strides=[2, 2], pads=[1] * 4))
row(
    "ConvTranspose-synthesis",
    lambda n: n.ConvTranspose(n.floats(1, 514, n.samples // 128), n.noise(514, 1, 512), strides=[128]),
)
row("Einsum", lambda n: n.Einsum(heads(n), heads(n), equation="bhik,bhjk->bhij"))
row("Gemm", lambda n: n.Gemm(n.floats(*n.token_shape[1:]), square(n), by_column(n), transB=1))
row("MatMul", lambda n: n.MatMul(n.tokens(), square(n)))
row("MatMul-tiny", lambda n: n.MatMul(n.floats(n.samples // 8, 3, 3), n.floats(n.samples // 8, 3, 1)))
row("MatMul-vector", lambda n: n.MatMul(n.tokens(), n.floats(n.token_shape[-1], 1)))
row("ConvInteger", lambda n: n.ConvInteger(n.image(np.uint8), as_bytes(filters(n, 3)), GRID[1]))
row("MatMulInteger", lambda n: n.MatMulInteger(n.tokens(np.uint8), as_bytes(square(n)), GRID[1]))
row("QLinearConv", lambda n: n.QLinearConv(n.image(np.uint8), *GRID, as_bytes(filters(n, 3)), *WEIGHT_GRID, *GRID))
row("QLinearMatMul", lambda n: n.QLinearMatMul(n.tokens(np.uint8), *GRID, as_bytes(square(n)), *WEIGHT_GRID, *GRID))
row("DequantizeLinear", lambda n: n.DequantizeLinear(n.tokens(np.uint8), *GRID))
row("QuantizeLinear", lambda n: n.QuantizeLinear(n.tokens(), *GRID))
row("DynamicQuantizeLinear", lambda n: n.DynamicQuantizeLinear(n.tokens(), results=3))

# Pools and norms.
each("AveragePool LpPool MaxPool", lambda n, op: op(n.image(), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4))
each("AveragePool MaxPool", lambda n, op: op(n.image(), kernel_shape=[13, 13], pads=[6] * 4), "wide")
each("AveragePool MaxPool", lambda n, op: op(n.floats(1, 1, *n.photo), kernel_shape=[9, 9], pads=[4] * 4), "plane")
each("AveragePool MaxPool", lambda n, op: op(n.floats(1, 1, n.samples), kernel_shape=[201]), "signal")
each("AveragePool MaxPool", lambda n, op: op(n.image(), kernel_shape=[2, 2], strides=[2, 2]), "halving")
row("AveragePool-tall", lambda n: n.AveragePool(n.floats(1, 1, *n.photo), kernel_shape=[n.pick(21, 101), 1]))
row(
    "AveragePool-blocks",
    lambda n: n.AveragePool(n.floats(1, n.pick(8, 256), 60, 60), kernel_shape=[10, 10], strides=[10, 10]),
)
row("MaxPool-volume", lambda n: n.MaxPool(n.floats(1, 8, *[n.pick(8, 48)] * 3), kernel_shape=[2] * 3, strides=[2] * 3))
row("MaxPool-indices", lambda n: n.MaxPool(n.image(), kernel_shape=[2, 2], strides=[2, 2], results=2))
row("MaxPool-u8", lambda n: n.MaxPool(n.image(np.uint8), kernel_shape=[3, 3], strides=[2, 2]))
each("GlobalAveragePool GlobalLpPool GlobalMaxPool LpNormalization", lambda n, op: op(n.image()), opset=21)
row("BatchNormalization", lambda n: n.BatchNormalization(n.image(), *by_channel(n, 4)))
row("GroupNormalization", lambda n: n.GroupNormalization(n.image(), *by_channel(n, 2), num_groups=8))
row("InstanceNormalization", lambda n: n.InstanceNormalization(n.image(), *by_channel(n, 2)))
row("LayerNormalization", lambda n: n.LayerNormalization(n.tokens(), by_column(n), by_column(n)))
row("LRN", lambda n: n.LRN(n.image(), size=5))
row("MeanVarianceNormalization", lambda n: n.MeanVarianceNormalization(n.image()))
each("RMSNormalization SimplifiedLayerNormalization", lambda n, op: op(n.tokens(), by_column(n)))

# Element by element.
each(
    "Celu Elu Gelu Hardmax HardSigmoid HardSwish LeakyRelu LogSoftmax Mish Relu Selu Shrink",
    lambda n, op: op(n.tokens()),
)
each(
    "Sigmoid Softmax Softplus Softsign Tanh ThresholdedRelu Abs Asinh Atan Ceil Cos Cosh",
    lambda n, op: op(n.tokens()),
    opset=21,
)
each(
    "Erf Exp Floor Neg Reciprocal Round Sign Sin Sinh Tan IsInf IsNaN Identity Dropout",
    lambda n, op: op(n.tokens()),
    opset=21,
)
each("Acos Asin Atanh Log Sqrt", lambda n, op: op(between(n, 0.01, 0.99)))
row("Acosh", lambda n: n.Acosh(between(n, 1, 9)))
row("Swish", lambda n: n.Swish(n.tokens()), 24)
row("Gelu-tanh", lambda n: n.Gelu(n.tokens(), approximate="tanh"))
each("Softmax LogSoftmax", lambda n, op: op(n.floats(n.samples, 2)), "pairs")
each("Softmax LogSoftmax", lambda n, op: op(n.floats(n.samples // 8, 10)), "short")
each("Softmax LogSoftmax", lambda n, op: op(n.image(), axis=1), "channels")
each("Softmax LogSoftmax", lambda n, op: op(n.floats(1, n.samples)), "long")
row("Clip", lambda n: n.Clip(n.tokens(), 0.0, 6.0))
row("Clip-i8", lambda n: n.Clip(n.tokens(np.int8), np.int8(0), np.int8(6)))
row("PRelu", lambda n: n.PRelu(n.image(), by_channel(n, 1)[0][:, None, None]))
each("Add Div Max Mean Min Mul Sub Sum", lambda n, op: op(n.tokens(), n.tokens()))
each("Equal Greater GreaterOrEqual Less LessOrEqual", lambda n, op: op(n.tokens(), n.tokens()))
each("Add Mul", lambda n, op: op(n.floats(*n.photo, 3), n.noise(3)), "pixels")
row("Mul-rows", lambda n: n.Mul(n.floats(n.samples, 4), n.floats(n.samples, 1)))
each("Add Max", lambda n, op: op(n.tokens(np.uint8), n.tokens(np.uint8)), "u8")
each("Add Mul", lambda n, op: op(n.tokens(np.int64), n.tokens(np.int64)), "i64")
each("Div Mod", lambda n, op: op(n.tokens(np.int64), 80), "i64")
row("Mod", lambda n: n.Mod(n.tokens(), between(n, 1, 2), fmod=1))
row("Pow", lambda n: n.Pow(between(n, 0.1, 9), n.tokens()))
row("Pow-cube", lambda n: n.Pow(n.tokens(), 3.0))
row("Pow-root", lambda n: n.Pow(between(n, 0.1, 9), 0.3))
row("RotaryEmbedding", lambda n: n.RotaryEmbedding(heads(n), *n.noise(2, 1, n.token_shape[1], 32)))
row("RotaryEmbedding-pairs", lambda n: n.RotaryEmbedding(heads(n), *n.noise(2, 1, n.token_shape[1], 32), interleaved=1))
each("And Or Xor", lambda n, op: op(n.tokens(bool), n.tokens(bool)))
row("Not", lambda n: n.Not(n.tokens(bool)))
each("BitwiseAnd BitwiseOr BitwiseXor", lambda n, op: op(n.tokens(np.int32), n.tokens(np.int32)))
row("BitwiseNot", lambda n: n.BitwiseNot(n.tokens(np.int32)))
row("BitShift", lambda n: n.BitShift(n.tokens(np.uint8), np.uint8(4), direction="RIGHT"))
row("BitCast", lambda n: n.BitCast(n.tokens(), to=TensorProto.INT32), 26)
row("Cast", lambda n: n.Cast(n.tokens(), to=TensorProto.INT64))
row("Cast-u8", lambda n: n.Cast(n.tokens(np.uint8), to=TensorProto.FLOAT))
row("Cast-half", lambda n: n.Cast(n.tokens(), to=TensorProto.FLOAT16))
row("CastLike", lambda n: n.CastLike(n.tokens(np.int64), 0.0))
row("Where", lambda n: n.Where(n.tokens(bool), n.tokens(), n.tokens()))

# Reductions.
REDUCTIONS = "ReduceL1 ReduceL2 ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare"
each(f"{REDUCTIONS} ReduceLogSum", lambda n, op: op(between(n, 0.9, 1.1), [2]))
each("ReduceMax ReduceSum", lambda n, op: op(n.image(), [1]), "channels")
each("ReduceMax ReduceSum ReduceL2", lambda n, op: op(n.floats(n.samples, 3), [1]), "short")
each("ReduceMax ReduceSum", lambda n, op: op(n.floats(n.samples, 3), [0]), "narrow")
each("ReduceMax ReduceSum", lambda n, op: op(n.tokens()), "all")
row("ReduceMax-u8", lambda n: n.ReduceMax(n.tokens(np.uint8), [2]))
each("ArgMax ArgMin", lambda n, op: op(n.tokens(), axis=2))
row("ArgMax-channels", lambda n: n.ArgMax(n.image(), axis=1))
row("ArgMax-short", lambda n: n.ArgMax(n.floats(n.samples, 21), axis=1))
row("ArgMax-long", lambda n: n.ArgMax(n.floats(1, n.samples), axis=1))
row("ArgMax-last", lambda n: n.ArgMax(n.tokens(), axis=2, select_last_index=1))
row("ArgMax-u8", lambda n: n.ArgMax(n.tokens(np.uint8), axis=2))
row("CumSum", lambda n: n.CumSum(n.tokens(), 2))
row("CumSum-down", lambda n: n.CumSum(n.tokens(), 1))
row("CumSum-backward", lambda n: n.CumSum(n.tokens(), 2, reverse=1, exclusive=1))
row("CumProd", lambda n: n.CumProd(between(n, 0.9, 1.1), 2), 26)

# Joining, picking and shapes.
row("CenterCropPad", lambda n: n.CenterCropPad(n.image(), [n.image_shape[2] - 4, n.image_shape[3] + 4], axes=[2, 3]))
row("Concat", lambda n: n.Concat(n.image(), n.image(), axis=1))
row("Concat-short", lambda n: n.Concat(*[n.floats(n.samples, width) for width in (4, 1, 1)], axis=1))
row("Gather", lambda n: n.Gather(n.noise(8000, n.token_shape[2]), n.input(n.indices(8000, n.token_shape[1]))))
row("Gather-columns", lambda n: n.Gather(n.tokens(), n.indices(n.token_shape[2], 200), axis=2))
row("Gather-elements", lambda n: n.Gather(n.noise(256), n.input(n.indices(256, n.samples))))
for mode in "constant", "reflect", "edge", "wrap":
    row(f"Pad-{mode}", partial(lambda mode, n: n.Pad(n.image(), [0, 0, 2, 2] * 2, mode=mode), mode))
row("Pad-signal", lambda n: n.Pad(n.floats(1, n.samples), [0, 200] * 2, mode="reflect"))
for mode in "nearest", "linear", "cubic":
    row(
        f"Resize-{mode}",
        partial(lambda mode, n: n.Resize(n.image(), "", np.array([1, 1, 2, 2], np.float32), mode=mode), mode),
    )
row(
    "Resize-shrinking",
    lambda n: n.Resize(n.floats(1, 3, *n.photo), "", np.array([1, 1, 0.3, 0.3], np.float32), mode="linear"),
)
row(
    "Resize-u8",
    lambda n: n.Resize(n.input(n.of_type((1, *n.photo, 3), np.uint8)), "", np.array([1, 0.6, 0.6, 1], np.float32)),
)
row(
    "Resize-antialias",
    lambda n: n.Resize(n.floats(1, 3, *n.photo), "", "", [1, 3, *[n.pick(20, 224)] * 2], mode="linear", antialias=1),
)
row("Upsample", lambda n: n.Upsample(n.image(), np.array([1, 1, 2, 2], np.float32)), 9)
row("Slice", lambda n: n.Slice(n.image(), [1, 1], [-1, -1], [2, 3]))
row("Slice-steps", lambda n: n.Slice(n.image(), [0, 0], [999, 999], [2, 3], [2, 2]))
row("Slice-backward", lambda n: n.Slice(n.tokens(), [-1], [-9999], [2], [-1]))
row("Split", lambda n: n.Split(n.tokens(), axis=2, num_outputs=2, results=2))
row("Tile", lambda n: n.Tile(n.tokens(), [1, 2, 2]))
row("DepthToSpace", lambda n: n.DepthToSpace(n.image(), blocksize=2, mode="CRD"))
row("SpaceToDepth", lambda n: n.SpaceToDepth(n.image(), blocksize=2))
row("Expand", lambda n: n.Expand(n.floats(1, n.token_shape[1], 1), n.token_shape))
each("Flatten Squeeze Shape Size", lambda n, op: op(n.tokens()))
each("Reshape Unsqueeze", lambda n, op: op(n.tokens(), [-1]))
row("Transpose", lambda n: n.Transpose(n.image(), perm=[0, 2, 3, 1]))
row("Transpose-heads", lambda n: n.Transpose(heads(n), perm=[0, 2, 1, 3]))
row("Transpose-photo", lambda n: n.Transpose(n.floats(*n.photo, 3), perm=[2, 0, 1]))
row("Transpose-u8", lambda n: n.Transpose(n.input(n.of_type((*n.photo, 3), np.uint8)), perm=[2, 0, 1]))
row("Transpose-i64", lambda n: n.Transpose(n.tokens(np.int64), perm=[0, 2, 1]))
row("Constant", lambda n: n.Add(n.tokens(), n.Constant(value_float=1.0)))
row("ConstantOfShape", lambda n: n.ConstantOfShape(n.Shape(n.tokens())))
row("EyeLike", lambda n: n.EyeLike(n.floats(*n.token_shape[1:])))
row("Range", lambda n: n.Add(n.tokens(), n.Range(0.0, float(n.token_shape[2]), 1.0)))


# Indexing.
def permutations(n: Net) -> str:
    return n.input(n.noise(*n.token_shape).argsort(-1))


def some_rows(n: Net) -> tuple[str, str]:
    _, rows, width = n.token_shape
    places = np.stack([np.zeros(rows // 2, np.int64), n.rng.permutation(rows)[: rows // 2]], 1)
    return n.input(places), n.floats(rows // 2, width)


def points(n: Net) -> str:
    return n.input(np.stack([n.indices(size, n.samples // 8) for size in n.token_shape], 1))


row("Compress", lambda n: n.Compress(n.floats(n.samples, 6), n.input(n.rng.random(n.samples) < 0.1), axis=0))
row("GatherElements", lambda n: n.GatherElements(n.tokens(), permutations(n), axis=2))
row("GatherND", lambda n: n.GatherND(n.tokens(), points(n)))
row("NonZero", lambda n: n.NonZero(n.tokens(bool)))
row("NonZero-few", lambda n: n.NonZero(n.input(n.rng.random(n.token_shape) < 0.01)))
row("OneHot", lambda n: n.OneHot(n.input(n.indices(200, n.token_shape[1])), 200, np.array([0, 1], np.float32)))
row(
    "ReverseSequence",
    lambda n: n.ReverseSequence(n.tokens(), n.input(np.array([13], np.int64)), batch_axis=0, time_axis=1),
)
row("Scatter", lambda n: n.Scatter(n.tokens(), permutations(n), n.tokens(), axis=2), 10)
row("ScatterElements", lambda n: n.ScatterElements(n.tokens(), permutations(n), n.tokens(), axis=2, reduction="add"))
row("ScatterND", lambda n: n.ScatterND(n.tokens(), *some_rows(n)))
row("TensorScatter", lambda n: n.TensorScatter(heads(n), n.floats(1, 8, 1, 64), n.input(np.array([5], np.int64))), 24)
row("TopK", lambda n: n.TopK(n.tokens(), [5], results=2))
row("TopK-one", lambda n: n.TopK(n.floats(1, n.samples), [1], results=2))
row("TopK-long", lambda n: n.TopK(n.floats(1, n.samples), [100], results=2))
row("TopK-all", lambda n: n.TopK(n.floats(1, n.samples), [n.samples], results=2))
row("TopK-short", lambda n: n.TopK(n.floats(n.samples // 8, 8), [2], results=2))
row("TopK-channels", lambda n: n.TopK(n.image(), [16], axis=1, results=2))
row("Trilu", lambda n: n.Trilu(n.tokens()))


# Recurrence and control.
def recurrent(n: Net, op: Callable[..., str], gates: int, directions: int = 1) -> str:
    steps, width = n.pick((1, 64), (200, 256))
    weights = n.noise(2, directions, gates * width, width) / 32
    direction = "bidirectional" if directions > 1 else "forward"
    state = n.floats(directions, 1, width)
    return op(n.floats(steps, 1, width), *weights, "", "", state, hidden_size=width, direction=direction)


def body_port(name: str, kind: int) -> Any:
    return helper.make_tensor_value_info(name, kind, None if kind == TensorProto.FLOAT else [])


def body(inputs: dict[str, int], nodes: list[Any], outputs: dict[str, int]) -> Any:
    ports = [[body_port(*port) for port in side.items()] for side in (inputs, outputs)]
    return helper.make_graph(nodes, "body", *ports)


def choice(n: Net) -> str:
    x = n.tokens()
    sides = [body({}, [helper.make_node(op, [x], [op])], {op: TensorProto.FLOAT}) for op in ("Relu", "Neg")]
    return n.If(n.input(np.array(True)), then_branch=sides[0], else_branch=sides[1])


def loop(n: Net) -> str:
    nodes = [helper.make_node("Identity", ["on"], ["still"]), helper.make_node("Tanh", ["state"], ["next"])]
    inputs = {"trip": TensorProto.INT64, "on": TensorProto.BOOL, "state": TensorProto.FLOAT}
    steps = body(inputs, nodes, {"still": TensorProto.BOOL, "next": TensorProto.FLOAT})
    return n.Loop(n.token_shape[1], np.array(True), n.input(by_column(n)), body=steps)


def scan(n: Net) -> str:
    nodes = [helper.make_node("Max", ["state", "item"], ["next"]), helper.make_node("Neg", ["next"], ["each"])]
    ports = [dict.fromkeys(names, TensorProto.FLOAT) for names in (("state", "item"), ("next", "each"))]
    steps = body(ports[0], nodes, ports[1])
    return n.Scan(by_column(n), n.floats(*n.token_shape[1:]), body=steps, num_scan_inputs=1, results=2)


row("RNN", lambda n: recurrent(n, n.RNN, 1))
row("GRU", lambda n: recurrent(n, n.GRU, 3))
row("LSTM", lambda n: recurrent(n, n.LSTM, 4))
row("LSTM-both-ways", lambda n: recurrent(n, n.LSTM, 4, 2))
row("If", choice)
row("Loop", loop)
row("Scan", scan)

# Signals, sampling and boxes.
each("BlackmanWindow HammingWindow HannWindow", lambda n, op: n.Mul(n.tokens(), op(n.token_shape[2])))
row("DFT", lambda n: n.DFT(n.floats(*n.token_shape, 2)))
row("DFT-long", lambda n: n.DFT(n.floats(1, n.pick(512, 65536), 1), onesided=1))
row("DFT-prime", lambda n: n.DFT(n.floats(1, n.token_shape[1], 251, 2), inverse=1))
row("STFT", lambda n: n.STFT(n.floats(1, n.samples, 1), 160, np.hanning(400).astype(np.float32)))
row("AffineGrid", lambda n: n.AffineGrid(n.floats(1, 2, 3), [1, 3, *n.photo]))


def warp(n: Net, x: str, size: tuple[int, ...], **attributes: str) -> str:
    even = np.stack(np.meshgrid(np.linspace(-1, 1, size[1]), np.linspace(-1, 1, size[0])), -1).astype(np.float32)
    return n.GridSample(x, n.input(even + n.noise(1, *size, 2) / 50), **attributes)


def suppression(n: Net, share: float) -> str:
    count, classes = detections(n)
    scores = n.input(n.rng.random((1, classes, count), np.float32))
    return n.NonMaxSuppression(
        n.input(n.boxes(count, 640)[None]),
        scores,
        [100],
        np.array([0.5], np.float32),
        np.array([1 - share], np.float32),
    )


def regions(n: Net, **attributes: Any) -> str:
    count = n.pick(4, 300)
    inputs = n.image(), n.input(n.boxes(count, n.image_shape[2])), np.zeros(count, np.int64)
    return n.RoiAlign(*inputs, output_height=7, output_width=7, **attributes)


for mode in "nearest", "linear", "cubic":
    row(f"GridSample-{mode}", partial(lambda mode, n: warp(n, n.image(), n.image_shape[2:], mode=mode), mode))
row("GridSample-photo", lambda n: warp(n, n.floats(1, 3, *n.photo), n.photo))
row("GridSample-points", lambda n: n.GridSample(n.image(), n.input(n.noise(1, 1, n.pick(8, 300), 2) / 2)))
row("NonMaxSuppression", lambda n: suppression(n, 0.01))
row("NonMaxSuppression-all", lambda n: suppression(n, 1))
row("RoiAlign", lambda n: regions(n, sampling_ratio=2), 21)
row("RoiAlign-adaptive", regions, 21)


# Patches and unpooling.
def unpooled(n: Net) -> str:
    _, channels, height, width = n.image_shape
    places = np.arange(channels * 4 * height * width).reshape(1, channels, 2 * height, 2 * width)[..., ::2, 1::2]
    return n.MaxUnpool(n.image(), n.input(places.copy()), kernel_shape=[2, 2], strides=[2, 2])


def folded(n: Net) -> str:
    side = n.image_shape[2]
    return n.Col2Im(n.floats(1, 16 * 9, side * side), [side, side], [3, 3], pads=[1] * 4)


def deformed(n: Net) -> str:
    side = n.pick(14, 40)
    x, offsets = n.floats(1, n.image_shape[1], side, side), n.floats(1, 18, side, side)
    return n.DeformConv(x, filters(n, 3), offsets, pads=[1] * 4)


row("MaxUnpool", unpooled)
row("Col2Im", folded)
row("DeformConv", deformed)


# Sequences and optional values, which end as tensors.
def pair(n: Net) -> str:
    return n.SequenceConstruct(n.tokens(), n.tokens())


def mapped(n: Net) -> str:
    each_one = body(
        {"item": TensorProto.FLOAT}, [helper.make_node("Relu", ["item"], ["result"])], {"result": TensorProto.FLOAT}
    )
    return n.SequenceAt(n.SequenceMap(pair(n), body=each_one), 1)


for name in "SequenceConstruct", "SequenceAt":
    row(name, lambda n: n.SequenceAt(pair(n), 1))
for name in "SequenceEmpty", "SequenceInsert":
    row(name, lambda n: n.SequenceAt(n.SequenceInsert(n.SequenceEmpty(), n.tokens()), 0))
for name in "Optional", "OptionalGetElement":
    row(name, lambda n: n.OptionalGetElement(n.Optional(n.tokens())))
row("ConcatFromSequence", lambda n: n.ConcatFromSequence(pair(n), axis=2))
row("SequenceErase", lambda n: n.SequenceAt(n.SequenceErase(pair(n)), 0))
row("SequenceLength", lambda n: n.SequenceLength(pair(n)))
row("SequenceMap", mapped)
row("SplitToSequence", lambda n: n.SequenceAt(n.SplitToSequence(n.tokens(), 4, axis=1), 1))
row("OptionalHasElement", lambda n: n.OptionalHasElement(n.Optional(n.tokens())))


# Random numbers.
def drawn(n: Net, result: str) -> str:
    n.is_random = True
    return result


each("RandomNormal RandomUniform", lambda n, op: drawn(n, n.Add(n.tokens(), op(shape=n.token_shape))), opset=21)
each("RandomNormalLike RandomUniformLike", lambda n, op: drawn(n, op(n.tokens())), opset=21)
row("Bernoulli", lambda n: drawn(n, n.Bernoulli(between(n, 0, 1))), 21)
row("Multinomial", lambda n: drawn(n, n.Multinomial(n.floats(1, n.pick(256, 50257)))), 21)


# ONNX Runtime's own.
def grouped(n: Net) -> str:
    length = n.token_shape[1]
    x = [n.floats(1, length, 64 * count) for count in (8, 2, 2)]
    lengths = np.array([length - 1], np.int32), np.array(length, np.int32)
    return n.GroupQueryAttention(*x, "", "", *lengths, num_heads=8, kv_num_heads=2, results=3, domain=MICROSOFT)


each("BiasGelu FastGelu", lambda n, op: op(n.tokens(), by_column(n), domain=MICROSOFT))
row("GroupQueryAttention", grouped)
row("QuickGelu", lambda n: n.QuickGelu(n.tokens(), domain=MICROSOFT))
row("FusedConv", lambda n: n.FusedConv(n.image(), filters(n, 3), activation="Relu", domain=MICROSOFT))
row("FusedGemm", lambda n: n.FusedGemm(n.floats(*n.token_shape[1:]), square(n), activation="Relu", domain=MICROSOFT))
each("FusedMatMul TransposeMatMul", lambda n, op: op(heads(n), heads(n), transB=1, alpha=0.125, domain=MICROSOFT))
row(
    "MultiHeadAttention",
    lambda n: n.MultiHeadAttention(n.tokens(), n.tokens(), n.tokens(), num_heads=4, domain=MICROSOFT),
)
each(
    "SkipLayerNormalization SkipSimplifiedLayerNormalization",
    lambda n, op: op(n.tokens(), n.tokens(), by_column(n), domain=MICROSOFT),
)
