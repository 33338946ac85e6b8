"""Random chains of operators, which stress views, layouts and fusion, against NumPy."""

import os
import random as dice_module

import numpy as np
import pytest

from models import assert_close, conv, node, port, random, run, save


class Chain:
    """Builds a model and computes its values side by side. Every value is an image."""

    def __init__(self, seed):
        self.dice, self.nodes, self.weights = dice_module.Random(seed), [], {}
        self.values = {"x": random(self.dice.randint(1, 2), 6, 11, 19, seed=seed)}

    def constant(self, value):
        name = f"k{len(self.weights)}"
        self.weights[name] = np.asarray(value)
        return name

    def add(self, op, inputs, value, **attributes):
        name = f"v{len(self.values)}"
        self.nodes.append(node(op, inputs, [name], **attributes))
        self.values[name] = value.astype(np.float32)
        return name

    def convolve(self, name, x):
        groups = self.dice.choice([1, x.shape[1]])
        filters = self.dice.randint(1, 20) if groups == 1 else groups * self.dice.randint(1, 2)
        size = self.dice.choice([1, 3])
        w = random(filters, x.shape[1] // groups, size, size) / np.float32(size * np.sqrt(x.shape[1] // groups))
        return self.add(
            "Conv", [name, self.constant(w)], conv(x, w, 1, size // 2, groups), pads=[size // 2] * 4, group=groups
        )

    def convolve_transposed(self, name, x):
        stride, size, dilation = self.dice.randint(1, 3), self.dice.randint(1, 4), self.dice.randint(1, 2)
        w, (height, width) = random(x.shape[1], 3, size, 1) / 2, x.shape[2:]
        y = np.zeros((x.shape[0], 3, (height - 1) * stride + (size - 1) * dilation + 1, width))
        for tap in range(size):
            y[:, :, tap * dilation :: stride][:, :, :height] += np.einsum("nchw,co->nohw", x, w[:, :, tap, 0])
        return self.add("ConvTranspose", [name, self.constant(w)], y, strides=[stride, 1], dilations=[dilation, 1])

    def multiply(self, name, x):
        w = random(x.shape[3], self.dice.randint(1, 20)) / 3
        return self.add("MatMul", [name, self.constant(w)], x @ w)

    def combine(self, name, x):
        op, function = self.dice.choice(
            [("Add", np.add), ("Sub", np.subtract), ("Mul", np.multiply), ("Max", np.maximum)]
        )
        other = self.dice.choice([other for other, value in self.values.items() if value.shape == x.shape])
        if other != name and self.dice.random() < 0.7:
            return self.add(op, [other, name], function(self.values[other], x))
        operand = random(*(self.dice.choice([1, size]) for size in x.shape))
        return self.add(op, [name, self.constant(operand)], function(x, operand))

    def activate(self, name, x):
        return self.add(
            *self.dice.choice([("Tanh", [name], np.tanh(x)), ("LeakyRelu", [name], np.maximum(x, x / 100))])
        )

    def transpose(self, name, x):
        order = self.dice.sample(range(4), 4)
        return self.add("Transpose", [name], x.transpose(order), perm=order)

    def reshape(self, name, x):
        shape = self.dice.sample(x.shape, 4)
        return self.add("Reshape", [name, self.constant(shape)], x.reshape(shape))

    def slice(self, name, x):
        axis, step = self.dice.randrange(4), self.dice.choice([-2, -1, 1, 2])
        start, end = self.dice.randrange(x.shape[axis]), 999 * step
        operands = [self.constant([value]) for value in (start, end, axis, step)]
        return self.add("Slice", [name, *operands], x[(slice(None),) * axis + (slice(start, end, step),)])

    def join(self, name, x):
        axis, other = self.dice.randrange(4), self.activate(name, x)
        return self.add("Concat", [other, name], np.concatenate([self.values[other], x], axis), axis=axis)

    def branch(self, name, x):
        pieces = [self.dice.choice([self.convolve, self.convolve, self.activate])(name, x) for _ in range(2)]
        alike = self.values[pieces[0]].shape == self.values[pieces[1]].shape
        axis = self.dice.randrange(4) if alike else 1
        return self.add("Concat", pieces, np.concatenate([self.values[piece] for piece in pieces], axis), axis=axis)

    def shuffle(self, name, x):
        pieces = [name, *(self.activate(name, x) for _ in range(self.dice.randint(1, 4)))]
        joined = np.concatenate([self.values[piece] for piece in pieces], 1)
        apart = joined.reshape(len(x), len(pieces), *x.shape[1:])
        name = self.add("Reshape", [self.add("Concat", pieces, joined, axis=1), self.constant(apart.shape)], apart)
        name = self.add("Transpose", [name], apart.swapaxes(1, 2), perm=[0, 2, 1, 3, 4])
        return self.add("Reshape", [name, self.constant(joined.shape)], self.values[name].reshape(joined.shape))

    def pad(self, name, x):
        pads, mode = [0, 0, 1, 2, 0, 0, 2, 0], self.dice.choice(["constant", "edge"])
        return self.add("Pad", [name, self.constant(pads)], np.pad(x, np.reshape(pads, (2, 4)).T, mode), mode=mode)

    def gather(self, name, x):
        axis = self.dice.randrange(4)
        indices = [self.dice.randrange(-x.shape[axis], x.shape[axis]) for _ in range(5)]
        return self.add("Gather", [name, self.constant(indices)], x.take(indices, axis), axis=axis)

    def reduce(self, name, x):
        axes = self.dice.sample(range(4), self.dice.randint(1, 3))
        op, function = self.dice.choice([("ReduceMean", np.mean), ("ReduceMax", np.max)])
        reduced = self.add(op, [name], function(x, tuple(axes), keepdims=True), axes=axes)
        return self.add("Add", [name, reduced], x + self.values[reduced])

    def grow(self, steps):
        moves = [
            self.convolve,
            self.convolve,
            self.convolve_transposed,
            self.multiply,
            self.combine,
            self.combine,
            self.combine,
            self.activate,
            self.transpose,
            self.reshape,
            self.slice,
            self.join,
            self.branch,
            self.shuffle,
            self.pad,
            self.gather,
            self.reduce,
        ]
        name = "x"
        for _ in range(steps):
            x = self.values[name]
            name = (self.slice if x.size > 20000 else self.dice.choice(moves))(name, x)
        return [name, self.dice.choice(list(self.values))]


@pytest.mark.parametrize("seed", range(40 * int(os.environ.get("RANDOM_ROUNDS", "1"))))
def test_a_random_chain(hone, seed):
    chain = Chain(seed)
    outputs = chain.grow(16)
    model = save(
        hone.folder / "chain.onnx",
        chain.nodes,
        [port("x", chain.values["x"].shape)],
        [port(name) for name in outputs],
        chain.weights,
    )
    board = {0: "qemu:rpi4", 1: "qemu:rpi3-32"}.get(seed % 8, "local")
    for got, name in zip(run(hone, model, chain.values["x"], flags=["--board", board]), outputs, strict=True):
        assert_close(got, chain.values[name])
