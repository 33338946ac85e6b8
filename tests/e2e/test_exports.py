"""What exporters and optimizers write. tests/system/test_onnx_runtime.py has many variants, against ONNX Runtime."""

import os
import subprocess
import zipfile

import numpy as np
import onnx
import pytest

import tflite
from models import assert_close, built, conv, node, port, random, run, save, softmax
from tensorflow_cases import recurrent_frozen_graph

X = random(1, 4, 6, 8)


def run_nodes(hone, nodes, weights, outputs, x=X):
    ports = [onnx.helper.make_empty_tensor_value_info(name) for name in outputs.split()]
    return run(hone, save(hone.folder / "net.onnx", nodes, [port("x", x.shape, x.dtype)], ports, weights, 19), x)


def fused(op, *operands, **attributes):
    return node(op, *operands, domain="com.microsoft", **attributes)


def test_fused_operators_reach_the_tasks_of_the_plain_ones(hone):
    weights = {"w": random(4, 4, 3, 3), "bias": random(4), "dense": random(8, 16), "shift": random(16)}
    weights |= {"last": [-1], "epsilon": np.float32(1e-5)}
    plain = [
        node("Conv", ["x", "w", "bias"], ["convolved"], pads=[1] * 4),
        node("Add", ["convolved", "x"], ["sum"]),
        node("Relu", ["sum"], ["features"]),
        node("MatMul", ["features", "dense"], ["product"]),
        node("Add", ["product", "shift"], ["shifted"]),
        node("Gelu", ["shifted"], ["active"]),
        node("ReduceMean", ["active", "last"], ["mean"]),
        node("Sub", ["active", "mean"], ["centred"]),
        node("Mul", ["centred", "centred"], ["squares"]),
        node("ReduceMean", ["squares", "last"], ["variance"]),
        node("Add", ["variance", "epsilon"], ["padded"]),
        node("Sqrt", ["padded"], ["deviation"]),
        node("Div", ["centred", "deviation"], ["normal"]),
        node("Mul", ["normal", "shift"], ["y"]),
    ]
    optimized = [
        fused("FusedConv", ["x", "w", "bias", "x"], ["features"], pads=[1] * 4, activation="Relu"),
        fused("FusedMatMul", ["features", "dense"], ["product"]),
        fused("BiasGelu", ["product", "shift"], ["active"]),
        node("LayerNormalization", ["active", "shift"], ["y"]),
    ]
    results, tasks = [], []
    for nodes in (plain, optimized):
        results += run_nodes(hone, nodes, weights, "y")
        tasks.append([task["task"] for task in hone.json("tasks", "net.onnx")])
    assert tasks[0] == tasks[1] and np.array_equal(*results)


def test_fused_attention_with_a_mask_and_a_skip(hone):
    x, weights = random(1, 5, 8), {"w": random(8, 24) / 3, "bias": random(24), "mask": np.int32([3]), "gain": random(8)}
    nodes = [
        fused("Attention", ["x", "w", "bias", "mask"], ["attended"], num_heads=2),
        fused("SkipSimplifiedLayerNormalization", ["attended", "x", "gain"], ["y"]),
    ]
    q, k, v = (x[0] @ weights["w"] + weights["bias"]).reshape(5, 3, 2, 4).transpose(1, 2, 0, 3)
    total = (softmax(q @ k[:, :3].swapaxes(1, 2) / 2) @ v[:, :3]).swapaxes(0, 1).reshape(x.shape) + x
    wanted = total / np.sqrt((total**2).mean(-1, keepdims=True)) * weights["gain"]
    assert_close(run_nodes(hone, nodes, weights, "y", x)[0], wanted)


def triangle_weights(length, size):
    weights = np.maximum(
        1 - np.abs(np.arange(length) + 0.5 - (np.arange(size)[:, None] + 0.5) * length / size) * size / length, 0
    )
    return weights / weights.sum(1, keepdims=True)


