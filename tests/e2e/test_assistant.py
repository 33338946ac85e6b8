"""What a voice assistant needs: sizes from the data, random numbers, and state that can be rewound and saved."""

import json
import re
import shlex
import wave

import numpy as np
import onnx
import pytest
from onnx import helper

from harness import ROOT
from hone import Error, load
from models import assert_close, body, built, node, port, random, run, save

FLOAT = onnx.TensorProto.FLOAT


def sized_by_data(hone):
    counting = [node("Less", ["trip", "n"], ["on"]), node("Identity", ["trip"], ["kept"])]
    nodes = [
        node("Range", ["zero", "n", "two"], ["evens"]),
        node("Unsqueeze", ["n", "first"], ["shape"]),
        node("Expand", ["x", "shape"], ["copies"]),
        node("Loop", ["", "yes"], ["trips"], body=body(counting, ["trip", "go"], ["on", "kept"])),
    ]
    ports = [port("n", [], np.int64), port("x", [1])], [port("evens", None, np.int64), port("copies")]
    weights = {"zero": 0, "two": 2, "first": [0], "yes": True}
    return save(hone.folder / "net.onnx", nodes, ports[0], [*ports[1], port("trips", None, np.int64)], weights)


def test_sizes_that_follow_from_the_data_are_held_to_their_bounds(hone):
    net = built(hone, sized_by_data(hone), "--bound", "10", "--bound", "evens=4")
    for n in (8, 0, 3):
        evens, copies, trips = net.run(n, [2.5])
        assert (evens.tolist(), copies.tolist(), trips.tolist()) == ([*range(0, n, 2)], [2.5] * n, [*range(n + 1)])
    for n, words in ((9, "--bound of 4 .*evens"), (-1, "negative.*copies")):
        with pytest.raises(Error, match=words):
            net.run(n, [1.0])

    net = built(hone, "net.onnx", "--bound", "10")
    assert len(net.run(9, [1.0])[2]) == 10
    with pytest.raises(Error, match="a loop would pass its --bound of 10"):
        net.run(10, [1.0])


def test_a_missing_or_mistaken_bound_is_explained(hone):
    errors = hone.run("tasks", sized_by_data(hone), status=2).stderr
    assert all(words in errors for words in ("Range: ", "Expand: ", "Loop: ", "--bound evens=N"))
    assert "--kernel" not in errors and "--to" not in errors
    for flag, words in {"0": "positive", "=3": "positive", "odds=3": "no tensor of that name", "9": "twice"}.items():
        assert words in hone.run("tasks", "net.onnx", "--bound", "9", "--bound", flag, status=2).stderr


def test_an_empty_bin_has_the_phase_0_and_any_other_nan_stays(hone):
    nodes = [
        node("DFT", ["x"], ["spectrum"], onesided=1),
        node("Split", ["spectrum"], ["re", "im"], axis=2),
        node("Div", ["im", "re"], ["slope"]),
        node("Atan", ["slope"], ["phase"]),
        node("Div", ["x", "x"], ["other"]),
        node("Atan", ["other"], ["angle"]),
    ]
    model = save(hone.folder / "net.onnx", nodes, [port("x", [2, 4, 1])], [port("phase"), port("angle")], opset=17)
    phase, angle = run(hone, model, np.float32([[1, 1, 1, 1], [2, 1, 1, 0]])[..., None])
    assert_close(phase[..., 0], np.array([[0, 0, 0], [0, -np.pi / 4, 0]]))
    assert np.isnan(angle[1, 3])


def noise(hone):
    drawing = [node("Identity", ["go"], ["on"]), node("RandomUniform", [], ["drawn"], shape=[3])]
    nodes = [
        node("RandomNormalLike", ["x"], ["normal"], mean=1.0, scale=2.0),
        node("RandomUniformLike", ["x"], ["uniform"], low=-1.0, high=3.0),
        node("Bernoulli", ["x"], ["coins"]),
        node("Multinomial", ["logits"], ["picks"], sample_size=4000),
        node("Loop", ["four", "yes"], ["rows"], body=body(drawing, ["trip", "go"], ["on", "drawn"])),
    ]
    outputs = [port("normal"), port("uniform"), port("coins"), port("picks", None, np.int32), port("rows")]
    weights = {"logits": np.log(np.float32([[1, 3, 1e-30, 4]])), "four": 4, "yes": True}
    return save(hone.folder / "net.onnx", nodes, [port("x", [100, "n"])], outputs, weights, opset=15)


