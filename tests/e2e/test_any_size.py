"""What imports at a fixed size imports at one that varies, and gives the same results."""

import numpy as np
import pytest

import graphdef as tf
import tflite
from hone import Error, load
from models import assert_close, body, built, conv, node, port, random, save

IMAGE = [1, 2, "h", "w"]
RANGES = ("--shape", "h=4..12", "--shape", "w=4..13")
WEIGHTS = {
    "k3": random(2, 2, 3, 3),
    "k2": random(2, 2, 2, 2),
    "cube": random(2, 1, 3, 3, 3),
    "grid": random(1, 3, 4, 2),
}
WEIGHTS |= {"shrink": np.float32([1, 1, 0.7, 1.5]), "grow": np.float32([1, 1, 2, 3]), "frame": [1, 2, 5, 7]}
WEIGHTS |= {"zero": [0], "one": [1], "two": [2], "last": [-1], "far": [99], "six": [0] * 6, "five": 5, "yes": True}
WEIGHTS |= {"ones": [1, 1], "seven": np.float32(7), "side": np.float32(9), "corners": [[0, 1, -1, 2], [0, 0, 1, -1]]}


def onnx_model(hone, nodes, outputs, inputs=None):
    ports = inputs or [port("x", IMAGE)], [port(name) for name in outputs]
    return save(hone.folder / "net.onnx", nodes, *ports, WEIGHTS, opset=18)


def assert_as_when_fixed(hone, model, ranges, *shapes):
    """Of a model with the one input x. The greatest shape goes first, and leaves NaNs behind."""
    net = built(hone, model, "--shape", f"x={ranges}")
    net.run(np.full(net.inputs[0].shape, np.nan, np.float32))
    for number, shape in enumerate(shapes):
        hone.run("build", model, "-o", f"fixed{number}", "--threads", "1", "--shape", f"x={'x'.join(map(str, shape))}")
        x = random(*shape)
        for got, wanted in zip(net.run(x), load(hone.folder / f"fixed{number}").run(x), strict=True):
            assert_close(got, wanted)


def window(size, stride, axes=2, **more):
    return {"kernel_shape": [size] * axes, "strides": [stride] * axes, **more}


def placed(mode, coordinates, **more):
    return {"mode": mode, "coordinate_transformation_mode": coordinates, **more}


LAYERS = {
    "windows": [
        ("Conv", ["x", "k3"], window(3, 2, auto_pad="SAME_UPPER")),
        ("Conv", ["x", "k2"], window(2, 3, auto_pad="SAME_LOWER")),
        ("ConvTranspose", ["x", "k3"], window(3, 2, output_shape=[9, 9])),
        ("MaxPool", ["x"], window(3, 2, auto_pad="SAME_LOWER")),
        ("MaxPool", ["x"], window(2, 2, ceil_mode=1, pads=[1] * 4)),
        ("AveragePool", ["x"], window(3, 2, auto_pad="SAME_UPPER")),
        ("AveragePool", ["x"], window(3, 2, ceil_mode=1, pads=[1] * 4, count_include_pad=1)),
        ("Conv", ["volume", "cube"], window(3, 2, 3, auto_pad="SAME_UPPER")),
        ("AveragePool", ["volume"], window(3, 2, 3, pads=[1] * 6)),
    ],
    "sampling": [
        ("Resize", ["x", "", "grow"], placed("nearest", "asymmetric", nearest_mode="floor")),
        ("Resize", ["x", "", "grow"], placed("linear", "align_corners")),
        ("Resize", ["x", "", "shrink"], placed("cubic", "half_pixel", exclude_outside=1)),
        ("Resize", ["x", "", "", "frame"], placed("linear", "pytorch_half_pixel")),
        ("Resize", ["x", "", "", "frame"], placed("nearest", "half_pixel")),
        ("GridSample", ["x", "grid"], {"padding_mode": "reflection"}),
        ("GatherND", ["x", "corners"], {}),
        ("ScatterND", ["x", "corners", "seven"], {}),
        ("DFT", ["signal"], {"axis": 2, "onesided": 1}),
        ("LRN", ["turned"], {"size": 3, "alpha": 1.0}),
    ],
}


