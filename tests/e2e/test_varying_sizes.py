"""One library for every size within bounds, and state that outlives a call."""

import ctypes
import json
import os
import re
import subprocess

import numpy as np
import pytest

from harness import QUICK, ROOT
from hone import Error
from models import assert_close, built, conv, node, port, random, run, save, softmax

WIDTH = 12
WEIGHTS = {"w": random(WIDTH, WIDTH) / 3, "taps": random(WIDTH, WIDTH, 3) / 5, "gain": random(WIDTH)}
INTEGERS = {"zero": [0], "one": [1], "minus": [-1], "three": [-3], "far": [2**62], "near": [-(2**62)], "two": [2]}
INTEGERS |= {"axis": 1, "margins": [0, 2, 0, 0, 1, 0], "rows": [-1, WIDTH], "twice": [1, 2, 1]}
TURN = {"perm": [0, 2, 1]}


def along_time(x, taps):
    padded = np.pad(x.swapaxes(1, 2), [(0, 0), (0, 0), (1, 1)])
    return conv(padded[:, :, None], taps[:, :, None], 1)[:, :, 0].swapaxes(1, 2)


# Steps on [batch][time][WIDTH]: nodes as (operator, inputs, attributes), where a number is an earlier result;
# and the same in NumPy.
STEPS = [
    ([("MatMul", [0, "w"], {}), ("Tanh", [1], {})], lambda x: np.tanh(x @ WEIGHTS["w"])),
    ([("Mul", [0, "gain"], {}), ("Add", [0, 1], {})], lambda x: x + x * WEIGHTS["gain"]),
    ([("Softmax", [0], {"axis": 1})], lambda x: softmax(x, 1)),
    ([("ReduceMean", [0], {"axes": [0, 1]}), ("Add", [0, 1], {})], lambda x: x + x.mean((0, 1))),
    ([("ReduceMax", [0], {"axes": [1]}), ("Add", [0, 1], {})], lambda x: x + x.max(1, keepdims=True)),
    ([("CumSum", [0, "axis"], {"reverse": 1})], lambda x: x[:, ::-1].cumsum(1)[:, ::-1]),
    ([("Slice", [0, "three", "far", "one"], {})], lambda x: x[:, -3:]),
    ([("Slice", [0, "zero", "far", "one", "two"], {})], lambda x: x[:, ::2]),
    ([("Slice", [0, "minus", "near", "one", "minus"], {})], lambda x: x[:, ::-1]),
    ([("Pad", [0, "margins"], {"mode": "edge"})], lambda x: np.pad(x, [(0, 0), (2, 1), (0, 0)], "edge")),
    ([("Neg", [0], {}), ("Concat", [0, 1], {"axis": 1})], lambda x: np.concatenate([x, -x], 1)),
    ([("Tile", [0, "twice"], {})], lambda x: np.tile(x, (1, 2, 1))),
    ([("Transpose", [0], {"perm": [1, 0, 2]})], lambda x: x.swapaxes(0, 1)),
    (
        [("Shape", [0], {}), ("Reshape", [0, "rows"], {}), ("MatMul", [2, "w"], {}), ("Reshape", [3, 1], {})],
        lambda x: x @ WEIGHTS["w"],
    ),
    (
        [("Transpose", [0], TURN), ("Conv", [1, "taps"], {"pads": [1, 1]}), ("Transpose", [2], TURN)],
        lambda x: along_time(x, WEIGHTS["taps"]),
    ),
    (
        [
            ("Tanh", [0], {}),
            ("Transpose", [1], TURN),
            ("MatMul", [1, 2], {}),
            ("Softmax", [3], {}),
            ("MatMul", [4, 0], {}),
        ],
        lambda x: softmax(np.tanh(x) @ np.tanh(x).swapaxes(1, 2), 2) @ x,
    ),
]


