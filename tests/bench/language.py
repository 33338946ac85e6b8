"""SmolLM2-135M in 4 bits, beside llama.cpp's Q4_0: size, perplexity, and tokens a second.

With --large: what it takes to quantize and build a model of a billion parameters.
"""

import argparse
import re
import resource
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from pydoc_data.topics import topics
from typing import Protocol

import llama_cpp
import numpy as np
from commands import HONE, call, work_in
from huggingface_hub import snapshot_download
from pi_table import model_library
from streams import CACHE, Array, Bench, read_bandwidth, text_inputs
from to_gguf import write_gguf
from tokenizers import Tokenizer

import hone
from decoder import CACHE as OWN_CACHE
from decoder import Decoder as Architecture

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT, LONG_CONTEXT, STEPS, ROUNDS = 128, 1024, 16, 5
PASSAGE, PASSAGES = 512, 8
MODELLED_PROMPT = 32
CONTEXT = LONG_CONTEXT + STEPS
SHAPES = ("--shape", f"sequence_length=1..{PROMPT}", "--shape", f"past_sequence_length=0..{CONTEXT}")
STAY_QUIET = llama_cpp.llama_log_callback(lambda *_: None)


class Decoder(Protocol):
    def reset(self) -> None: ...

    def feed(self, tokens: list[int]) -> Array:
        """Logits by position: for all of them, or only for the last."""


class Ours:
    def __init__(self, library: Path, threads: int) -> None:
        self.net = hone.load(library, threads=threads)

    def reset(self) -> None:
        self.net.reset()

    def feed(self, tokens: list[int]) -> Array:
        logits: Array = self.net.run(text_inputs(tokens, self.net.size("past_sequence_length")))[0][0]
        return logits


class Theirs:
    """Through the C interface, as llama-bench has it."""

    def __init__(self, model: Path, threads: int, all_logits: bool) -> None:
        self.model = llama_cpp.llama_model_load_from_file(bytes(model), llama_cpp.llama_model_default_params())
        settings = llama_cpp.llama_context_default_params()
        settings.n_ctx, settings.n_threads, settings.n_threads_batch = CONTEXT, threads, threads
        self.context = llama_cpp.llama_init_from_model(self.model, settings)
        self.words = llama_cpp.llama_vocab_n_tokens(llama_cpp.llama_model_get_vocab(self.model))
        self.batch, self.all_logits, self.past = llama_cpp.llama_batch_init(PROMPT, 0, 1), all_logits, 0

    def reset(self) -> None:
        llama_cpp.llama_memory_clear(llama_cpp.llama_get_memory(self.context), False)
        self.past = 0

    def feed(self, tokens: list[int]) -> Array:
        batch = self.batch
        batch.n_tokens = len(tokens)
        for i, token in enumerate(tokens):
            batch.token[i], batch.pos[i], batch.n_seq_id[i], batch.seq_id[i][0] = token, self.past + i, 1, 0
            batch.logits[i] = self.all_logits or i == len(tokens) - 1
        if llama_cpp.llama_decode(self.context, batch):
            raise OSError("llama.cpp fails to decode")
        self.past += len(tokens)
        shape = (len(tokens) if self.all_logits else 1, self.words)
        return np.ctypeslib.as_array(llama_cpp.llama_get_logits(self.context), shape).copy()


def passages(checkpoint: Path) -> list[list[int]]:
    """From all over Python's own manual."""
    text = re.sub(r"\s+", " ", " ".join(topics[name] for name in sorted(topics)))
    tokens = Tokenizer.from_file(str(checkpoint / "tokenizer.json")).encode(text).ids
    return [tokens[start : start + PASSAGE] for start in np.linspace(0, len(tokens) - PASSAGE, PASSAGES, dtype=int)]


def perplexity(decoder: Decoder, texts: list[list[int]]) -> float:
    surprises = []
    for tokens in texts:
        decoder.reset()
        logits = np.concatenate([decoder.feed(tokens[i : i + PROMPT]) for i in range(0, PASSAGE, PROMPT)])[:-1]
        logits -= logits.max(1, keepdims=True)
        surprises.append(np.log(np.exp(logits).sum(1)) - logits[np.arange(PASSAGE - 1), tokens[1:]])
    return float(np.exp(np.mean(surprises)))


def rates(decoder: Decoder, tokens: list[int], clock: Callable[[], float]) -> list[float]:
    """Tokens a second: of a prompt, and of steps after a short and a long context."""

    def seconds(some: list[int]) -> float:
        start = clock()
        decoder.feed(some)
        return clock() - start

    def step_rate() -> float:
        return 1 / statistics.median(seconds([token]) for token in tokens[:STEPS])

    decoder.reset()
    found = [PROMPT / seconds(tokens[:PROMPT]), step_rate()]
    for start in range(PROMPT + STEPS, LONG_CONTEXT, PROMPT):
        decoder.feed(tokens[start : min(start + PROMPT, LONG_CONTEXT)])
    return [*found, step_rate()]


