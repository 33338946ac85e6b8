"""Every operator of frozen graphs and TFLite, against TensorFlow and the TFLite interpreter themselves."""

import functools
import itertools

import keras
import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert import interpreter
from tensorflow.python.framework import op_def_registry
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

import stream_cases
import tensorflow_cases
from graphdef import constant, node
from harness import operators_of
from models import assert_close, random, run

raw, layers, v1 = tf.raw_ops, keras.layers, tf.compat.v1
X, Y = random(2, 7, 8, 4), random(2, 7, 8, 4, seed=1)
W, DEEP, BIAS = random(3, 2, 4, 6), random(3, 3, 4, 2), random(6)
STATISTICS = {"scale": random(4), "offset": random(4, seed=1), "mean": random(4, seed=2), "variance": random(4) ** 2}
PADDINGS, ONES, MARGINS = ["SAME", "VALID"], [1] * 4, [[0, 0], [1, 2], [3, 0], [0, 0]]


def arithmetic(x, y):
    m, whole = tf.math, tf.cast(x * 9, tf.int32)
    unary = [m.abs, m.ceil, m.cos, m.exp, m.floor, m.negative, m.round, m.sign, m.sin, m.square, m.sigmoid, m.tanh]
    binary = [m.add, m.subtract, m.multiply, m.divide, m.maximum, m.minimum, m.squared_difference, m.floordiv]
    comparisons = [m.equal, m.not_equal, m.less, m.less_equal, m.greater, m.greater_equal]
    return [
        *[f(x) for f in unary],
        *[f(x * x + 1) for f in (m.log, m.sqrt, m.rsqrt, m.reciprocal)],
        *[f(x, y[0]) for f in binary],
        *[f(whole, tf.cast(y * 9, tf.int32)) for f in comparisons],
        *[f(whole, divisor) for f in (m.floordiv, m.floormod) for divisor in (3, -3)],
        *[m.logical_and(x > 0, y > 0), m.logical_or(x > 0, y > 0), m.logical_not(tf.cast(whole, tf.bool))],
        *[m.add_n([x, y, x]), tf.abs(x) ** y, x**3, tf.where(x[0] > 0, x, y), v1.where(x[:, 0, 0, 0] > 0, x, y)],
    ]


def activations(x, y):
    n, a = tf.nn, keras.activations
    return [
        *[f(3 * x) for f in (n.relu, n.relu6, n.elu, n.selu, n.leaky_relu, n.softplus, n.softsign, n.silu, n.gelu)],
        *[f(x) for f in (n.softmax, n.log_softmax, a.hard_sigmoid, a.hard_silu, a.mish)],
        *[n.gelu(x, approximate=True), n.softmax(x, 1), tf.maximum(x, 0.1 * x), tf.maximum(x, 0.1 * y)],
        *[tf.clip_by_value(x, low, 1) for low in (0, -1, -0.5)],
        *[n.relu(x) + -random(4) * n.relu(-x), x * n.relu6(x + 3) * (1 / 6), n.l2_normalize(x, -1)],
    ]


def convolutions(x, y):
    n, results = tf.nn, []
    for padding, stride in itertools.product(PADDINGS, (1, 2, 3)):
        shape = n.conv2d(X, W, stride, padding).shape
        results += [
            n.relu6(n.bias_add(n.conv2d(x, W, [1, stride, 2, 1], padding), BIAS)),
            n.conv2d(x, W, 1, padding, dilations=stride),
            n.depthwise_conv2d(x, DEEP, [1, stride, stride, 1], padding),
            n.depthwise_conv2d(x, DEEP, ONES, padding, dilations=[stride, stride]),
            n.conv2d_transpose(n.conv2d(x, W, stride, padding) + random(*shape), W, X.shape, stride, padding),
            n.max_pool2d(x, [3, 2], stride, padding),
            n.avg_pool2d(x, [2, 3], stride, padding),
        ]
    return [*results, n.conv2d(x, W, 2, MARGINS), n.atrous_conv2d(x, W, 2, "SAME"), n.conv1d(x[0], W[0], 2, "SAME")]


