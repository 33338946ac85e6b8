"""What 'hone run' checks and shows, and what the report says of a log."""

import html
import json
import re

import numpy as np
import pytest

from harness import QUICK, SMALL, on_terminal
from models import node, port, save

X = np.array([[0, 1, -2, 4]], np.float32)
RIGHT = {"half": X / 2, "root": np.array([[0, 1, np.nan, 2]], np.float32)}


def expect(hone, *flags, status, **arrays):
    nodes = [node("Mul", ["x", "factor"], ["half"]), node("Sqrt", ["x"], ["root"])]
    model = save(hone.folder / "net.onnx", nodes, [port("x", X.shape)], map(port, RIGHT), {"factor": np.float32(0.5)})
    for name, array in {"x": X, **RIGHT, **arrays}.items():
        np.save(hone.folder / name, array)
    return hone.run("run", model, "--input", "x.npy", *flags, *QUICK, status=status)


def test_outputs_are_matched_by_name_or_in_order(hone):
    printed = expect(hone, "--expect", "root.npy", "--expect", "half=half.npy", status=0, half=(X / 2).astype(">f8"))
    assert "'root' agrees: relative error 0" in printed.stdout and "'half' agrees" in printed.stdout


def test_an_error_is_printed_and_held_to_the_tolerance(hone):
    failed = expect(hone, "--expect", "half.npy", "--json", status=1, half=X / 2 * 1.001)
    [verdict] = json.loads(failed.stdout)[0]["expected"]
    assert not verdict["agrees"] and verdict["error"] == pytest.approx(1e-3, rel=0.01)
    assert "'half' has a relative error of 0.001, beyond the tolerance of 0.0001" in failed.stderr
    assert (hone.folder / "output0.npy").exists()
    expect(hone, "--expect", "half.npy", "--tolerance", "2e-3", status=0, half=X / 2 * 1.001)


@pytest.mark.parametrize(
    ("flags", "arrays", "status", "words"),
    [
        (["root=root.npy"], {"root": np.sqrt(abs(X))}, 1, "nan, and the file's is 1.41"),
        (["half.npy"], {"half": X * np.nan}, 1, "the file's is nan"),
        (["half.npy"], {"half": X * 0}, 1, "relative error of 2.3"),
        (["half.npy"], {"half": X.T / 2}, 1, "its shape is 1x4, and the file's is 4x1"),
        (["other=half.npy"], {}, 2, "the outputs are 'half', 'root'"),
        (["half=half.npy", "half=half.npy"], {}, 2, "given twice"),
        (["half.npy"] * 3, {}, 2, "has only 2 outputs"),
        (["absent.npy"], {}, 2, "absent.npy"),
    ],
)
def test_what_cannot_agree_is_named(hone, flags, arrays, status, words):
    assert words in expect(hone, *(f"--expect={flag}" for flag in flags), status=status, **arrays).stderr


def test_a_quantized_output_is_expected_as_levels_or_as_real_values(hone):
    constants = {"scale": np.float32(0.5), "zero": np.uint8(10)}
    nodes = [node("QuantizeLinear", ["x", "scale", "zero"], ["y"])]
    model = save(hone.folder / "net.onnx", nodes, [port("x", X.shape)], [port("y", dtype=np.uint8)], constants)
    np.save(hone.folder / "x", X)
    for wanted, status in ((X, 0), ((2 * X + 10).astype(np.uint8), 0), ((2 * X + 11).astype(np.uint8), 1)):
        np.save(hone.folder / "y", wanted)
        printed = hone.run("run", model, "--input", "x.npy", "--expect", "y.npy", status=status).stdout
        assert f"largest difference {status} in levels" in printed
    assert "needs the --input" in hone.run("run", model, "--expect", "y.npy", status=2).stderr


def classifier(hone, path, width):
    name = ";".join(["sequential/block_1/conv2d/BiasAdd/ReadVariableOp/é"] * 5)
    nodes = [node("MatMul", ["x", "w1"], ["a"], name), node("Relu", ["a"], ["b"])]
    nodes += [node("MatMul", ["b", "w2"], ["c"]), node("Softmax", ["c"], ["y"])]
    weights = {"w1": np.full((64, width), 0.01, np.float32), "w2": np.full((width, 100), 0.01, np.float32)}
    (hone.folder / path).parent.mkdir(exist_ok=True)
    save(hone.folder / path, nodes, [port("x", [128, 64])], [port("y")], weights)
    return path


