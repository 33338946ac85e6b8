"""A .hone file as a model: its defaults, the weights that it leaves out, damage to it, and its report."""

import json
import struct

import numpy as np
import pytest

import hone_file
from harness import ROOT
from models import node, port, random, run, save

W, V = random(24, 16), random(24, 16, seed=1)
STEP = 1 / 32
PROFILE = (ROOT / "tests/released/custom.profile").read_text()
MARKUP = "</code></svg><script>alert(1)</script>\x1b[2J\"'"


def two_layers(hone, **members):
    """y = a W' + b V', with W as integers alone. The inputs share their rows, and each has a batch of its own."""
    nodes = [
        node("MatMul", ["a", "w"], ["p"], "first"),
        node("MatMul", ["b", "v"], ["q"], "second"),
        node("Add", ["p", "q"], ["y"]),
    ]
    inputs = [port("a", ["batch", "rows", 16]), port("b", ["others", "rows", 16])]
    model = save(hone.folder / "net.onnx", nodes, inputs, [port("y")], {"w": W.T, "v": V.T})
    usual = {
        "shapes": ["a=1x3x16", "b=1x3x16"],
        "layers": [hone_file.layer("first", "i8", W, hone_file.grid(16, STEP))],
        "roundings": [{"value": "a", "axis": 2, "grid": hone_file.grid(16, STEP)}],
    }
    manifest = hone_file.manifest(hone_file.part("net.onnx", model.read_bytes(), [W.T]), **usual | members)
    model.unlink()
    return manifest


def write(hone, manifest, name="net.hone", **options):
    (hone.folder / name).write_bytes(hone_file.pack(manifest, **options))
    return name


def rows_of_layers(hone, model, *flags):
    """Of the integer layer, and of the float one."""
    tasks = [task["task"] for task in hone.json("tasks", model, *flags) if task["task"].startswith("dense:")]
    return [task.split(",")[0].removeprefix("dense:m=") for task in sorted(tasks, key=lambda t: "type=i8" not in t)]


def test_it_runs_with_its_integers_under_any_name_and_at_the_sizes_of_its_inputs(hone):
    manifest = two_layers(hone)
    layer = manifest["layers"][0]
    a, b = random(1, 5, 16), random(1, 5, 16, seed=1)
    wanted = np.clip(np.rint(a / STEP), -128, 127) @ layer["weights"].T * layer["scales"] + b @ V.T
    (got,) = run(hone, write(hone, manifest, "model.bin"), a, b)
    np.testing.assert_allclose(got, wanted, atol=1e-4)


@pytest.mark.parametrize(
    ("stored", "flags", "rows"),
    [
        (["a=2x3x16", "b=1x3x16"], [], ["6", "3"]),
        (["2x3x16", "1x3x16"], ["b=2x3x16"], ["6", "6"]),
        (["a=2x3x16", "b=1x3x16"], ["rows=5"], ["10", "5"]),
        (["a=2x3x16", "b=2x3x16"], ["a=1x5x16"], ["5", "10"]),
        (["rows=3", "batch=2"], ["rows=4"], ["8", "4"]),
        (["rows=1..9", "others=2"], ["a=1x4x16"], ["4", "8"]),
    ],
)
def test_a_shape_overrides_only_what_it_names(hone, stored, flags, rows):
    model = write(hone, two_layers(hone, shapes=stored))
    assert rows_of_layers(hone, model, *(f"--shape={flag}" for flag in flags)) == rows


def test_its_cuts_are_defaults(hone):
    model = write(hone, two_layers(hone, to=["p"]))
    assert rows_of_layers(hone, model) == ["3"]
    assert rows_of_layers(hone, model, "--to", "y") == ["3", "3"]


def test_it_builds_for_its_target_unless_told_otherwise(hone):
    def built_for(model, *flags):
        return hone.run("build", model, "-o", "out", *flags).stderr.split(" in out, for ")[1].split(";")[0]

    model = write(hone, two_layers(hone, to=["p"]))
    trial = {"v": 1, "id": "a", "target": "rpi5", "threads": 2, "template": "t", "config": {}, "status": "crashed"}
    hone.write("hone.jsonl", "".join(json.dumps(trial | {"task": t["task"]}) + "\n" for t in hone.json("tasks", model)))
    assert built_for(model) == "rpi4 with 3 threads"
    assert built_for(model, "--target", "rpi5") == "rpi5 with 2 threads"

    write(hone, two_layers(hone, to=["p"], target="custom.profile", profile=PROFILE))
    assert built_for(model, "--threads", "1") == "office-pc with 1 thread"
    write(hone, two_layers(hone, target="rpi9"))
    assert "target rpi9, which this hone lacks" in hone.run("build", model, "-o", "out", status=2).stderr


@pytest.mark.parametrize("op", ["Mul", "Neg", "Clip"])
def test_weights_that_were_left_out_are_never_used(hone, op):
    """As they are, folded, or only looked at while importing."""
    readers = {
        "Mul": [node("Mul", ["x", "w"], ["z"], "reader")],
        "Neg": [node("Neg", ["w"], ["n"]), node("Mul", ["x", "n"], ["z"], "reader")],
        "Clip": [node("ReduceMax", ["w"], ["top"], keepdims=0), node("Clip", ["x", "", "top"], ["z"], "reader")],
    }
    nodes = [node("Gemm", ["x", "w"], ["y"], "layer", transB=1), *readers[op]]
    path = save(hone.folder / "net.onnx", nodes, [port("x", [1, 16])], [port("y"), port("z")], {"w": W})
    stored = hone_file.part("net.onnx", path.read_bytes(), [W])
    model = write(hone, hone_file.manifest(stored, to=["y"], layers=[hone_file.layer("layer", "w8", W)]))
    assert "type=w8" in hone.run("tasks", model).stdout
    assert "needs float weights" in hone.run("tasks", model, "--to", "z", status=2).stderr


