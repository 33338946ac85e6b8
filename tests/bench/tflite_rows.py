"""One small TFLite model for each operator, in float and, where LiteRT has it, in 8 bits. operators.py times them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers
from peers import Array
from rows import Row, Rows, Sizes

Grid = tuple[float, int]  # a scale and a zero point
USUAL: Grid = 1 / 32, -3
WEIGHTS: Grid = 1 / 512, 0
SHARES: Grid = 1 / 256, -128
SIGNED_SHARES: Grid = 1 / 128, 0
LOGARITHMS: Grid = 1 / 16, 127
SAME, VALID = 0, 1


class Tensor(int):
    """Its number. Any other operand is the value of a constant."""


ABSENT = Tensor(-1)


def options(kind: str, **fields: Any) -> Any:
    made = getattr(schema, f"{kind}OptionsT")()
    vars(made).update(fields)
    return made


class Net(Sizes):
    """`n.RELU(x)` adds an operator. With `quantized`, real numbers are stored as levels."""

    suffix = ".tflite"

    def __init__(self, large: bool, quantized: bool) -> None:
        super().__init__(large)
        self.quantized = quantized
        self.image_shape = self.pick((1, 14, 14, 32), (1, 112, 112, 64))
        self.channels, self.width = self.image_shape[-1], self.token_shape[-1]
        self.graph, self.model = schema.SubGraphT(), schema.ModelT()
        self.graph.tensors, self.graph.operators, self.graph.inputs = [], [], []
        self.model.version, self.model.subgraphs = 3, [self.graph]
        self.model.buffers, self.model.operatorCodes = [schema.BufferT()], []

    def tensor(self, shape: tuple[int, ...], dtype: Any, grid: Grid | None = None) -> Tensor:
        made = schema.TensorT()
        made.name, made.shape = f"t{len(self.graph.tensors)}", list(shape)
        made.type = getattr(schema.TensorType, np.dtype(dtype).name.upper())
        if grid:
            made.quantization = schema.QuantizationParametersT()
            made.quantization.scale, made.quantization.zeroPoint = [grid[0]], [grid[1]]
        self.graph.tensors.append(made)
        return Tensor(len(self.graph.tensors) - 1)

    def stored(self, value: Array, grid: Grid, levels: Any = np.int8) -> tuple[Array, Grid | None]:
        if not self.quantized or value.dtype.kind != "f":
            return value, None
        return np.rint(value / grid[0] + grid[1]).clip(-127, 127).astype(levels), grid

    def input(self, real: Array) -> Tensor:
        value, grid = self.stored(real, USUAL)
        self.feed.append(value)
        self.graph.inputs.append(tensor := self.tensor(value.shape, value.dtype, grid))
        return tensor

    def constant(self, real: Any, on: Grid = USUAL, levels: Any = np.int8) -> Tensor:
        value, grid = self.stored(real if isinstance(real, np.ndarray) else np.array(real, np.int32), on, levels)
        tensor, buffer = self.tensor(value.shape, value.dtype, grid), schema.BufferT()
        buffer.data = np.frombuffer(value.tobytes(), np.uint8)
        self.graph.tensors[tensor].buffer = len(self.model.buffers)
        self.model.buffers.append(buffer)
        return tensor

    def state(self, *shape: int) -> Tensor:
        tensor = self.tensor(shape, np.float32)
        self.graph.tensors[tensor].isVariable = True
        return tensor

    def weights(self, *shape: int) -> Tensor:
        return self.constant(self.noise(*shape) / 32, WEIGHTS)

    def bias(self, count: int) -> Tensor:
        return self.constant(self.noise(count) / 1024, (USUAL[0] * WEIGHTS[0], 0), np.int32)

    def floats(self, *shape: int) -> Tensor:
        return self.input(self.noise(*shape))

    def image(self) -> Tensor:
        return self.floats(*self.image_shape)

    def tokens(self, dtype: Any = np.float32) -> Tensor:
        return self.input(self.of_type(self.token_shape, dtype))

    def positive(self) -> Tensor:
        return self.input(np.abs(self.noise(*self.token_shape)) + 0.25)

    def add(self, name: str, *operands: Any, how: Any = None, gives: tuple[Any, ...] = (USUAL,)) -> Tensor:
        """Each of `gives` is the grid of a result that is real, or the type of one that is not."""
        code, operator = schema.OperatorCodeT(), schema.OperatorT()
        code.builtinCode = getattr(schema.BuiltinOperator, name)
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        code.version = 2 if name == "BROADCAST_TO" else 1  # LiteRT has no first
        operator.opcodeIndex = len(self.model.operatorCodes)
        operator.inputs = [x if isinstance(x, Tensor) else self.constant(x) for x in operands]
        real = (lambda grid: (np.int8, grid)) if self.quantized else (lambda _: (np.float32,))
        operator.outputs = [self.tensor((), *(real(y) if isinstance(y, tuple) else (y,))) for y in gives]
        if how:
            operator.builtinOptions = how
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, type(how).__name__.removesuffix("T"))
        self.model.operatorCodes.append(code)
        self.graph.operators.append(operator)
        return Tensor(operator.outputs[0])

    def __getattr__(self, name: str) -> Callable[..., Tensor]:
        return partial(self.add, name)

    def pack(self) -> bytes:
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return bytes(builder.Output())

    def finish(self) -> bytes:
        """All results of the last operator are outputs. LiteRT's fast kernels need their shapes, which it finds."""
        from ai_edge_litert.interpreter import Interpreter, OpResolverType

        self.graph.outputs = self.graph.operators[-1].outputs
        plain = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        interpreter = Interpreter(model_content=self.pack(), experimental_op_resolver_type=plain)
        interpreter.allocate_tensors()
        for found in interpreter.get_tensor_details():
            if found["index"] < len(self.graph.tensors):
                self.graph.tensors[found["index"]].shape = found["shape"].tolist()
        return self.pack()


