"""From a float model and its samples to a .hone file: the choice, the error that is reported, and bad input."""

import re
import signal

import numpy as np
import pytest

import graphdef
import hone as package
import tflite
from harness import contents, wait_until
from models import body, built, conv, node, port, random, run, save, softmax

PI = ("--target", "rpi4", "--threads", "1")
PI_5 = ("--target", "rpi5", "--threads", "1")
CHANNELS, SIDE = 32, 12
FILTERS = [random(CHANNELS, CHANNELS, 1, 1, seed=seed) / 5 for seed in range(2)]
# As after a trained norm: no one scale suits them all.
CHANNEL_SIZES = np.geomspace(0.02, 20, CHANNELS, dtype=np.float32)[:, None, None]


def images(count, seed=0):
    return random(count, CHANNELS, SIDE, SIDE, seed=seed)


def two_layers(x):
    return conv(np.maximum(conv(x, FILTERS[0]), 0), FILTERS[1])


def save_two_layers(hone, *more, outputs=("y",), **weights):
    """Between the layers, the channels differ a thousandfold in size."""
    nodes = [
        node("Conv", ["x", "first"], ["sums"], "first"),
        node("Relu", ["sums"], ["between"]),
        node("Conv", ["between", "second"], ["y"], "second"),
    ]
    weights |= {"first": FILTERS[0] * CHANNEL_SIZES[:, None], "second": FILTERS[1] / CHANNEL_SIZES}
    ports = [port(name) if isinstance(name, str) else name for name in outputs]
    np.save(hone.folder / "samples.npy", images(24))
    return save(hone.folder / "net.onnx", [*nodes, *more], [port("x", [1, CHANNELS, SIDE, SIDE])], ports, weights)


def quantize(hone, model, *flags, samples="samples.npy"):
    return hone.json("quantize", model, "--samples", samples, "-o", "net.hone", *flags)[0]


def precisions(summary):
    return [layer["precision"] for layer in summary["layers"]]


def error_of(got, wanted):
    """As docs/precision.md defines it, for samples along the first axis."""
    return np.sqrt(np.mean((got - wanted) ** 2) / np.mean(wanted.var(0)))


def results(net, samples):
    return np.concatenate([net.run(sample[None])[0] for sample in samples])


def test_the_error_that_it_reports_is_what_a_library_has_on_new_inputs_and_on_any_target(hone):
    summary = quantize(hone, save_two_layers(hone), *PI)
    assert precisions(summary) == ["i8", "i8"] and summary["seconds"] < summary["float_seconds"]
    assert (summary["calibration_samples"], summary["held_out_samples"]) == (18, 6)

    (hone.folder / "net.onnx").unlink()
    new = images(24, seed=1)
    got = results(built(hone, "net.hone", "--target", "native"), new)
    assert summary["error"] < 0.025
    assert error_of(got, two_layers(new)) == pytest.approx(summary["error"], rel=0.2)
    np.testing.assert_array_equal(run(hone, "net.hone", new[:1], flags=["--board", "qemu:rpi4"])[0], got[:1])


def test_weights_make_up_for_each_others_errors_where_inputs_move_together(hone):
    """The inputs are whole levels, so all the error is the weights'."""
    w = random(256, 64)
    model = save(
        hone.folder / "net.onnx", [node("MatMul", ["x", "w"], ["y"])], [port("x", [1, 32, 256])], [port("y")], {"w": w}
    )
    samples = np.float32(np.random.default_rng(0).integers(0, 256, (48, 32, 16))).repeat(16, axis=2)
    np.save(hone.folder / "samples.npy", samples[:40])
    assert precisions(quantize(hone, model, *PI_5)) == ["i8"]

    new, steps = samples[40:], np.abs(w).max(0) / 127
    got = results(built(hone, "net.hone", "--target", "native"), new)
    assert error_of(got, new @ w) < 0.7 * error_of(new @ (np.rint(w / steps) * steps), new @ w)


def test_one_huge_sample_does_not_hide_the_error_of_the_others(hone):
    model, samples = save_two_layers(hone), images(24)
    samples[0] *= 30
    np.save(hone.folder / "samples.npy", samples)
    summary = quantize(hone, model, *PI, "--max-error", 1)
    got, wanted = results(built(hone, "net.hone", "--target", "native"), samples[3::4]), two_layers(samples[3::4])
    assert summary["error"] == pytest.approx(np.linalg.norm(got - wanted) / np.linalg.norm(wanted), rel=0.01)


def test_a_bound_that_nothing_meets_names_the_least_that_would(hone):
    model = save_two_layers(hone)
    words = ["quantize", model, "--samples", "samples.npy", "-o", "net.hone", *PI, "--max-error"]
    message = hone.run(*words, "1e-6", status=1).stderr
    assert "nothing faster" in message and not (hone.folder / "net.hone").exists()
    least = re.search(r"the least bound that would is --max-error (\S+),", message)[1]
    assert 0 < hone.json(*words, least)[0]["error"] <= float(least)


