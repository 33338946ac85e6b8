"""Tasks without weights, on 8-bit and 16-bit tensors: their results, and that no floats pass between them."""

import platform
import re
import subprocess

import numpy as np
import pytest

from harness import QUICK
from models import node, port, run, save

MACHINES = {
    "native": [],
    "x86-64-v2": ["--target", "x86-64-v2"],
    "x86-64-v3": ["--board", "qemu:x86-64-v3"],
    "rpi3": ["--board", "qemu:rpi3"],
    "rpi4-32": ["--board", "qemu:rpi4-32"],
}
F32 = np.float32
SCALE = F32(0.125)  # so that sums of real values are exact in any order


class Value:
    def __init__(self, name, array):
        self.name, self.array = name, array


class Model:
    """Builds an ONNX model of plain arithmetic, beside what NumPy says that each tensor holds."""

    def __init__(self, seed):
        self.dice = np.random.default_rng(seed)
        self.nodes, self.inputs, self.outputs, self.weights = [], [], [], {}

    def input(self, dtype, *shape):
        if dtype == F32:
            array = (self.dice.integers(-600, 600, shape) * SCALE / 4).astype(F32)
        else:
            array = self.dice.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
        self.inputs.append(Value(f"x{len(self.inputs)}", array))
        return self.inputs[-1]

    def name_of(self, operand):
        if isinstance(operand, Value | str):
            return getattr(operand, "name", operand)
        self.weights[f"c{len(self.weights)}"] = operand
        return f"c{len(self.weights) - 1}"

    def apply(self, operator, operands, result, **attributes):
        name = f"t{len(self.nodes)}"
        self.nodes.append(node(operator, [*map(self.name_of, operands)], [name], **attributes))
        return Value(name, result)

    def output(self, value, steps=0):
        """`steps` is by how much a level may be off."""
        self.outputs.append((value, steps))

    def cast(self, x, dtype):
        return self.apply("Cast", [x], x.array.astype(dtype), to=port("", dtype=dtype).type.tensor_type.elem_type)

    def dequantize(self, x, zero=3):
        x = self.cast(x, F32)
        x = self.apply("Sub", [x, F32(zero)], x.array - F32(zero))
        return self.apply("Mul", [x, SCALE], x.array * SCALE)

    def quantize(self, x, dtype=np.int8, scale=0.25, zero=5):
        scale, zero = F32(scale), F32(zero)
        low, high = F32(np.iinfo(dtype).min), F32(np.iinfo(dtype).max)
        x = self.apply("Div", [x, scale], x.array / scale)
        x = self.apply("Round", [x], np.rint(x.array))
        x = self.apply("Add", [x, zero], x.array + zero)
        return self.cast(self.apply("Clip", [x, low, high], np.clip(x.array, low, high)), dtype)

    def transpose(self, x, *order):
        return self.apply("Transpose", [x], x.array.transpose(order), perm=order)

    def image(self, dtype, height, width, channels):
        """Channels last in memory, as it is after a convolution."""
        return self.transpose(self.input(dtype, 1, height, width, channels), 0, 3, 1, 2)

    def pool(self, operator, x, size, stride):
        windows = np.lib.stride_tricks.sliding_window_view(x.array, (size, size), (2, 3))[:, :, ::stride, ::stride]
        result = windows.max((4, 5)) if operator == "MaxPool" else windows.sum((4, 5)) / F32(size * size)
        return self.apply(operator, [x], result, kernel_shape=[size] * 2, strides=[stride] * 2)

    def reduce(self, operator, x, *axes):
        functions = {"ReduceMin": np.min, "ReduceMax": np.max, "ReduceMean": np.mean}
        return self.apply(operator, [x], functions[operator](x.array, axes, keepdims=True), axes=axes)

    def sigmoid(self, x):
        return self.apply("Sigmoid", [x], (1 / (1 + np.exp(-x.array.astype(float)))).astype(F32))

    def doubled(self, x):
        """Bilinear, with pixels at half positions."""
        array = x.array
        for axis in (2, 3):
            length = array.shape[axis]
            own = np.arange(2 * length) // 2
            other = np.clip(own + np.tile([-1, 1], length), 0, length - 1)
            array = F32(0.75) * array.take(own, axis) + F32(0.25) * array.take(other, axis)
        return self.apply("Resize", [x, "", np.array([1, 1, 2, 2], F32)], array, mode="linear")

    def save(self, hone):
        inputs = [port(value.name, value.array.shape, value.array.dtype) for value in self.inputs]
        outputs = [port(value.name, dtype=value.array.dtype) for value, _ in self.outputs]
        return save(hone.folder / "model.onnx", self.nodes, inputs, outputs, self.weights)