def test_what_pytorch_writes_for_images(hone):
    pool, w = {"kernel_shape": [2, 2], "strides": [2, 2]}, random(3, 4, 3, 3)
    nodes = [
        node("Resize", ["x", "", "", "size"], ["small"], mode="linear", antialias=1, exclude_outside=1),
        node("MaxPool", ["x"], ["pooled", "places"], **pool),
        node("MaxUnpool", ["pooled", "places"], ["unpooled"], **pool),
        node("Reshape", ["x", "columns"], ["patches"]),
        node("Col2Im", ["patches", "volume", "block"], ["folded"], strides=[1, 2, 1], pads=[0, 0, 1, 0, 0, 0]),
        node("DeformConv", ["x", "w", "offsets"], ["deformed"], pads=[1] * 4),
        node("SplitToSequence", ["x", "three"], ["parts"], axis=3),
        node("SequenceErase", ["parts", "one"], ["ends"]),
        node("ConcatFromSequence", ["ends"], ["joined"], axis=3),
    ]
    weights = {"size": [1, 4, 4, 3], "columns": [1, 16, 12], "volume": [3, 4, 3], "block": [2, 2, 2], "w": w}
    weights |= {"offsets": np.tile(np.float32([0, 0.25])[:, None, None], (1, 9, 6, 8)), "three": 3, "one": 1}
    small, unpooled, folded, deformed, joined = run_nodes(hone, nodes, weights, "small unpooled folded deformed joined")

    assert_close(small, triangle_weights(6, 4) @ X @ triangle_weights(8, 3).T)
    greatest = X.reshape(1, 4, 3, 2, 4, 2).max((3, 5)).repeat(2, 2).repeat(2, 3)
    assert np.array_equal(unpooled, np.where(greatest == X, X, 0))
    padded, patches = np.zeros((1, 2, 3, 4, 4)), X.reshape(1, 2, 2, 2, 2, 2, 2, 3)
    for i, j, k in np.ndindex(2, 2, 2):
        padded[..., i : i + 2, j::2, k : k + 3] += patches[:, :, i, j, k]
    assert_close(folded, padded[..., 1:])
    framed = np.pad(X, [(0, 0), (0, 0), (1, 1), (1, 2)])
    assert_close(deformed, conv(0.75 * framed[..., :-1] + 0.25 * framed[..., 1:], w))
    assert np.array_equal(joined, X[..., [0, 1, 2, 6, 7]])


@pytest.mark.parametrize(("op", "words"), [("Identity", "the output 'y' is a sequence"), ("Relu", "'parts' is a seq")])
def test_a_sequence_is_never_taken_for_a_tensor(hone, op, words):
    nodes = [node("SplitToSequence", ["x"], ["parts"]), node(op, ["parts"], ["y"])]
    model = save(hone.folder / "net.onnx", nodes, [port("x", [3])], [port("y")])
    assert words in hone.run("tasks", model, status=2).stderr


def test_dead_channels_and_negative_scales(hone):
    dice = np.random.default_rng(0)
    x, w = dice.integers(-99, 99, X.shape, np.int8), dice.integers(-99, 99, (3, 4, 1, 1), np.int8)
    weights = {"w": w, "scales": np.float32([0.01, 0, -0.02]), "up": np.float32(0.5), "down": np.float32(-0.5)}
    nodes = [
        node("DequantizeLinear", ["x", "up"], ["positive"]),
        node("DequantizeLinear", ["w", "scales"], ["filters"], axis=0),
        node("Conv", ["positive", "filters"], ["convolved"]),
        node("DequantizeLinear", ["x", "down"], ["negative"]),
        node("MaxPool", ["negative"], ["pooled"], kernel_shape=[6, 8]),
        node("QuantizeLinear", ["pooled", "down", "zero"], ["levels"]),
    ]
    convolved, levels = run_nodes(hone, nodes, weights | {"zero": np.int8(0)}, "convolved levels", x)
    assert_close(convolved, conv(x * 0.5, w * weights["scales"][:, None, None, None]))
    assert np.array_equal(levels, x.min((2, 3), keepdims=True))


def test_a_composite_is_its_decomposition_and_levels_may_have_32_bits(hone):
    model = tflite.Model()
    x, inner = model.input("x", [5]), tflite.Model(model)
    given = inner.input("given", [5])
    silu = inner.close(inner.add("MUL", [given, inner.add("LOGISTIC", [given])]))
    [y] = model.composite(silu, [x], [model.tensor("y")])
    wide = model.add("QUANTIZE", [x], dtype="int32", scales=tflite.quantization([2**-30], [7]))
    (hone.folder / "net.tflite").write_bytes(model.finish(y, wide))
    values = np.float32([-3, -1, 0, 1.25, 3])
    got, levels = run(hone, "net.tflite", values)
    assert_close(got, values / (1 + np.exp(-values)))
    assert levels.tolist() == [-(2**31), 7 - 2**30, 7, 7 + 5 * 2**28, 2**31 - 1]

    (hone.folder / "net.tflite").write_bytes(model.finish(model.add("STABLEHLO_SORT", [y])))
    assert "STABLEHLO_SORT: the operator is not supported" in hone.run("tasks", "net.tflite", status=2).stderr


