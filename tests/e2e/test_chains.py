"""Chains of layers, computed in bands. Profiles with tiny caches make chains of small networks."""

import os
import re

import numpy as np
import pytest
from test_random_images import CHANNELS, Network

from harness import QUICK, ROOT
from hone import load
from models import assert_close, port, random, run, save
from quantized_cases import Onnx, draw

ROUNDS = int(os.environ.get("RANDOM_ROUNDS", "1"))
BOARDS = ["x86-64-v3", "rpi3", "x86-64-v2", "rpi4", "x86-64-v3", "rpi5", "x86-64-v3", "rpi3-32"]


def cramped(hone, target, kib=96):
    """The flags for a profile that has the target's name and cores, a tiny cache and a slow bus."""
    changes = {"l2": f"{kib // 4}K", "l1": "8K", "shared_cache": f"{kib}K", "large_cache": 0, "name": target}
    changes |= {"megahertz": 2000, "memory_mb_per_s": 100, "hand_off_cycles": 200}
    lines = (ROOT / f"boards/{target}.profile").read_text().splitlines()
    kept = [line for line in lines if line.split(" ")[0] not in changes]
    (hone.folder / "cramped.profile").write_text("\n".join([*kept, *(f"{k} = {v}" for k, v in changes.items()), ""]))
    return ["--target", "./cramped.profile"]


def board_of(target):
    return ["--board", f"qemu:{target}" if target.startswith("rpi") else "local"]


class Stack(Network):
    """Only layers that have bands, of few channels."""

    def filters(self, size, groups=1):
        count = groups if groups > 1 else self.dice.choice([5, 8, 16, 24])
        shape = count, self.channels // groups, size, size
        self.channels = count
        return random(*shape, seed=len(self.nodes)) / np.float32(np.sqrt(np.prod(shape[1:]) / 2))

    def shortcut(self):
        x, channels = self.last, self.channels
        inner = self.split_and_join()
        self.add("Add", self.add("Tanh", self.add("Slice", self.last, [5], [5 + channels], [1])), x)
        self.channels = channels
        return lambda x: np.tanh(inner(x)[:, 5:]) + x

    def grow(self, count):
        moves = [self.convolve, self.convolve_same, self.pair, self.pool, self.residual, self.residual]
        moves += [self.split_and_join, self.shortcut]
        return [self.residual()] + [
            self.dice.choice(moves + [self.enlarge] * (self.growth == 1))() for _ in range(count - 1)
        ]


def stack_model(hone, seed, shape):
    network = Stack(seed)
    steps = network.grow(5)
    model = save(hone.folder / "net.onnx", network.nodes, [port("x", shape)], [port(network.last)], network.weights)

    def compute(x):
        for step in steps:
            x = step(x.astype(np.float64))
        return x

    return model, compute


def banded(layers):
    return [layer for layer in layers if layer.get("bands", 1) > 1]


@pytest.mark.parametrize("seed", range(8 * ROUNDS))
def test_a_random_network_is_right_in_bands(hone, seed):
    target, shape = BOARDS[seed % len(BOARDS)], [4 if seed % 5 == 4 else 1, CHANNELS, 61 + seed % 7, 37]
    shape[2] //= shape[0]
    model, compute = stack_model(hone, seed, shape)
    flags = [*cramped(hone, target), "--threads", 1 + seed % 4]
    x = random(*shape, seed=seed)
    assert_close(run(hone, model, x, flags=[*flags, *board_of(target)])[0], compute(x), 1e-6)
    if seed < 3:
        assert banded(hone.json("build", model, "-o", "out", *flags))


