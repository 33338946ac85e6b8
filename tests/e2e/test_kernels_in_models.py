"""--kernel: a user's C in the place of a model's nodes."""

import ctypes

import numpy as np
import onnx
import pytest

from harness import QUICK
from models import assert_close, node, port, random, run, save, softmax

ROWS, WIDTH = 6, 40
X, W = random(1, ROWS, WIDTH), random(WIDTH, WIDTH) / 6

SOFTMAX = """
#pragma hone knob STEP 1 2 3
#pragma hone arg in f32[6][40] x
#pragma hone arg out f32[6][40] y
#pragma hone arg pool threads
#include <math.h>
#include <stdint.h>

struct job { const float *x; float *y; };

void helper(void *context, int begin, int end, int thread)
{
    struct job *job = context;
    for (int row = begin * STEP; row < end * STEP; row++) {
        float sum = 0;
        for (int i = 0; i < 40; i++)
            sum += job->y[row * 40 + i] = expf(job->x[row * 40 + i]);
        for (int i = 0; i < 40; i++)
            job->y[row * 40 + i] /= sum;
    }
}

void kernel(const float *x, float *y, hone_pool *threads)
{
    if ((uintptr_t)x % 64 || (uintptr_t)y % 64)
        __builtin_trap();
    hone_parallel_for(threads, 6 / STEP, helper, &(struct job){x, y});
}
"""
# It has a global of the same name as the other's.
SHIFT = """
#pragma hone arg inout f32[240] x
#pragma hone arg in f32[40] offsets
#pragma hone arg out f32[6] firsts
#pragma hone arg value f32 gain 1
int helper = 40;

void kernel(float *x, const float *offsets, float *firsts, float gain)
{
    for (int i = 0; i < 240; i++)
        x[i] += gain * offsets[i % helper];
    for (int i = 0; i < 6; i++)
        firsts[i] = x[i * helper];
}
"""
OFFSETS = random(WIDTH)


def write(hone, nodes, outputs, dtype=np.float32):
    weights = {"w": W, "offsets": OFFSETS}
    path = save(hone.folder / "model.onnx", nodes, [port("x", X.shape, dtype)], outputs, weights)
    model = onnx.load(path)
    model.opset_import.append(onnx.helper.make_opsetid("com.example", 1))
    onnx.save(model, path)
    hone.write("softmax.c", SOFTMAX)
    hone.write("shift.c", SHIFT)
    return path


def shift(source, outputs, **attributes):
    return node("Shift", [source, "offsets"], outputs, domain="com.example", **attributes)


def both_kernels(hone):
    nodes = [
        node("Softmax", ["x"], ["a"]),
        shift("a", ["b", "unread"], gain=0.5),
        node("MatMul", ["b", "w"], ["c"]),
        shift("c", ["d", "firsts"], gain=-2.0),
        node("Softmax", ["d"], ["y"]),
    ]
    shifted = (softmax(X) + 0.5 * OFFSETS) @ W - 2 * OFFSETS
    flags = ["--kernel", "Softmax=softmax.c", "--kernel", "com.example.Shift=shift.c"]
    return write(hone, nodes, [port("y"), port("firsts")]), flags, [softmax(shifted), shifted[0, :, 0]]


@pytest.mark.parametrize("board", ["local", "qemu:rpi4", "qemu:rpi3-32"])
def test_kernels_take_the_place_of_known_and_custom_operators(hone, board):
    model, flags, wanted = both_kernels(hone)
    for got, right in zip(run(hone, model, X, flags=[*flags, "--board", board]), wanted, strict=True):
        assert_close(got, right)


def test_they_are_tuned_and_linked_with_the_rest(hone):
    model, flags, wanted = both_kernels(hone)
    assert [task["layers"] for task in hone.json("tasks", model, *flags) if "kernel:" in task["task"]] == [2, 2]
    hone.run("tune", model, *flags, "--trials", 3, "--threads", 2, *QUICK)
    assert {trial["config"]["STEP"] for trial in hone.trials() if "softmax.c" in trial["task"]} == {1, 2, 3}
    layers = hone.json("build", model, *flags, "-o", "out", "--strict", "--max-memory", "1M")
    assert [layer["template"] for layer in layers].count("user.kernel") == 4

    library = ctypes.CDLL(str(hone.folder / "out/libnet.so"))
    library.net_create.restype = ctypes.c_void_p
    context = ctypes.c_void_p(library.net_create(0))
    for misalignment in (1, 2):  # at least one is not a multiple of 64 bytes
        x, y, firsts = (np.zeros(count + misalignment, np.float32)[misalignment:] for count in (X.size, X.size, ROWS))
        x[:] = X.ravel()
        pointers = (ctypes.c_void_p * 3)(*(array.ctypes.data for array in (x, y, firsts)))
        assert library.net_run(context, pointers, ctypes.byref(pointers, ctypes.sizeof(ctypes.c_void_p))) == 0
        assert_close(y.reshape(X.shape), wanted[0])
        assert_close(firsts, wanted[1])
    library.net_destroy(context)


def test_halves(hone):
    model = write(hone, [node("Twice", ["x"], ["y"], domain="com.example")], [port("y", dtype=np.float16)], np.float16)
    hone.write(
        "twice.c",
        "#pragma hone arg in f16[240] x\n#pragma hone arg out f16[240] y\n"
        "void kernel(const _Float16 *x, _Float16 *y) { for (int i = 0; i < 240; i++) y[i] = x[i] + x[i]; }\n",
    )
    hone.run("tune", model, "--kernel", "Twice=twice.c", *QUICK)
    assert [trial["status"] for trial in hone.trials()] == ["ok"]
    x = X.astype(np.float16)
    assert np.array_equal(run(hone, model, x, flags=["--kernel", "Twice=twice.c"])[0], 2 * x)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("f32[6][40] x", "f32[40][6] x", "line 3 has x as f32 40x6, but the tensor 'x' is f32 1x6x40"),
        ("f32[6][40] x", "f16[6][40] x", "x as f16 6x40, but the tensor 'x' is f32"),
        ("f32[6][40] y", "f32[200] y", "y as f32 200, but the tensor 'y' is f32 1x6x40"),
        ("arg pool threads", "arg in f32[1] more", "read 2 and write 1, but the node has 1 input and 1 output"),
    ],
)
def test_arg_lines_that_do_not_fit_say_how(hone, old, new, words):
    model = write(hone, [node("Softmax", ["x"], ["y"])], [port("y")])
    hone.write("softmax.c", SOFTMAX.replace(old, new))
    assert words in hone.run("tasks", model, "--kernel", "Softmax=softmax.c", status=2).stderr


def test_other_mistakes_are_named(hone):
    model = write(hone, [node("Softmax", ["x"], ["a"], axis=2), node("Softmax", ["a"], ["y"], axis=1)], [port("y")])
    for flag, words in {
        "Softmax=softmax.c": "its attribute axis differs",
        "softmax=softmax.c": "no model here has a node of that type",
        "softmax.c": "needs an operator and a file",
        "Softmax=missing.c": "missing.c",
    }.items():
        assert words in hone.run("tasks", model, "--kernel", flag, status=2).stderr
