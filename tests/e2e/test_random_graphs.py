"""Random chains of operators, which stress views, layouts and rewrites, against NumPy, element by element."""

import math
import os
import random as dice_module

import numpy as np
import pytest

from bounded import Bounded, joined
from models import conv, node, port, random, run, save

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

HARD_VALUES = [0, -0.0, 1e-42, 1e-30, -1e-20, 1e15, -1e20, 1e30, np.inf, -np.inf, np.nan]
erfc = np.vectorize(math.erfc)


class Chain:
    """Builds a model and computes its values side by side. Every value is an image."""

    def __init__(self, seed, hard, exact=False):
        self.dice, self.nodes, self.weights, self.exact = dice_module.Random(seed), [], {}, exact
        self.input = random(self.dice.randint(1, 2), 6, 11, 19, seed=seed)
        self.input[:, :, :3, :8] = 0
        for value in HARD_VALUES if hard else []:
            self.input.flat[self.dice.randrange(self.input.size)] = value
        self.values = {"x": Bounded.exactly(self.input)}

    def constant(self, value):
        name = f"k{len(self.weights)}"
        self.weights[name] = np.asarray(value)
        return name

    def step(self, op, inputs, **attributes):
        """A node whose value the test does not follow. An input that is a number becomes a constant."""
        names = [each if isinstance(each, str) else self.constant(np.float32(each)) for each in inputs]
        self.nodes.append(node(op, names, [f"v{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def add(self, op, inputs, value, **attributes):
        name = self.step(op, inputs, **attributes)
        self.values[name] = value
        return name

    def product(self, op, name, w, function, **attributes):
        own_row = None if self.exact else -1 if op == "MatMul" else 1
        value = self.values[name].linear(function, w, 4 + math.sqrt(w.size), mixed_axis=own_row)
        return self.add(op, [name, self.constant(w)], value, **attributes)

    def convolve(self, name, x):
        groups = self.dice.choice([1, x.shape[1]])
        filters = self.dice.randint(1, 20) if groups == 1 else groups * self.dice.randint(1, 2)
        size = self.dice.choice([1, 3])
        w = random(filters, x.shape[1] // groups, size, size) / np.float32(size * np.sqrt(x.shape[1] // groups))
        pad = size // 2
        return self.product("Conv", name, w, lambda x, w: conv(x, w, 1, pad, groups), pads=[pad] * 4, group=groups)

    def convolve_transposed(self, name, x):
        stride, size, dilation = self.dice.randint(1, 3), self.dice.randint(1, 4), self.dice.randint(1, 2)
        height, width = x.shape[2:]

        def spread(x, w):
            y = np.zeros((x.shape[0], 3, (height - 1) * stride + (size - 1) * dilation + 1, width))
            for tap in range(size):
                y[:, :, tap * dilation :: stride][:, :, :height] += np.einsum("nchw,co->nohw", x, w[:, :, tap, 0])
            return y

        w = random(x.shape[1], 3, size, 1) / 2
        return self.product("ConvTranspose", name, w, spread, strides=[stride, 1], dilations=[dilation, 1])

    def multiply(self, name, x):
        w = random(x.shape[3], self.dice.randint(1, 20)) / 3
        return self.product("MatMul", name, w, lambda x, w: np.einsum("...k,kn->...n", x, w))

    def combine(self, name, x):
        op = self.dice.choice(["Add", "Sub", "Mul", "Max"])
        other = self.dice.choice([other for other, value in self.values.items() if value.shape == x.shape])
        if other != name and self.dice.random() < 0.7:
            inputs, first, second = [other, name], self.values[other], x
        else:
            operand = random(*(self.dice.choice([1, size]) for size in x.shape))
            inputs, first, second = [name, self.constant(operand)], x, Bounded.exactly(operand)
        function = {"Add": np.add, "Sub": np.subtract, "Max": np.maximum}.get(op)
        return self.add(op, inputs, first.summed(second, function) if function else first.times(second))

    def activate(self, name, x):
        op, function = self.dice.choice([("Tanh", np.tanh), ("LeakyRelu", lambda x: np.maximum(x, x / 100))])
        return self.add(op, [name], x.mapped(function, ulps=8))

    def near(self, value):
        """A constant that a rewrite looks for, or one that it must not take for that."""
        misses = [1e-7, -1e-7, 1e-30] if value == 0 else [value * (1 + 1e-3), value * (1 - 2e-5)]
        return float(np.float32(self.dice.choice([value, *misses])))

    def spell_clip(self, name, x):
        low, high = self.near(0), self.near(6)
        name = self.add("Max", self.dice.sample([name, low], 2), x.mapped(lambda x: np.maximum(x, low)))
        if self.dice.random() < 0.5:
            return name
        return self.add("Min", [name, high], self.values[name].mapped(lambda x: np.minimum(x, high)))

    def spell_gate(self, name, x):
        one, three, root = self.near(1), self.near(3), self.near(math.sqrt(2))
        kind = self.dice.choice(["silu", "hard_swish", "gelu"])
        if kind == "silu":
            gate = self.step("Sigmoid", [name if one == 1 else self.step("Mul", [name, one])])
            value = x.mapped(lambda x: 1 / (1 + np.exp(-one * x)), ulps=8, absolute=2e-7)
        elif kind == "hard_swish":
            gate = self.step("Div", [self.step("Clip", [self.step("Add", [name, three]), 0, 6]), 6])
            value = x.mapped(lambda x: np.clip(x + three, 0, 6) / 6, ulps=2, absolute=2e-7)
        else:
            gate = self.step("Mul", [self.step("Add", [self.step("Erf", [self.step("Div", [name, root])]), 1]), 0.5])
            value = x.mapped(lambda x: erfc(-x / root) / 2, ulps=4, absolute=3e-7)
        return self.add("Mul", self.dice.sample([name, gate], 2), x.times(value))

    def activate_product(self, name, x):
        name = self.dice.choice([self.convolve, self.multiply])(name, x)
        return self.dice.choice([self.spell_clip, self.spell_clip, self.spell_gate])(name, self.values[name])

    def transpose(self, name, x):
        order = self.dice.sample(range(4), 4)
        return self.add("Transpose", [name], x.moved(lambda x: x.transpose(order)), perm=order)

    def reshape_to(self, name, shape):
        return self.add("Reshape", [name, self.constant(shape)], self.values[name].moved(lambda x: x.reshape(shape)))

    def reshape(self, name, x):
        return self.reshape_to(name, self.dice.sample(x.shape, 4))

    def slice(self, name, x):
        axis, step = self.dice.randrange(4), self.dice.choice([-2, -1, 1, 2])
        start, end = self.dice.randrange(x.shape[axis]), 999 * step
        operands = [self.constant([value]) for value in (start, end, axis, step)]
        part = (slice(None),) * axis + (slice(start, end, step),)
        return self.add("Slice", [name, *operands], x.moved(lambda x: x[part]))

    def concat(self, pieces, axis):
        return self.add("Concat", pieces, joined([self.values[piece] for piece in pieces], axis), axis=axis)

    def join(self, name, x):
        return self.concat([self.activate(name, x), name], self.dice.randrange(4))

    def branch(self, name, x):
        pieces = [self.dice.choice([self.convolve, self.convolve, self.activate])(name, x) for _ in range(2)]
        alike = self.values[pieces[0]].shape == self.values[pieces[1]].shape
        return self.concat(pieces, self.dice.randrange(4) if alike else 1)

    def shuffle(self, name, x):
        pieces = [name, *(self.activate(name, x) for _ in range(self.dice.randint(1, 4)))]
        whole = self.concat(pieces, 1)
        apart = self.reshape_to(whole, (x.shape[0], len(pieces), *x.shape[1:]))
        mixed = self.values[apart].moved(lambda x: x.swapaxes(1, 2))
        return self.reshape_to(self.add("Transpose", [apart], mixed, perm=[0, 2, 1, 3, 4]), self.values[whole].shape)

    def pad(self, name, x):
        pads, mode = [0, 0, 1, 2, 0, 0, 2, 0], self.dice.choice(["constant", "edge"])
        widths, fill = np.reshape(pads, (2, 4)).T, self.near(0)
        padded = x.moved(lambda x: np.pad(x, widths, mode))
        if mode == "constant":
            padded.value = np.pad(x.value, widths, constant_values=fill)
        return self.add("Pad", [name, self.constant(pads), fill], padded, mode=mode)

    def gather(self, name, x):
        axis = self.dice.randrange(4)
        indices = [self.dice.randrange(-x.shape[axis], x.shape[axis]) for _ in range(5)]
        return self.add("Gather", [name, self.constant(indices)], x.moved(lambda x: x.take(indices, axis)), axis=axis)

    def reduce(self, name, x):
        axes = self.dice.sample(range(4), self.dice.randint(1, 3))
        if self.dice.random() < 0.5:
            op, value = "ReduceMax", x.moved(lambda x: x.max(tuple(axes), keepdims=True))
        else:
            op, value = "ReduceMean", x.linear(lambda x, _: x.mean(tuple(axes), keepdims=True), 1, 16)
        return self.add("Add", [name, self.add(op, [name], value, axes=axes)], x.summed(value, np.add))

    def grow(self, steps):
        """Returns the last value, and some on the way, before errors and NaNs have spread."""
        moves = [self.convolve, self.convolve_transposed, self.multiply, self.activate, self.transpose, self.reshape]
        moves += [self.slice, self.join, self.branch, self.shuffle, self.pad, self.gather, self.reduce]
        moves += 3 * [self.combine, self.activate_product]
        names = ["x"]
        for _ in range(steps):
            x = self.values[names[-1]]
            names.append((self.slice if x.value.size > 20000 else self.dice.choice(moves))(names[-1], x))
        return [names[2], names[self.dice.randrange(3, steps)], names[-1]]


@pytest.mark.parametrize("seed", range(40 * int(os.environ.get("RANDOM_ROUNDS", "1"))))
def test_a_random_chain(hone, seed):
    chain = Chain(seed, hard=seed % 3 != 0, exact=seed % 3 == 1)
    outputs = chain.grow(16)
    ports = [port("x", chain.input.shape)], [port(name) for name in outputs]
    model = save(hone.folder / "chain.onnx", chain.nodes, *ports, chain.weights)
    flags = ["--board", {0: "qemu:rpi4", 1: "qemu:rpi3-32"}.get(seed % 8, "local")]
    flags += ["--precision", "exact"] if chain.exact else []
    results = run(hone, model, chain.input, flags=flags)
    checked = [chain.values[name].check(got) for got, name in zip(results, outputs, strict=True)]
    assert max(checked) > 0.5


@pytest.mark.parametrize("seed", range(4 * int(os.environ.get("RANDOM_ROUNDS", "1"))))
def test_a_random_chain_between_layers_in_halves(hone, seed):
    chain = Chain(seed, hard=False)
    moves = [
        chain.transpose,
        chain.reshape,
        chain.slice,
        chain.join,
        chain.shuffle,
        chain.pad,
        chain.gather,
        chain.reduce,
    ]
    name = "x"
    for move in [each for _ in range(4) for each in (chain.convolve, *chain.dice.sample(moves, 2))]:
        name = (chain.slice if chain.values[name].value.size > 20000 else move)(name, chain.values[name])
    model = save(hone.folder / "chain.onnx", chain.nodes, [port("x", chain.input.shape)], [port(name)], chain.weights)
    [got] = run(hone, model, chain.input, flags=["--board", "qemu:rpi5", "--precision", "half"])
    wanted = chain.values[name].value
    assert np.linalg.norm(got - wanted) <= 3e-2 * np.linalg.norm(wanted)


class WideChain(Chain):
    """Layers that are large enough for Winograd's and Strassen's methods, on an image with a few outliers."""

    def __init__(self, seed):
        super().__init__(seed, hard=False)
        self.input = random(1, 64, 24, self.dice.randint(21, 28), seed=seed)
        for value in self.dice.sample([np.nan, np.inf, -np.inf, 1e30, 1e12, -1e6, 1e4], 3):
            channels = self.dice.choice([slice(None), self.dice.randrange(64)])
            self.input[0, channels, self.dice.randrange(24), self.dice.randrange(21)] = value
        self.values = {"x": Bounded.exactly(self.input)}

    def layer(self, name, size, filters):
        channels, pad = self.values[name].shape[1], size // 2
        w = random(filters, channels, size, size) / np.float32(size * np.sqrt(channels))
        name = self.product("Conv", name, w, lambda x, w: conv(x, w, 1, pad), pads=[pad] * 4)
        return self.activate(name, self.values[name])

    def grow(self):
        return [self.layer("x", 3, 48), self.layer(self.layer("x", 1, 512), 1, 255)]


@pytest.mark.parametrize("seed", range(4 * int(os.environ.get("RANDOM_ROUNDS", "1"))))
def test_an_outlier_changes_only_what_depends_on_it(hone, seed):
    chain = WideChain(seed)
    outputs = chain.grow()
    ports = [port("x", chain.input.shape)], [port(name) for name in outputs]
    model = save(hone.folder / "chain.onnx", chain.nodes, *ports, chain.weights)
    flags = ["--board", "qemu:rpi4" if seed % 4 == 0 else "local", "--threads", 1 + seed % 2]
    results = run(hone, model, chain.input, flags=flags)
    assert min(chain.values[name].check(got) for got, name in zip(results, outputs, strict=True)) > 0.8

    layers = hone.json("build", model, "-o", "out", "--target", "x86-64-v3", "--threads", "1")
    assert {"conv2d.winograd", "conv2d.strassen"} <= {layer.get("template") for layer in layers}
