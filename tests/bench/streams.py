"""Sizes that vary, and state: MiniLM and OCR at any length, a decoder with a cache, and Whisper from sound to text.

The models are as Hugging Face's exporter writes them.
"""

import argparse
import json
import statistics
import sys
import time
import wave
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import transformers
import zoo
from commands import HONE, call, work_in
from numpy.typing import NDArray
from race import race as race_peers

import hone

Array = NDArray[Any]
Step = Callable[[list[int]], Array]

LENGTHS, WIDTHS = (1, 9, 37, 128, 509), (97, 320, 1000)
PROMPT, NEW_TOKENS, ROUNDS = "The small computer on the shelf had been running for", 48, 9
SENTENCE = "Please turn on the light in the kitchen, and tell me what time it is."
CACHE = ("--state", "present.*=past_key_values.*")


def session(model: Path) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options)


def greedy(step: Step, prompt: list[int], count: int, end: int = -1) -> tuple[list[int], float]:
    """The new tokens, and the median time of the steps after the prompt's."""
    tokens, seconds = [int(step(prompt).argmax())], []
    while len(tokens) < count and tokens[-1] != end:
        start = time.perf_counter()
        logits = step(tokens[-1:])
        seconds.append(time.perf_counter() - start)
        tokens.append(int(logits.argmax()))
    return tokens, statistics.median(seconds)


def race(ours: Callable[[], tuple[list[int], float]], theirs: Callable[[], tuple[list[int], float]]) -> float:
    """Prints how the two compare, in alternating rounds. Returns hone's time for a step."""
    rounds = [(ours(), theirs()) for _ in range(ROUNDS)]
    ratios = sorted(peer[1] / own[1] for own, peer in rounds)
    seconds = statistics.median(own[1] for own, _ in rounds)
    same = all(own[0] == peer[0] for own, peer in rounds)
    print(f"  tokens: {'the same as' if same else 'NOT those of'} ONNX Runtime's, {len(rounds[0][0][0])} of them")
    print(
        f"  a step: {seconds * 1e3:.2f} ms, {ratios[ROUNDS // 2]:.2f}x its speed ({ratios[0]:.2f} to {ratios[-1]:.2f})"
    )
    return seconds


def text_inputs(tokens: list[int], past: int) -> dict[str, Array]:
    positions = np.arange(past, past + len(tokens))[None]
    mask = np.ones((1, past + len(tokens)), np.int64)
    return {"input_ids": np.array([tokens]), "attention_mask": mask, "position_ids": positions}


def generate_with_hone(net: hone.Network, prompt: list[int]) -> tuple[list[int], float]:
    def step(tokens: list[int]) -> Array:
        last: Array = net.run(text_inputs(tokens, net.size("past_sequence_length")))[0][0, -1]
        return last

    net.reset()
    return greedy(step, prompt, NEW_TOKENS)


def run_with_cache(peer: Any, inputs: dict[str, Array], cache: dict[str, Array]) -> Array:
    logits, *present = peer.run(None, inputs | cache)
    for port, value in zip(peer.get_outputs()[1:], present, strict=True):
        cache[port.name.replace("present", "past_key_values")] = value
    last: Array = logits[0, -1]
    return last


def empty_cache(peer: Any) -> dict[str, Array]:
    ports = [port for port in peer.get_inputs() if port.name.startswith("past_key_values")]
    return {port.name: np.zeros((1, port.shape[1], 0, port.shape[3]), np.float32) for port in ports}


def generate_with_peer(peer: Any, prompt: list[int]) -> tuple[list[int], float]:
    cache = empty_cache(peer)

    def step(tokens: list[int]) -> Array:
        return run_with_cache(peer, text_inputs(tokens, cache["past_key_values.0.key"].shape[2]), cache)

    return greedy(step, prompt, NEW_TOKENS)


