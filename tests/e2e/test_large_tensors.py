"""The limit on a tensor's size holds only for tensors that exist."""

import numpy as np
import pytest

from models import assert_close, node, port, random, run, save, softmax


def with_shapes(hone, nodes, shapes, weights=None):
    inputs = [port(name, shape) for name, shape in shapes.items()]
    return save(hone.folder / "net.onnx", nodes, inputs, [port("y")], weights, 23)


@pytest.mark.parametrize(
    "shapes",
    [((1024, 1, 768), (768, 768)), ((768, 768), (1024, 768, 1)), ((512, 1, 1, 768), (2, 768, 768))],
    ids=["shared right", "shared left", "shared by heads"],
)
def test_a_product_does_not_repeat_what_its_batch_shares(hone, shapes):
    a, b = (random(*shape) for shape in shapes)
    model = with_shapes(hone, [node("MatMul", ["a", "b"], ["y"])], {"a": a.shape, "b": b.shape})
    assert_close(run(hone, model, a, b)[0], a @ b)


def test_a_recurrent_layer_of_many_steps(hone):
    weights = {"w": random(1, 384, 512), "r": random(1, 384, 128)}
    layer = node("GRU", ["x", "w", "r"], ["y"], hidden_size=128)
    listed = hone.run("tasks", with_shapes(hone, [layer], {"x": [3000, 1, 512]}, weights)).stdout
    assert "dense:m=3000,n=384,k=512" in listed


SCORES = [node("Transpose", ["k"], ["turned"], perm=[0, 1, 3, 2]), node("MatMul", ["q", "turned"], ["scores"])]
SPELLED_OUT = [
    *SCORES,
    node("Mul", ["scores", "half"], ["scaled"]),
    node("Reshape", ["scaled", "by_head"], ["flat"]),
    node("Softmax", ["flat"], ["weights"]),
    node("MatMul", ["weights", "v"], ["y"]),
]


def long_attention(hone, nodes, tokens):
    weights = {"half": np.float32(0.5), "by_head": [8, -1, 8192]}
    return with_shapes(hone, nodes, dict.fromkeys("qkv", (1, 8, tokens, 4)), weights)


def test_attention_never_holds_its_scores(hone):
    q, k, v = (random(1, 8, 8192, 4, seed=seed) for seed in range(3))
    [y] = run(hone, long_attention(hone, SPELLED_OUT, 8192), q, k, v)
    assert_close(y[:, :, ::1023], softmax(q[:, :, ::1023] @ k.swapaxes(2, 3) / 2) @ v)


@pytest.mark.parametrize("tokens", ["8192", "1..8192"])
@pytest.mark.parametrize("is_causal", [0, 1])
def test_the_attention_operator_takes_long_sequences(hone, tokens, is_causal):
    model = long_attention(hone, [node("Attention", ["q", "k", "v"], ["y"], is_causal=is_causal)], "n")
    assert "m=8192,n=8192" in hone.run("tasks", model, "--shape", f"n={tokens}").stdout


def test_scores_that_must_exist_are_refused_by_name(hone):
    model = long_attention(hone, [*SCORES, node("ReduceMax", ["scores"], ["y"])], 8192)
    errors = hone.run("tasks", model, status=2).stderr
    assert "a tensor of 1x8x8192x8192 is impossible or too large" in errors and "node 'scores'" in errors