def chain(hone, steps):
    nodes = []
    for parts, _ in steps:
        first = len(nodes)
        for op, inputs, attributes in parts:
            names = [f"t{first + x}" if isinstance(x, int) else x for x in inputs]
            nodes.append(node(op, names, [f"t{len(nodes) + 1}"], **attributes))
    ports = [port("t0", ["batch", "time", WIDTH])], [port(f"t{len(nodes)}")]
    return save(hone.folder / "net.onnx", nodes, *ports, WEIGHTS | INTEGERS)


@pytest.mark.parametrize("seed", range(int(os.environ.get("CHAINS", "10"))))
def test_a_random_chain_is_right_at_every_size_whatever_ran_before(hone, seed):
    dice = np.random.default_rng(seed)
    steps = [STEPS[i] for i in (seed % len(STEPS), *dice.integers(0, len(STEPS), 3))]
    most = int(dice.integers(1, 4)), int(dice.choice([5, 21, 150]))
    net = built(hone, chain(hone, steps), "--shape", f"batch=1..{most[0]}", "--shape", f"time=1..{most[1]}")
    for batch, time in [most, (1, 1), *dice.integers(1, np.add(most, 1), (6, 2))]:
        net.run(np.full((*most, WIDTH), np.nan, np.float32))
        wanted = x = random(batch, time, WIDTH)
        for _, step in steps:
            wanted = step(wanted.astype(np.float64))
        assert_close(net.run(x)[0], wanted, 1e-6)


def test_a_tuned_library_has_one_copy_of_its_weights_for_all_lengths(hone):
    w, flags = random(96, 80), ("--shape", "time=1..300")
    model = save(
        hone.folder / "net.onnx", [node("MatMul", ["x", "w"], ["y"])], [port("x", ["time", 96])], [port("y")], {"w": w}
    )
    hone.run("tune", model, *flags, "--trials", "6", *QUICK)
    assert {trial["status"] for trial in hone.trials()} == {"ok"}
    net = built(hone, model, *flags, "--strict")
    assert int(re.search(r"WEIGHT_BYTES (\d+)", (hone.folder / "out/net.h").read_text())[1]) < 1.35 * w.nbytes
    for time in (1, 2, 16, 17, 128, 129, 145, 300):
        assert_close(net.run(random(time, 96))[0], random(time, 96) @ w)


@pytest.mark.parametrize("board", ["local", "qemu:rpi4", "qemu:rpi4-32"])
def test_hone_run_takes_the_sizes_of_its_files(hone, board):
    x, flags = random(2, 19, WIDTH), ("--shape", "time=1..40", "--board", board)
    [got] = run(hone, chain(hone, [STEPS[0], STEPS[-1], STEPS[7]]), x, flags=flags)
    assert_close(got, STEPS[-1][1](STEPS[0][1](x))[:, ::2])