def products(x, y):
    a, b = x[0, 0], y[0, 0]
    return [
        *[tf.matmul(a, b, transpose_a=True), tf.matmul(a, b, transpose_b=True), tf.nn.relu(a @ W[0, 0] + BIAS)],
        *[tf.matmul(x, y, adjoint_a=True), tf.matmul(x, y[:1], adjoint_b=True), x @ W[0, 0]],
        *[tf.einsum(equation, x, y) for equation in ("abcd,aecd->acbe", "...cd,...ed->...ec")],
    ]


def reductions(x, y):
    functions = [tf.reduce_mean, tf.reduce_sum, tf.reduce_max, tf.reduce_min, tf.reduce_prod]
    return [
        *[f(x, axes, keep) for f in functions for axes, keep in (([1, 2], False), (-1, True), ([0, 2], True))],
        *[tf.reduce_all(x > -1, 1), tf.reduce_any(x > 1, 2), tf.argmax(x, 3), tf.argmin(x, 1, tf.int32)],
        *[
            tf.nn.lrn(x),
            tf.nn.lrn(x, 1, 2.0, 0.3, 0.75),
            tf.nn.batch_normalization(x, **STATISTICS, variance_epsilon=0.1),
        ],
        raw.FusedBatchNormV3(x=x, **STATISTICS, is_training=False)[0],
    ]


def resizing(x, y):
    placements = [{}, {"align_corners": True}, {"half_pixel_centers": True}]
    sizes = [[14, 16], [3, 5], [23, 1], [7, 41]]
    return [
        f(images=x, size=size, **placement)
        for f, size, placement in itertools.product((raw.ResizeBilinear, raw.ResizeNearestNeighbor), sizes, placements)
    ]


def shaping(x, y):
    spread = tf.space_to_batch(x, [2, 3], [[1, 0], [0, 1]])
    return [
        *[tf.reshape(x, [tf.shape(x)[0], -1]), tf.squeeze(x[:1, :, :1]), x[..., None], tf.expand_dims(y, -2)],
        *[tf.transpose(x, [2, 0, 3, 1]), tf.tile(x, [1, 2, 1, 3]), tf.broadcast_to(x[0], [3, 7, 8, 4])],
        *[tf.nn.depth_to_space(x, 2), tf.nn.space_to_depth(x[:, 1:], 2), spread],
        *[tf.batch_to_space(tf.tanh(spread), [3, 2], [[2, 1], [0, 3]])],
        *[tf.concat([x, y, x], -2), tf.stack([x, y], 2), *tf.unstack(x, axis=3), *tf.split(x, 2, 2)],
        *[*tf.split(x, [2, -1, 1], 1), tf.slice(x, [0, 1, 2, 0], [-1, 3, -1, 2]), x[1, ::-2, None, ..., 1:-1]],
        *[tf.reverse(x, [1]), tf.gather(x, [[3, 0], [1, 1]], axis=2), tf.pad(x, MARGINS, constant_values=2)],
        *[tf.pad(x, MARGINS, mode) for mode in ("CONSTANT", "REFLECT", "SYMMETRIC")],
    ]


def shape_arithmetic(x, y):
    shape = tf.shape(x)
    rows = tf.cast(tf.range(shape[0]), tf.float32)[:, None, None, None]
    return [
        *[x + rows, tf.fill(shape, y[0, 0, 0, 0]), raw.ZerosLike(x=x), tf.reshape(x, [shape[0] * 2, -1])],
        tf.broadcast_to(y[0], tf.broadcast_dynamic_shape(shape, tf.shape(y))),
        tf.expand_dims(x, 1),
    ]


