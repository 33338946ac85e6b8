"""Attention as exporters write it: that it becomes one task, with no copies, and computes the same."""

import numpy as np
import pytest

from harness import QUICK
from models import assert_close, node, port, random, run, save, softmax

F32 = np.float32
BATCH, HEADS, TOKENS, WIDTH = 2, 3, 13, 8
HIDDEN = HEADS * WIDTH
CAUSAL = np.tril(np.ones((TOKENS, TOKENS), bool))


NUMPY = {
    "Add": np.add,
    "Div": np.divide,
    "Expand": lambda x, shape: x * np.ones(shape, F32),
    "IsNaN": np.isnan,
    "MatMul": np.matmul,
    "Mul": np.multiply,
    "Reshape": np.reshape,
    "Slice": lambda x, start, end, _: x[..., start[0] : end[0]],
    "Softmax": softmax,
    "Tanh": np.tanh,
    "Transpose": lambda x, perm: x.transpose(perm),
    "Where": np.where,
}


class Model:
    """Nodes, and what NumPy says that each computes."""

    def __init__(self):
        self.nodes, self.weights, self.inputs, self.results = [], {}, {}, {}

    def input(self, value):
        name = f"input{len(self.inputs)}"
        self.inputs[name] = value
        return name

    def __call__(self, op, *operands, **attributes):
        names = [x if isinstance(x, str) else f"w{len(self.nodes)}_{i}" for i, x in enumerate(operands)]
        self.weights |= {name: x for name, x in zip(names, operands, strict=True) if not isinstance(x, str)}
        self.nodes.append(node(op, names, [f"t{len(self.nodes)}"], **attributes))
        known, [result] = self.inputs | self.weights | self.results, self.nodes[-1].output
        with np.errstate(invalid="ignore"):
            self.results[result] = NUMPY[op](*(known[name] for name in names), **attributes)
        return result

    def heads(self, x, order=(0, 2, 1, 3)):
        return self("Transpose", self("Reshape", x, np.int64([BATCH, -1, HEADS, WIDTH])), perm=order)

    def attend(self, sources=None, adjust=lambda scores: scores, after=lambda weights: weights, scale_each=None):
        q, k, v = sources or (self.input(random(BATCH, TOKENS, HIDDEN, seed=i)) for i in range(3))
        q, k, v = self.heads(q), self.heads(k, (0, 2, 3, 1)), self.heads(v)
        if scale_each:
            q, k = self("Mul", q, F32(scale_each)), self("Mul", F32(scale_each), k)
        weights = after(self("Softmax", adjust(self("MatMul", q, k)), axis=-1))
        merged = self("Transpose", self("MatMul", weights, v), perm=[0, 2, 1, 3])
        return self("Reshape", merged, np.int64([BATCH, -1, HIDDEN]))


def bert(m):
    mask = m.input(F32(random(BATCH, 1, 1, TOKENS) > 0.5) * -10000)
    return m.attend(adjust=lambda s: m("Add", m("Div", s, F32(WIDTH**0.5)), mask))


def gpt(m):
    joined = m.input(random(BATCH, TOKENS, 3 * HIDDEN))
    parts = [m("Slice", joined, *np.int64([[i * HIDDEN], [(i + 1) * HIDDEN], [2]])) for i in range(3)]
    padding = m.input(random(BATCH, 1, 1, TOKENS))
    return m.attend(parts, lambda s: m("Add", padding, m("Where", CAUSAL, m("Mul", s, F32(0.3)), F32(-30))))


def pytorch(m):
    mask = F32(np.where(CAUSAL, 0, -np.inf))
    mask[4] = -np.inf  # a row with nothing to attend to
    return m.attend(
        adjust=lambda s: m("Add", s, m.input(mask)),
        after=lambda p: m("Where", m("IsNaN", p), F32(0), p),
        scale_each=0.6,
    )


def biased_then_filled_then_scaled(m):
    hidden = m.input(random(BATCH, 1, TOKENS, TOKENS) > 0.3)
    bias = random(HEADS, TOKENS, TOKENS)
    return m.attend(adjust=lambda s: m("Mul", m("Where", hidden, F32(-2), m("Add", s, bias)), F32(0.5)))


def constant_memory(m):
    return m.attend([m.input(random(BATCH, 1, HIDDEN)), random(BATCH, 21, HIDDEN), random(BATCH, 21, HIDDEN, seed=1)])


def shared_keys(m):
    q, k, v = (m.input(random(BATCH, heads, TOKENS, WIDTH, seed=i)) for i, heads in enumerate((HEADS, 1, 1)))
    return m("MatMul", m("Softmax", m("MatMul", q, m("Transpose", k, perm=[0, 1, 3, 2])), axis=-1), v)