def add_maps(m, dtype, channels):
    x, y, gate = m.image(dtype, 3, 5, channels), m.image(dtype, 3, 5, channels), m.image(dtype, 1, 1, channels)
    x, y, gate = m.dequantize(x), m.dequantize(y, -7), m.dequantize(gate)
    m.output(m.quantize(m.apply("Add", [x, y], x.array + y.array), dtype))
    m.output(m.quantize(m.apply("Mul", [x, gate], x.array * gate.array), dtype, 0.7))


def add_tables(m, dtype, length):
    x = m.dequantize(m.input(dtype, length))
    m.output(m.quantize(x, np.uint8, 0.11, 100))
    gate = m.dequantize(m.quantize(m.sigmoid(x), np.int8, 1 / 256, -128), -128)
    m.output(m.quantize(m.apply("Mul", [x, gate], x.array * gate.array), dtype, 4), steps=1)


def add_windows(m, dtype, channels):
    levels = m.image(dtype, 7, 6, channels)
    x = m.dequantize(levels)
    m.output(m.pool("MaxPool", levels, 3, 2))
    m.output(m.quantize(m.pool("AveragePool", x, 2, 1), dtype))
    m.output(m.quantize(m.reduce("ReduceMean", x, 2, 3), dtype, 0.031))
    m.output(m.quantize(m.pool("AveragePool", m.dequantize(m.input(dtype, 1, channels, 4, 5)), 3, 1), dtype))


def add_layouts(m, dtype, channels):
    m.output(m.transpose(m.quantize(m.input(F32, 1, channels, 5, 11), dtype), 0, 2, 3, 1))
    levels = m.input(dtype, 1, channels, 5, 11)
    m.output(m.transpose(levels, 0, 2, 3, 1))
    m.output(m.transpose(m.quantize(m.dequantize(levels), np.int8, 0.3), 0, 2, 3, 1))
    m.output(m.dequantize(m.image(dtype, 5, 7, channels)))


def add_moves(m, dtype, length):
    x, y = m.input(dtype, 5, length, 1), m.input(dtype, 5, length, 1)
    for axis in (1, 2):
        m.output(m.apply("Concat", [x, y, x], np.concatenate([x.array, y.array, x.array], axis), axis=axis))
    m.output(m.apply("Gather", [x, np.array([4, 0, 4])], x.array[[4, 0, 4]]))
    m.output(m.reduce("ReduceMax", y, 1))
    m.output(m.reduce("ReduceMin", m.dequantize(y), 0, 1, 2))


def model_of_levels(seed, parts):
    m = Model(seed)
    for add, dtype, size in parts:
        add(m, dtype, size)
    return m


def resizing(m, dtype, channels):
    m.output(m.quantize(m.doubled(m.dequantize(m.image(dtype, 4, 5, channels))), dtype))


LAYERS = [
    *[(add_maps, np.int8, 77), (add_maps, np.int16, 19), (add_tables, np.int8, 2005), (add_tables, np.uint8, 1037)],
    *[(add_windows, np.int8, 150), (add_windows, np.uint8, 5), (add_windows, np.int16, 40)],
]
LAYOUTS = [
    (add_layouts, np.int8, 3),
    (add_layouts, np.uint8, 21),
    (add_layouts, np.int16, 4),
    (add_layouts, np.int16, 9),
]
MOVES = [(add_moves, np.int8, 333), (add_moves, np.int16, 21), (resizing, np.int8, 37), (resizing, np.uint8, 3)]