def test_damage_is_named(hone):
    good = hone_file.pack(two_layers(hone))
    cases = [
        (good[:20], "truncated: it has only 20 bytes"),
        (good[:-1], f"truncated: it has {len(good) - 1} of its {len(good)} bytes"),
        (good + b"\0", f"damaged: it has {len(good) + 1} bytes"),
        (good[:-70] + bytes([good[-70] ^ 1]) + good[-69:], "its checksum is wrong"),
        (good.replace(b"\r\n", b"\n"), "a copy in text mode"),
        (good[:8] + struct.pack("<I", 2) + good[12:], "format version 2, and this hone reads up to version 1"),
    ]
    for content, cause in cases:
        (hone.folder / "bad.hone").write_bytes(content)
        for command in ("tasks", "report"):
            assert cause in hone.run(command, "bad.hone", status=2).stderr


@pytest.mark.parametrize(
    ("place", "value", "cause"),
    [
        ("layers 0 precision", "w4", "bad.hone: the layer 'first': its precision 'w4' is unknown to this hone"),
        ("layers 0 precision", "i16", "its precision is i16, but its x has levels of i8"),
        ("layers 0 columns", 25, "the layer 'first': 'weights': it has 384 bytes, and should have 400"),
        ("layers 0 weights", np.full(384, -128, np.int8), "'weights' holds -128"),
        ("layers 0 weights", [1 << 40, 384], "beyond the end of the file"),
        ("layers 0 scales", np.zeros(24, np.float32), "'scales' holds 0, and each must be positive"),
        ("layers 0 bias", np.full(24, np.inf, np.float32), "'bias' holds inf, which is not finite"),
        ("layers 0 x", hone_file.grid(15, STEP), "the layer 'first' is not as it was"),
        ("layers 0 node", "third", "the node 'first' needs float weights"),
        ("layers", [], "it leaves out more weights than its layers have"),
        ("roundings 0 axis", -1, "the value 'a': 'axis' must be a whole number from 0 to"),
        ("roundings 0 grid", hone_file.grid(16, -1), "'scales' holds -1"),
        ("model holes 0 size", 1 << 20, "a hole: 'size' must be a whole number from 1 to"),
        ("threads", 0, "'threads' must be a whole number from 1 to"),
        ("shapes", ["a=oops"], "damaged: --shape needs"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_inconsistent_file_is_refused(hone, place, value, cause):
    manifest = owner = two_layers(hone)
    *path, key = (int(word) if word.isdigit() else word for word in place.split())
    for step in path:
        owner = owner[step]
    owner[key] = value
    assert cause in hone.run("tasks", write(hone, manifest, "bad.hone"), status=2).stderr


def report(hone, summary, *logs):
    hone.run("report", write(hone, two_layers(hone, summary=summary)), *logs)
    return (hone.folder / "report.html").read_text()


def test_the_report_draws_error_against_time(hone):
    page = report(hone, hone_file.SUMMARY)
    assert "<title>3 ms (3.00x), with a measured error of 0.08</title>" in page
    assert "<title>5 ms (1.80x), with a predicted error of 0.03</title>" in page
    assert all(text in page for text in ("1 of 25", "axis 1: 0..3", "no faster in 8 bits", "<code>head</code>"))
    assert "<code>narrow</code>" not in page
    assert "Default against tuned" not in page

    beside_a_log = report(hone, hone_file.SUMMARY, ROOT / "tests/released/0.1.0/hone.jsonl")
    assert "Error against time" in beside_a_log
    assert "Default against tuned" in beside_a_log


def test_the_report_trusts_no_summary(hone):
    def with_leaves(value, leaf):
        if isinstance(value, dict):
            return {key: with_leaves(item, leaf) for key, item in value.items()}
        return [with_leaves(item, leaf) for item in value] if isinstance(value, list) else leaf

    leaves = [with_leaves(hone_file.SUMMARY, leaf) for leaf in (MARKUP, None, 0, -1, 1e308)]
    for summary in (*leaves, [], {"curve": 1, "layers": [[]], "outputs": {}}):
        page = report(hone, summary)
        assert "Quantized" in page
        assert not any(text in page for text in ("<script", "\x1b", "nan", ">inf"))


def test_a_build_says_what_narrower_types_would_gain(hone):
    def says(model, *flags):
        notes = hone.run("build", model, "-o", "out", "--target", "rpi5", *flags).stderr
        return ["'hone quantize' would" in notes, "--precision half" in notes]

    nodes, weights = [node("MatMul", ["x", "w"], ["y"], "layer")], random(128, 128)
    path = save(hone.folder / "net.onnx", nodes, [port("x", [64, 128])], [port("y")], {"w": weights})
    assert says(path) == [True, True]
    assert says(path, "--precision", "half") == [True, False]
    assert says(path, "--precision", "exact") == [False, False]
    assert says("dense:m=64,n=128,k=128") == [False, False]
    assert says(write(hone, hone_file.manifest(hone_file.part("net.onnx", path.read_bytes())))) == [False, False]