def grouped_and_capped(m):
    q = m.heads(m.input(random(BATCH, TOKENS, HIDDEN)))
    k, v = (m("Expand", m.input(random(BATCH, 1, 21, WIDTH, seed=i)), np.int64([1, HEADS, 1, 1])) for i in (1, 2))
    scores = m("Mul", m("Tanh", m("Div", m("MatMul", q, m("Transpose", k, perm=[0, 1, 3, 2])), F32(5))), F32(3))
    weights = m("Softmax", m("Add", scores, m.input(random(HEADS, TOKENS, 21))), axis=-1)
    return m("Transpose", m("MatMul", weights, v), perm=[0, 2, 1, 3])


def capped_after_a_mask(m):
    return m.attend(adjust=lambda s: m("Tanh", m("Add", s, random(TOKENS, TOKENS))))


def positive_fill(m):
    return m.attend(adjust=lambda s: m("Where", CAUSAL, s, F32(2)))


def negative_scale_of_a_fill(m):
    return m.attend(adjust=lambda s: m("Mul", m("Where", CAUSAL, s, F32(-2)), F32(-1)))


def softmax_down_columns(m):
    q, k, v = (m.input(random(TOKENS, TOKENS, seed=i)) for i in range(3))
    return m("MatMul", m("Softmax", m("MatMul", q, k), axis=0), v)


def other_guard(m):
    return m.attend(after=lambda p: m("Where", m("IsNaN", p), F32(1), p))


def check(hone, make, *flags):
    """Returns the graph's nodes."""
    m = Model()
    y = make(m)
    ports = [port(name, x.shape, x.dtype) for name, x in m.inputs.items()]
    path = save(hone.folder / "model.onnx", m.nodes, ports, [port(y)], m.weights)
    assert_close(run(hone, path, *m.inputs.values(), flags=flags)[0], m.results[y])
    return [line for line in hone.run("tasks", path, "--emit", "graph").stdout.splitlines() if line.startswith("%")]


@pytest.mark.parametrize(
    ("make", "fields"),
    [
        (bert, "heads=3,m=13,n=13,k=8,v=8,mask_batch=2,mask_rows=1"),
        (gpt, "x_pitch=72,w_pitch=72,v_pitch=72,fill_rows=13,mask_batch=2,mask_rows=1"),
        (pytorch, "v=8,mask_rows=13,zero_nan=1"),
        (constant_memory, "m=1,n=21"),
        (grouped_and_capped, "group=3,soft_cap=1,mask_heads=3"),
    ],
)
def test_it_is_one_task_that_copies_nothing(hone, make, fields):
    [only] = check(hone, make)
    assert "attention:" in only and fields in only


@pytest.mark.parametrize("make", [biased_then_filled_then_scaled, shared_keys])
def test_rarer_forms_take_a_step_more(hone, make):
    nodes = "\n".join(check(hone, make))
    assert "attention:" in nodes and "dense:" not in nodes


@pytest.mark.parametrize(
    "make", [positive_fill, negative_scale_of_a_fill, softmax_down_columns, other_guard, capped_after_a_mask]
)
def test_what_is_only_nearly_attention_stays_as_it_is(hone, make):
    assert "attention:" not in "\n".join(check(hone, make))


@pytest.mark.parametrize("board", ["qemu:rpi3", "qemu:rpi4-32"])
def test_on_arm(hone, board):
    check(hone, gpt, "--board", board)


def test_the_workspace_does_not_grow_with_the_scores(hone):
    workload = "attention:heads=2,m=2000,n=2000,k=16,v=16"
    hone.run("build", workload, "--threads", "1", "-o", "out")
    workspace = int((hone.folder / "out/net.h").read_text().split("NET_WORKSPACE_BYTES ")[1].split()[0])
    assert workspace < 2 * 2000 * 2000 * 4 / 8


def test_it_tunes_like_any_task(hone):
    hone.run("tune", "attention:heads=2,m=33,n=50,k=12,v=20,fill_rows=33,mask_rows=1", "--trials", 6, *QUICK)
    assert [trial["status"] in ("ok", "too_slow") for trial in hone.trials()] == [True] * 6


@pytest.mark.parametrize(
    ("fields", "words"),
    [("bias=1", "unknown field"), ("mask_rows=3", "mask_rows"), ("x_pitch=2", "pitch"), ("zero_nan=2", "zero_nan")],
)
def test_a_bad_field_is_named(hone, fields, words):
    assert words in hone.run("tasks", f"attention:m=8,n=8,k=4,v=4,{fields}", status=2).stderr