@pytest.mark.parametrize("machine", MACHINES)
@pytest.mark.parametrize("parts", [LAYERS, LAYOUTS, MOVES], ids=["layers", "layouts", "moves"])
def test_results_are_numpys(hone, parts, machine):
    if machine == "x86-64-v2" and platform.machine() != "x86_64":
        pytest.skip("this machine cannot run x86-64-v2")
    m = model_of_levels(list(MACHINES).index(machine), parts)
    results = run(hone, m.save(hone), *(value.array for value in m.inputs), flags=MACHINES[machine])
    for number, (got, (wanted, steps)) in enumerate(zip(results, m.outputs, strict=True)):
        assert (got.dtype, got.shape) == (wanted.array.dtype, wanted.array.shape), number
        errors = np.abs(got.astype(float) - wanted.array)
        assert errors.max() <= steps and errors.mean() < 0.02, number


def test_large_tasks_are_tuned_in_their_own_types(hone):
    m = Model(0)
    levels = m.quantize(m.input(F32, 1, 16, 16, 32))
    x = m.dequantize(m.pool("MaxPool", m.transpose(levels, 0, 3, 1, 2), 2, 1))
    gate = m.quantize(m.sigmoid(x), np.int8, 1 / 256, -128)
    y, z = m.dequantize(gate, -128), m.dequantize(m.image(np.uint8, 15, 15, 32))
    m.output(m.quantize(m.apply("Add", [y, z], y.array + z.array), np.int16))
    m.output(m.apply("Gather", [levels, np.arange(15, 0, -1)], levels.array[:, :0:-1], axis=1))
    m.output(gate)
    model = m.save(hone)

    tasks = [task["task"] for task in hone.json("tasks", model)]
    assert {task.split(":")[0] for task in tasks if "x_type=i8" in task} == {"expression", "pool", "gather"}
    hone.run("build", model, "-o", "out", "--strict", status=1)
    hone.run("tune", model, "--trials", 2 * len(tasks), *QUICK)
    assert {trial["status"] for trial in hone.trials()} <= {"ok", "too_slow"}
    hone.run("build", model, "-o", "out", "--strict")
    for got, (wanted, _) in zip(run(hone, model, *(value.array for value in m.inputs)), m.outputs, strict=True):
        assert np.array_equal(got, wanted.array)


def nodes_of(hone, parts):
    """The type and operation of each."""
    graph = hone.run("tasks", model_of_levels(0, parts).save(hone), "--emit", "graph").stdout
    return re.findall(r"^%\d+ (\w+)\[\d+\] = (map by table|\w+)", graph, re.M)


def test_no_floats_reach_memory_but_those_between_the_passes_of_a_resize(hone):
    assert "f32" not in dict(nodes_of(hone, LAYERS))
    assert nodes_of(hone, [(resizing, np.int8, 8)]) == [("f32", "gather"), ("i8", "gather"), ("i8", "copy")]


def test_a_chain_of_functions_of_one_byte_is_one_table(hone):
    assert nodes_of(hone, [(add_tables, np.int8, 100)]) == [("u8", "map by table"), ("i8", "map by table")]


def test_a_conversion_with_a_change_of_layout_is_one_map(hone):
    operations = [operation for _, operation in nodes_of(hone, [(add_layouts, np.uint8, 3)])]
    assert operations == ["map by table", "map", "copy", "copy", "map"]  # signed levels are made in order


@pytest.mark.parametrize(
    ("target", "instructions"),
    [
        ("x86-64-v2", [r"pshufb", r"pmaxsb", r"roundps"]),
        ("x86-64-v3", [r"vpshufb.*ymm", r"vpmaxsb.*ymm", r"vroundps.*ymm"]),
        ("x86-64-v4", [r"vpshufb.*zmm", r"vpmaxsb.*zmm", r"vrndscaleps.*zmm"]),
        ("rpi4", [r"tbx\s+v\d+\.16b", r"smax\s+v\d+\.16b", r"frintn\s+v\d+\.4s", r"st3\s"]),
    ],
)
def test_bytes_fill_whole_vectors(hone, target, instructions):
    parts = [(add_tables, np.int8, 256), (add_windows, np.int8, 64), (add_layouts, np.int8, 3)]
    hone.run("build", model_of_levels(0, parts).save(hone), "--target", target, "-o", "out")
    command = ["llvm-objdump-19", "-d", hone.folder / "out/libnet.so"]
    listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert [pattern for pattern in instructions if not re.search(pattern, listing)] == []