def read_bandwidth() -> float:
    """Bytes a second that one thread reads from far beyond the caches: the best of one stream and of two at once."""
    data, seconds = np.ones((2, 1 << 26), np.float32), []
    readers: list[Callable[[], object]] = [data.view(np.int32).max, lambda: np.dot(data[0], data[1])]
    for read in readers * ROUNDS:
        start = time.perf_counter()
        read()
        seconds.append(time.perf_counter() - start)
    return data.nbytes / min(seconds)


def spoken(folder: Path) -> Array:
    """At the 16 kHz that Whisper takes."""
    call("espeak-ng", "-s", 140, "-w", folder / "sentence.wav", SENTENCE)
    with wave.open(str(folder / "sentence.wav")) as sound:
        samples = np.frombuffer(sound.readframes(sound.getnframes()), np.int16) / 32768
        length = len(samples) * 16000 // sound.getframerate()
    resampled: Array = np.fft.irfft(np.fft.rfft(samples), length) * length / len(samples)
    return resampled


class Bench:
    def __init__(self, folder: Path, tuning_time: str) -> None:
        self.folder, self.tuning_time = folder, tuning_time

    def exported(self, name: str, task: str) -> Path:
        folder = self.folder / name.split("/")[1]
        if not folder.exists():
            call(Path(sys.executable).with_name("optimum-cli"), "export", "onnx", "-m", name, "--task", task, folder)
        return folder

    def built(self, model: Path, name: str, *flags: object) -> Path:
        log = self.folder / f"{name}.jsonl"
        common = (model, *flags, "--threads", 1, "--log", log)
        log.touch()
        if self.tuning_time != "0":
            call(HONE, "tune", *common, "--time", self.tuning_time)
        call(HONE, "build", *common, "-o", self.folder / f"lib-{name}")
        return self.folder / f"lib-{name}"

    def lengths(self) -> None:
        model = zoo.write("minilm", self.folder)
        library = self.built(model, "minilm", "--shape", "sequence_length=1..512")
        growth = (library / "libnet.so").stat().st_size / model.stat().st_size
        print(f"MiniLM for 1..512: {growth:.2f}x the model's size")
        for length in LENGTHS:
            result = race_peers(model, {"hone": library}, 1, {"sequence_length": [length]})
            peer = result.peers()[0]
            print(f"  {length:3} tokens: {result.gain('hone', peer):.2f}x {peer}")

    def widths(self) -> None:
        model = zoo.write("ocr-read", self.folder)
        varying = self.built(model, "ocr", "--shape", "x=1x3x48x16..1280")
        print("PP-OCRv4's reader for widths of 16..1280:")
        for width in WIDTHS:
            fixed = self.built(model, f"ocr-{width}", "--shape", f"x=1x3x48x{width}")
            result = race_peers(model, {"varying": varying, "fixed": fixed}, 1, {"x": [1, 3, 48, width]})
            peer, share = result.peers()[0], result.gain("fixed", "varying")
            print(f"  {width:4}: {share:.2f} of the fixed library's time, {result.gain('varying', peer):.2f}x {peer}")

    def generate(self, model: Path, name: str) -> None:
        shapes = ("--shape", "sequence_length=1..16", "--shape", "past_sequence_length=0..256")
        library = self.built(model, name, *shapes, *CACHE)
        net, peer = hone.load(library), session(model)
        prompt = transformers.AutoTokenizer.from_pretrained(model.parent).encode(PROMPT)
        print(f"{name}:")
        seconds = race(lambda: generate_with_hone(net, prompt), lambda: generate_with_peer(peer, prompt))

        # A step reads all weights but for the tables of embeddings, from which it picks one row.
        graph = onnx.load(model).graph
        tables = {node.input[0] for node in graph.node if node.op_type == "Gather"}
        read = sum(len(tensor.raw_data) for tensor in graph.initializer if tensor.name not in tables)
        bandwidth = read_bandwidth()
        print(
            f"  {read / 1e6:.0f} MB of weights a step: {read / seconds / bandwidth:.0%} of {bandwidth / 1e9:.1f} GB/s"
        )

    def decoder(self) -> None:
        self.generate(self.exported("distilbert/distilgpt2", "text-generation-with-past") / "model.onnx", "distilgpt2")

    def nibbles(self) -> None:
        from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
        from onnxruntime.transformers.onnx_model import OnnxModel

        folder = self.exported("distilbert/distilgpt2", "text-generation-with-past")
        if not (folder / "nibbles.onnx").exists():
            model = onnx.load(folder / "model.onnx")
            for node in [node for node in model.graph.node if node.op_type == "Gemm"]:  # the quantizer takes MatMul
                product = node.output[0] + "/product"
                model.graph.node.append(onnx.helper.make_node("MatMul", node.input[:2], [product], product))
                node.CopyFrom(onnx.helper.make_node("Add", [product, node.input[2]], node.output))
            OnnxModel.graph_topological_sort(model.graph)
            quantizer = MatMulNBitsQuantizer(model, block_size=32, is_symmetric=True)
            quantizer.process()
            onnx.save(quantizer.model.model, folder / "nibbles.onnx")
        self.generate(folder / "nibbles.onnx", "distilgpt2-4bit")

    def whisper(self) -> None:
        folder = self.exported("openai/whisper-tiny", "automatic-speech-recognition-with-past")
        processor = transformers.WhisperProcessor.from_pretrained(folder)
        features = processor(spoken(self.folder), sampling_rate=16000, return_tensors="np").input_features
        settings = json.loads((folder / "generation_config.json").read_text())
        prompt = [settings["decoder_start_token_id"], settings["lang_to_id"]["<|en|>"]]
        prompt += [settings["task_to_id"]["transcribe"], settings["no_timestamps_token_id"]]

        paths = [folder / f"{name}_model.onnx" for name in ("encoder", "decoder", "decoder_with_past")]
        sizes = ("--shape", "encoder_sequence_length=1500", "--shape", "decoder_sequence_length=1")
        later = (*sizes, "--shape", "past_decoder_sequence_length=0..448", *CACHE)
        flags = [(), sizes, later]
        nets = [
            hone.load(self.built(path, f"whisper-{path.stem}", *own)) for path, own in zip(paths, flags, strict=True)
        ]
        peers = [session(path) for path in paths]

        def across(names: list[str], values: list[Array]) -> dict[str, Array]:
            """The first decoder's keys and values of the sound, which every later step reads."""
            pairs = zip(names, values, strict=True)
            return {name.replace("present", "past_key_values"): value for name, value in pairs if "encoder" in name}

        def transcribe(step: Callable[[Array], Array]) -> tuple[list[int], float]:
            return greedy(
                lambda tokens: [step(np.array([[t]])) for t in tokens][-1], prompt, NEW_TOKENS, settings["eos_token_id"]
            )

        first = np.array([prompt[:1]])
        our_sound = across([port.name for port in nets[1].outputs], nets[1].run(first, *nets[0].run(features)))
        heard = {"input_ids": first, "encoder_hidden_states": peers[0].run(None, {"input_features": features})[0]}
        their_sound = across([port.name for port in peers[1].get_outputs()], peers[1].run(None, heard))

        def ours() -> tuple[list[int], float]:
            nets[2].reset()
            return transcribe(lambda token: nets[2].run({"input_ids": token} | our_sound)[0][0, -1])

        def theirs() -> tuple[list[int], float]:
            cache = empty_cache(peers[2]) | their_sound
            return transcribe(lambda token: run_with_cache(peers[2], {"input_ids": token}, cache))

        print(f"Whisper tiny hears:{processor.decode(ours()[0], skip_special_tokens=True)}")
        race(ours, theirs)


def main() -> None:
    parts = ["lengths", "widths", "decoder", "nibbles", "whisper"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", choices=parts, nargs="+", default=parts)
    parser.add_argument("--time", default="1m", help="to tune each model for; 0 for none")
    arguments = parser.parse_args()
    bench = Bench(work_in(arguments.folder), arguments.time)
    for part in arguments.only:
        getattr(bench, part)()


if __name__ == "__main__":
    main()
