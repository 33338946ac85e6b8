"""Quantized models: their results, that they are computed in integers, and what is refused."""

import re
import subprocess

import numpy as np
import pytest

import quantized_cases as cases
import tflite
from harness import QUICK, SHARED
from models import assert_close, node, port, run, save, softmax
from quantized_cases import F32, Onnx, draw, scaled

CASES = cases.ONNX | cases.TFLITE
# Each spelling runs natively, and each arithmetic on every kind of board.
RUNS = [(name, "local") for name in CASES] + [
    (name, f"qemu:{board}")
    for board, names in {
        "rpi3": ["tflite-int8", "tflite-16x8"],
        "rpi4": ["qdq-u8s8", "dynamic"],
        "rpi4-32": ["tflite-int8", "four-bits"],
        "rpi5": ["tflite-int8", "tflite-uint8", "dynamic-range"],
    }.items()
    for name in names
]
PORTS = {"INPUT0": ("uint8_t", 1 / 16, 137), "OUTPUT0": ("uint8_t", 1 / 2, 121), "OUTPUT1": ("uint8_t", 4, 131)}


def write(hone, case):
    (hone.folder / "model.bin").write_bytes(case if isinstance(case, bytes) else case.content)
    return "model.bin"


def disassembly(hone, what, target):
    hone.run("build", what, "--target", target, "-o", "out")
    return subprocess.check_output(["llvm-objdump-19", "-d", hone.folder / "out/libnet.so"], text=True)


@pytest.mark.parametrize(("name", "board"), RUNS)
def test_results_are_numpys(hone, name, board):
    case = CASES[name]()
    results = run(hone, write(hone, case), *case.inputs, flags=["--board", board])
    for got, wanted in zip(results, case.outputs, strict=True):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        assert len(np.unique(wanted)) > min(wanted.size / 2, 50), "the case saturates"
        if wanted.dtype == F32:
            assert_close(got, wanted)
        else:  # a sum of 16-bit levels has more bits than the float that scales it
            assert np.abs(got.astype(int) - wanted).max() <= (wanted.dtype == np.int16)


@pytest.mark.parametrize("name", [name for name in CASES if name.startswith(("q", "tflite-int8", "tflite-uint8"))])
def test_a_network_stays_in_bytes_from_layer_to_layer(hone, name):
    model = write(hone, CASES[name]())
    graph = hone.run("tasks", model, "--emit", "graph").stdout
    assert set(re.findall(r"^%\d+ (\w+)\[\d+\] = ", graph, re.M)) <= {"i8", "u8"}
    listing = hone.run("tasks", model).stdout
    assert "residual=1" in listing and "in floats" not in listing


@pytest.mark.parametrize(("name", "word"), [("dynamic", "i8_f32"), ("dynamic-range", "i8_f32"), ("four-bits", "w4")])
def test_small_weights_are_tasks_of_their_own_type(hone, name, word):
    [task] = hone.json("tasks", write(hone, CASES[name]()))
    assert f"type={word}" in task["task"]


def test_formats_share_a_log(hone):
    hone.run("tune", write(hone, CASES["qdq-u8s8"]()), "--trials", 2, *QUICK)
    assert {trial["status"] for trial in hone.trials()} <= {"ok", "too_slow"}
    for name in ("qoperator-s8", "tflite-int8"):
        hone.run("build", write(hone, CASES[name]()), "-o", "out", "--strict")


def test_the_header_gives_the_scale_and_zero_point_of_each_port(hone):
    for name in ("tflite-uint8", "qdq-u8s8"):
        hone.run("build", write(hone, CASES[name]()), "-o", "out")
        header = dict(re.findall(r"#define NET_(\w+) (\S+)", (hone.folder / "out/net.h").read_text()))
        ports = [(header[f"{port}_TYPE"], header[f"{port}_SCALE"], header[f"{port}_ZERO_POINT"]) for port in PORTS]
        assert [(kind, float(scale[:-1]), int(zero)) for kind, scale, zero in ports] == list(PORTS.values())