CHANCES = np.full((100, 200), 0.25, np.float32)


def test_random_numbers_have_their_distributions_and_follow_their_seed(hone):
    net = built(hone, noise(hone), "--shape", "n=1..300")
    normal, uniform, coins, picks, rows = first = net.run(CHANCES)
    assert np.allclose([normal.mean(), normal.std(), (normal > 5).mean() * 10], [1, 2, 0.2275], atol=0.05)
    assert np.allclose(np.quantile(uniform, [0, 0.25, 0.5, 1]), [-1, 0, 1, 3], atol=0.05)
    assert np.allclose([coins.mean(), *np.bincount(picks[0]) / 4000], [0.25, 0.125, 0.375, 0, 0.5], atol=0.025)
    assert len(np.unique(rows)) == rows.size

    saved, second = net.save_state(), net.run(CHANCES)
    series = [normal, uniform, np.roll(normal, 1), np.roll(normal, 1, 0), second[0]]
    assert np.abs(np.corrcoef([values.ravel() for values in series]) - np.eye(5)).max() < 0.03
    for restart, wanted in [(net.reset, first), (lambda: net.load_state(saved), second), (lambda: net.seed(0), first)]:
        restart()
        assert all(map(np.array_equal, net.run(CHANCES), wanted))
    net.seed(1 << 40)
    assert not np.array_equal(net.run(CHANCES)[0], normal)

    for flags in (["--threads", "2"], ["--board", "qemu:rpi3-32"]):
        assert all(map(np.array_equal, run(hone, "net.onnx", CHANCES, flags=flags), first))


def cache(hone, factor=2.0):
    """Keeps all its inputs in two rows, and their sum."""
    nodes = [
        node("Concat", ["past", "x"], ["present"], axis=1),
        node("ReduceSum", ["x"], ["added"]),
        node("Add", ["sum", "added"], ["total"]),
        node("Mul", ["present", "factors"], ["scaled"]),
        node("Add", ["scaled", "total"], ["y"]),
    ]
    inputs = [port("x", [2, "n", 3]), port("past", [2, "kept", 3]), port("sum", [1, 1, 1])]
    outputs, weights = [port("y"), port("present"), port("total")], {"factors": np.float32([1, factor, 3])}
    model = save(hone.folder / "net.onnx", nodes, inputs, outputs, weights)
    flags = "--shape n=1..4 --shape kept=0..500 --state present=past --state total=sum"
    return built(hone, model, *flags.split())


def test_state_is_rewound_saved_and_loaded(hone):
    net, steps = cache(hone), [random(2, n, 3) for n in (3, 1, 2)]
    fresh = net.save_state()
    net.run(steps[0])
    saved, [wanted] = net.save_state(), net.run(steps[1])
    assert len(saved) == len(fresh) + steps[0].nbytes + 4

    net.rewind("kept", 2)
    kept = np.concatenate([steps[0][:, :2], steps[2]], 1)
    assert_close(net.run(steps[2])[0], kept * [1, 2, 3] + sum(step.sum() for step in steps))
    for name, size in (("kept", 5), ("kept", -1), ("n", 1)):
        assert net._call["rewind"](net._context, name.encode(), size) == -1
        with pytest.raises(ValueError, match=name):
            net.rewind(name, size)

    other = load(hone.folder / "out")
    other.load_state(saved)
    flipped = [saved[:at] + bytes([saved[at] ^ 1]) + saved[at + 1 :] for at in range(len(saved))]
    for damaged in [*flipped, *[saved[:size] for size in range(len(saved))], saved + b"\0"]:
        with pytest.raises(Error, match="damaged"):
            other.load_state(damaged)
    assert np.array_equal(other.run(steps[1])[0], wanted)
    other.load_state(fresh)
    assert_close(other.run(steps[1])[0], steps[1] * [1, 2, 3] + steps[1].sum())
    with pytest.raises(Error, match="another library's"):
        cache(hone, factor=5).load_state(saved)