def test_the_c_interface_refuses_sizes_out_of_bounds_and_writes_only_what_is_in_force(hone):
    hone.run("build", chain(hone, STEPS[:1]), "-o", "out", "--shape", "time=2..9")
    library = ctypes.CDLL(hone.folder / "out/libnet.so")
    library.net_create.restype, library.net_describe.restype = ctypes.c_void_p, ctypes.c_char_p
    context = ctypes.c_void_p(library.net_create(1))
    for name, size in ((b"time", 1), (b"time", 10), (b"time", -1), (b"time", 2**32 + 3), (b"width", 3), (None, 3)):
        assert library.net_set_size(context, name, ctypes.c_int64(size))
    assert library.net_set_size(context, b"time", ctypes.c_int64(3)) == 0

    x, y, shape = random(1, 3, WIDTH), np.full((1, 9, WIDTH), 7, np.float32), (ctypes.c_int64 * 8)()
    assert library.net_run(context, *((ctypes.c_void_p * 1)(v.ctypes.data) for v in (x, y))) == 0
    assert shape[: library.net_output_shape(context, 0, shape)] == [1, 3, WIDTH]
    assert library.net_output_shape(context, 1, shape) == -1 and (y[:, 3:] == 7).all()
    assert_close(y[:, :3], STEPS[0][1](x))
    [described] = json.loads(library.net_describe())["inputs"]
    assert (described["name"], described["type"], described["shape"]) == ("t0", "f32", [1, 9, WIDTH])
    library.net_destroy(context)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ([], "--shape time=N"),
        (["--shape", "length=4"], "their open sizes are: batch, time"),
        (["--shape", "time=9..2"], "time=9..2"),
        (["--shape", "time=1..9999999999"], "time=1..9999999999"),
        (["--shape", "time=4", "--state", "y=t0"], "no output that is left matches 'y'"),
        (["--shape", "time=4", "--state", "t*=x*"], "the model has no input 'x2'"),
        (["--shape", "time=4", "--state", "t2"], "needs an output and an input"),
    ],
)
def test_a_refusal_names_the_sizes_and_ports(hone, flags, words):
    errors = hone.run("tasks", chain(hone, STEPS[:1]), *flags, status=2).stderr
    assert words in errors and "=224" not in errors


def decoder(hone, layers):
    """Each layer attends to all that it has been given, by a cache."""
    nodes, inputs, outputs = [], [port("t0", [1, "new", WIDTH]), port("mask", [1, "past + new"])], []
    for i in range(layers):
        nodes += [
            node("Concat", [f"past.{i}", f"t{i}"], [f"present.{i}"], axis=1),
            node("Transpose", [f"present.{i}"], [f"keys{i}"], **TURN),
            node("MatMul", [f"t{i}", f"keys{i}"], [f"scores{i}"]),
            node("Add", [f"scores{i}", "mask"], [f"masked{i}"]),
            node("Softmax", [f"masked{i}"], [f"weights{i}"]),
            node("MatMul", [f"weights{i}", f"present.{i}"], [f"t{i + 1}"]),
        ]
        inputs.append(port(f"past.{i}", [1, "past", WIDTH]))
        outputs.append(port(f"present.{i}"))
    return save(hone.folder / "net.onnx", nodes, inputs, [port(f"t{layers}"), *outputs])


def test_a_cache_grows_to_its_bound_and_a_run_beyond_it_changes_nothing(hone):
    flags = ("--shape", "new=1..4", "--shape", "past=0..10", "--state", "present.*=past.*")
    net = built(hone, decoder(hone, 2), *flags)
    assert [p.name for p in (*net.inputs, *net.outputs)] == ["t0", "mask", "t2"]
    for _ in range(2):
        caches = [np.zeros((1, 0, WIDTH))] * 2
        for new in (4, 1, 3, 2):
            past = net.size("past")
            if past == 8:
                with pytest.raises(Error, match="bound of 10"):
                    net.run(random(1, 3, WIDTH), random(1, 11))
                with pytest.raises(ValueError, match="must be 9"):
                    net.run(random(1, 1, WIDTH), random(1, 8))
            wanted = x = random(1, new, WIDTH) / 2
            for i in range(2):
                caches[i] = np.concatenate([caches[i], wanted], 1)
                wanted = softmax(wanted @ caches[i].swapaxes(1, 2) + random(1, past + new), 2) @ caches[i]
            assert_close(net.run(x, random(1, past + new))[0], wanted)
        assert net.size("past") == 10
        net.reset()


