"""Indices out of range and integers divided by zero fail the run, and nothing else does."""

import numpy as np
import pytest

import graphdef
import tflite
from harness import QUICK
from hone import Error
from models import body, built, node, port, random, run, save

TABLE = random(10, 4)
OUTSIDE = "an index is outside an axis of 10"
BY_ZERO = "an integer is divided by zero"


def i64(values):
    return np.array(values, np.int64)


def with_rows(rows):
    return np.where(np.isin(np.arange(10), rows)[:, None], np.float32(7), TABLE)


def reversed_up_to(lengths):
    return np.stack([np.r_[TABLE[:n, i][::-1], TABLE[n:, i]] for i, n in enumerate(lengths)], 1)


NUMBERS, SEVENS = i64([7, -7]), np.full((2, 4), 7, np.float32)
ROWS = i64([[9] * 4, [-10] * 4])
# An operator, its operands with None for the one that is fed, a good one with its result, bad ones, and the reason.
CASES = [
    ("Gather", [TABLE, None], i64([9, -10]), TABLE[[9, 0]], [[0, 10], [-11, 0], [2**32, 0], [-(2**63), 0]], OUTSIDE),
    ("Gather", [TABLE, None], np.int32(-1), TABLE[9], [50000], OUTSIDE),
    ("GatherElements", [TABLE, None], ROWS, TABLE[[9, 0]], [ROWS + 1, ROWS - 1, ROWS + 2**32], OUTSIDE),
    ("GatherND", [TABLE, None], i64([[9, -1]]), TABLE[9, 3:], [[[0, 4]], [[10, 0]]], "an index is outside"),
    ("ScatterElements", [TABLE, None, SEVENS], ROWS, with_rows([0, 9]), [ROWS + 1, ROWS - 1], OUTSIDE),
    ("ScatterND", [TABLE, None, SEVENS], i64([[2], [-1]]), with_rows([2, 9]), [[[2], [10]]], OUTSIDE),
    ("TensorScatter", [TABLE[None], SEVENS[None], None], i64([8]), with_rows([8, 9])[None], [[9], [-1]], OUTSIDE),
    (
        "ReverseSequence",
        [TABLE, None],
        i64([0, 10, 3, 1]),
        reversed_up_to([0, 10, 3, 1]),
        [[0, 11, 3, 1], [-1, 0, 0, 0]],
        "a sequence's length is negative, or more than 10",
    ),
    ("Div", [NUMBERS, None], i64([2, -1]), [3, 7], [[1, 0]], BY_ZERO),
    ("Div", [np.uint8([9, 200]), None], np.uint8(4), [2, 50], [0], BY_ZERO),
    ("Mod", [NUMBERS, None], i64([4, 4]), [3, 1], [[0, 1]], BY_ZERO),
    ("Pow", [None, i64([-1, 5])], i64([-1, 0]), [-1, 0], [[0, 1]], "the integer 0 is raised to a negative power"),
]


def model_of(hone, op, operands, fed=None):
    weights = {f"w{i}": value for i, value in enumerate(operands) if value is not None}
    names = ["x" if value is None else f"w{i}" for i, value in enumerate(operands)]
    inputs = [] if fed is None else [port("x", fed.shape, fed.dtype)]
    outputs = [port("y", dtype=weights.get("w0", fed).dtype)]
    return save(hone.folder / "net.onnx", [node(op, names, ["y"], "culprit")], inputs, outputs, weights)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_a_bad_operand_fails_the_run_and_a_bad_constant_is_refused(hone, case):
    op, operands, good, wanted, bad, reason = case
    net = built(hone, model_of(hone, op, operands, good))
    for value in bad:
        with pytest.raises(Error, match=f"{reason}.*node 'culprit'"):
            net.run(np.array(value, good.dtype))
        np.testing.assert_array_equal(net.run(good)[0], wanted)

    constants = [np.array(bad[0], good.dtype) if value is None else value for value in operands]
    refusal = hone.run("tasks", model_of(hone, op, constants), status=2).stderr
    assert reason.removeprefix("an index") in refusal and "culprit" in refusal


@pytest.mark.parametrize("board", ["local", "qemu:rpi4-32"])
def test_hone_run_says_why(hone, board):
    model = model_of(hone, "Gather", [TABLE, None], i64([0]))
    np.save(hone.folder / "x.npy", i64([2**32]))
    errors = hone.run("run", model, "--input", "x.npy", "--board", board, status=1).stderr
    assert f"{OUTSIDE} (node 'culprit')" in errors
    assert (run(hone, model, i64([3]), flags=["--board", board])[0] == TABLE[3]).all()


def test_inputs_that_hone_makes_up_fail_no_check(hone):
    nodes = [
        node("Div", ["x", "x"], ["ones"]),
        node("Gather", ["row", "ones"], ["rows"]),
        node("MatMul", ["rows", "w"], ["y"]),
    ]
    weights = {"row": TABLE[:1], "w": TABLE.T}
    model = save(hone.folder / "net.onnx", nodes, [port("x", [64], np.int64)], [port("y")], weights)
    assert "seeded random values" in hone.run("run", model).stderr
    assert "failed a check" not in hone.run("tune", model, "--trials", "4", *QUICK).stderr
    with pytest.raises(Error, match=BY_ZERO):
        built(hone, model).run(np.arange(64))