ROWS: Rows = {}
FLOAT, LEVELS, BOTH = (False,), (True,), (False, True)


def each(
    operators: str,
    describe: Callable[[Net, Callable[..., Tensor]], object],
    types: tuple[bool, ...] = BOTH,
    variant: str = "",
) -> None:
    for operator in operators.split():
        for quantized in types:
            name = "-".join(filter(None, [operator, variant, "i8" * quantized]))
            apply = partial(lambda name, n: describe(n, getattr(n, name)), operator)
            ROWS[name] = Row(partial(Net, quantized=quantized), apply)


def window(kind: str, stride: int = 1, **fields: Any) -> Any:
    return options(kind, strideW=stride, strideH=stride, **fields)


def scaled(n: Net, factor: float) -> list[int]:
    return [int(size * factor) for size in n.image_shape[1:3]]


def convolution(n: Net, op: Callable[..., Tensor], size: int) -> Tensor:
    return op(n.image(), n.weights(n.channels, size, size, n.channels), n.bias(n.channels), how=window("Conv2D"))


def depthwise(n: Net, op: Callable[..., Tensor], size: int) -> Tensor:
    how = window("DepthwiseConv2D", depthMultiplier=1)
    return op(n.image(), n.weights(1, size, size, n.channels), n.bias(n.channels), how=how)


def upward(n: Net, op: Callable[..., Tensor]) -> Tensor:
    weights = n.weights(n.channels, 4, 4, n.channels)
    return op([1, *scaled(n, 2), n.channels], weights, n.image(), how=window("TransposeConv", 2))


def pool(n: Net, op: Callable[..., Tensor], size: int, stride: int) -> Tensor:
    return op(n.image(), how=window("Pool2D", stride, filterWidth=size, filterHeight=size))


def heads(n: Net) -> Tensor:
    return n.floats(8, n.token_shape[1], 64)