def indexing(x, y):
    picks, rows = tf.argmax(x[..., :3], 3, tf.int32), tf.argmax(y[:, :3], 2, tf.int32)[0, :, :1] % 2
    whole = tf.cast(x * 99, tf.int32)
    return [
        *[tf.gather_nd(x, rows), tf.scatter_nd(rows, tf.stack([x[0], x[1], y[0]]), X.shape), tf.where(x[0] > 1)],
        *[tf.gather(x, picks[:, 0], axis=axis, batch_dims=1) for axis in (1, 3)],
        *[tf.cumsum(x, 1), tf.cumsum(x, -2, True, True), *tf.math.top_k(x, 3), tf.one_hot(picks, 2, axis=1)],
        *[tf.reverse_sequence(x, picks[:, 0, 0] + 2, 2), tf.slice(x, [0, picks[0, 0, 0], 0, 0], [1, 3, -1, 2])],
        *[tf.atan2(x, y), tf.math.floormod(x, y), tf.bitcast(x, tf.int32), tf.cast(whole * whole, tf.uint32)],
        *[tf.bitwise.bitwise_xor(whole, 77), tf.bitwise.right_shift(whole, picks[..., None])],
        tf.nn.conv3d(x[None], random(2, 3, 2, 4, 5), [1, 1, 2, 3, 1], "SAME"),
    ]


def signals(x, y):
    z = tf.signal.stft(tf.reshape(x, [2, -1]), 24, 10)
    return [tf.abs(z), tf.math.real(z), tf.math.imag(z)]


def suppression(x, y):
    corners = tf.reshape(x, [-1, 4])
    boxes = tf.concat([corners[:, :2], corners[:, :2] + tf.abs(corners[:, 2:]) + 1], 1)
    operands = {"boxes": boxes, "scores": tf.reshape(y, [-1, 4])[:, 0], "max_output_size": 9, "iou_threshold": 0.1}
    operands |= {"score_threshold": -1.0, "pad_to_max_output_size": True}
    return [*raw.NonMaxSuppressionV4(**operands), *raw.NonMaxSuppressionV5(**operands, soft_nms_sigma=0.0)]


def more_graph_only(x, y):
    m, whole, rows = tf.math, tf.cast(x * 99, tf.int32), tf.constant([[1, 2], [0, 6]])
    scatters = [tf.tensor_scatter_nd_update, tf.tensor_scatter_nd_add, tf.tensor_scatter_nd_sub]
    scatters += [tf.tensor_scatter_nd_min, tf.tensor_scatter_nd_max]
    boxes = {"boxes": x[0, 0], "scores": y[0, 0, :, 0], "max_output_size": 9, "iou_threshold": 0.1}
    return [
        *[f(tf.tanh(x)) for f in (m.tan, m.asin, m.acos, m.atan, m.sinh, m.cosh, m.asinh, m.atanh, m.log1p, m.expm1)],
        *[m.acosh(x * x + 1), m.is_inf(1 / tf.round(x)), m.is_finite(m.log(x)), raw.Mod(x=x, y=y)],
        *[f(whole, 5) for f in (tf.bitwise.bitwise_and, tf.bitwise.bitwise_or, tf.bitwise.left_shift, tf.truncatemod)],
        *[tf.bitwise.invert(whole), m.cumprod(x, 3), tf.linalg.band_part(x, 2, -1), tf.linalg.band_part(x, 0, 1)],
        *[f(x, rows, y[:, 0]) for f in scatters],
        *[f(x[None], [2, 3, 2], [1, 2, 3], "SAME") for f in (tf.nn.max_pool3d, tf.nn.avg_pool3d)],
        *[raw.NonMaxSuppressionV2(**boxes), raw.NonMaxSuppressionV3(**boxes, score_threshold=0.0)],
        *[tf.einsum("abcd->db", x), tf.einsum("ii,jk->ij", x[0, 0, :4], y[0, 0])],
    ]


