"""Random networks over images whose batch, height and width all vary. Each library runs a sequence of sizes."""

import os
import random as dice_module

import numpy as np
import pytest

from hone import load
from models import assert_close, conv, node, port, random, run, save, softmax

CHANNELS = 8


def windows(x, size, stride, fill):
    pad = size // 2
    padded = np.pad(x, [(0, 0), (0, 0), (pad, pad), (pad, pad)], constant_values=fill)
    return np.lib.stride_tricks.sliding_window_view(padded, (size, size), (2, 3))[:, :, ::stride, ::stride]


def same_padding(x, size, stride):
    totals = [max((-(-length // stride) - 1) * stride + size - length, 0) for length in x.shape[2:]]
    return np.pad(x, [(0, 0), (0, 0), *((total // 2, total - total // 2) for total in totals)])


class Network:
    """Each move adds nodes after `last`, and returns the same step as a function of any image."""

    def __init__(self, seed):
        self.dice, self.nodes, self.weights = dice_module.Random(seed), [], {}
        self.last, self.channels, self.growth = "x", CHANNELS, 1

    def add(self, op, *inputs, **attributes):
        names = []
        for each in inputs:
            names.append(each if isinstance(each, str) else f"k{len(self.weights)}")
            if not isinstance(each, str):
                self.weights[names[-1]] = np.asarray(each)
        self.last = f"v{len(self.nodes)}"
        self.nodes.append(node(op, names, [self.last], **attributes))
        return self.last

    def filters(self, size, groups=1):
        count = groups * self.dice.randint(1, 2) if groups > 1 else self.dice.choice([3, 8, 20, 64])
        shape = count, self.channels // groups, size, size
        self.channels = count
        return random(*shape, seed=len(self.nodes)) / np.float32(np.sqrt(np.prod(shape[1:])))

    def convolve(self, groups=None):
        groups = groups or self.dice.choice([1, 1, self.channels])
        size, stride = self.dice.choice([1, 3, 3, 5]), self.dice.choice([1, 1, 2])
        w = self.filters(size, groups)
        self.add("Relu", self.add("Conv", self.last, w, pads=[size // 2] * 4, strides=[stride] * 2, group=groups))
        return lambda x: np.maximum(conv(x, w, stride, size // 2, groups), 0)

    def convolve_same(self):
        size, stride = self.dice.randint(1, 4), self.dice.randint(1, 3)
        w = self.filters(size)
        self.add("Conv", self.last, w, auto_pad="SAME_UPPER", strides=[stride] * 2)
        return lambda x: conv(same_padding(x, size, stride), w, stride)

    def pair(self):
        first, second = self.convolve(1), self.pool() if self.dice.random() < 0.3 else self.convolve(self.channels)
        return lambda x: second(first(x))

    def pool(self):
        stride, mean = self.dice.randint(1, 2), self.dice.random() < 0.5
        self.add(
            "AveragePool" if mean else "MaxPool", self.last, kernel_shape=[3, 3], pads=[1] * 4, strides=[stride] * 2
        )
        return lambda x: (np.nanmean if mean else np.nanmax)(windows(x, 3, stride, np.nan), (4, 5))

    def residual(self):
        x, w = self.last, random(self.channels, self.channels, 3, 3) / self.channels
        self.add("Add", self.add("Conv", x, w, pads=[1] * 4), x)
        return lambda x: x + conv(x, w, 1, 1)

    def gate(self):
        x, axes = self.last, self.dice.choice([(2, 3), (2, 3), (1,), (0, 3), (2,), (1, 2, 3)])
        mean = self.dice.random() < 0.7
        self.add("Mul", x, self.add("Tanh", self.add("ReduceMean" if mean else "ReduceMax", x, axes=axes)))
        return lambda x: x * np.tanh((np.mean if mean else np.max)(x, axes, keepdims=True))

    def spread(self):
        axis = self.dice.randrange(1, 4)
        self.add("Add", self.last, self.add("Softmax", self.last, axis=axis))
        return lambda x: x + softmax(x, axis)

    def split_and_join(self):
        x, half, w = self.last, self.channels // 2, random(5, self.channels - self.channels // 2, 1, 1)
        self.add("Concat", x, self.add("Conv", self.add("Slice", x, [half], [99999], [1]), w), axis=1)
        self.channels += 5
        return lambda x: np.concatenate([x, conv(x[:, half:], w)], 1)

    def lengthen(self):
        axis = self.dice.choice([0, 2, 3])
        self.growth *= 2
        self.add("Concat", self.last, self.add("Neg", self.last), axis=axis)
        return lambda x: np.concatenate([x, -x], axis)

    def enlarge(self):
        self.growth *= 4
        self.add(
            "Resize",
            self.last,
            "",
            np.float32([1, 1, 2, 2]),
            coordinate_transformation_mode="asymmetric",
            nearest_mode="floor",
        )
        return lambda x: x.repeat(2, 2).repeat(2, 3)

    def turn(self):
        order = self.dice.choice([[0, 1, 3, 2], [0, 1, 3, 2], [2, 1, 0, 3]])
        self.add("Transpose", self.last, perm=order)
        return lambda x: x.transpose(order)

    def crop(self):
        self.add("Slice", self.add("Pad", self.last, [0, 0, 2, 1, 0, 0, 0, 1]), [1, 0], [99999, -1], [2, 3], [1, 2])
        return lambda x: np.pad(x, [(0, 0), (0, 0), (2, 0), (1, 1)])[:, :, 1:, :-1:2]

    def as_sequence(self):
        """The pixels as tokens: through a dense layer, attention, or the products of all channels."""
        x, kind, w = self.last, self.dice.randrange(3), random(self.channels, self.channels) / self.channels
        shape = self.add("Shape", x)
        columns = self.add("Tanh", self.add("Reshape", x, [0, self.channels, -1]))
        tokens = self.add("Transpose", columns, perm=[0, 2, 1])
        if kind == 0:
            self.add("MatMul", tokens, w)
        elif kind == 1:
            self.add("MatMul", self.add("Softmax", self.add("MatMul", tokens, columns)), tokens)
        else:
            self.add("MatMul", tokens, self.add("MatMul", columns, tokens))
        self.add("Reshape", self.add("Transpose", self.last, perm=[0, 2, 1]), shape)

        def step(x):
            columns = np.tanh(x.reshape(*x.shape[:2], -1))
            tokens = columns.swapaxes(1, 2)
            y = (
                tokens @ w
                if kind == 0
                else softmax(tokens @ columns) @ tokens
                if kind == 1
                else tokens @ (columns @ tokens)
            )
            return y.swapaxes(1, 2).reshape(x.shape)

        return step

    def grow(self, count):
        moves = [self.convolve, self.convolve, self.convolve_same, self.pair, self.pool, self.residual, self.gate]
        moves += [self.spread, self.split_and_join, self.turn, self.crop, self.as_sequence]
        growing = [self.lengthen, self.enlarge]
        return [self.dice.choice(moves + (growing if self.growth == 1 else []))() for _ in range(count)]


@pytest.mark.parametrize("seed", range(10 * int(os.environ.get("RANDOM_ROUNDS", "1"))))
def test_a_library_is_right_at_large_sizes_and_then_at_small_ones(hone, seed):
    network = Network(seed)
    steps, dice = network.grow(5), network.dice
    most = dice.choice([1, 1, 3]), dice.choice([1, 9, 24]), dice.choice([7, 40])
    ports = [port("x", ["n", CHANNELS, "h", "w"])], [port(network.last)]
    model = save(hone.folder / "net.onnx", network.nodes, *ports, network.weights)
    flags = [word for name, size in zip("nhw", most, strict=True) for word in ("--shape", f"{name}=1..{size}")]
    flags += ["--threads", 1 + seed % 3]

    def check(function, sizes):
        wanted = x = random(sizes[0], CHANNELS, *sizes[1:], seed=seed)
        for step in steps:
            wanted = step(wanted.astype(np.float64))
        assert_close(function(x)[0], wanted, 1e-6)

    between = sorted(([dice.randint(1, size) for size in most] for _ in range(4)), key=np.prod, reverse=True)
    if seed % 5 == 4:
        check(lambda x: run(hone, model, x, flags=[*flags, "--board", "qemu:rpi4"]), between[0])
        return
    hone.run("build", model, "-o", "out", *flags)
    net = load(hone.folder / "out")
    for sizes in [most, *between, (1, 1, 1), between[0]]:
        net.run(np.full((most[0], CHANNELS, *most[1:]), np.nan, np.float32))
        check(net.run, sizes)