# Products, pools and norms.
each("BATCH_MATMUL", lambda n, op: op(heads(n), heads(n), how=options("BatchMatMul", adjY=True), gives=((0.25, 0),)))
each("CONV_2D", partial(convolution, size=3))
each("CONV_2D", partial(convolution, size=1), variant="pointwise")
each("DEPTHWISE_CONV_2D", partial(depthwise, size=3))
each("DEPTHWISE_CONV_2D", partial(depthwise, size=7), variant="wide")
each(
    "CONV_3D",
    lambda n, op: op(
        n.floats(1, *[n.pick(8, 24)] * 3, 16), n.weights(3, 3, 3, 16, 16), how=window("Conv3D", strideD=1)
    ),
    FLOAT,
)
each(
    "FULLY_CONNECTED",
    lambda n, op: op(n.tokens(), n.weights(n.width, n.width), n.bias(n.width), how=options("FullyConnected")),
)
each(
    "FULLY_CONNECTED",
    lambda n, op: op(n.floats(1, n.width), n.weights(1000, n.width), n.bias(1000), how=options("FullyConnected")),
    variant="row",
)
each("TRANSPOSE_CONV", upward)
each("AVERAGE_POOL_2D MAX_POOL_2D", partial(pool, size=3, stride=2))
each("AVERAGE_POOL_2D MAX_POOL_2D", partial(pool, size=13, stride=1), variant="wide")
each("L2_POOL_2D", partial(pool, size=3, stride=2), FLOAT)
each("L2_NORMALIZATION", lambda n, op: op(n.tokens(), how=options("L2Norm"), gives=(SIGNED_SHARES,)))
each(
    "LOCAL_RESPONSE_NORMALIZATION",
    lambda n, op: op(n.image(), how=options("LocalResponseNormalization", radius=2, bias=1, alpha=1e-3, beta=0.75)),
    FLOAT,
)

# Element by element.
each("ELU HARD_SWISH RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 ABS EXP", lambda n, op: op(n.tokens()))
each("CEIL COS FLOOR NEG ROUND SIGN SIN SQUARE ZEROS_LIKE", lambda n, op: op(n.tokens()), FLOAT)
each("LOG RSQRT", lambda n, op: op(n.positive()))
each("SQRT", lambda n, op: op(n.positive()), FLOAT)
each("GELU", lambda n, op: op(n.tokens(), how=options("Gelu")))
each("LEAKY_RELU", lambda n, op: op(n.tokens(), how=options("LeakyRelu", alpha=0.1)))
each("PRELU", lambda n, op: op(n.image(), n.noise(1, 1, n.channels) / 4))
each("LOGISTIC", lambda n, op: op(n.tokens(), gives=(SHARES,)))
each("TANH", lambda n, op: op(n.tokens(), gives=(SIGNED_SHARES,)))
each("SOFTMAX", lambda n, op: op(n.tokens(), how=options("Softmax", beta=1), gives=(SHARES,)))
each(
    "SOFTMAX",
    lambda n, op: op(n.floats(n.samples, 2), how=options("Softmax", beta=1), gives=(SHARES,)),
    variant="pairs",
)
each("LOG_SOFTMAX", lambda n, op: op(n.tokens(), gives=(LOGARITHMS,)))
each("ADD MAXIMUM MINIMUM MUL SQUARED_DIFFERENCE SUB", lambda n, op: op(n.tokens(), n.tokens()))
each("ADD MUL", lambda n, op: op(n.image(), n.floats(1, 1, 1, n.channels)), variant="channels")
each("ADD_N ATAN2 DIV FLOOR_DIV FLOOR_MOD POW", lambda n, op: op(n.positive(), n.positive()), FLOAT)
each("EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL NOT_EQUAL", lambda n, op: op(n.tokens(), n.tokens(), gives=(bool,)))
each("LOGICAL_AND LOGICAL_OR", lambda n, op: op(n.tokens(bool), n.tokens(bool), gives=(bool,)), FLOAT)
each("LOGICAL_NOT", lambda n, op: op(n.tokens(bool), gives=(bool,)), FLOAT)
each("BITWISE_XOR RIGHT_SHIFT", lambda n, op: op(n.tokens(np.int32), [3], gives=(np.int32,)), FLOAT)
each("BITCAST", lambda n, op: op(n.tokens(), gives=(np.int32,)), FLOAT)
each("CAST", lambda n, op: op(n.tokens(np.uint8)), FLOAT)
each("DEQUANTIZE", lambda n, op: op(n.tokens(), gives=(np.float32,)), LEVELS)
each("QUANTIZE", lambda n, op: op(n.tokens(), gives=((0.05, 9),)), LEVELS)
each("SELECT SELECT_V2", lambda n, op: op(n.tokens(bool), n.tokens(), n.tokens()))

