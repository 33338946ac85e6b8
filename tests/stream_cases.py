"""TFLite models with recurrence, control flow, variables or custom operators, and what calls in a row must give."""

import functools
import struct
from typing import NamedTuple

import numpy as np

import tflite
from models import random

BATCH, STEPS, INPUTS, UNITS, CALLS = 2, 4, 5, 6, 3
YES, NO, NONE = np.int8(1), np.int8(0), -1


class Stream(NamedTuple):
    content: bytes
    calls: list  # of (inputs, outputs)


def stream(content, step, *shapes):
    inputs = [[random(*shape, seed=10 * call + i) for i, shape in enumerate(shapes)] for call in range(CALLS)]
    return Stream(content, [(given, step(*given)) for given in inputs])


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


class Lstm:
    """One direction. A plain one has none of peepholes, a projection, norms or a coupled input gate."""

    def __init__(self, model, seed, peepholes=False, projects=False, norms=False, coupled=False):
        gates, self.width = range(coupled, 4), 3 if projects else UNITS
        self.w = {g: random(UNITS, INPUTS, seed=seed + g) / 2 for g in gates}
        self.r = {g: random(UNITS, self.width, seed=seed + g + 4) / 2 for g in gates}
        self.bias = {g: random(UNITS, seed=seed + g) for g in gates}
        self.peep = {g: random(UNITS, seed=seed + g + 4) for g in gates if peepholes and g != 2}
        self.norm = {g: random(UNITS, seed=seed + g + 8) for g in gates if norms}
        self.projection = [random(3, UNITS) / 2, random(3)] if projects else [NONE, NONE]
        self.h, self.c = np.zeros((BATCH, self.width)), np.zeros((BATCH, UNITS))
        self.state = [model.tensor(f"s{seed}", x.shape, variable=True) for x in (self.h, self.c)]
        runs = [(self.w, range(4)), (self.r, range(4)), (self.peep, (0, 1, 3)), (self.bias, range(4))]
        self.weights = [values.get(g, NONE) for values, order in runs for g in order] + self.projection

    def gate(self, g, x):
        total = x @ self.w[g].T + self.h @ self.r[g].T + self.peep.get(g, 0) * self.c
        if self.norm:
            total = (total - total.mean(1, keepdims=True)) / total.std(1, keepdims=True) * self.norm[g]
        return total + self.bias[g]

    def step(self, x):
        forget = sigmoid(self.gate(1, x))
        admit = sigmoid(self.gate(0, x)) if 0 in self.w else 1 - forget
        self.c = np.clip(forget * self.c + admit * np.tanh(self.gate(2, x)), -0.9, 0.9)
        self.h = sigmoid(self.gate(3, x)) * np.tanh(self.c)
        if self.width != UNITS:
            self.h = np.clip(self.h @ self.projection[0].T + self.projection[1], -1.1, 1.1)
        return self.h


class Rnn:
    def __init__(self, model, seed):
        self.w, self.r = random(UNITS, INPUTS, seed=seed), random(UNITS, UNITS, seed=seed) / 3
        self.h, self.bias = np.zeros((BATCH, UNITS)), random(UNITS, seed=seed)
        self.operands = [self.w, self.r, self.bias, model.tensor(f"s{seed}", self.h.shape, variable=True)]

    def step(self, x):
        self.h = np.tanh(x @ self.w.T + self.h @ self.r.T + self.bias)
        return self.h


def along(cell, x, axis, way=1):
    return np.stack([cell.step(part) for part in np.moveaxis(x, axis, 0)[::way]][::way], axis)


def lstm(time_major=False, **form):
    model, shape = tflite.Model(), (STEPS, BATCH, INPUTS) if time_major else (BATCH, STEPS, INPUTS)
    cell = Lstm(model, 0, **form)
    operands = [model.input("x", shape), *cell.weights, *cell.state, *[cell.norm.get(g, NONE) for g in range(4)]]
    y = model.add("UNIDIRECTIONAL_SEQUENCE_LSTM", operands, tflite.TANH, 0.9, 1.1, np.int8(time_major))
    return stream(model.finish(y), lambda x: [along(cell, x, 1 - time_major)], shape)


def one_step(op):
    model = tflite.Model()
    x, cell = model.input("x", [BATCH, INPUTS]), (Lstm if op == "LSTM" else Rnn)(model, 0)
    operands, clips = (cell.weights + cell.state, (0.9, 1.1)) if op == "LSTM" else (cell.operands, ())
    y = model.add(op, [x, *operands], tflite.TANH, *clips)
    return stream(model.finish(y), lambda x: [cell.step(x)], (BATCH, INPUTS))


