"""`hone quantize --weight-bits`, and what else a decoder needs: a shared cache in 16 bits, and `--last`."""

import numpy as np
import pytest

import hone as package
from decoder import CACHE, Decoder
from models import built, node, port, random, run, save

FLAGS = ("--shape", "length=1..12", "--shape", "past=0..300", *CACHE)
TOKENS = np.random.default_rng(1).integers(0, Decoder.words, (1, 12))


def quantized(hone, *flags, bits=4, **sizes):
    model = Decoder(**sizes).save(hone.folder / "net.onnx")
    return hone.json("quantize", model, "--weight-bits", bits, *FLAGS, *flags, "-o", "net.hone")[0]


def distance(got, wanted):
    return np.linalg.norm(got - wanted) / np.linalg.norm(wanted)


def test_a_decoder_in_blocks_keeps_its_logits_step_by_step_and_on_any_target(hone):
    summary = quantized(hone)
    assert [layer["precision"] for layer in summary["layers"]] == ["blocks8"] + 14 * ["blocks4"] + ["blocks8"]
    [wanted] = run(hone, "net.onnx", TOKENS, flags=FLAGS)
    (hone.folder / "net.data").unlink()

    net = built(hone, "net.hone", "--threads", 2)
    [whole] = net.run(TOKENS)
    assert distance(whole, wanted) < 0.15
    net.reset()
    steps = [net.run(TOKENS[:, part])[0] for part in (slice(0, 7), slice(7, 8), slice(8, 12))]
    assert distance(np.concatenate(steps, 1), whole) < 0.01
    for board in ("qemu:rpi4", "qemu:rpi5"):
        assert distance(run(hone, "net.hone", TOKENS, flags=["--board", board])[0], whole) < 0.01


def test_large_channels_get_finer_weights_without_any_samples(hone):
    table, w, last = (
        random(100, 128) * np.float32(np.where(np.arange(128) % 32, 1, 30)),
        random(128, 64),
        np.eye(64, dtype="f"),
    )
    nodes = [
        node("Gather", ["table", "tokens"], ["x"]),
        node("MatMul", ["x", "w"], ["h"]),
        node("MatMul", ["h", "last"], ["y"]),
    ]
    model = save(
        hone.folder / "net.onnx",
        nodes,
        [port("tokens", [12], np.int64)],
        [port("y")],
        {"table": table, "w": w, "last": last},
    )
    hone.run("quantize", model, "--weight-bits", 4, "-o", "net.hone")

    blocks, x = w.reshape(4, 32, 64), table[:12]
    steps = np.abs(blocks).max(1, keepdims=True) / 7.5
    plain = (np.rint(blocks / steps) * steps).reshape(w.shape)
    assert distance(run(hone, "net.hone", np.arange(12))[0], x @ w) < distance(x @ plain, x @ w) / 2


@pytest.mark.parametrize(("is_tied", "copies"), [(True, 1), (False, 2)])
def test_a_tied_embedding_is_stored_once_and_the_last_logits_come_alone(hone, is_tied, copies):
    words = 4000
    quantized(hone, "--last", "logits", bits=8, words=words, is_tied=is_tied, layers=1)
    net = built(hone, "net.hone")
    header = next(hone.folder.glob("*/net.h")).read_text()
    for size in (int(header.split("NET_WEIGHT_BYTES ")[1].split()[0]), (hone.folder / "net.hone").stat().st_size):
        assert size // (words * Decoder.width) == copies

    tokens = np.int64([[5, words - 1, -2, 77]])
    [last] = net.run(tokens)
    assert last.shape == (1, 1, words) and distance(last, run(hone, "net.onnx", tokens, flags=FLAGS)[0][:, -1:]) < 0.06
    assert f"dense:m=1,n={words},k=64,block=64,round_x=1,short_scales=1,type=w8" in hone.run("tasks", "net.hone").stdout
    with pytest.raises(package.Error, match="embedding"):
        net.run(np.int64([[words]]))