# Reductions.
KEPT = options("Reducer", keepDims=True)
each("ARG_MAX", lambda n, op: op(n.floats(n.samples, 21), [1], how=options("ArgMax", outputType=4), gives=(np.int64,)))
each("ARG_MIN", lambda n, op: op(n.tokens(), [2], how=options("ArgMin", outputType=2), gives=(np.int32,)))
each("CUMSUM", lambda n, op: op(n.tokens(), 2, how=options("Cumsum")), FLOAT)
each("MEAN REDUCE_MAX", lambda n, op: op(n.image(), [1, 2], how=KEPT), variant="image")
each("MEAN REDUCE_MAX REDUCE_MIN SUM", lambda n, op: op(n.tokens(), [2], how=KEPT))
each("REDUCE_PROD", lambda n, op: op(n.floats(n.samples, 4), [1], how=KEPT), FLOAT)
each("REDUCE_ALL REDUCE_ANY", lambda n, op: op(n.tokens(bool), [2], how=KEPT, gives=(bool,)), FLOAT)

# Joining, picking and shapes.
MARGINS = [[0, 0], [2, 2], [2, 2], [0, 0]]
each("CONCATENATION", lambda n, op: op(n.image(), n.image(), how=options("Concatenation", axis=3)))
each(
    "EMBEDDING_LOOKUP",
    lambda n, op: op(n.input(n.indices(999, n.token_shape[1]).astype(np.int32)), n.noise(999, n.width)),
    FLOAT,
)
each(
    "GATHER", lambda n, op: op(n.noise(999, n.width), n.input(n.indices(999, n.token_shape[1])), how=options("Gather"))
)
each("MIRROR_PAD", lambda n, op: op(n.image(), MARGINS, how=options("MirrorPad")))
each("PACK", lambda n, op: op(n.tokens(), n.tokens(), how=options("Pack", valuesCount=2, axis=3)))
each("PAD", lambda n, op: op(n.image(), MARGINS))
each("PADV2", lambda n, op: op(n.image(), MARGINS, n.noise(1)))
each("RESIZE_BILINEAR", lambda n, op: op(n.image(), scaled(n, 2), how=options("ResizeBilinear", halfPixelCenters=True)))
each(
    "RESIZE_BILINEAR",
    lambda n, op: op(n.floats(1, 33, 33, 21), [n.pick(65, 513)] * 2, how=options("ResizeBilinear", alignCorners=True)),
    variant="classes",
)
each(
    "RESIZE_BILINEAR",
    lambda n, op: op(n.floats(1, *n.photo, 3), [n.pick(32, 224)] * 2, how=options("ResizeBilinear")),
    variant="photo",
)
each("RESIZE_NEAREST_NEIGHBOR", lambda n, op: op(n.image(), scaled(n, 2), how=options("ResizeNearestNeighbor")))
each("REVERSE_V2", lambda n, op: op(n.floats(*n.photo, 3), [2]))
each("SLICE", lambda n, op: op(n.image(), [0, 0, 0, 8], [-1, -1, -1, 16]))
each("SPLIT", lambda n, op: op(3, n.image(), how=options("Split", numSplits=2), gives=(USUAL,) * 2))
each(
    "SPLIT_V",
    lambda n, op: op(n.floats(n.samples, 6), [4, 2], 1, how=options("SplitV", numSplits=2), gives=(USUAL,) * 2),
)
each("STRIDED_SLICE", lambda n, op: op(n.image(), [0] * 4, n.image_shape, [1, 2, 2, 1], how=options("StridedSlice")))
each("UNPACK", lambda n, op: op(n.floats(n.samples, 4), how=options("Unpack", num=4, axis=1), gives=(USUAL,) * 4))
each("BATCH_TO_SPACE_ND", lambda n, op: op(n.floats(4, *scaled(n, 0.5), n.channels), [2, 2], [[0, 0]] * 2))
each("SPACE_TO_BATCH_ND", lambda n, op: op(n.image(), [2, 2], [[2, 2]] * 2))
each("DEPTH_TO_SPACE", lambda n, op: op(n.image(), how=options("DepthToSpace", blockSize=2)))
each("SPACE_TO_DEPTH", lambda n, op: op(n.floats(1, *n.photo, 3), how=options("SpaceToDepth", blockSize=2)))
each("BROADCAST_TO", lambda n, op: op(n.floats(1, 1, n.width), n.token_shape))
each(
    "BROADCAST_ARGS", lambda n, op: n.BROADCAST_TO(n.floats(n.width), op(n.token_shape, [1], gives=(np.int32,))), FLOAT
)
each("EXPAND_DIMS RESHAPE", lambda n, op: op(n.tokens(), [-1]))
each("SQUEEZE", lambda n, op: op(n.tokens(), how=options("Squeeze")))
each("FILL", lambda n, op: op(n.token_shape, n.input(np.array(1, np.float32))), FLOAT)
each("RANGE", lambda n, op: n.ADD(n.tokens(np.int32), op(0, n.width, 1, gives=(np.int32,)), gives=(np.int32,)), FLOAT)
each("RANK", lambda n, op: op(n.tokens(), gives=(np.int32,)), FLOAT)
each("SHAPE", lambda n, op: op(n.tokens(), how=options("Shape", outType=2), gives=(np.int32,)), FLOAT)
each("TILE", lambda n, op: op(n.tokens(), [1, 2, 2]))
each("TRANSPOSE", lambda n, op: op(n.image(), [0, 3, 1, 2]))