@pytest.mark.parametrize("group", LAYERS)
def test_layers_whose_tables_or_padding_follow_from_the_size(hone, group):
    nodes = [
        node("Unsqueeze", ["x", "zero"], ["stack"]),
        node("Transpose", ["stack"], ["volume"], perm=[0, 1, 3, 2, 4]),
    ]
    nodes += [node("Unsqueeze", ["x", "last"], ["signal"]), node("Transpose", ["x"], ["turned"], perm=[0, 2, 1, 3])]
    nodes += [node(op, inputs, [f"y{i}"], **attributes) for i, (op, inputs, attributes) in enumerate(LAYERS[group])]
    model = onnx_model(hone, nodes, [f"y{i}" for i in range(len(LAYERS[group]))])
    assert_as_when_fixed(hone, model, "1x2x4..12x4..13", (1, 2, 7, 10))


def test_tensorflows_windows_and_resizes(hone):
    def same(op, name, *inputs, **more):
        return tf.node(op, name, *inputs, strides=[1, 2, 2, 1], padding="SAME", **more)

    integers = {"frame": [5, 9], "blocks": [2, 2], "at": [1], "count": [2], "two": 2}
    nodes = [tf.placeholder("x", [1, -1, -1, 2]), tf.constant("k", random(3, 3, 2, 2)), tf.node("Shape", "shape", "x")]
    nodes += [tf.constant(name, np.int32(value)) for name, value in integers.items()]
    nodes += [
        same("Conv2D", "down", "x", "k"),
        same("Conv2DBackpropInput", "up", "shape", "k", "down"),
        same("AvgPool", "mean", "x", ksize=[1, 3, 3, 1]),
        tf.node("ResizeBicubic", "cubic", "x", "frame", half_pixel_centers=True),
        tf.node("Slice", "sides", "shape", "at", "count"),
        tf.node("ResizeBilinear", "back", "down", "sides", align_corners=True),
        tf.node("FloorMod", "odd", "sides", "two"),
        tf.node("Pack", "margins", "blocks", "odd", axis=1),
        tf.node("SpaceToBatchND", "phases", "x", "blocks", "margins"),
        tf.node("BatchToSpaceND", "whole", "phases", "blocks", "margins"),
    ]
    (hone.folder / "net.pb").write_bytes(tf.graph(nodes))
    assert_as_when_fixed(hone, "net.pb", "1x4..12x4..13x2", (1, 7, 10, 2))


def test_a_tflite_slice_is_updated_within_the_size_in_force(hone):
    model, patch = tflite.Model(), random(2, 2)
    x = model.input("x", [-1, -1])
    (hone.folder / "net.tflite").write_bytes(model.finish(model.add("DYNAMIC_UPDATE_SLICE", [x, patch, [1, 9]])))
    net = built(hone, "net.tflite", "--shape", "x=3..5x2..7")
    for shape in ((5, 7), (3, 4)):
        wanted = random(*shape)
        wanted[1:3, -2:] = patch
        assert_close(net.run(random(*shape))[0], wanted)


def test_arithmetic_on_shapes_is_followed_through_floats_and_remainders(hone):
    def pad(amounts, name):
        return [node("Concat", ["six", amounts], [f"{name}_pads"], axis=0), node("Pad", ["x", f"{name}_pads"], [name])]

    nodes = [node("Shape", ["x"], ["sides"], start=2), node("Cast", ["sides"], ["reals"], to=1)]
    nodes += [node("Neg", ["sides"], ["minus"]), node("Mod", ["minus", "five"], ["lack"]), *pad("lack", "fives")]
    nodes += [node("Div", ["reals", "seven"], ["share"]), node("Ceil", ["share"], ["windows"])]
    nodes += [node("Mul", ["windows", "seven"], ["all"]), node("Sub", ["all", "reals"], ["gap"])]
    nodes += [node("Cast", ["gap"], ["more"], to=7), *pad("more", "sevens")]
    nodes += [node("ReduceMin", ["reals"], ["shorter"]), node("Div", ["side", "shorter"], ["scale"])]
    nodes += [node("Mul", ["reals", "scale"], ["scaled"]), node("Cast", ["scaled"], ["wanted"], to=7)]
    nodes += [node("Resize", ["x", "", "", "wanted"], ["fitted"], axes=[2, 3], mode="linear")]
    nodes += [node("Range", ["scale", "side", "scale"], ["marks"])]
    model = onnx_model(hone, nodes, ["fives", "sevens", "fitted", "marks"])
    assert_as_when_fixed(hone, model, "1x2x4..12x4..13", (1, 2, 7, 10), (1, 2, 11, 4))
    assert [p.shape[2:] for p in load(hone.folder / "out").outputs[:2]] == [(15, 15), (14, 14)]