def test_scores_beside_boxes_count_by_themselves_and_keep_their_layer_wide(hone):
    """The scores are a small difference of large sums, so 8 bits spoil them, and leave the 2-norm as it was."""
    twins = np.concatenate([FILTERS[0], FILTERS[0] + FILTERS[1] / 300])
    weights = {
        "twins": twins,
        "difference": np.concatenate([np.eye(CHANNELS), -np.eye(CHANNELS)], 1, dtype=np.float32)[..., None, None] * 300,
        "place": FILTERS[1][:4] * 100,
    }
    nodes = [
        node("Conv", ["y", "place"], ["boxes"], "boxes"),
        node("Conv", ["x", "twins"], ["pairs"], "twins"),
        node("Conv", ["pairs", "difference"], ["logits"], "scores"),
        node("Sigmoid", ["logits"], ["scores"]),
        node("Concat", ["boxes", "scores"], ["found"], axis=1),
    ]
    summary = quantize(hone, save_two_layers(hone, *nodes, outputs=["found"], **weights), *PI_5)
    assert [output["part"] for output in summary["outputs"]] == ["axis 1: 0..3", "axis 1: 4..35"]
    layers = {layer["node"]: layer for layer in summary["layers"]}
    assert layers["first"]["precision"] == "i8"
    assert layers["scores"]["precision"] != "i8" and "too much error" in layers["scores"]["reason"]

    new = images(8, seed=1)
    got = results(built(hone, "net.hone", "--target", "native"), new)
    assert error_of(got[:, 4:], 1 / (1 + np.exp(conv(new, FILTERS[1])))) < summary["max_error"]


def test_an_answer_that_the_model_picks_is_judged_by_the_scores_behind_it(hone):
    nodes = [
        node("ReduceMean", ["y"], ["pooled"], axes=[2, 3], keepdims=0),
        node("Softmax", ["pooled"], ["chances"]),
        node("ArgMax", ["chances"], ["answer"], axis=1),
    ]
    model = save_two_layers(hone, *nodes, outputs=[port("answer", dtype=np.int64)])
    samples = images(40) / 4 + random(40, CHANNELS, 1, 1)
    np.save(hone.folder / "samples.npy", samples)
    (output,) = quantize(hone, model, *PI)["outputs"]
    assert (output["name"], output["part"], output["answers"]) == ("answer", "picked from chances", 10)

    held_out = samples[3::4]
    got = results(built(hone, "net.hone", "--target", "native"), held_out)[:, 0]
    assert output["answers_changed"] == np.sum(got != softmax(two_layers(held_out).mean((2, 3))).argmax(1))


def lite_model():
    model = tflite.Model()
    x, bias = model.input("x", [1, SIDE, SIDE, CHANNELS]), np.zeros(CHANNELS, np.float32)
    for filters, activation in zip(FILTERS, (tflite.RELU, np.int8(0)), strict=True):
        x = model.add("CONV_2D", [x, filters.reshape(CHANNELS, 1, 1, -1), bias], tflite.SAME, 1, 1, activation)
    return model.finish(x)


def frozen_model():
    layer = {"strides": [1] * 4, "padding": "SAME"}
    return graphdef.graph(
        [
            graphdef.placeholder("x", [1, SIDE, SIDE, CHANNELS]),
            *[graphdef.constant(f"w{i}", np.ascontiguousarray(filters.T)) for i, filters in enumerate(FILTERS)],
            graphdef.node("Conv2D", "sums", "x", "w0", **layer),
            graphdef.node("Relu", "between", "sums"),
            graphdef.node("Conv2D", "y", "between", "w1", **layer),
        ]
    )


@pytest.mark.parametrize("content", [lite_model, frozen_model])
def test_the_other_formats_are_quantized_too(hone, content):
    (hone.folder / "model.bin").write_bytes(content())
    np.save(hone.folder / "samples.npy", images(16).transpose(0, 2, 3, 1))
    assert precisions(quantize(hone, "model.bin", *PI)) == ["i8", "i8"]
    new = images(8, seed=1)
    got = results(built(hone, "net.hone", "--target", "native"), new.transpose(0, 2, 3, 1))
    assert error_of(got.transpose(0, 3, 1, 2), two_layers(new)) < 0.03


WIDTH = 128
MATRICES = {name: random(WIDTH, WIDTH, seed=seed) / 12 for seed, name in enumerate("uvw")}