def graph_only(x, y):
    planes, levels = tf.transpose(x, [0, 3, 1, 2]), tf.constant(np.arange(224).reshape(7, 8, 4), tf.quint8)
    return [
        *[f(x=x, y=y) for f in (raw.Add, raw.Div)],
        *[raw.DivNoNan(x=x, y=tf.round(y)), raw.Erf(x=x), raw.Rint(x=x), raw.IsNan(x=tf.sqrt(x)), raw.OnesLike(x=x)],
        *[raw.BiasAddV1(value=x, bias=random(4)), raw.BiasAdd(value=planes, bias=random(4), data_format="NCHW")],
        *[raw.ClipByValue(t=x, clip_value_min=low, clip_value_max=9.0) for low in (-0.5, y)],
        *[f(x=x, **STATISTICS, is_training=False)[0] for f in (raw.FusedBatchNorm, raw.FusedBatchNormV2)],
        raw.FusedBatchNormV3(x=planes, **STATISTICS | {"mean": [], "variance": []}, data_format="NCHW")[0],
        *[raw.BatchMatMul(x=x, y=y, adj_y=True), raw.BatchMatMulV3(x=x, y=W[0, 0], Tout=tf.float32)],
        *[
            raw.MaxPoolV2(input=x, ksize=[1, 2, 3, 1], strides=[1, 2, 1, 1], padding="SAME"),
            tf.nn.max_pool2d(x, 4, 2, MARGINS),
        ],
        *[
            raw.ResizeBicubic(images=x, size=[17, 5], **{placement: chosen})
            for placement, chosen in (("align_corners", False), ("align_corners", True), ("half_pixel_centers", True))
        ],
        *[
            raw.Concat(concat_dim=1, values=[x, y]),
            raw.Gather(params=x, indices=[1, 0]),
            *raw.ShapeN(input=[x, planes]),
        ],
        *[raw.Rank(input=x), raw.Size(input=x, out_type=tf.int64), tf.cast(x, tf.float16), tf.cast(x, tf.float64)],
        *[f(input=x) for f in (raw.Snapshot, raw.StopGradient, raw.PreventGradient)],
        *[raw.CheckNumerics(tensor=x, message="x"), tf.ensure_shape(x, X.shape), v1.placeholder_with_default(x, None)],
        *[
            x + raw.Dequantize(input=levels, min_range=-1.3, max_range=2.0, mode=m)
            for m in ("MIN_FIRST", "MIN_COMBINED")
        ],
        raw.FakeQuantWithMinMaxArgs(inputs=x, min=-1.1, max=2.0, num_bits=5, narrow_range=True),
        raw.FakeQuantWithMinMaxVars(inputs=x, min=0.2, max=2.0),
        *[tf.nn.conv2d(x, random(3, 3, 2, 6), 1, "SAME"), tf.space_to_batch(x, [4], [[1, 0]])],
        tf.einsum("abcd,abcd->ba", x, y),
    ]


@functools.cache
def keras_network():
    keras.utils.set_random_seed(0)
    image = keras.Input(X.shape[1:], batch_size=len(X))
    x = layers.BatchNormalization(moving_mean_initializer="normal")(layers.Conv2D(32, 3, 2, "same")(image))
    x = layers.SeparableConv2D(64, 3, padding="same", dilation_rate=2, depth_multiplier=2)(layers.PReLU("normal")(x))
    x = layers.Conv2DTranspose(32, 3, 2, "same", activation="relu")(layers.LayerNormalization()(x))
    x = layers.GroupNormalization(4)(layers.UpSampling2D()(layers.Dropout(0.5)(x)))
    x = layers.Reshape((-1, 32))(layers.AveragePooling2D(4)(x))
    return keras.Model(image, layers.Dense(5)(layers.Flatten()(layers.MultiHeadAttention(2, 8)(x, x))))


def keras_layers(x, y):
    return [keras_network()(x - y)]


def traced(function):
    keras_network()
    shape = (None, *X.shape[1:]) if function is shape_arithmetic else X.shape
    return tf.function(function, autograph=False).get_concrete_function(tf.TensorSpec(shape), tf.TensorSpec(shape))


@functools.cache
def frozen(function):
    return convert_variables_to_constants_v2(traced(function)).graph.as_graph_def()


@functools.cache
def converted(function):
    without_variables = convert_variables_to_constants_v2(traced(function))
    return tf.lite.TFLiteConverter.from_concrete_functions([without_variables]).convert()


def interpreter_of(content):
    resolver = interpreter.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    return interpreter.Interpreter(model_content=content, experimental_op_resolver_type=resolver)


def interpret(content, inputs):
    model = interpreter_of(content)
    for port, value in zip(model.get_input_details(), inputs, strict=True):
        model.resize_tensor_input(port["index"], value.shape)
    model.allocate_tensors()
    for port, value in zip(model.get_input_details(), inputs, strict=True):
        model.set_tensor(port["index"], value)
    model.invoke()
    return [model.get_tensor(port["index"]) for port in model.get_output_details()]