def rnn():
    model, shape = tflite.Model(), (BATCH, STEPS, INPUTS)
    cell = Rnn(model, 0)
    y = model.add("UNIDIRECTIONAL_SEQUENCE_RNN", [model.input("x", shape), *cell.operands], NO, tflite.TANH)
    return stream(model.finish(y), lambda x: [along(cell, x, 1)], shape)


def lstm_both_ways():
    model, shape = tflite.Model(), (STEPS, BATCH, INPUTS)
    a, b = Lstm(model, 0, peepholes=True), Lstm(model, 20)
    operands = [model.input("x", shape), *a.weights, *b.weights, *a.state, *b.state, *[NONE] * 9]
    y = model.add("BIDIRECTIONAL_SEQUENCE_LSTM", operands, tflite.TANH, 0.9, 1.1, YES)
    return stream(model.finish(y), lambda x: [np.concatenate([along(a, x, 0), along(b, x, 0, -1)], 2)], shape)


def rnn_both_ways():
    model, shape = tflite.Model(), (BATCH, STEPS, INPUTS)
    a, b, outputs = Rnn(model, 0), Rnn(model, 1), [model.tensor("forward"), model.tensor("backward")]
    operands = [model.input("x", shape), *a.operands, *b.operands, *[NONE] * 3]
    model.connect("BIDIRECTIONAL_SEQUENCE_RNN", operands, outputs, NO, tflite.TANH, NO)
    return stream(model.finish(*outputs), lambda x: [along(a, x, 1), along(b, x, 1, -1)], shape)