@pytest.mark.parametrize("frames", ["5", "0..8"])
def test_a_merged_decoder_keeps_the_cache_for_which_it_gives_nothing(hone, frames):
    nothing = helper.make_tensor("", FLOAT, [0, 1, 4], [])
    later = [node("Constant", [], ["empty"], value=nothing), node("Mul", ["past", "x"], ["product"])]
    first = [node("Sin", ["audio"], ["keys"]), node("Add", ["keys", "x"], ["sum"])]
    sides = {"then_branch": body(later, [], ["product", "empty"]), "else_branch": body(first, [], ["sum", "keys"])}
    inputs = [port("x", [4]), port("audio", [1, 5, 4]), port("use", [1], bool), port("past", [1, "frames", 4])]
    nodes = [node("If", ["use"], ["y", "present"], **sides)]
    model = save(hone.folder / "net.onnx", nodes, inputs, [port("y"), port("present")])
    net, x = built(hone, model, "--shape", f"frames={frames}", "--state", "present=past"), random(4)
    for audio in random(2, 1, 5, 4):
        assert_close(net.run(x, audio, np.array([False]))[0], np.sin(audio) + x)
        for _ in range(2):
            assert_close(net.run(x, 0 * audio, np.array([True]))[0], np.sin(audio) * x)


def run_example(hone, heading, **names):
    section = (ROOT / "docs/streams.md").read_text().split(f"\n## {heading}\n")[1]
    hone.run(*shlex.split(re.search(r"```sh\nhone (.*?)```", section, re.DOTALL)[1].replace("\\\n", "")))
    exec(re.search(r"```python\n(.*?)```", section, re.DOTALL)[1], names)


def test_the_chat_loop_from_the_docs(inside, capsys):
    """The model's next token is the sum of each token times its position, modulo 7."""
    nodes = [
        node("Mul", ["input_ids", "position_ids"], ["terms"]),
        node("Concat", ["past_key_values.0", "terms"], ["present.0"], axis=1),
        node("Mul", ["present.0", "attention_mask"], ["seen"]),
        node("ReduceSum", ["seen"], ["sum"]),
        node("Mod", ["sum", "seven"], ["next"]),
        node("Gather", ["table", "next"], ["logits"]),
    ]
    lengths = {"input_ids": "sequence_length", "position_ids": "sequence_length"}
    lengths |= {"attention_mask": "past_sequence_length + sequence_length", "past_key_values.0": "past_sequence_length"}
    inputs = [port(name, [1, length], np.int64) for name, length in lengths.items()]
    outputs = [port("logits"), port("present.0", None, np.int64)]
    save(inside.folder / "chat.onnx", nodes, inputs, outputs, {"seven": 7, "table": np.eye(7, dtype=np.float32)})

    questions, wanted = ["How long for an egg? " * 5, "And rice?"], []
    for question in questions:
        tokens, reply = list(f"You are a kitchen timer. Answer briefly.{question}".encode()), []
        while reply[-1:] != [3] and len(reply) < 100:
            reply.append(int(np.dot(tokens + reply, range(len(tokens + reply))) % 7))
        wanted.append(str(reply))
    run_example(inside, "A chat loop", questions=questions, encode=lambda s: [*s.encode()], decode=str, END_OF_TURN=3)
    assert capsys.readouterr().out.splitlines() == wanted


def test_the_speaking_example_from_the_docs(inside):
    """The voice gives a sample for each unit of its ids: a ramp, and its noise."""
    nodes = [
        node("Split", ["scales"], ["noise_scale", "length_scale", "unused"]),
        node("Cast", ["input"], ["durations"], to=FLOAT),
        node("Mul", ["durations", "length_scale"], ["stretched"]),
        node("ReduceSum", ["stretched"], ["count"], keepdims=0),
        node("Range", ["zero", "count", "one"], ["frames"]),
        node("Div", ["frames", "count"], ["ramp"]),
        node("RandomNormalLike", ["ramp"], ["noise"]),
        node("Mul", ["noise", "noise_scale"], ["hiss"]),
        node("Add", ["ramp", "hiss"], ["output"]),
    ]
    inputs = [port("input", ["batch", "phonemes"], np.int64), port("input_lengths", ["batch"], np.int64)]
    weights = {"zero": np.float32(0), "one": np.float32(1)}
    save(inside.folder / "voice.onnx", nodes, [*inputs, port("scales", [3])], [port("output")], weights)
    settings = {"phoneme_id_map": {"_": [0], "^": [1], "$": [2], "h": [100], "i": [47]}, "audio": {"sample_rate": 8000}}
    settings["inference"] = {"noise_scale": 0.01, "length_scale": 2, "noise_w": 0.8}
    inside.write("voice.onnx.json", json.dumps(settings))

    run_example(inside, "Speaking", phonemes="hi")
    with wave.open("speech.wav") as file:
        samples = np.frombuffer(file.readframes(1000), "<i2") / 32767
    assert 0.008 < (samples - np.arange(300) / 300).std() < 0.012