def test_a_while_loop_of_tensorflow_1(hone):
    w, x, states = random(3, 3), random(5, 1, 3), [np.zeros((1, 3))]
    for frame in x:
        states.append(states[-1] @ w + frame)
    (hone.folder / "net.pb").write_bytes(recurrent_frozen_graph(w))
    [got] = run(hone, "net.pb", x)
    assert_close(got, np.array(states[1:]))


@pytest.mark.parametrize("maker", [node("Range", ["zero", "n", "one"], ["r"]), node("Unique", ["n"], ["r"])])
def test_a_cut_at_integers_takes_integers(hone, maker):
    weights = {"zero": 0, "one": 1, "table": random(9)}
    nodes = [maker, node("Gather", ["table", "r"], ["y"])]
    model = save(hone.folder / "net.onnx", nodes, [port("n", [], np.int64)], [port("y")], weights)
    assert np.array_equal(built(hone, model, "--from", "r", "--shape", "r=2").run([7, 2])[0], weights["table"][[7, 2]])


def test_a_refusal_suggests_only_what_would_work(hone):
    """Where the sizes vary, no kernel of the user's can stand in."""
    nodes = [node("Det", ["x"], ["d"]), node("MatMul", ["d", "w"], ["p"]), node("Det", ["p"], ["q"])]
    nodes += [node("MatMul", ["q", "w"], ["y"])]
    model = save(hone.folder / "net.onnx", nodes, [port("x", ["n", 2, 2])], [port("y")], {"w": random(2, 2)})
    assert "--kernel" in hone.run("tasks", model, status=2).stderr
    assert "--kernel" not in hone.run("tasks", model, "--shape", "n=1..4", status=2).stderr
    (hone.folder / "model.gguf").write_bytes(b"GGUF\3\0\0\0" + bytes(16))
    assert "this is a GGUF file" in hone.run("tasks", "model.gguf", status=2).stderr


def test_a_models_metadata_reaches_its_library(hone):
    model = onnx.load(save(hone.folder / "net.onnx", [node("Relu", ["x"], ["y"])], [port("x", [2])], [port("y")]))
    entries = {"names": "{0: 'café', 1: \"dog\"}\n", "stride": "32"}
    onnx.helper.set_model_props(model, entries | {"binary": "\1\2"})
    onnx.save(model, hone.folder / "net.onnx")
    assert built(hone, "net.onnx").metadata == entries

    model = tflite.Model()
    y = model.add("NEG", [model.input("x", [2])])
    (hone.folder / "net.tflite").write_bytes(model.finish(y, metadata={"version": b"1.5\0\0", "flat": b"\x10\0\0a"}))
    with zipfile.ZipFile(hone.folder / "net.tflite", "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("labels.txt", "cat\ndog\n")
        archive.writestr("metadata.json", '{"task": "detect", "names": {"0": "cat"}}')
    wanted = {"version": "1.5", "labels.txt": "cat\ndog\n", "task": "detect", "names": '{"0": "cat"}'}
    assert built(hone, "net.tflite").metadata == wanted


def test_a_file_of_many_gibibytes_takes_no_memory_but_for_what_is_read(hone):
    w, offset = random(4, 3), 5 << 30
    model = onnx.load(
        save(hone.folder / "net.onnx", [node("MatMul", ["x", "w"], ["y"])], [port("x", [4])], [port("y")], {"w": w})
    )
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], "weights", offset, w.nbytes)
    model.graph.initializer[0].ClearField("raw_data")
    (hone.folder / "net.onnx").write_bytes(model.SerializeToString())
    with open(hone.folder / "weights", "wb") as file:
        file.seek(offset)
        file.write(w.tobytes())

    process = hone.start("tasks", "net.onnx", stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0 and usage.ru_maxrss < 1 << 20
    assert_close(run(hone, "net.onnx", w[:, 0])[0], w[:, 0] @ w)
    os.truncate(hone.folder / "weights", 17 << 30)
    assert "the limit is 16" in hone.run("tasks", "net.onnx", status=2).stderr