def low_rank_filter():
    model, memory = tflite.Model(), np.zeros((BATCH, UNITS, STEPS))
    features, times, bias = random(UNITS, INPUTS), random(UNITS, STEPS), random(UNITS // 2)
    state = model.tensor("memory", [BATCH, UNITS * STEPS], variable=True)
    y = model.add("SVDF", [model.input("x", [BATCH, INPUTS]), features, times, bias, state], 2, tflite.RELU)

    def step(x):
        memory[:] = np.concatenate([memory[..., 1:], (x @ features.T)[..., None]], 2)
        return [np.maximum((memory * times).reshape(BATCH, UNITS // 2, -1).sum(2) + bias, 0)]

    return stream(model.finish(y), step, (BATCH, INPUTS))


def ring_buffer():
    """As streaming wake-word models keep their last frames."""
    model, ring = tflite.Model(), random(3, INPUTS)
    setup = tflite.Model(model)
    setup.connect("ASSIGN_VARIABLE", [setup.add("VAR_HANDLE", [], "", "ring", dtype="resource"), ring.copy()], [])
    model.connect("CALL_ONCE", [], [], setup.close())
    handle = model.add("VAR_HANDLE", [], "", "ring", dtype="resource")
    old = model.add("READ_VARIABLE", [handle], shape=ring.shape)
    window = model.add("CONCATENATION", [old, model.input("x", [1, INPUTS])], 0)
    model.connect("ASSIGN_VARIABLE", [handle, model.add("SLICE", [window, [1, 0], [-1, -1]])], [])

    def step(x):
        frames = np.concatenate([ring, x])
        ring[:] = frames[1:]
        return [frames, frames[1:]]

    return stream(model.finish(window, model.add("READ_VARIABLE", [handle], shape=ring.shape)), step, (1, INPUTS))


def loop_with_a_branch():
    """Grows a number until it reaches 40: by squaring from 2 on, and else by a fed step."""
    model = tflite.Model()

    def subgraph():
        inner = tflite.Model(model)
        return inner, inner.input("value", [1]), inner.input("step", [1])

    small, value, step = subgraph()
    adds = small.close(small.add("ADD", [value, step], shape=[1]))
    large, value, step = subgraph()
    squares = large.close(large.add("MUL", [value, value], shape=[1]))
    body, value, step = subgraph()
    is_small = body.add("LESS", [value, np.float32([2])], dtype="bool", shape=[1])
    grows = body.close(body.add("IF", [is_small, value, step], adds, squares, shape=[1]), step)
    test, value, step = subgraph()
    goes_on = test.close(test.add("LESS", [value, np.float32([40])], dtype="bool", shape=[1]))
    x = model.input("x", [1])
    stride = model.add("ADD", [model.add("MUL", [x, x]), np.float32([0.25])])
    y = model.connect("WHILE", [x, stride], [model.tensor("y", [1]), model.tensor("", [1])], goes_on, grows)[0]

    def grow(x):
        y = x
        while y < 40:
            y = y + (x * x + 0.25) if y < 2 else y * y
        return [y]

    return stream(model.finish(y), grow, (1,))


def update_slice():
    model = tflite.Model()
    y = model.add("DYNAMIC_UPDATE_SLICE", [model.input("x", [4, 5]), model.input("part", [2, 2]), [1, 9]])
    return stream(model.finish(y), lambda x, part: [np.block([[x[:1]], [x[1:3, :3], part], [x[3:]]])], (4, 5), (2, 2))


def overlap(a, b):
    common = np.prod(np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0))
    return common / (np.prod(a[2:] - a[:2]) + np.prod(b[2:] - b[:2]) - common)


def suppress(boxes, scores, least, bound, most):
    kept = []
    for i in np.argsort(-scores, kind="stable"):
        if scores[i] >= least and all(overlap(boxes[i], boxes[j]) <= bound for j in kept):
            kept.append(i)
    return kept[:most]


def detector(regular):
    model, count, classes, most = tflite.Model(), 30, 3, 5
    anchors = np.concatenate([random(count, 2) / 3, np.ones((count, 2), np.float32)], 1)
    shapes = (1, count, 4), (1, count, classes + 1)
    options = {"max_detections": most, "max_classes_per_detection": 1, "detections_per_class": 2 * most}
    options |= {
        "use_regular_nms": regular,
        "nms_score_threshold": -0.5,
        "nms_iou_threshold": 0.4,
        "num_classes": classes,
    }
    options |= {"y_scale": 10.0, "x_scale": 9.0, "h_scale": 5.0, "w_scale": 4.0}
    inputs, outputs = [model.input("", shape) for shape in shapes], [model.tensor("") for _ in range(4)]
    model.connect("TFLite_Detection_PostProcess", [*inputs, anchors], outputs, custom=tflite.flex_map(**options))

    def detect(codes, scores):
        codes, scores = codes[0] / [10, 9, 5, 4], scores[0, :, 1:]
        centres, halves = codes[:, :2] * anchors[:, 2:] + anchors[:, :2], np.exp(codes[:, 2:]) * anchors[:, 2:] / 2
        boxes = np.concatenate([centres - halves, centres + halves], 1)
        found = [(i, scores[i].argmax()) for i in suppress(boxes, scores.max(1), -0.5, 0.4, most)]
        if regular:
            found = [(i, c) for c in range(classes) for i in suppress(boxes, scores[:, c], -0.5, 0.4, 2 * most)]
        rows, columns = np.array(sorted(found, key=lambda at: -scores[at])[:most]).T
        return [boxes[None, rows], columns[None] * 1.0, scores[None, rows, columns], np.float32([most])]

    return stream(model.finish(*outputs), detect, *shapes)


def transposed_with_bias(size, same):
    model, shape = tflite.Model(), (1, 4, 5, 3)
    w, bias = random(2, size, size, 3), random(2)
    options = struct.pack("<3i", 1 if same else 2, 2, 2)
    cuts = [max(size - (length - 1) % 2 - 1, 0) * same for length in shape[1:3]]
    full = [2 * (length - 1) + size for length in shape[1:3]]
    wanted = (1, full[0] - cuts[0], full[1] - cuts[1], 2)
    y = model.add("Convolution2DTransposeBias", [model.input("x", shape), w, bias], custom=options, shape=wanted)

    def spread(x):
        y = np.zeros((1, *full, 2))
        for i, j in np.ndindex(size, size):
            y[:, i : i + 2 * shape[1] - 1 : 2, j : j + 2 * shape[2] - 1 : 2] += x @ w[:, i, j].T
        return [y[:, cuts[0] // 2 :, cuts[1] // 2 :][:, : wanted[1], : wanted[2]] + bias]

    return stream(model.finish(y), spread, shape)


STREAMS = {
    "lstm": lstm,
    "lstm with all that it can have": functools.partial(lstm, True, peepholes=True, projects=True, norms=True),
    "lstm with coupled gates": functools.partial(lstm, coupled=True, peepholes=True),
    "lstm both ways": lstm_both_ways,
    "one step of an lstm": functools.partial(one_step, "LSTM"),
    "rnn": rnn,
    "rnn both ways": rnn_both_ways,
    "one step of an rnn": functools.partial(one_step, "RNN"),
    "svdf": low_rank_filter,
    "ring buffer": ring_buffer,
    "loop with a branch": loop_with_a_branch,
    "update slice": update_slice,
    "fast detector": functools.partial(detector, False),
    "regular detector": functools.partial(detector, True),
}
MEDIAPIPE = {
    "same": functools.partial(transposed_with_bias, 3, True),
    "valid": functools.partial(transposed_with_bias, 2, False),
}