def compare(outputs, wanted):
    for number, (got, value) in enumerate(zip(outputs, map(np.asarray, wanted), strict=True)):
        print("output", number)
        assert got.dtype == value.dtype
        assert_close(got.astype(np.float64), value.astype(np.float64))


def check(hone, content, inputs, wanted, flags=()):
    (hone.folder / "model.bin").write_bytes(content)
    compare(run(hone, "model.bin", *inputs, flags=flags), wanted)


BOTH = [
    indexing,
    signals,
    suppression,
    arithmetic,
    activations,
    convolutions,
    products,
    reductions,
    resizing,
    shaping,
    shape_arithmetic,
    keras_layers,
]
FROZEN = [*BOTH, graph_only, more_graph_only]


@pytest.mark.parametrize("function", FROZEN)
def test_frozen_graphs_match_tensorflow(hone, function):
    check(hone, frozen(function).SerializeToString(), [X, Y], traced(function)(X, Y))


@pytest.mark.parametrize("function", BOTH)
def test_converted_models_match_the_interpreter(hone, function):
    check(hone, converted(function), [X, Y], interpret(converted(function), [X, Y]))


@pytest.mark.parametrize("case", tensorflow_cases.TFLITE)
def test_the_interpreter_agrees_with_numpy_on_the_quick_tests_models(case):
    for got, wanted in zip(interpret(case().content, case().inputs), case().outputs, strict=True):
        assert_close(got, wanted)


@pytest.mark.parametrize("case", stream_cases.STREAMS.values(), ids=stream_cases.STREAMS)
def test_the_interpreter_agrees_with_numpy_on_the_streams(case):
    content, calls = case()
    model = interpreter_of(content)
    model.allocate_tensors()
    for inputs, wanted in calls:
        for port, value in zip(model.get_input_details(), inputs, strict=True):
            model.set_tensor(port["index"], value)
        model.invoke()
        for port, value in zip(model.get_output_details(), wanted, strict=True):
            assert_close(model.get_tensor(port["index"]), value)


@pytest.mark.parametrize("layer", ["LSTM", "GRU", "SimpleRNN"])
@pytest.mark.parametrize("quantized", [False, True])
def test_keras_recurrent_layers(hone, layer, quantized):
    keras.utils.set_random_seed(0)
    both_ways = layers.Bidirectional(getattr(layers, layer)(24, return_sequences=True))
    network = keras.Sequential([keras.Input(X.shape[2:], 7), both_ways, getattr(layers, layer)(32)])
    converter = tf.lite.TFLiteConverter.from_keras_model(network)
    converter.optimizations = [tf.lite.Optimize.DEFAULT] if quantized else []
    (hone.folder / "model.tflite").write_bytes(content := converter.convert())
    [got], [wanted] = run(hone, "model.tflite", X[0]), interpret(content, [X[0]])
    assert_close(got, wanted, 2e-3 * quantized)


