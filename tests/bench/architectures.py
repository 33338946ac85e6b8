"""Well-known image classifiers, as plain lists of layers with seeded weights. Batch norms are already folded."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float32]
Pair = tuple[int, int]


@dataclass(eq=False)
class Layer:
    """An operator, which also stands for its result: an image of `channels` by `size` by `size`."""

    op: str
    name: str
    inputs: list["Layer"]
    channels: int
    size: int
    kernel: Pair = (1, 1)
    stride: int = 1
    pad: Pair = (0, 0)
    groups: int = 1
    act: str = ""
    first: int = 0  # of a slice's channels
    weights: list[Floats] = field(default_factory=list)  # filters as [o][c][kh][kw], and the bias


class Network:
    def __init__(self, size: int) -> None:
        self.image = Layer("input", "image", [], 3, size)
        self.layers: list[Layer] = []
        self.random = np.random.default_rng(0)

    def flops(self) -> int:
        return sum(2 * layer.weights[0].size * layer.size**2 for layer in self.layers if layer.weights)

    def weight_bytes(self) -> int:
        return sum(layer.weights[0].nbytes for layer in self.layers if layer.weights)

    def apply(self, op: str, *inputs: Layer) -> Layer:
        self.layers.append(Layer(op, f"{op}{len(self.layers)}", list(inputs), inputs[0].channels, inputs[0].size))
        return self.layers[-1]

    def window(self, op: str, x: Layer, kernel: int | Pair, stride: int = 1, padded: bool = True) -> Layer:
        y = self.apply(op, x)
        y.kernel, y.stride = (kernel, kernel) if isinstance(kernel, int) else kernel, stride
        y.pad = (y.kernel[0] // 2, y.kernel[1] // 2) if padded else (0, 0)
        y.size = (x.size + 2 * y.pad[0] - y.kernel[0]) // stride + 1
        return y

    def conv(
        self, x: Layer, filters: int, kernel: int | Pair = 1, stride: int = 1, act: str = "relu", padded: bool = True
    ) -> Layer:
        """With 0 filters it is depthwise. The scale of the weights keeps the signal's size from layer to layer."""
        y = self.window("conv", x, kernel, stride, padded)
        y.channels, y.groups = filters or x.channels, 1 if filters else x.channels
        shape = (y.channels, x.channels // y.groups, *y.kernel)
        scale = np.sqrt((2 if act else 0.5) / np.prod(shape[1:]))
        filters_and_bias = self.random.normal(0, scale, shape), self.random.normal(0, 0.125, y.channels)
        y.weights = [values.astype(np.float32) for values in filters_and_bias]
        if act in ("silu", "sigmoid"):
            return self.apply(act, y)
        y.act = act
        return y

    def add(self, x: Layer, y: Layer, act: str = "") -> Layer:
        total = self.apply("add", x, y)
        total.act = act
        return total

    def concat(self, *pieces: Layer) -> Layer:
        y = self.apply("concat", *pieces)
        y.channels = sum(piece.channels for piece in pieces)
        return y

    def half(self, x: Layer, which: int) -> Layer:
        y = self.apply("slice", x)
        y.channels = x.channels // 2
        y.first = which * y.channels
        return y

    def mean(self, x: Layer) -> Layer:
        y = self.apply("mean", x)
        y.size = 1
        return y

    def classify(self, x: Layer) -> "Network":
        self.conv(self.mean(x), 1000, act="").op = "dense"
        return self


def resnet(depths: list[int], bottleneck: bool) -> Network:
    net = Network(224)
    x = net.window("max_pool", net.conv(net.image, 64, 7, 2), 3, 2)
    for stage, depth in enumerate(depths):
        for block in range(depth):
            width, stride = 64 << stage, 2 if stage and not block else 1
            if bottleneck:
                y = net.conv(net.conv(net.conv(x, width), width, 3, stride), 4 * width, act="")
            else:
                y = net.conv(net.conv(x, width, 3, stride), width, 3, act="")
            x = net.add(y, x if x.channels == y.channels else net.conv(x, y.channels, 1, stride, ""), "relu")
    return net.classify(x)


def inverted_residuals(stages: list[tuple[int, int, int, int]], act: str, excite: bool) -> Network:
    """Each stage is (channels, blocks, stride, kernel)."""
    net = Network(224)
    x = net.conv(net.image, 32, 3, 2, act)
    for stage, (channels, blocks, stride, kernel) in enumerate(stages):
        for block in range(blocks):
            y = net.conv(x, 6 * x.channels, act=act) if stage else x
            y = net.conv(y, 0, kernel, 1 if block else stride, act)
            if excite:
                squeezed = net.conv(net.mean(y), x.channels // 4, act=act)
                y = net.apply("scale", y, net.conv(squeezed, y.channels, act="sigmoid"))
            y = net.conv(y, channels, act="")
            x = net.add(y, x) if block else y
    return net.classify(net.conv(x, 1280, act=act))


def mobilenet_v2() -> Network:
    stages = [(16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)]
    return inverted_residuals([(*stage, 3) for stage in stages], "relu6", excite=False)


def efficientnet_b0() -> Network:
    stages = [(16, 1, 1, 3), (24, 2, 2, 3), (40, 2, 2, 5), (80, 3, 2, 3), (112, 3, 1, 5), (192, 4, 2, 5)]
    return inverted_residuals([*stages, (320, 1, 1, 3)], "silu", excite=True)


def squeezenet() -> Network:
    net = Network(224)
    x = net.conv(net.image, 64, 3, 2, padded=False)
    for widths in ([16, 16], [32, 32], [48, 48, 64, 64]):
        x = net.window("max_pool", x, 3, 2, padded=False)
        for width in widths:
            x = net.conv(x, width)
            x = net.concat(net.conv(x, 4 * width), net.conv(x, 4 * width, 3))
    net.mean(net.conv(x, 1000))
    return net


def shufflenet() -> Network:
    net = Network(224)
    x = net.window("max_pool", net.conv(net.image, 24, 3, 2), 3, 2)
    for width, blocks in ((58, 4), (116, 8), (232, 4)):
        for block in range(blocks):
            left = net.half(x, 0) if block else net.conv(net.conv(x, 0, 3, 2, ""), width)
            right = net.conv(net.half(x, 1) if block else x, width)
            right = net.conv(net.conv(right, 0, 3, 1 if block else 2, ""), width)
            x = net.apply("shuffle", net.concat(left, right))
    return net.classify(net.conv(x, 1024))


def inception() -> Network:
    net = Network(299)
    wide, tall = (1, 7), (7, 1)

    def path(x: Layer, *steps: tuple[int, int | Pair]) -> Layer:
        for filters, kernel in steps:
            x = net.conv(x, filters, kernel)
        return x

    def pooled(x: Layer, filters: int) -> Layer:
        return net.conv(net.window("mean_pool", x, 3), filters)

    def halve(x: Layer, filters: int = 0) -> Layer:
        return net.conv(x, filters, 3, 2, padded=False) if filters else net.window("max_pool", x, 3, 2, padded=False)

    def fork(x: Layer) -> list[Layer]:
        return [net.conv(x, 384, (1, 3)), net.conv(x, 384, (3, 1))]

    x = halve(net.conv(net.conv(halve(net.image, 32), 32, 3, padded=False), 64, 3))
    x = halve(net.conv(net.conv(x, 80), 192, 3, padded=False))
    for filters in (32, 64, 64):
        x = net.concat(
            path(x, (64, 1)), path(x, (48, 1), (64, 5)), path(x, (64, 1), (96, 3), (96, 3)), pooled(x, filters)
        )
    x = net.concat(halve(x, 384), halve(path(x, (64, 1), (96, 3)), 96), halve(x))
    for n in (128, 160, 160, 192):
        short = path(x, (n, 1), (n, wide), (192, tall))
        long = path(x, (n, 1), (n, tall), (n, wide), (n, tall), (192, wide))
        x = net.concat(path(x, (192, 1)), short, long, pooled(x, 192))
    x = net.concat(halve(path(x, (192, 1)), 320), halve(path(x, (192, 1), (192, wide), (192, tall)), 192), halve(x))
    for _ in range(2):
        x = net.concat(path(x, (320, 1)), *fork(path(x, (384, 1))), *fork(path(x, (448, 1), (384, 3))), pooled(x, 192))
    return net.classify(x)


ARCHITECTURES: dict[str, Callable[[], Network]] = {
    "resnet18": lambda: resnet([2, 2, 2, 2], bottleneck=False),
    "resnet50": lambda: resnet([3, 4, 6, 3], bottleneck=True),
    "mobilenet_v2": mobilenet_v2,
    "squeezenet1_1": squeezenet,
    "shufflenet_v2_x1_0": shufflenet,
    "efficientnet_b0": efficientnet_b0,
    "inception_v3": inception,
}