@pytest.mark.parametrize("seed", range(4 * ROUNDS))
def test_bands_hold_the_rows_that_are_in_force(hone, seed):
    most = {"n": 4 if seed % 4 == 3 else 1, "h": 16 if seed % 4 == 3 else 64, "w": 40}
    varying = ["hw", "h", "w", "nhw"][seed % 4]
    shape = [name if name in varying else size for name, size in most.items()]
    model, compute = stack_model(hone, 105 + seed, [shape[0], CHANNELS, *shape[1:]])
    flags = [*cramped(hone, "x86-64-v3"), "--threads", 4 - seed % 4]
    flags += [word for name in varying for word in ("--shape", f"{name}=1..{most[name]}")]
    assert banded(hone.json("build", model, "-o", "out", *flags)) or seed >= 3

    net, dice = load(hone.folder / "out"), np.random.default_rng(seed)
    for share in [1, 0, 0.99, *dice.random(9)]:
        n, h, w = (max(int(size * share), 1) if name in varying else size for name, size in most.items())
        w = int(dice.integers(1, 41)) if "w" in varying and share < 1 else w
        net.run(np.full((most["n"], CHANNELS, most["h"], most["w"]), np.nan, np.float32))
        x = random(n, CHANNELS, h, w, seed=seed)
        assert_close(net.run(x)[0], compute(x), 1e-6)


def test_bands_of_halves_are_as_close_as_whole_layers(hone):
    shape = [1, CHANNELS, 96, 64]
    model, compute = stack_model(hone, 1, shape)
    flags = [*cramped(hone, "rpi5"), "--threads", 2, "--precision", "half"]
    assert banded(hone.json("build", model, "-o", "out", *flags))
    x = random(*shape)
    got, wanted = run(hone, model, x, flags=[*flags, *board_of("rpi5")])[0], compute(x)
    assert np.linalg.norm(got - wanted) < 1e-2 * np.linalg.norm(wanted)


@pytest.mark.parametrize("target", ["x86-64-v3", "rpi5"])
def test_bands_of_levels_equal_whole_layers(hone, target):
    model, scale, x = Onnx(), np.float32(1 / 16), draw(np.int8, 1, 16, 101, 64)

    def layer(x, size, zero, **attributes):
        w = draw(np.int8, 16, 16 // attributes.get("group", 1), size, size, seed=zero % 7)
        w = model.add("DequantizeLinear", w, np.float32(1 / 64 / np.sqrt(w[0].size)), np.int8(0))
        y = model.add("Conv", x, w, pads=[size // 2] * 4, **attributes)
        return model.add("QuantizeLinear", y, scale, np.int8(zero))

    y, zero = "x", 3
    for size, next_zero, attributes in [(3, -20, {}), (1, 9, {}), (3, 5, {"group": 16}), (3, -4, {"strides": [2, 2]})]:
        y, zero = (
            layer(model.add("DequantizeLinear", y, scale, np.int8(zero)), size, next_zero, **attributes),
            next_zero,
        )
    (hone.folder / "net.onnx").write_bytes(model.case({"x": x}, [y], [x]).content)

    flags = [*cramped(hone, target, 64), "--threads", 3]
    assert any("type=i8" in each["task"] for each in banded(hone.json("build", "net.onnx", "-o", "out", *flags)))
    whole = run(hone, "net.onnx", x)[0]
    assert len(np.unique(whole)) > 100
    assert np.array_equal(run(hone, "net.onnx", x, flags=[*flags, *board_of(target)])[0], whole)


def test_bands_are_tuned_and_logged_and_a_log_without_them_keeps_whole_layers(hone):
    shape = [1, CHANNELS, 64, 40]
    network = Stack(0)
    steps = [network.residual(), network.residual()]
    model = save(hone.folder / "net.onnx", network.nodes, [port("x", shape)], [port(network.last)], network.weights)
    flags = [*cramped(hone, "x86-64-v3"), "--threads", 1]
    bands = {layer["task"] for layer in banded(hone.json("build", model, "-o", "out", *flags))}
    hone.run("tune", model, *flags[:2], *QUICK, "--trials", 1)
    assert bands and bands <= {trial["task"] for trial in hone.trials() if trial["status"] == "ok"}

    hone.run("build", model, "-o", "out", *flags, "--strict")
    x = random(*shape)
    assert_close(load(hone.folder / "out").run(x)[0], steps[1](steps[0](x)), 1e-6)

    log = hone.folder / "hone.jsonl"
    whole = {task["task"] for task in hone.json("tasks", model)}
    lines = log.read_text().splitlines(keepends=True)
    log.write_text("".join(line for line in lines if whole & set(re.findall(r'"task":"(.*?)"', line))))
    assert not banded(hone.json("build", model, "-o", "out", *flags, "--strict"))
