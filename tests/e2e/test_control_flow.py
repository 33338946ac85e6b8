"""Recurrent layers, loops, branches and functions."""

import itertools
import re

import numpy as np
import onnx
import pytest
from onnx import helper

import stream_cases
from harness import SHARED
from hone import Error
from models import assert_close, body, built, node, port, random, run, save
from stream_cases import sigmoid

STEPS, BATCH, INPUTS, UNITS = 5, 3, 4, 7
STREAMS = stream_cases.STREAMS | stream_cases.MEDIAPIPE


@pytest.mark.parametrize("case", STREAMS.values(), ids=STREAMS)
def test_a_tflite_stream_goes_on_from_call_to_call_until_it_is_reset(hone, case):
    content, calls = case()
    (hone.folder / "model.tflite").write_bytes(content)
    net = built(hone, "model.tflite")
    for _ in range(2):
        for inputs, wanted in calls:
            for got, value in zip(net.run(*inputs), wanted, strict=True):
                assert_close(got, value)
        net.reset()


def cell_step(op, x, h, c, w, r, bias, peepholes, resets_last):
    given, own = (
        np.split(v @ m.T + b, len(w) // UNITS, 1) for v, m, b in zip((x, h), (w, r), np.split(bias, 2), strict=True)
    )
    if op == "RNN":
        return np.tanh(given[0] + own[0]), c
    if op == "GRU":
        update, reset = (sigmoid(given[i] + own[i]) for i in (0, 1))
        kept = reset * own[2] if resets_last else (reset * h) @ r[-UNITS:].T + bias[-UNITS:]
        return (1 - update) * np.tanh(given[2] + kept) + update * h, c
    peep = np.split(peepholes, 3)
    admit, forget = (sigmoid(given[i] + own[i] + peep[i] * c) for i in (0, 2))
    c = forget * c + admit * np.tanh(given[3] + own[3])
    return sigmoid(given[1] + own[1] + peep[1] * c) * np.tanh(c), c


@pytest.mark.parametrize(("op", "resets_last", "layout"), [("RNN", 0, 1), ("GRU", 0, 0), ("GRU", 1, 1), ("LSTM", 0, 0)])
def test_a_layer_runs_both_ways_over_sequences_of_any_length(hone, op, resets_last, layout):
    rows = UNITS * {"RNN": 1, "GRU": 3, "LSTM": 4}[op]
    weights = {"w": random(2, rows, INPUTS), "r": random(2, rows, UNITS) / 2, "b": random(2, 2 * rows)}
    weights["p"] = random(2, 3 * UNITS)
    inputs = ["x", "w", "r", "b", "lengths", "h", "h", "p"][: 8 if op == "LSTM" else 6]
    options = {"linear_before_reset": resets_last} if op == "GRU" else {}
    layer = node(op, inputs, ["y", "last"], direction="bidirectional", hidden_size=UNITS, layout=layout, **options)
    swap = (lambda v: v.swapaxes(0, 1)) if layout else (lambda v: v)
    shapes = [["steps", "batch", INPUTS], [2, "batch", UNITS]]
    x_shape, h_shape = ([s[1], s[0], s[2]] if layout else s for s in shapes)
    ports = [port("x", x_shape), port("lengths", ["batch"], np.int32), port("h", h_shape)]
    model = save(hone.folder / "net.onnx", [layer], ports, [port("y"), port("last")], weights, 14)
    net = built(hone, model, "--shape", f"steps=1..{STEPS}", "--shape", f"batch=1..{BATCH}")

    for steps, batch in ((STEPS, BATCH), (1, 1), (3, 2)):
        x, first, lengths = random(steps, batch, INPUTS), random(2, batch, UNITS), np.int32([steps, 1, 0][:batch])
        x[np.arange(steps)[:, None] >= lengths] = np.nan
        wanted, last = np.zeros((steps, 2, batch, UNITS)), np.zeros_like(first)
        for way, row in np.ndindex(2, batch):
            h = c = first[way, [row]]
            for step in range(lengths[row])[:: -1 if way else 1]:
                h, c = cell_step(op, x[step, [row]], h, c, *(v[way] for v in weights.values()), resets_last)
                wanted[step, way, row] = last[way, row] = h[0]
        y, got = net.run(swap(x), lengths, swap(first))
        assert_close(y, wanted.transpose(2, 0, 1, 3) if layout else wanted)
        assert_close(got, swap(last))
    with pytest.raises(Error, match="length is negative, or more than steps"):
        net.run(swap(x), lengths + 1, swap(first))


def test_a_scan_keeps_one_copy_of_its_weights_and_multiplies_its_input_before_the_loop(hone):
    steps, weights = 200, {"w": random(48, 64) / 7, "r": random(64, 64) / 8}
    nodes = [node("MatMul", ["row", "w"], ["a"]), node("MatMul", ["h", "r"], ["b"]), node("Add", ["a", "b"], ["sum"])]
    step = body([*nodes, node("Tanh", ["sum"], ["next"])], ["h", "row"], ["next", "next"])
    scan = node("Scan", ["first", "x"], ["last", "y"], body=step, num_scan_inputs=1, scan_input_directions=[1])
    ports = [port("first", [1, 64]), port("x", [steps, 1, 48])]
    model = save(hone.folder / "net.onnx", [scan], ports, [port("y")], weights)
    dense = {task["task"].split(",n=")[0] for task in hone.json("tasks", model) if "dense" in task["task"]}
    assert dense == {f"dense:m={steps}", "dense:m=1"}

    h, x = random(1, 64), random(steps, 1, 48)
    wanted = itertools.accumulate(x[::-1], lambda h, row: np.tanh(row @ weights["w"] + h @ weights["r"]), initial=h)
    assert_close(built(hone, model, "--precision", "exact").run(h, x)[0], np.array(list(wanted)[1:]))
    size = int(re.search(r"WEIGHT_BYTES (\d+)", (hone.folder / "out/net.h").read_text())[1])
    assert size < 1.1 * sum(w.nbytes for w in weights.values())


def collatz(hone, most, first_condition="yes"):
    """Keeps each number on the way down to 1, by a branch within a loop."""
    halve = body([node("Div", ["n", "two"], ["half"])], [], ["half"])
    triple = body([node("Mul", ["n", "three"], ["thrice"]), node("Add", ["thrice", "one"], ["more"])], [], ["more"])
    nodes = [node("Mod", ["n", "two"], ["rest"]), node("Equal", ["rest", "one"], ["odd"])]
    nodes += [node("If", ["odd"], ["next"], then_branch=triple, else_branch=halve)]
    nodes += [node("Equal", ["next", "one"], ["done"]), node("Not", ["done"], ["goes_on"])]
    outputs = ["last", "path"][: 2 if most else 1]
    step = body(nodes, ["trip", "condition", "n"], ["goes_on", "next", "next"][: 1 + len(outputs)])
    loop = node("Loop", ["most" if most else "", first_condition, "x"], outputs, body=step)
    constants = {"one": np.int64(1), "two": np.int64(2), "three": np.int64(3), "yes": True, "most": np.int64(most)}
    ports = [port(name, dtype=np.int64) for name in outputs]
    return save(hone.folder / "net.onnx", [loop], [port("x", [], np.int64)], ports, constants)


@pytest.mark.parametrize("board", ["local", "qemu:rpi4", "qemu:rpi3-32"])
def test_a_loop_ends_by_its_condition_or_its_bound(hone, board):
    model = collatz(hone, 9)
    assert run(hone, model, np.int64(6), flags=("--board", board))[1].tolist() == [3, 10, 5, 16, 8, 4, 2, 1]
    assert run(hone, model, np.int64(7), flags=("--board", board))[1].tolist() == [22, 11, 34, 17, 52, 26, 13, 40, 20]


def test_a_loop_without_a_first_condition_obeys_that_of_its_body(hone):
    assert run(hone, collatz(hone, 9, ""), np.int64(8))[1].tolist() == [4, 2, 1]


def test_a_loop_that_never_ends_is_a_timeout(hone):
    np.save(hone.folder / "zero.npy", np.int64(0))
    errors = hone.run("run", collatz(hone, 0), "--input", "zero.npy", "--run-timeout", "1s", status=1).stderr
    assert "timeout" in errors


def test_each_branch_has_its_own_size_and_its_own_checks(hone):
    front = body([node("Slice", ["x", "zero", "two"], ["front"])], [], ["front"])
    seventh = body([node("Gather", ["x", "six"], ["seventh"])], [], ["seventh"])
    branch = node("If", ["c"], ["y"], then_branch=front, else_branch=seventh)
    constants = {"zero": [0], "two": [2], "six": [6]}
    model = save(hone.folder / "net.onnx", [branch], [port("c", [], bool), port("x", ["n"])], [port("y")], constants)
    net, x = built(hone, model, "--shape", "n=1..9"), random(9)
    assert [net.run(True, x[:n])[0].tolist() for n in (1, 5)] == [x[:1].tolist(), x[:2].tolist()]
    assert net.run(False, x)[0] == x[6]
    with pytest.raises(Error, match="the index 6 is outside an axis of n"):
        net.run(False, x[:6])


def with_functions(hone, nodes, *functions):
    model = save(hone.folder / "net.onnx", nodes, [port("x", [9])], [port("y")], {"low": np.float32(-0.1)})
    proto = onnx.load(str(model))
    for name, inputs, inner in functions:
        proto.functions.append(helper.make_function("own", name, inputs, ["y"], inner, proto.opset_import, ["slope"]))
    onnx.save(proto, str(model))
    return model


def test_a_function_takes_each_calls_attributes_and_may_lack_arguments(hone):
    leaky = node("LeakyRelu", ["x"], ["bent"])
    leaky.attribute.append(onnx.AttributeProto(name="alpha", ref_attr_name="slope", type=onnx.AttributeProto.FLOAT))
    calls = [node("f", ["x", "low"], ["a"], domain="own", slope=0.5), node("f", ["x"], ["b"], domain="own")]
    function = ("f", ["x", "floor"], [leaky, node("Clip", ["bent", "floor"], ["y"])])
    model, x = with_functions(hone, [*calls, node("Sub", ["a", "b"], ["y"])], function), random(9)
    assert_close(run(hone, model, x)[0], np.maximum(np.maximum(x, x / 2), -0.1) - np.maximum(x, x / 100))


@pytest.mark.parametrize(("depth", "words"), [(0, "more than 32 deep"), (30, "unfold to far more")])
def test_functions_that_call_without_end_are_refused(hone, depth, words):
    def twice(name):
        return [node(name, ["x"], ["t"], domain="own"), node(name, ["t"], ["y"], domain="own")]

    functions = [(f"f{i}", ["x"], twice(f"f{i + 1}" if depth else "f0")) for i in range(depth or 1)]
    assert words in hone.run("tasks", with_functions(hone, twice("f0"), *functions), status=2).stderr


def test_what_is_unsupported_in_a_body_is_named(hone):
    odd = body([node("Det", ["x"], ["d"])], [], ["d"])
    nodes = [node("If", ["c"], ["y"], "choice", then_branch=odd, else_branch=odd)]
    model = save(hone.folder / "net.onnx", nodes, [port("c", [], bool), port("x", [2, 2])], [port("y")])
    errors = hone.run("tasks", model, status=2).stderr
    assert "within it, Det: the operator is not supported" in errors and "'choice'" in errors


@pytest.mark.skipif(not SHARED.exists(), reason="the model is other people's")
def test_a_trained_lstm_in_integers(hone):
    folder = SHARED / "models/mnist-lstm-int8-tflite"
    [got] = run(hone, folder / "model.tflite", np.load(folder / "input.npy"))
    assert np.abs(got.astype(int) - np.load(folder / "output0.npy")).max() <= 1