def test_attention_reads_a_long_shared_cache_where_it_lies_on_all_threads(hone):
    model = Decoder(layers=1, shared_heads=1).save(hone.folder / "net.onnx")
    flags = ("--shape", "length=1..300", "--shape", "past=0..600", *CACHE)
    graph = hone.run("tasks", model, *flags, "--emit", "graph").stdout
    assert "group=4,heads_first=1" in graph and "Reshape" not in graph

    tokens = np.random.default_rng(2).integers(0, Decoder.words, (1, 290))
    net = built(hone, model, *flags, "--threads", 3)
    [whole] = net.run(tokens)
    net.reset()
    for first, end in [(0, 1), (1, 2), (2, 288), (288, 289), (289, 290)]:
        assert distance(net.run(tokens[:, first:end])[0], whole[:, first:end]) < 1e-5


def test_a_value_that_a_cache_of_16_bits_cannot_hold_fails_the_run(hone):
    quantized(hone, bits=8, layers=1, value_gain=1e6)
    with pytest.raises(package.Error, match="65504.*--precision exact"):
        built(hone, "net.hone").run(TOKENS)
    [got] = run(hone, "net.hone", TOKENS, flags=["--precision", "exact"])
    assert distance(got, run(hone, "net.onnx", TOKENS, flags=FLAGS)[0]) < 0.03


def test_with_samples_the_error_is_measured_and_can_be_bounded(hone):
    np.save(hone.folder / "text.npy", np.random.default_rng(3).integers(0, Decoder.words, (12, 12)))
    summary = quantized(hone, "--samples", "text.npy", layers=1)
    assert summary["held_out_samples"] == 3 and 0.01 < summary["error"] < 0.3
    words = ["--samples", "text.npy", "--weight-bits", 4, "--max-error", 0.001, "-o", "other.hone"]
    assert "above --max-error" in hone.run("quantize", "net.onnx", *FLAGS, *words, status=1).stderr


@pytest.mark.parametrize(("level", "rounds"), [(4, True), (0, False)])
def test_a_model_may_allow_integer_dots_itself(hone, level, rounds):
    generator = np.random.default_rng(0)
    packed, scales = generator.integers(0, 256, (20, 2, 32), np.uint8), random(20, 2) ** 2 + 0.1
    zeros = generator.integers(0, 256, (20, 1), np.uint8)
    sizes = {"K": 128, "N": 20, "bits": 4, "block_size": 64, "accuracy_level": level}
    layer = node("MatMulNBits", ["x", "w", "scales", "zeros"], ["y"], domain="com.microsoft", **sizes)
    model = save(
        hone.folder / "net.onnx",
        [layer],
        [port("x", [3, 128])],
        [port("y")],
        {"w": packed, "scales": scales, "zeros": zeros},
    )
    assert ("round_x=1" in hone.run("tasks", model).stdout) == rounds

    def nibbles(pairs):
        return np.stack([pairs & 15, pairs >> 4], -1).reshape(20, 2, -1).astype(np.float32)

    x, w = random(3, 128), ((nibbles(packed) - nibbles(zeros)) * scales[..., None]).reshape(20, 128)
    assert distance(run(hone, model, x)[0], x @ w.T) < (0.01 if rounds else 1e-6)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--weight-bits", 5], "4 or 8"),
        (["--weight-bits", 4, "--max-error", 0.1], "needs --samples"),
        (["--weight-bits", 4, "--time", "5s"], "no choice"),
        (["--weight-bits", 4, "--last", "logit"], "the outputs are logits"),
    ],
)
def test_flags_that_do_not_fit_are_named(hone, flags, cause):
    model = Decoder(layers=1).save(hone.folder / "net.onnx")
    assert cause in hone.run("quantize", model, *FLAGS, *flags, "-o", "net.hone", status=2).stderr
