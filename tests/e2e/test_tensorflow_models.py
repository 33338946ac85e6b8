"""Frozen graphs and TFLite models. tests/system/test_tensorflow.py checks each operator against TensorFlow itself."""

import shlex
import struct
import zipfile

import numpy as np
import pytest

import tensorflow_cases as cases
import tflite
from graphdef import call, constant, field, function, graph, node, placeholder, stored_constant, type_value
from harness import QUICK, SHARED
from models import Residual, assert_close, random, run
from tensorflow_cases import IMAGE, PLANES_FIRST, PLANES_LAST

LOGITS = Residual()(IMAGE.transpose(PLANES_FIRST))
needs_shared = pytest.mark.skipif(not SHARED.exists(), reason="the shared models are not here")


def write(hone, content, name="model.bin"):
    (hone.folder / name).write_bytes(content)
    return name


def refusal(hone, content, *flags):
    return hone.run("tasks", write(hone, content), *flags, status=2).stderr


def suggested(errors):
    return shlex.split(errors.splitlines()[-1])


def check(hone, case, flags=()):
    outputs = run(hone, write(hone, case.content), *case.inputs, flags=flags)
    for got, wanted in zip(outputs, case.outputs, strict=True):
        assert_close(got, wanted)


@needs_shared
@pytest.mark.parametrize("board", ["local", "qemu:rpi4"])
@pytest.mark.parametrize("name", ["cifar-resnet-tflite", "wake-words-tflite", "keywords-graphdef"])
def test_trained_models_match_their_framework(hone, name, board):
    folder = SHARED / "models" / name
    flags = ["--board", board, *(["--from", "Mfcc"] if "graphdef" in name else [])]
    [got] = run(hone, next(folder.glob("model.*")), np.load(folder / "input.npy"), flags=flags)
    assert_close(got, np.load(folder / "output0.npy"))


@pytest.mark.parametrize("case", cases.FROZEN + cases.TFLITE)
def test_models_match_numpy(hone, case):
    check(hone, case())


def test_a_log_from_one_format_serves_the_others(hone):
    onnx = Residual().save(hone.folder / "net.onnx")
    frozen = [write(hone, cases.residual_frozen().content, "net.pb"), "--shape", "image:0=1x18x22x3"]
    lite = [write(hone, cases.residual_tflite().content, "net.tflite")]
    hone.run("tune", *lite, "--trials", 1, *QUICK)
    for model in ([onnx], frozen):
        hone.run("build", *model, "-o", "out", "--strict")


def test_layers_that_tensorflow_spells_out_are_one_task(hone):
    tasks = [task["task"] for task in hone.json("tasks", write(hone, cases.layers_frozen().content))]
    assert [task for task in tasks if "dilation=2" in task] and [task for task in tasks if "act=leaky_relu" in task]


def test_nested_concatenations_are_one(hone):
    x, w = random(1, 3, 4, 2), random(1, 1, 2, 5)
    nodes = [
        *[constant(name, value) for name, value in {"w": w, "rows": 1, "channels": 3}.items()],
        node("Conv2D", "y", "x", "w", strides=[1] * 4, padding="SAME"),
        node("ConcatV2", "inner", "x", "y", "channels"),
        node("ConcatV2", "outer", "x", "inner", "channels"),
        node("Neg", "minus", "x"),
        node("ConcatV2", "tall", "x", "minus", "rows"),
        node("ConcatV2", "other", "minus", "x", "rows"),
        node("ConcatV2", "grid", "tall", "other", "channels"),
    ]
    grid = np.concatenate([np.concatenate([x, -x], 1), np.concatenate([-x, x], 1)], 3)
    check(hone, cases.frozen_case(x, {"outer": np.concatenate([x, x, x @ w[0, 0]], 3), "grid": grid}, nodes))
    assert "y_pitch=9" in hone.json("tasks", "model.bin")[0]["task"]


@pytest.mark.parametrize("case", [cases.residual_frozen, cases.residual_tflite])
def test_a_part_of_a_model(hone, case):
    model, shape = write(hone, case().content), ["--shape", "image=1x18x22x3"]
    [features] = run(hone, model, IMAGE, flags=["--to", "features:0"])
    assert_close(features, Residual().features(IMAGE.transpose(PLANES_FIRST)).transpose(PLANES_LAST))
    assert len(hone.json("tasks", model, "--from", "features", *shape)) == 2