def test_an_operator_with_no_integer_form_falls_back_and_is_listed(hone):
    model, x = tflite.Model(), draw(np.int8, 2, 30)
    source = model.input("x", x.shape, "int8", **scaled([1 / 32]))
    content = model.finish(model.add("SOFTMAX", [source], 1.0, dtype="int8", **scaled([1 / 256], [-128])))
    assert "SOFTMAX" in hone.run("tasks", write(hone, content)).stdout.partition("in floats")[2]
    [got] = run(hone, "model.bin", x)
    assert np.abs(got + 128.0 - 256 * softmax(x / 32)).max() <= 0.501


@pytest.mark.parametrize(
    ("target", "instruction"),
    [
        ("x86-64-v2", r"pmaddwd"),
        ("x86-64-v3", r"vpmaddwd.*ymm"),
        ("x86-64-v3-vnni", r"vpdpbusd.*ymm"),
        ("x86-64-v4-vnni", r"vpdpbusd.*zmm"),
        ("rpi3", r"smlal2?\s.*h\[\d\]"),
        ("rpi4", r"sadalp"),
        ("rpi5", r"sdot\s.*4b\[\d\]"),
        ("rpi3-32", r"vmlal.s16"),
    ],
)
def test_each_target_uses_its_integer_instructions(hone, target, instruction):
    listing = disassembly(hone, "dense:m=48,n=64,k=128,type=i8", target)
    assert re.search(instruction, listing) and "pmaddubsw" not in listing


@pytest.mark.parametrize(
    ("board", "largest", "spelled", "instruction"),
    [
        ("local", 64, "w_max=64", None),
        ("local", 65, "w_max=127", None),
        ("qemu:rpi4", 127, "w_max=127", "smlal"),
        ("qemu:rpi4", 128, None, "sadalp"),
    ],
)
def test_the_range_of_the_weights_picks_a_dot_that_cannot_overflow(hone, board, largest, spelled, instruction):
    model, x, w = Onnx(), np.full((8, 64), -128, np.int8), np.full((64, 32), -largest, np.int8)
    x[::2], w[:, ::3] = 127, min(largest, 127)
    wanted = x.astype(np.int32) @ w
    path = write(hone, model.case({"x": x}, [model.add("MatMulInteger", "x", w)], [wanted]))
    [task] = hone.json("tasks", path)
    assert re.findall(r"w_max=\d+", task["task"]) == ([spelled] if spelled else [])
    assert np.array_equal(run(hone, path, x, flags=["--board", board])[0], wanted)
    target, pattern = (
        ("rpi4", instruction) if instruction else ("x86-64-v3", "vpmaddubsw" if largest == 64 else "vpmovsxbw")
    )
    assert re.search(pattern, disassembly(hone, path, target))


@pytest.mark.parametrize("shapes", [((4,), ()), ((), (4, 1)), ((4,), (4, 1)), ((4,), (4,)), ((2, 4, 1), (4,))], ids=str)
def test_the_scales_of_a_fused_product_may_come_in_either_order(hone, shapes):
    a, b, model = draw(np.uint8, 2, 4, 4), draw(np.uint8, 4, 4), Onnx()
    first, second = (F32(1 + draw(np.uint8, *shape, seed=i) / 64) for i, shape in enumerate(shapes))
    y = model.add("com.microsoft.MatMulIntegerToFloat", "a", b, first, second)
    wanted = F32(a.astype(int) @ b * first * second)
    assert_close(run(hone, write(hone, model.case({"a": a}, [y], [wanted])), a)[0], wanted)


def test_a_quantized_mean_that_counts_padding_divides_by_its_whole_window(hone):
    x, model, grid = np.full((1, 1, 6), 90, np.uint8), Onnx(), (F32(1), np.uint8(0))
    window = {"kernel_shape": [3], "strides": [2], "pads": [1, 1], "ceil_mode": 1, "count_include_pad": 1}
    y = model.add("com.microsoft.QLinearAveragePool", "x", *grid, *grid, **window)
    assert run(hone, write(hone, model.case({"x": x}, [y], [x])), x)[0].tolist() == [[[60, 90, 90, 30]]]


def onnx_with(op, *parameters, **attributes):
    model, x = Onnx(), draw(np.int8, 4, 32)
    return model.case({"culprit": x}, [model.add(op, "culprit", *parameters, **attributes)], [F32(x)])