def test_several_inputs_of_sizes_that_vary_come_from_python(inside):
    nodes = [node("MatMul", ["a", "u"], ["p"]), node("MatMul", ["b", "v"], ["q"]), node("Add", ["p", "q"], ["y"])]
    inputs = [port(name, [1, "length", WIDTH]) for name in "ab"]
    model = save(inside.folder / "net.onnx", nodes, inputs, [port("y")], MATRICES)
    samples = ({"b": random(1, n, WIDTH), "a": random(1, n, WIDTH, seed=1)} for n in range(20, 40))
    summary = package.quantize(model, "net.hone", samples=samples, target="rpi5", threads=1, quiet=True)
    assert all(precision.startswith("i8") for precision in precisions(summary))

    net = built(inside, "net.hone", "--target", "native")
    for length in (20, 39):
        a, b = random(1, length, WIDTH, seed=2), random(1, length, WIDTH, seed=3)
        assert error_of(net.run(a, b)[0][0], (a @ MATRICES["u"] + b @ MATRICES["v"])[0]) < 0.03


def test_a_state_is_carried_from_sample_to_sample_and_a_loop_is_quantized_inside(hone):
    trip = body(
        [node("MatMul", ["h", "w"], ["sums"], "looped"), node("Tanh", ["sums"], ["next"])],
        ["i", "go", "h"],
        ["go", "next"],
    )
    nodes = [
        node("MatMul", ["x", "u"], ["p"], "outer"),
        node("Add", ["p", "memory"], ["start"]),
        node("Loop", ["trips", "", "start"], ["remembered"], body=trip),
        node("Neg", ["remembered"], ["y"]),
    ]
    inputs = [port(name, [1, 16, WIDTH]) for name in ("x", "memory")]
    weights = MATRICES | {"trips": np.int64(6)}
    model = save(hone.folder / "net.onnx", nodes, inputs, [port("y"), port("remembered")], weights)
    np.save(hone.folder / "samples.npy", random(24, 16, WIDTH))
    summary = quantize(hone, model, "--state", "remembered=memory", *PI_5)
    assert summary["layers"][1]["node"] == "looped" and summary["layers"][1]["precision"] == "i8_rows"

    net, memory = built(hone, "net.hone", "--target", "native"), 0
    for x in random(4, 1, 16, WIDTH, seed=1):
        memory = x @ MATRICES["u"] + memory
        for _ in range(6):
            memory = np.tanh(memory @ MATRICES["w"])
        assert error_of(-net.run(x)[0][0], memory[0]) < 0.08


def test_the_users_metric_is_the_bound(inside):
    model, checks, scores = save_two_layers(inside), images(4, seed=1), []

    def closeness(net):
        scores.append(1 - error_of(results(net, checks), two_layers(checks)))
        return scores[-1]

    flags = {"samples": images(16), "target": "rpi4", "threads": 1, "metric": closeness, "quiet": True}
    summary = package.quantize(model, "net.hone", max_drop=0.05, **flags)
    assert scores[0] == pytest.approx(1) and summary["float_metric"] == pytest.approx(scores[0])
    assert summary["drop"] == pytest.approx(1 - closeness(built(inside, "net.hone", "--target", "native")), abs=1e-5)
    with pytest.raises(package.Error, match="the least bound that would is --max-drop"):
        package.quantize(model, "other.hone", max_drop=1e-6, **flags)


def test_times_from_a_board_go_to_the_log(hone):
    """Whether integers win depends on this machine."""
    words = ["--samples", "samples.npy", "-o", "net.hone", "--threads", "1", "--time", "2s", "--log", "times.jsonl"]
    result = hone.run("quantize", save_two_layers(hone), *words, status=None)
    assert "measured on" in result.stdout if result.returncode == 0 else "faster than the float" in result.stderr
    tasks = {trial["task"] for trial in hone.trials("times.jsonl")}
    assert {"type=i" in task for task in tasks if task.startswith("conv2d")} == {False, True}


@pytest.mark.parametrize(
    ("samples", "cause"),
    [
        (images(16).transpose(0, 2, 3, 1), "the model wants channels first"),
        ((images(16) * 40).astype(np.uint8), "has the type u8"),
        (images(3), "too few samples: 3"),
        (images(1).repeat(16, 0), "all alike"),
        (np.concatenate([images(15), images(1) * np.nan]), "sample 15: its element 0 is NaN"),
    ],
)
def test_bad_samples_are_named(hone, samples, cause):
    model = save_two_layers(hone)
    np.save(hone.folder / "bad.npy", samples)
    assert cause in hone.run("quantize", model, "--samples", "bad.npy", "-o", "net.hone", status=2).stderr


def test_an_interrupted_run_leaves_the_folder_as_it_was(hone):
    model = save_two_layers(hone)
    before = contents(hone.folder)
    words = ["--samples", "samples.npy", "-o", "net.hone", *PI, "--ask-metric", "--max-drop", "1"]
    process = hone.start("quantize", model, *words, stdin=-1)
    assert "libnet.so" in process.stdout.readline()
    process.send_signal(signal.SIGINT)
    wait_until(lambda: process.poll() is not None)
    hone.finish(process, 130)
    assert contents(hone.folder) == before