def test_random_windows_and_slices_match_numpy(hone):
    generator, x = np.random.default_rng(0), random(1, 7, 8, 3)
    nodes, results = [], {}
    for i in range(4):
        size, strides = generator.integers(1, 6, 2), generator.integers(1, 5, 2).tolist()
        w, same = random(*size, 3, 2), bool(generator.integers(4))
        window = {"strides": [1, *strides, 1], "padding": "SAME" if same else "VALID"}
        nodes += [constant(f"w{i}", w), node("Conv2D", f"conv{i}", "x", f"w{i}", **window)]
        results[f"conv{i}"] = cases.convolve(x, w, strides, same)
    choices = [None, 0, -1, slice(None), slice(1, None), slice(None, -1, 2), slice(None, None, -2), slice(9, -9, -1)]
    while len(results) < 24:
        index = [choices[choice] for choice in generator.integers(len(choices), size=generator.integers(1, 4))]
        index.insert(generator.integers(len(index) + 1), ...)
        if not x[tuple(index)].size:
            continue
        name = f"slice{len(results)}"
        ranges = [e if isinstance(e, slice) else slice(e if isinstance(e, int) else 0, 0) for e in index]
        masks = {
            "begin_mask": [r.start is None for r in ranges],
            "end_mask": [r.stop is None for r in ranges],
            "ellipsis_mask": [e is ... for e in index],
            "new_axis_mask": [e is None for e in index],
            "shrink_axis_mask": [isinstance(e, int) for e in index],
        }
        bits = {key: sum(bit << place for place, bit in enumerate(mask)) for key, mask in masks.items()}
        operands = {
            part: [getattr(r, part) or int(part == "step") for r in ranges] for part in ("start", "stop", "step")
        }
        nodes += [constant(name + part, values) for part, values in operands.items()]
        nodes.append(node("StridedSlice", name, "x", *[name + part for part in operands], **bits))
        results[name] = x[tuple(index)]
    check(hone, cases.frozen_case(x, results, nodes))


@pytest.mark.parametrize(
    ("front_end", "tensor", "shape"),
    [(cases.audio_front_end, "Mfcc", (1, 18, 66)), (cases.jpeg_front_end, "image", IMAGE.shape)],
)
def test_a_front_end_comes_with_the_flag_that_cuts_it_off(hone, front_end, tensor, shape):
    model = write(hone, graph(front_end() + cases.residual_graph()))
    np.save(hone.folder / "x.npy", IMAGE.reshape(shape))
    flags = suggested(hone.run("run", model, "--input", "x.npy", status=2).stderr)
    assert flags == ["--from", tensor]
    assert hone.json("tasks", model, *flags)[0]["task"].startswith("conv2d:c=3,h=18,w=22")
    assert_close(run(hone, model, IMAGE.reshape(shape), flags=flags)[0], LOGITS)


def test_a_decoded_image_has_no_size_until_it_is_given(hone):
    content = graph(cases.jpeg_front_end() + cases.residual_graph())
    assert "--shape DecodeJpeg=" in refusal(hone, content, "--from", "DecodeJpeg")
    pixels = np.random.default_rng(0).integers(0, 256, (18, 22, 3), np.uint8)
    [got] = run(hone, write(hone, content), pixels, flags=["--from", "DecodeJpeg:0", "--to", "image"])
    assert (got == pixels).all()


def test_a_detector_with_loops_is_cut_at_both_ends(hone):
    errors = refusal(hone, graph(cases.detector()))
    assert "a --shape for each new input" in errors and "cycle" not in errors
    assert suggested(errors) == ["--from", "image", "--to", "pooled", "--to", "logits"]
    assert len(hone.json("tasks", "model.bin", *suggested(errors), "--shape", "image=1x18x22x3")) == 3


def test_a_flex_post_processing_comes_with_the_flags_that_cut_it_off(hone):
    model = tflite.Model()
    logits = cases.residual_layers(model, model.input("image", IMAGE.shape))
    scores = model.add("LOGISTIC", [logits], name="scores;it's")
    boxes = model.add("FlexCombinedNonMaxSuppression", [logits, scores, random(7, 4)])
    flags = suggested(refusal(hone, model.finish(boxes)))
    assert flags == ["--to", "logits", "--to", "scores;it's"]
    assert_close(run(hone, "model.bin", IMAGE, flags=flags)[1], 1 / (1 + np.exp(-LOGITS)))