# Indexing, recurrence, signals and boxes.
def some_rows(n: Net) -> Tensor:
    return n.input(n.rng.permutation(n.token_shape[1])[::2, None].astype(np.int32))


def recurrent(n: Net, op: Callable[..., Tensor], kind: str, gates: int, directions: int = 1) -> Tensor:
    """A kind that is no sequence takes one step."""
    steps, width = n.pick((4, 64), (200, 256))
    x = n.floats(1, steps, width) if "Sequence" in kind else n.floats(1, width)
    layers, states = [], []
    for _ in range(directions):
        matrices, biases = [n.weights(width, width) for _ in range(2 * gates)], [n.bias(width) for _ in range(gates)]
        own_states = [n.state(1, width) for _ in range(1 + (gates > 1))]
        if gates > 1:
            layers += [*matrices, *[ABSENT] * 3, *biases, ABSENT, ABSENT]
            states += own_states
        else:
            layers += [*matrices, *biases, *own_states]
    auxiliary = [ABSENT] * (directions - 1) * (1 + 2 * gates)
    how = options(kind, fusedActivationFunction=schema.ActivationFunctionType.TANH, timeMajor=False)
    return op(x, *layers, *states, *auxiliary, how=how, gives=(USUAL,) * directions)


def filtered(n: Net, op: Callable[..., Tensor]) -> Tensor:
    units, memory = n.pick((64, 8), (512, 32))
    operands = n.floats(1, 80), n.weights(units, 80), n.weights(units, memory), n.bias(units)
    return op(*operands, n.state(1, units * memory), how=options("SVDF", rank=1))


def spectrum(n: Net) -> Tensor:
    return n.RFFT2D(n.floats(n.pick(1, 300), 1, 512), [1, 512], gives=(np.complex64,))