def test_a_model_that_needs_multiples_says_so(hone):
    nodes = [node("MaxPool", [a], [b], **window(2, 2)) for a, b in (("x", "half"), ("half", "quarter"))]
    nodes += [node("Concat", ["ones", "two", "two"], ["twice"], axis=0), node("Cast", ["twice"], ["scales"], to=1)]
    nodes += [node("Resize", ["quarter", "", "scales"], ["up"]), node("Add", ["up", "half"], ["sum"])]
    nodes += [node("Resize", ["sum", "", "scales"], ["full"]), node("Concat", ["full", "x"], ["y"], axis=1)]
    model = onnx_model(hone, nodes, ["y"])
    assert "w must be a multiple of 4" in hone.run("build", model, "-o", "out", *RANGES).stderr
    header = (hone.folder / "out/net.h").read_text()
    assert "h must be a multiple of 4" in header and "must be equal" not in header
    hone.run("run", model, *RANGES, "--repeat", "1", "--min-repeat-ms", "0")  # 13 is no multiple, so at 12

    net, x = load(hone.folder / "out"), random(1, 2, 8, 4)
    pooled = [x.reshape(1, 2, 8 // n, n, 4 // n, n).max((3, 5)).repeat(n, 2).repeat(n, 3) for n in (2, 4)]
    assert_close(net.run(x)[0], np.concatenate([sum(pooled), x], 1))
    for height in (6, 9):
        with pytest.raises(Error, match="h must be a multiple of 4"):
            net.run(random(1, 2, height, 4))


def test_a_size_of_one_broadcasts(hone):
    nodes = [node("Add", ["x", "row"], ["sum"]), node("Slice", ["x", "zero", "one"], ["first"])]
    nodes += [node("Sub", ["x", "first"], ["rest"])]
    model = onnx_model(hone, nodes, ["sum", "rest"], [port("x", ["n", 3]), port("row", ["m", 3])])
    net = built(hone, model, "--shape", "n=0..5", "--shape", "m=0..5")
    for n, m in ((5, 5), (4, 1), (0, 0), (1, 1)):
        x, row = random(n, 3), random(m, 3, seed=1)
        for got, wanted in zip(net.run(x, row), (x + row, x - x[:1]), strict=True):
            assert_close(got, wanted)
    with pytest.raises(Error, match="the sizes m and n must be equal, or the first be 1"):
        net.run(random(4, 3), random(2, 3))


def test_a_window_may_give_one_output_at_every_size(hone):
    nodes = [node("Conv", ["x", "k3"], ["a"], strides=[2, 2]), node("Conv", ["a", "k3"], ["y"], pads=[1] * 4)]
    net = built(hone, onnx_model(hone, nodes, ["y"]), "--shape", "h=3", "--shape", "w=3..4")
    for x in (random(1, 2, 3, 4), random(1, 2, 3, 3)):
        assert_close(net.run(x)[0], conv(conv(x, WEIGHTS["k3"], 2), WEIGHTS["k3"], 1, 1))


def growing_loop(hone, trips):
    """One value gains a row on each trip, one doubles, and one keeps only its last two rows."""
    steps = [node("ReduceMean", ["a", "zero"], ["mean"]), node("Concat", ["a", "mean"], ["next_a"], axis=0)]
    steps += [node("Concat", ["b", "b"], ["next_b"], axis=0), node("Neg", ["two"], ["from"])]
    steps += [node("Concat", ["c", "mean"], ["more"], axis=0), node("Slice", ["more", "from", "far"], ["next_c"])]
    inside = body(steps, ["i", "go", "a", "b", "c"], ["go", "next_a", "next_b", "next_c"])
    loop = node("Loop", [trips, "yes", "x", "x", "x"], ["ya", "yb", "yc"], body=inside)
    return onnx_model(hone, [node("Shape", ["x"], ["n"], end=1), loop], ["ya", "yb", "yc"], [port("x", ["n", 2])])


def test_a_loops_values_may_grow_and_shrink(hone):
    net = built(hone, growing_loop(hone, "n"), "--shape", "n=1..4")
    for n in (4, 1, 3):
        x = random(n, 2)
        grown = np.concatenate([x, np.tile(x.mean(0), (n, 1))])
        for got, wanted in zip(net.run(x), (grown, np.tile(x, (2**n, 1)), grown[-2:]), strict=True):
            assert_close(got, wanted)
    assert "nothing bounds their number" in hone.run("tasks", growing_loop(hone, ""), "--shape", "n=1", status=2).stderr


def test_an_endless_loop_may_write_to_a_list_by_joining_slices(hone):
    steps = [node("Unsqueeze", ["i", "zero"], ["at"]), node("Add", ["at", "one"], ["after"])]
    steps += [node("Slice", ["list", "zero", "k"], ["head"]), node("Slice", ["list", "k", "far"], ["rest"])]
    steps += [node("Slice", ["rest", "one", "far"], ["tail"]), node("Cast", ["after"], ["item"], to=1)]
    steps += [node("Concat", ["head", "item", "tail"], ["next"], axis=0), node("Add", ["k", "one"], ["next_k"])]
    steps += [node("Less", ["next_k", "two"], ["more"])]
    inside = body(steps, ["i", "go", "list", "k"], ["more", "next", "next_k"])
    loop = node("Loop", ["", "yes", "x", "zero"], ["y", "count"], body=inside)
    [y] = built(hone, onnx_model(hone, [loop], ["y"], [port("x", [3])])).run(np.float32([7, 8, 9]))
    assert y.tolist() == [1, 2, 9]


def branching(hone, other):
    sides = {"then_branch": body([node("Neg", ["x"], ["a"])], [], ["a"]), "else_branch": body([other], [], ["b"])}
    return onnx_model(hone, [node("If", ["go"], ["y"], **sides)], ["y"], [port("x", [3]), port("go", [], np.bool_)])


def test_a_branch_that_does_not_fit_fails_only_the_runs_that_take_it(hone):
    net = built(hone, branching(hone, node("MatMul", ["x", "k2"], ["b"])))
    assert_close(net.run(random(3), np.array(True))[0], -random(3))
    with pytest.raises(Error, match=r"its else branch, which does not fit these sizes: .*cannot multiply"):
        net.run(random(3), np.array(False))
    assert "not supported" in hone.run("tasks", branching(hone, node("Unheard", ["x"], ["b"])), status=2).stderr


def test_what_hone_lacks_is_no_misfit_however_it_is_worded_or_nested(hone):
    def training(output):
        return node("Dropout", ["x", "", "yes"], [output])

    sides = {
        "then_branch": body([training("c")], [], ["c"]),
        "else_branch": body([node("Abs", ["x"], ["d"])], [], ["d"]),
    }
    for other in (training("b"), node("If", ["go"], ["b"], **sides)):
        assert "training mode" in hone.run("tasks", branching(hone, other), status=2).stderr


def test_a_squeeze_that_is_a_branch_on_the_size_requires_that_to_be_one(hone):
    squeezed, kept = node("Squeeze", ["x", "zero"], ["a"]), node("Identity", ["x"], ["b"])
    sides = {"then_branch": body([squeezed], [], ["a"]), "else_branch": body([kept], [], ["b"])}
    nodes = [
        node("Shape", ["x"], ["n"], end=1),
        node("Equal", ["n", "one"], ["go"]),
        node("If", ["go"], ["y"], **sides),
    ]
    net = built(hone, onnx_model(hone, nodes, ["y"], [port("x", ["n", 3])]), "--shape", "n=1..2")
    assert_close(net.run(random(1, 3))[0], random(1, 3)[0])
    with pytest.raises(Error, match="the sizes n and 1 must be equal"):
        net.run(random(2, 3))