def frozen(op, first, *others):
    constants = [graphdef.constant(f"w{i}", value) for i, value in enumerate((first, *others))]
    culprit = graphdef.node(op, "culprit", "w0", "x", *[f"w{i + 1}" for i in range(len(others))])
    return graphdef.graph([graphdef.placeholder("x", [1, 1], "int32"), *constants, culprit])


def embedding():
    model = tflite.Model()
    ids = model.input("x", [1], "int32")
    return model.finish(model.add("EMBEDDING_LOOKUP", [ids, TABLE], name="culprit"))


@pytest.mark.parametrize(
    ("content", "wanted", "bad"),
    [
        (frozen("GatherV2", TABLE, 0), TABLE[2], [10, -1]),
        (frozen("GatherNd", TABLE), TABLE[2], [10, -1]),
        (frozen("TensorScatterUpdate", TABLE, SEVENS[:1]), with_rows([2]), [10, -1]),
        (frozen("FloorDiv", -7), -4, [0]),
        (frozen("FloorMod", -7), 1, [0]),
        (frozen("Div", -7), -3, [0]),
        (embedding(), TABLE[2], [10, -1]),
    ],
    ids=["gather", "gather-nd", "scatter", "floor-div", "floor-mod", "div", "embedding"],
)
def test_tensorflow_has_the_same_checks_and_no_negative_indices(hone, content, wanted, bad):
    (hone.folder / "net.bin").write_bytes(content)
    net = built(hone, "net.bin")
    shape = net.inputs[0].shape
    for value in bad:
        with pytest.raises(Error, match="node 'culprit'"):
            net.run(np.full(shape, value, np.int32))
    np.testing.assert_array_equal(net.run(np.full(shape, 2, np.int32))[0].ravel(), np.ravel(wanted))


def test_only_elements_in_force_are_checked(hone):
    nodes = [
        node("Gather", ["table", "x"], ["words"]),
        node("Div", ["x", "x"], ["ones"]),
        node("Shape", ["x"], ["length"]),
        node("Slice", ["counting", "zero", "length"], ["positions"]),
        node("Gather", ["table", "positions"], ["places"], "by position"),
    ]
    ports = [port("x", ["n"], np.int64)], [port("words"), port("ones", dtype=np.int64), port("places")]
    weights = {"table": TABLE, "counting": np.arange(99), "zero": [0]}
    net = built(hone, save(hone.folder / "net.onnx", nodes, *ports, weights), "--shape", "n=0..99")
    for length in (0, 1, 10):
        for bad in (0, 10):
            with pytest.raises(Error):
                net.run(np.full(99, bad))
        words, ones, places = net.run(np.full(length, 3))
        assert (words == TABLE[[3] * length]).all() and (places == TABLE[:length]).all()
        assert ones.tolist() == [1] * length
    with pytest.raises(Error, match="by position"):
        net.run(np.full(11, 3))


@pytest.mark.parametrize("index", ["x", "beyond"])
def test_a_branch_or_loop_that_is_not_entered_fails_no_check(hone, index):
    lookup = node("Gather", ["table", index], ["row"])
    sides = {"then_branch": body([lookup], [], ["row"]), "else_branch": body([], [], ["first"])}
    nodes = [
        node("If", ["choice"], ["chosen"], **sides),
        node("Loop", ["trips", "", "first"], ["last"], body=body([lookup], ["i", "go", "old"], ["go", "row"])),
    ]
    inputs = [port("choice", [], bool), port("trips", [], np.int64), port("x", [], np.int64)]
    weights = {"table": TABLE, "first": TABLE[0], "beyond": 10}
    net = built(hone, save(hone.folder / "net.onnx", nodes, inputs, [port("chosen"), port("last")], weights))
    rest = [i64(10)] * (len(net.inputs) - 2)
    assert (np.array(net.run(np.array(False), i64(0), *rest)) == TABLE[0]).all()
    for choice, trips in ((True, 0), (False, 1)):
        with pytest.raises(Error, match="outside an axis of 10"):
            net.run(np.array(choice), i64(trips), *rest)


def test_a_failed_run_leaves_the_state_as_it_was(hone):
    nodes = [
        node("Add", ["sum", "x"], ["next_sum"]),
        node("Concat", ["seen", "x"], ["next_seen"], axis=0),
        node("Gather", ["table", "next_sum"], ["y"]),
        node("Neg", ["next_seen"], ["negated"]),
    ]
    inputs = [port(name, [size], np.int64) for name, size in (("x", 1), ("sum", 1), ("seen", "past"))]
    outputs = [port("y"), *(port(name, dtype=np.int64) for name in ("negated", "next_sum", "next_seen"))]
    model = save(hone.folder / "net.onnx", nodes, inputs, outputs, {"table": TABLE})
    net = built(hone, model, "--state", "next_*=*", "--shape", "past=0..8")
    net.run(i64([4]))
    with pytest.raises(Error, match=OUTSIDE):
        net.run(i64([6]))
    y, negated = net.run(i64([5]))
    assert (y == TABLE[9]).all() and negated.tolist() == [-4, -5]