def test_all_that_is_unsupported_is_listed_at_once(hone):
    nodes = [
        placeholder("x", [1, 4, 4, 2]),
        node("MaxPool", "across", "x", ksize=[1, 1, 1, 2], strides=[1] * 4, padding="VALID"),
        node("Relu", "odd", "x", colour=3),
        node("Cholesky", "solid", "odd"),
    ]
    errors = refusal(hone, graph(nodes))
    assert "along the batch or the channels (node 'across')" in errors and "colour" in errors and "Cholesky" in errors
    model = tflite.Model()
    x = model.add("UNIQUE", [model.input("x", [1, 4])], name="memory")
    errors = refusal(hone, model.finish(model.add("MUL", [x, x], tflite.SIGN_BIT), model.add("SOFTMAX", [x], 1.0, 5)))
    assert "UNIQUE: the operator is not supported (node 'memory')" in errors
    assert "SIGN_BIT" in errors and "SOFTMAX: the attribute number 2" in errors


def one_operator(op, dtype="float32", **details):
    model = tflite.Model()
    x = model.input("x", [4], dtype, **details)
    return model.finish(model.add(op, [x, x], dtype=dtype, **details))


def with_weights(weights):
    return graph([placeholder("x", [4]), weights, node("Mul", "y", "x", "w")])


def calling(*body):
    return graph([placeholder("x", [4]), call("y", "f", "x")], [function("f", ["a"], body, ["a"])])


META_GRAPH = field(1, field(1, "v1") + field(2, field(1, field(1, "Add")))) + field(2, cases.shapes_frozen().content)
REFUSED = {
    "variable": (with_weights(node("VariableV2", "w")), "convert_variables_to_constants_v2"),
    "resource": (with_weights(node("Placeholder", "w", dtype=type_value(20))), "not frozen"),
    "quantized graph": (with_weights(node("QuantizedRelu", "w", "x")), "fully quantized"),
    "too many values": (with_weights(stored_constant("w", "int32", [2], field(7, 1) * 3)), "has 3 values"),
    "huge constant": (with_weights(stored_constant("w", "int32", [2**28], field(7, 1) * 2)), "far too many"),
    "cycle": (with_weights(node("Neg", "w", "w")), "cycle"),
    "missing node": (with_weights(node("Neg", "w", "gone")), "makes the tensor 'gone'"),
    "one name twice": (with_weights(node("Neg", "y", "x")), "two nodes are called 'y'"),
    "recursion": (calling(call("again", "f", "a")), "more than 32 deep"),
    "doubling calls": (calling(call("b", "f", "a"), call("c", "f", "a")), "more than"),
    "shape of TensorFlow 1.0": (graph([placeholder("x", []), node("Neg", "y", "x")], version=21), "x=1x224x224x3"),
    "handle": (one_operator("READ_VARIABLE"), "a variable's handle"),
    "saved_model.pb": (field(1, 1) + field(2, META_GRAPH), "from_saved_model"),
    "checkpoint": (META_GRAPH, "checkpoint (.meta)"),
    "text": (b'node {\n  name: "x"\n}\n', "as_text=False"),
    "h5": (b"\x89HDF\r\n\x1a\n", "from_keras_model"),
}


@pytest.mark.parametrize(("content", "words"), REFUSED.values(), ids=REFUSED)
def test_a_refusal_names_its_cause(hone, content, words):
    assert words in refusal(hone, content)


def test_a_saved_model_and_a_keras_file_are_named(hone):
    hone.write("exported/saved_model.pb", "")
    assert "SavedModel" in hone.run("tasks", "exported", status=2).stderr
    with zipfile.ZipFile(hone.folder / "net.keras", "w") as archive:
        archive.writestr("metadata.json", "{}")
    assert "a Keras file" in hone.run("tasks", "net.keras", status=2).stderr


@pytest.mark.parametrize("case", [cases.residual_frozen, cases.residual_tflite])
def test_a_model_cut_short_is_called_truncated(hone, case):
    whole = case().content
    for size in (9, 100, len(whole) // 2, len(whole) - 2):
        assert "truncated" in refusal(hone, whole[:size])


def test_a_wild_offset_never_crashes(hone):
    whole, generator = one_operator("ADD"), np.random.default_rng(0)
    statuses = set()
    for place in generator.choice(np.flatnonzero(np.frombuffer(whole[: len(whole) // 4 * 4], "<u4")), 24) * 4:
        wild = struct.pack("<I", generator.choice([len(whole), 2**31, 2**32 - 4]))
        statuses.add(hone.run("tasks", write(hone, whole[:place] + wild + whole[place + 4 :]), status=None).returncode)
    assert 2 in statuses and statuses <= {0, 2}