def test_operators_that_only_old_versions_and_optimizers_write(hone):
    """Against the plain operators that they stand for."""
    n, window = tf.nn, {"strides": ONES, "padding": "SAME"}
    weights = {"w": W[..., :4], "deep": DEEP[..., :1], "rows": X[0, 0], "matrix": W[0, 0, :, :4], **STATISTICS}
    old, old_operands = "BatchNormWithGlobalNormalization", ["x", "mean", "variance", "offset", "scale"]
    nodes = [
        *[constant(name, value) for name, value in weights.items()],
        node(old, "plain", *old_operands, variance_epsilon=0.1, scale_after_normalization=False),
        node(old, "scaled", *old_operands, variance_epsilon=0.1, scale_after_normalization=True),
        node("_FusedConv2D", "normal", "x", "w", *STATISTICS, fused_ops=["FusedBatchNorm"], epsilon=0.1, **window),
        node("_FusedConv2D", "sum", "x", "w", "offset", "x", fused_ops=["BiasAdd", "Add", "Relu6"], **window),
        node("_FusedDepthwiseConv2dNative", "apart", "x", "deep", "offset", fused_ops=["BiasAdd", "Relu"], **window),
        constant("margins", MARGINS),
        constant("size", [9, 12]),
        node("FusedPadConv2D", "padded", "x", "margins", "w", mode="REFLECT", **window),
        node("FusedResizeAndPadConv2D", "resized", "x", "size", "margins", "w", mode="SYMMETRIC", **window),
        node("_FusedMatMul", "dense", "rows", "matrix", "offset", fused_ops=["BiasAdd", "LeakyRelu"]),
    ]
    convolved, offset = n.conv2d(X, weights["w"], **window), STATISTICS["offset"]
    results = {
        "plain": n.batch_normalization(X, **STATISTICS | {"scale": None}, variance_epsilon=0.1),
        "scaled": n.batch_normalization(X, **STATISTICS, variance_epsilon=0.1),
        "normal": n.batch_normalization(convolved, **STATISTICS, variance_epsilon=0.1),
        "sum": n.relu6(convolved + offset + X),
        "apart": n.relu(n.depthwise_conv2d(X, weights["deep"], **window) + offset),
        "padded": n.conv2d(tf.pad(X, MARGINS, "REFLECT"), weights["w"], **window),
        "resized": n.conv2d(tf.pad(v1.image.resize(X, [9, 12]), MARGINS, "SYMMETRIC"), weights["w"], **window),
        "dense": n.leaky_relu(weights["rows"] @ weights["matrix"] + offset),
    }
    check(hone, *tensorflow_cases.frozen_case(X, results, nodes))


def test_every_attribute_that_tensorflow_defines_is_known(hone):
    nodes = [node("Cholesky", "unsupported", "x")]
    for op in operators_of("graphdef"):
        nodes.append(node(op, op, "unsupported", **{attribute.name: 0 for attribute in op_def_registry.get(op).attr}))
    (hone.folder / "model.pb").write_bytes(tensorflow_cases.frozen_case(X, {}, nodes).content)
    errors = hone.run("tasks", "model.pb", status=2).stderr
    assert "Cholesky" in errors and "attribute" not in errors


def test_functions_and_conditionals(hone):
    inner = tf.function(lambda x: tf.split(tf.nn.silu(x), 2, 3)[::-1])
    function = tf.function(lambda x: inner(tf.function(lambda y: inner(y)[0] + 1)(x))).get_concrete_function(
        tf.TensorSpec(X.shape)
    )
    check(hone, function.graph.as_graph_def().SerializeToString(), [X], function(X))

    v1.disable_control_flow_v2()
    with tf.Graph().as_default() as graph, v1.Session() as session:
        x, training = v1.placeholder(tf.float32, X.shape), v1.placeholder_with_default(False, [])
        y = tf.cond(training, lambda: tf.nn.dropout(x, 0.5), lambda: tf.cond(~training, lambda: x + 1, lambda: -x))
        wanted = session.run([y], {x: X})
    v1.enable_control_flow_v2()
    check(hone, graph.as_graph_def().SerializeToString(), [X], wanted)


def recurrent_loops(x):
    """As dynamic_rnn, map_fn and scan write them; and one loop within another."""
    steps, w = tf.reshape(x, [7, 2, 32]), random(32, 32) / 6
    inputs = tf.TensorArray(tf.float32, 7).unstack(steps)

    def step(time, state, outputs):
        state = tf.tanh(inputs.read(time) @ w + state)
        return time + 1, state, outputs.write(time, state)

    def repeat(time, total):
        inner = tf.while_loop(lambda i, _: i < time, lambda i, y: (i + 1, y * 0.5 + steps[i]), (0, total))
        return time + 1, tf.sin(inner[1])

    if inputs.handle is None:  # size() would be a constant
        count = raw.TensorListLength(input_handle=inputs.flow)
    else:
        count = raw.TensorArraySizeV3(handle=inputs.handle, flow_in=inputs.flow)
    first = (0, tf.zeros([2, 32]), tf.TensorArray(tf.float32, 7))
    _, last, outputs = tf.while_loop(lambda time, *_: time < count, step, first)
    nested = tf.while_loop(lambda time, _: time < 4, repeat, (0, steps[0]))[1]
    halved = tf.while_loop(lambda y: tf.reduce_max(y) > 0.1, lambda y: (y / 2,), (x,))
    stack = outputs.stack()
    mapped, scanned = tf.map_fn(lambda y: y @ w, stack), tf.scan(tf.add, steps, reverse=True)
    return [last, stack, nested, tf.nest.flatten(halved)[0], mapped, scanned]