@pytest.mark.parametrize("columns", [None, 72])
def test_a_profile_puts_the_slowest_first_adds_up_kinds_and_fits(hone, columns):
    words = ("run", classifier(hone, "net.onnx", 512), "--profile", "--threads", "1")
    printed = on_terminal(hone, columns, *words) if columns else hone.run(*words).stdout
    assert max(map(len, printed.splitlines())) <= (columns or 120)
    layers, kinds, rest = (table.splitlines() for table in printed.split("\n\n"))
    for table in (layers, kinds):
        shares = [float(re.search(r"([\d.]+)%", row)[1]) for row in table[1:]]
        assert shares == sorted(shares, reverse=True) and sum(shares) == pytest.approx(100, abs=0.3)
    assert len(layers) == 4 and sum("Softmax" in row for row in layers) == 1 and "the peak is" in rest[0]
    assert any(re.fullmatch(r"dense .*% +[\d.]+ +\d+% +2 layers", row) for row in kinds)


def test_a_softmax_of_several_kernels_is_one_row(hone):
    nodes = [node("DequantizeLinear", ["x", "scale"], ["real"]), node("Softmax", ["real"], ["odds"])]
    nodes += [node("QuantizeLinear", ["odds", "scale"], ["y"])]
    ports = [port("x", [1, 1000], np.uint8)], [port("y", dtype=np.uint8)]
    model = save(hone.folder / "net.onnx", nodes, *ports, {"scale": np.float32(0.01)})
    layers = hone.run("run", model, "--profile", *QUICK).stdout.split("\n\n")[0]
    assert layers.count("Softmax") == 1


def test_the_summary_of_a_search_fits_and_counts_one_trial(hone):
    task = "conv2d:c=8,h=6,w=6,o=8,kh=3,kw=1,stride=2,pad_h=1,bias=1,residual=1,act=hard_swish"
    hone.run("enroll", "pi", "-o", "pi")  # the first command names the folder of the keys, which is long here
    result = hone.run("tune", task, "--trials", "1", *QUICK)
    assert max(map(len, (result.stdout + result.stderr).splitlines())) <= 100
    assert hone.trials()[0]["task"] in result.stdout and "1 trials" not in result.stderr


def report(hone):
    page = (hone.folder / hone.run("report").stdout.strip()).read_text()
    return page, html.unescape(re.sub(r"<style>.*</style>|<[^>]*>", "", page, flags=re.S))


def test_one_trial_gets_no_chart_and_no_plural(hone):
    hone.run("tune", SMALL, "--trials", "1", *QUICK)
    page, text = report(hone)
    assert "<svg" not in page and "1 trial" in text and not re.search(r"\b1 (trial|task|board|thread)s", text)


@pytest.mark.parametrize("trials", [1, 4])
def test_two_models_of_one_name_are_shown_apart(hone, trials):
    for folder, width in (("a", 24), ("b", 40)):
        hone.run("tune", classifier(hone, f"{folder}/model.onnx", width), "--trials", trials, *QUICK)
    hone.run("tune", SMALL, "--trials", "1", *QUICK)
    section = re.search("<h2 id=models>(.*?)<h2", report(hone)[0], re.S)[1]
    parts = {part.split(" on ")[0]: part for part in section.split("<h3>")[1:]}
    assert set(parts) == {"<code>a/model.onnx</code>", "<code>b/model.onnx</code>", "Other tasks"}
    for name, task in zip(sorted(parts), ("n=24,", "n=40,", SMALL), strict=True):
        assert [other for other, part in parts.items() if task in part] == [name]


def test_the_time_spent_is_that_of_the_runs(hone):
    hone.run("tune", SMALL, "--trials", "1", *QUICK)
    [trial] = hone.trials()
    assert trial["started"] + trial["elapsed"] == pytest.approx(trial["time"], abs=2)
    runs = [(1000, 30), (1010, 30), (1100, 8.4)]  # the first two side by side
    lines = [trial | {"started": started, "elapsed": elapsed} for started, elapsed in runs]
    older = {key: value for key, value in trial.items() if key not in ("started", "elapsed")}
    lines += [older | {"time": time} for time in (2000, 2004, 2200, 2203)]
    hone.write("hone.jsonl", "".join(json.dumps(line) + "\n" for line in lines))
    assert "55 s time spent" in report(hone)[1]