def tflite_with(dtype, scales, zero_points=None):
    model = tflite.Model()
    return model.finish(model.add("DEQUANTIZE", [model.input("culprit", [4], dtype, **scaled(scales, zero_points))]))


REFUSED = {
    "NaN": (onnx_with("DequantizeLinear", F32("nan")), "the scale nan"),
    "count": (onnx_with("DequantizeLinear", F32([1, 2, 3]), axis=0), "3 scales"),
    "axis": (onnx_with("DequantizeLinear", F32([1, 2]), axis=5), "axis 5"),
    "type": (onnx_with("DequantizeLinear", F32(1), np.uint8(0)), "its zero point is u8"),
    "block": (onnx_with("DequantizeLinear", np.ones((4, 2), F32), block_size=8), "block size of 8"),
    "negative block": (onnx_with("DequantizeLinear", np.ones((4, 2), F32), block_size=-8), "block size -8"),
    "infinite": (tflite_with("int8", [np.inf]), "the scale inf"),
    "none": (tflite_with("int8", []), "has no scale"),
    "range": (tflite_with("uint8", [1], [256]), "the zero point 256"),
}


@pytest.mark.parametrize(("case", "words"), REFUSED.values(), ids=REFUSED)
def test_a_bad_parameter_names_its_tensor(hone, case, words):
    errors = hone.run("tasks", write(hone, case), status=2).stderr
    assert "'culprit'" in errors and words in errors


@pytest.mark.skipif(not SHARED.exists(), reason="the shared models are not here")
@pytest.mark.parametrize("name", ["wake-words-int8-tflite", "mobilenet-v1-uint8-tflite", "mobilenet-v2-int8-tflite"])
def test_trained_models_agree_with_the_reference_kernels(hone, name):
    folder = SHARED / "models" / name
    [got], wanted = run(hone, folder / "model.tflite", np.load(folder / "input.npy")), np.load(folder / "output0.npy")
    assert got.dtype == wanted.dtype and got.argmax() == wanted.argmax()
    assert np.abs(got.astype(int) - wanted).max() <= 12  # they round in fixed point, and differences grow


def test_levels_are_right_on_both_sides_of_the_bounds_that_shorten_their_rounding(hone):
    """The greatest sums are just under and over 2^22, and their steps under and over 2^15."""
    x = np.stack([np.full(130, 255), np.zeros(130), *np.random.default_rng(0).integers(0, 256, (14, 130))]).astype(
        np.uint8
    )
    layers = [(depth, np.float32(multiplier)) for depth in (129, 130) for multiplier in (2.9e-5, 7.7e-3, 1.6e-2)]
    signs, bias = np.int8([1, -1, 1, -1]), np.int32([5000, -5000, -2089000, 2089000]) // [1, 1, 128, 128]
    constants = {
        "one": np.float32(1),
        "u0": np.uint8(0),
        "i0": np.int8(0),
        "zero": np.uint8(127),
        "bias": bias.astype(np.int32),
    }
    nodes, wanted = [], []
    for i, (depth, multiplier) in enumerate(layers):
        w = np.outer(signs, 127 * (np.arange(130) < depth)).astype(np.int8)
        constants |= {f"w{i}": w.reshape(4, 130, 1, 1), f"scale{i}": multiplier}
        nodes.append(
            node("QLinearConv", ["x", "one", "u0", f"w{i}", f"scale{i}", "i0", "one", "zero", "bias"], [f"y{i}"])
        )
        sums = (w.astype(int) @ x.T + bias[:, None]).astype(np.float32)
        wanted.append(np.clip(np.rint(sums * multiplier) + 127, 0, 255))
    ports = [port("x", (1, 130, 4, 4), np.uint8)], [port(each.output[0], dtype=np.uint8) for each in nodes]
    model = save(hone.folder / "bounds.onnx", nodes, *ports, constants)
    results = run(hone, model, x.T.reshape(1, 130, 4, 4).copy(), flags=("--board", "qemu:rpi5"))
    np.testing.assert_array_equal(np.reshape(results, (-1, 4, 16)), wanted)
