"""Products that compute their own input, shuffles that go into weights, and pools and gathers as tasks."""

import json

import numpy as np
import pytest

from harness import QUICK
from models import assert_close, conv, node, port, random, run, save

W, GAIN = random(96, 72) / 10, random(96, seed=1)
ROWS = random(50, 96, seed=2)


def normalized(x):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)


PROLOGUES = {
    "norm": (ROWS, [node("LayerNormalization", ["x", "gain"], ["t"])], normalized(ROWS) * GAIN),
    "activation": (ROWS, [node("Tanh", ["x"], ["t"])], np.tanh(ROWS)),
    "scale": (ROWS, [node("Mul", ["x", "gain"], ["t"])], ROWS * GAIN),
    "transposition": (ROWS.T.copy(), [node("Transpose", ["x"], ["t"])], ROWS),
}


@pytest.mark.parametrize("name", PROLOGUES)
def test_a_prologue_goes_into_its_product_only_where_that_was_faster(hone, name):
    x, nodes, produced = PROLOGUES[name]
    nodes = [*nodes, node("MatMul", ["t", "w"], ["y"])]
    model = save(hone.folder / "m.onnx", nodes, [port("x", x.shape)], [port("y")], {"w": W, "gain": GAIN}, opset=17)
    [fused] = (task["task"] for task in hone.json("tasks", model) if task["alternatives"])
    assert fused.startswith("dense:m=50,n=72,k=96+input:shape=50x96,")
    assert hone.json("tasks", fused)[0]["task"] == fused
    assert len(hone.json("build", model, "-o", "out")) == 2

    hone.run("tune", model, "--trials", "4", "--log", "all", *QUICK)
    assert {trial["status"] for trial in hone.trials("all")} <= {"ok", "too_slow"}
    for seconds, layers in [(3e-3, 2), (1.5e-3, 1)]:
        timed = [
            r | {"seconds": [seconds if r["task"] == fused else 1e-3]} for r in hone.trials("all") if r.get("default")
        ]
        hone.write("hone.jsonl", "".join(json.dumps(record) + "\n" for record in timed))
        assert len(hone.json("build", model, "-o", "out", "--strict")) == layers
    assert_close(run(hone, model, x, flags=["--threads", "1"])[0], produced @ W)


@pytest.mark.parametrize(
    ("workload", "complaint"),
    [
        ("dense:m=4,n=4,k=8+input:shape=4x9,y=x", "must come to 4x8, not 4x9"),
        ("dense:m=4,n=4,k=8+input:shape=4x8,y=sum(x)", "must come to 4x8, not 4x1"),
        ("conv2d:c=8,h=4,w=4,o=4,k=3+input:shape=4x72,y=x", "a dense layer, or a 1x1 conv2d"),
        ("dense:m=4,n=4,k=8+input:y=x", "its input: its first field must be 'shape'"),
        ("dense:m=4,n=4,k=8+input:shape=4x8,y=x/", "its input"),
        ("lr=0.1/model.onnx", "No such file"),
        ("gather:length=4,count=4,taps=33", "taps is at most 32"),
        ("pool:c=4,h=4,w=4,k=5", "more than h=4"),
    ],
)
def test_an_impossible_workload_is_refused(hone, workload, complaint):
    assert complaint in hone.run("tasks", workload, status=2).stderr


def test_a_shuffle_before_a_convolution_goes_into_its_weights(hone):
    x = random(2, 5, 6, 7)
    w = {"w1": random(12, 5, 1, 1), "w2": random(9, 12, 3, 3), "apart": [2, 3, 4, 6, 7], "together": [2, 12, 6, 7]}
    nodes = [
        node("Conv", ["x", "w1"], ["wide"]),
        node("Reshape", ["wide", "apart"], ["split"]),
        node("Transpose", ["split"], ["swapped"], perm=[0, 2, 1, 3, 4]),
        node("Reshape", ["swapped", "together"], ["shuffled"]),
        node("Conv", ["shuffled", "w2"], ["y"]),
    ]
    model = save(hone.folder / "m.onnx", nodes, [port("x", x.shape)], [port("y")], w)
    shuffled = conv(x, w["w1"]).reshape(w["apart"]).swapaxes(1, 2).reshape(w["together"])
    assert_close(run(hone, model, x)[0], conv(shuffled, w["w2"]))
    assert hone.run("tasks", model, "--emit", "graph").stdout.count("= copy") == 2  # from NCHW, and back


def test_pools_and_resizes_are_tuned(hone):
    x = random(1, 40, 12, 14)
    nodes = [
        node("AveragePool", ["x"], ["pooled"], kernel_shape=[2, 2], strides=[2, 2]),
        node("Resize", ["pooled", "", "scales"], ["y"]),
    ]
    model = save(
        hone.folder / "m.onnx", nodes, [port("x", x.shape)], [port("y")], {"scales": np.float32([1, 1, 2.5, 1])}
    )
    hone.run("tune", model, "--trials", "3", *QUICK)
    kinds = {layer["task"].split(":")[0] for layer in hone.json("build", model, "-o", "out", "--strict")}
    assert {"pool", "gather"} <= kinds and {trial["status"] for trial in hone.trials()} <= {"ok", "too_slow"}
    wanted = x.reshape(1, 40, 6, 2, 7, 2).mean((3, 5)).repeat([3, 2] * 3, 2)
    assert_close(run(hone, model, x, flags=["--threads", "1"])[0], wanted)


def test_a_layer_before_a_norm_may_use_strassens_method(hone):
    nodes = [node("MatMul", ["x", "w"], ["p"]), node("LayerNormalization", ["p", "gains"], ["y"])]
    weights = {"w": random(512, 512) / 16, "gains": np.ones(512, np.float32)}
    model = save(hone.folder / "norm.onnx", nodes, [port("x", (256, 512))], [port("y")], weights, opset=17)
    layers = hone.json("build", model, "-o", "out", "--target", "x86-64-v3", "--threads", "1")
    assert layers[0]["template"] == "dense.strassen"

    x = random(256, 512) * np.logspace(-1, 9, 256, dtype=np.float32)[:, None]
    sums = x.astype(float) @ weights["w"]
    centred = sums - sums.mean(1, keepdims=True)
    assert_close(
        run(hone, model, x, flags=("--threads", "1"))[0], centred / np.sqrt(centred.var(1, keepdims=True) + 1e-5)
    )