def suppression(n: Net, op: Callable[..., Tensor], with_scores: bool) -> Tensor:
    count = n.pick(300, 8400)
    limits = [np.array(limit, np.float32) for limit in (0.5, 1.2, 0)[: 2 + with_scores]]
    gives = (np.int32, *[USUAL] * with_scores, np.int32)
    return op(n.input(n.boxes(count, 640)), n.floats(count), 100, *limits, gives=gives)


each(
    "DYNAMIC_UPDATE_SLICE",
    lambda n, op: op(n.tokens(), n.floats(1, 1, n.width), n.input(np.array([0, 5, 0], np.int32))),
    FLOAT,
)
each("GATHER_ND", lambda n, op: op(n.floats(*n.token_shape[1:]), some_rows(n)))
each("SCATTER_ND", lambda n, op: op(some_rows(n), n.floats(n.token_shape[1] // 2, n.width), n.token_shape[1:]), FLOAT)
each(
    "ONE_HOT",
    lambda n, op: op(
        n.input(n.indices(21, n.samples).astype(np.int32)), 21, *n.noise(2, 1), how=options("OneHot", axis=-1)
    ),
    FLOAT,
)
each(
    "REVERSE_SEQUENCE",
    lambda n, op: op(n.tokens(), n.input(np.array([13], np.int32)), how=options("ReverseSequence", seqDim=1)),
    FLOAT,
)
each("TOPK_V2", lambda n, op: op(n.tokens(), 5, gives=(USUAL, np.int32)))
each("WHERE", lambda n, op: op(n.tokens(bool), gives=(np.int64,)), FLOAT)
each("LSTM", partial(recurrent, kind="LSTM", gates=4), FLOAT)
each("RNN", partial(recurrent, kind="RNN", gates=1), FLOAT)
each("UNIDIRECTIONAL_SEQUENCE_LSTM", partial(recurrent, kind="UnidirectionalSequenceLSTM", gates=4), FLOAT)
each("UNIDIRECTIONAL_SEQUENCE_RNN", partial(recurrent, kind="SequenceRNN", gates=1), FLOAT)
each("BIDIRECTIONAL_SEQUENCE_LSTM", partial(recurrent, kind="BidirectionalSequenceLSTM", gates=4, directions=2), FLOAT)
each("BIDIRECTIONAL_SEQUENCE_RNN", partial(recurrent, kind="BidirectionalSequenceRNN", gates=1, directions=2), FLOAT)
each("SVDF", filtered, FLOAT)
each("COMPLEX_ABS IMAG REAL", lambda n, op: op(spectrum(n)), FLOAT)
each(
    "RFFT2D",
    lambda n, op: n.COMPLEX_ABS(op(n.floats(1, *[n.pick(32, 256)] * 2), [n.pick(32, 256)] * 2, gives=(np.complex64,))),
    FLOAT,
)
each("NON_MAX_SUPPRESSION_V4", partial(suppression, with_scores=False), FLOAT)
each("NON_MAX_SUPPRESSION_V5", partial(suppression, with_scores=True), FLOAT)


def detection(n: Net) -> None:
    count, classes = n.pick((300, 4), (1917, 90))
    anchors = np.hstack([n.rng.random((count, 2)), n.rng.uniform(0.05, 0.4, (count, 2))]).astype(np.float32)
    scores = n.input(n.rng.random((1, count, classes + 1), np.float32) ** 50)
    n.add("CUSTOM", n.floats(1, count, 4), scores, anchors, gives=(USUAL,) * 4)
    settings = {"max_detections": 10, "max_classes_per_detection": 1, "num_classes": classes}
    numbers = {
        "nms_score_threshold": 0.01,
        "nms_iou_threshold": 0.6,
        "y_scale": 10.0,
        "x_scale": 10.0,
        "h_scale": 5.0,
        "w_scale": 5.0,
    }
    n.model.operatorCodes[-1].customCode = "TFLite_Detection_PostProcess"
    n.graph.operators[-1].customOptions = list(flexbuffers.Dumps(settings | numbers))


ROWS["TFLite_Detection_PostProcess"] = Row(partial(Net, quantized=False), detection)