def race(ours: Decoder, theirs: Decoder, tokens: list[int], rounds: int) -> float:
    """Prints a row. Returns hone's steps a second."""
    found = np.array([[rates(decoder, tokens, time.perf_counter) for decoder in (ours, theirs)] for _ in range(rounds)])
    own, peer = np.median(found, 0)
    gains = np.median(found[:, 0] / found[:, 1], 0)
    print(
        " | ".join(f"{a:.0f} / {b:.0f}, **{gain:.2f}**" for a, b, gain in zip(own, peer, gains, strict=True)), end=" | "
    )
    return float(own[1])


def quantize_large(folder: Path) -> None:
    """It has the sizes of Llama 3.2 1B."""
    model = Architecture(words=128256, width=2048, inner=8192, layers=16, heads=32, shared_heads=8).save(
        folder / "large.onnx"
    )
    shapes = ("--shape", f"length=1..{PROMPT}", "--shape", f"past=0..{CONTEXT}")
    start = time.perf_counter()
    call(HONE, "quantize", model, "--weight-bits", 4, *shapes, *OWN_CACHE, "-o", folder / "large.hone")
    call(HONE, "build", folder / "large.hone", "--log", "/dev/null", "-o", folder / "large")
    seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024
    export, library = (path.stat().st_size / 1e9 for path in (model.with_suffix(".data"), folder / "large/libnet.so"))
    print(f"From {export:.1f} GB to a library of {library:.2f} GB: {seconds:.0f} s, {peak / 1e9:.1f} GB of memory")
    model.with_suffix(".data").unlink()


def model_on_boards(export: Path, folder: Path) -> None:
    """The model times one run, from an empty cache."""
    print(f"| Modelled, four cores | A prompt of {MODELLED_PROMPT} | The first step |")
    quantized, out = folder / "language-pi.hone", folder / "language-pi"
    call(HONE, "quantize", export, "--weight-bits", 4, *SHAPES, *CACHE, "-o", quantized)
    for board in ("rpi4", "rpi5"):
        cells = []
        for tokens in (MODELLED_PROMPT, 1):
            flags = ["--target", board, "--shape", f"sequence_length={tokens}", "--last", "logits"]
            call(HONE, "build", quantized, "--log", "/dev/null", "-o", out, *flags)
            cells.append(f"{1e3 * tokens / model_library(board, out).ms:.0f}")
        print(f"| `{board}` | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--threads", type=int, nargs="*", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    parser.add_argument("--no-perplexity", action="store_true")
    parser.add_argument("--large", action="store_true")
    parser.add_argument("--pi", action="store_true", help="only give tokens a second on the model of a Pi 4 and 5")
    args = parser.parse_args()
    folder = work_in(args.folder)
    if args.large:
        quantize_large(folder)
        return
    llama_cpp.llama_log_set(STAY_QUIET, None)

    checkpoint = Path(snapshot_download(MODEL, allow_patterns=["config.json", "tokenizer.json", "model.safetensors"]))
    export = Bench(folder, "0").exported(MODEL, "text-generation-with-past") / "model.onnx"
    if args.pi:
        model_on_boards(export, folder)
        return
    quantized, peer, texts = folder / "language.hone", folder / "language.gguf", passages(checkpoint)
    if not peer.exists():
        write_gguf(checkpoint, peer)
    call(HONE, "quantize", export, "--weight-bits", 4, *SHAPES, *CACHE, "-o", quantized)

    def built(threads: int, *flags: str) -> Ours:
        call(HONE, "build", quantized, "--threads", threads, "--log", "/dev/null", "-o", folder / "language", *flags)
        return Ours(folder / "language", threads)

    everywhere = built(1)
    size = (folder / "language/libnet.so").stat().st_size
    print(f"MB: hone {size / 1e6:.1f}, llama.cpp {peer.stat().st_size / 1e6:.1f}")
    if not args.no_perplexity:
        own, other = (perplexity(decoder, texts) for decoder in (everywhere, Theirs(peer, 1, all_logits=True)))
        print(f"perplexity: hone {own:.2f}, llama.cpp {other:.2f}")

    print(f"| Threads | A prompt of {PROMPT} | Steps after {PROMPT} | After {LONG_CONTEXT:,} | Share of bandwidth |")
    for threads in args.threads:
        print(f"| {threads} | ", end="")
        steps = race(built(threads, "--last", "logits"), Theirs(peer, threads, False), texts[0] + texts[1], args.rounds)
        print(f"{steps * size / read_bandwidth():.0%} |", flush=True)


if __name__ == "__main__":
    main()