@functools.cache
def graph_with_loops(version):
    if version == 2:
        function = tf.function(recurrent_loops).get_concrete_function(tf.TensorSpec(X.shape))
        return convert_variables_to_constants_v2(function).graph.as_graph_def(), function(X)
    v1.disable_control_flow_v2()
    with tf.Graph().as_default() as graph, v1.Session() as session:
        x = v1.placeholder(tf.float32, X.shape)
        results = [tf.identity(y, f"result{number}") for number, y in enumerate(recurrent_loops(x))]
        wanted = session.run(results, {x: X})
    v1.enable_control_flow_v2()
    return v1.graph_util.extract_sub_graph(graph.as_graph_def(), [y.op.name for y in results]), wanted


@pytest.mark.parametrize("version", [1, 2])
def test_loops(hone, version):
    graph, wanted = graph_with_loops(version)
    check(hone, graph.SerializeToString(), [X], wanted)


def test_a_frozen_keras_network_with_recurrent_layers(hone):
    keras.utils.set_random_seed(0)
    both_ways = layers.Bidirectional(layers.LSTM(24, return_sequences=True))
    network = keras.Sequential([keras.Input(X.shape[2:]), both_ways, layers.GRU(32)])
    function = tf.function(network).get_concrete_function(tf.TensorSpec([None, *X.shape[2:]]))
    graph = convert_variables_to_constants_v2(function).graph.as_graph_def()
    check(hone, graph.SerializeToString(), [X[0]], [function(X[0])])


def test_the_suggested_cut_of_a_detector_that_maps_over_its_batch(hone):
    def select(pair):
        return tf.gather(pair[0], tf.image.non_max_suppression(*pair, 1))

    v1.disable_control_flow_v2()
    with tf.Graph().as_default() as graph, v1.Session() as session:
        files = v1.placeholder(tf.string, [None])
        images = tf.map_fn(lambda file: tf.image.resize(tf.io.decode_png(file, 4), [7, 8]), files, tf.float32)
        features = tf.reshape(tf.nn.conv2d(images / 2, W, 1, "SAME"), [tf.shape(images)[0], -1, 6])
        boxes, scores = tf.tanh(features[..., :4]), tf.sigmoid(features[..., 4])
        detections = tf.map_fn(select, (boxes, scores), tf.float32)
        wanted = session.run([detections], {images: X})
    v1.enable_control_flow_v2()
    content = v1.graph_util.extract_sub_graph(graph.as_graph_def(), [detections.op.name]).SerializeToString()
    (hone.folder / "model.pb").write_bytes(content)
    flags = hone.run("tasks", "model.pb", status=2).stderr.splitlines()[-1].split()
    assert flags[0] == "--from" and "--to" not in flags
    flags = ["--from", images.op.name]
    check(hone, content, [X], wanted, flags)


def test_the_shapes_of_the_audio_front_end(hone):
    def function(wav):
        sound, rate = tf.audio.decode_wav(wav, 2, 1000)
        spectrum = raw.AudioSpectrogram(input=sound, window_size=100, stride=33)
        return [-spectrum, -raw.Mfcc(spectrogram=spectrum, sample_rate=rate)]

    concrete = tf.function(function).get_concrete_function(tf.TensorSpec([], tf.string))
    (hone.folder / "model.pb").write_bytes(concrete.graph.as_graph_def().SerializeToString())
    outputs = run(hone, "model.pb", flags=["--from", "AudioSpectrogram", "--from", "Mfcc"])
    assert [y.shape for y in outputs] == [y.shape for y in concrete(tf.audio.encode_wav(random(1000, 2), 16000))]