@pytest.mark.parametrize("update", ["Identity", "Abs"], ids=["in place", "copied"])
def test_a_row_that_joins_a_stream_has_zeros_for_the_steps_that_it_missed(hone, update):
    nodes = [
        node("Concat", ["cache", "x"], ["all"], axis=2),
        node(update, ["all"], ["next"]),
        node("Neg", ["all"], ["y"]),
    ]
    ports = [port("x", ["batch", 2, "new", 3]), port("cache", ["batch", 2, "past", 3])], [port("y"), port("next")]
    flags = ("--shape", "batch=1..3", "--shape", "new=1..4", "--shape", "past=0..8", "--state", "next=cache")
    net = built(hone, save(hone.folder / "net.onnx", nodes, *ports), *flags)
    for steps in ([(3, 4), (3, 4)], [(1, 3), (2, 1), (1, 2), (3, 2)]):
        cache, past = np.zeros((3, 2, 8, 3), np.float32), 0
        for batch, new in steps:
            cache[:batch, :, past : past + new] = x = np.abs(random(batch, 2, new, 3))
            past += new
            np.testing.assert_array_equal(-net.run(x)[0], cache[:batch, :, :past])
        net.reset()


@pytest.mark.parametrize("largest", [0, 1])
def test_a_sort_keeps_its_nans_and_infinities_within_the_size_in_force(hone, largest):
    nodes = [node("Shape", ["x"], ["k"]), node("TopK", ["x", "k"], ["y", "places"], largest=largest)]
    ports = [port("x", ["n"])], [port("y"), port("places", dtype=np.int64)]
    net = built(hone, save(hone.folder / "net.onnx", nodes, *ports), "--shape", "n=1..5000")
    x = np.float32([np.nan, 2, np.inf, -np.inf, np.nan])
    y, places = net.run(x)
    assert places.tolist() == ([0, 4, 2, 1, 3] if largest else [3, 1, 2, 0, 4])
    np.testing.assert_array_equal(y, x[places])


def test_states_that_swap_are_updated_all_at_once(hone):
    nodes = [node("Identity", ["b"], ["next_a"]), node("Add", ["a", "x"], ["next_b"]), node("Neg", ["b"], ["y"])]
    ports = [port(name, [2]) for name in "xab"], [port(name) for name in ("y", "next_a", "next_b")]
    net = built(hone, save(hone.folder / "net.onnx", nodes, *ports), "--state", "next_*=*")
    assert [-net.run([step, 0.0])[0][0] for step in (1, 10, 100, 1000, 0)] == [0, 1, 10, 101, 1010]


def test_a_model_may_have_hundreds_of_ports(hone):
    nodes = [node("Neg", [f"x{i}"], [f"y{i}"]) for i in range(150)]
    ports = [[port(f"{side}{i}", [3]) for i in range(150)] for side in "xy"]
    model, values = save(hone.folder / "net.onnx", nodes, *ports), random(150, 3)
    assert (np.array(run(hone, model, *values)) == -values).all()
    assert (np.array(built(hone, model).run(*values)) == -values).all()


def test_the_streaming_program_from_the_docs(hone):
    section = (ROOT / "docs/library.md").read_text().split("\n## Streams")[1]
    hone.write("main.c", re.search(r"```c\n(.*?)```", section, re.DOTALL)[1])
    w, r, frames = random(1, 1, 8), random(1, 1, 1), random(37, 1, 8)
    layer = node("RNN", ["frames", "w", "r", "", "", "h_in"], ["scores", "h_out"], hidden_size=1)
    ports = [port("frames", ["time", 1, 8]), port("h_in", [1, 1, 1])], [port("scores"), port("h_out")]
    save(hone.folder / "voice.onnx", [layer], *ports, {"w": w, "r": r})
    hone.run(*re.search(r"hone (build .*)", section)[1].split())
    hone.finish(hone.spawn(["gcc", "-Wall", "-Wextra", "-Werror", "-Iout", "main.c", "out/libnet.a", "-pthread"]))

    printed = subprocess.run(["./a.out"], input=frames.tobytes(), cwd=hone.folder, capture_output=True, check=True)
    wanted = [0.0]
    for frame in frames:
        wanted.append(np.tanh(frame[0] @ w[0, 0] + wanted[-1] * r.item()))
    assert_close(np.array(printed.stdout.split(), np.float32), np.array(wanted[1:]))