@pytest.mark.parametrize("storage", ["float16", "int8", "sparse"])
def test_compressed_weights(hone, storage):
    """The weights lose nothing by being stored so, which lets the float network be the reference."""
    network = keras.Sequential(
        [keras.Input(X.shape[1:]), layers.Conv2D(32, 3), layers.DepthwiseConv2D(6, padding="same"), layers.Dense(64)]
    )
    generator = np.random.default_rng(0)
    for layer in network.layers:
        levels = generator.integers(-127, 128, layer.kernel.shape) * (generator.random(layer.kernel.shape) < 0.2)
        levels.reshape(-1, levels.shape[-1] if levels.shape[-1] > 1 else 32)[0] = 127
        layer.kernel.assign(levels / 256)
    converter = tf.lite.TFLiteConverter.from_keras_model(network)
    plain = converter.convert()
    converter.optimizations = [
        tf.lite.Optimize.EXPERIMENTAL_SPARSITY if storage == "sparse" else tf.lite.Optimize.DEFAULT
    ]
    converter.target_spec.supported_types = [tf.float16] if storage == "float16" else []
    content = converter.convert()
    assert len(content) < 0.8 * len(plain)
    if storage != "int8":
        check(hone, content, [X], [network(X)])
        return
    (hone.folder / "model.bin").write_bytes(content)  # whose activations are quantized too, as the model runs
    [got], wanted = run(hone, "model.bin", X), network(X).numpy()
    [theirs] = interpret(content, [X])
    assert np.linalg.norm(got - wanted) < 1.5 * np.linalg.norm(theirs - wanted)


def test_a_saved_model_converts_as_the_messages_say(hone):
    a, b = keras.Input(X.shape[1:], name="a"), keras.Input(X.shape[1:], name="b")
    x = layers.BatchNormalization()(layers.Conv2D(5, 3)(layers.Dropout(0.5)(a - b)))
    keras.Model([a, b], [x, layers.Dense(2)(x), layers.ReLU()(x)]).export(hone.folder / "saved")
    model = tf.saved_model.load(hone.folder / "saved")
    function = convert_variables_to_constants_v2(model.signatures["serving_default"])
    tf.io.write_graph(function.graph, str(hone.folder), "model.pb", as_text=False)
    compare(run(hone, "model.pb", X, Y), function(tf.constant(X), tf.constant(Y)))
    content = tf.lite.TFLiteConverter.from_saved_model(str(hone.folder / "saved")).convert()
    check(hone, content, [X, Y], interpret(content, [X, Y]))


def test_what_is_not_a_frozen_model_is_named(hone):
    network = keras.Sequential([keras.Input([4]), layers.Dense(3)])
    network.export(hone.folder / "saved")
    network.save(hone.folder / "net.keras")
    network.save(hone.folder / "net.h5")
    graph = tf.function(network).get_concrete_function(tf.TensorSpec([1, 4])).graph
    (hone.folder / "live.pb").write_bytes(graph.as_graph_def().SerializeToString())
    v1.train.export_meta_graph(str(hone.folder / "net.meta"), graph=graph, graph_def=graph.as_graph_def())
    tf.io.write_graph(graph, str(hone.folder), "net.pbtxt")
    for name, words in {
        "saved": "SavedModel",
        "saved/saved_model.pb": "SavedModel",
        "net.keras": "Keras",
        "net.h5": "Keras",
        "live.pb": "not frozen",
        "net.meta": "checkpoint",
        "net.pbtxt": "as text",
    }.items():
        assert words in hone.run("tasks", name, status=2).stderr


def test_every_operator_has_a_case():
    seen = {node.op for function in FROZEN for node in frozen(function).node}
    seen |= {node.op for version in (1, 2) for node in graph_with_loops(version)[0].node}
    tested_apart = {op for op in operators_of("graphdef") if "_Fused" in op or "PadConv" in op or "Global" in op}
    assert operators_of("graphdef") - seen == tested_apart
    contents = [converted(function) for function in BOTH] + [case().content for case in tensorflow_cases.TFLITE]
    contents += [case().content for case in stream_cases.STREAMS.values()]
    seen = {op["op_name"] for content in contents for op in interpreter_of(content)._get_ops_details()}
    # The interpreter lacks the first, and does not list the second, which stands in a loop's body.
    assert operators_of("tflite") - seen == {"Convolution2DTransposeBias", "IF"}
