"""Prints a table of docs/performance.md: each model with default configs and tuned, in turn with the peers."""

import argparse
import statistics
import timeit
from pathlib import Path
from typing import NamedTuple

import numpy as np
import zoo
from commands import HONE, call, work_in
from race import race

import hone


class Table(NamedTuple):
    time: str  # to tune each model for
    models: list[str]  # of zoo.py


TABLES = {
    "portable": Table("1m", [f"portable-{name}" for name in ("mobilenet_v2", "resnet18", "squeezenet1_1")]),
    "networks": Table(
        "2m",
        ["resnet18", "resnet50", "mobilenet_v2", "efficientnet_b0", "minilm", "whisper-encoder", "dinov2", "wav2vec2"],
    ),
    "quantized": Table("1m", ["resnet18-int8", "resnet50-int8", "mobilenet_v2-int8", "minilm-int8"]),
    "layers": Table("10s", ["dense-1024", "dense-fc", "conv-3x3-56", "conv-3x3-7", "conv-1x1-56", "conv-dw-112"]),
}
TOKENS = 128
PEER_NAMES = {"onnxruntime": "ONNX Runtime", "openvino": "OpenVINO", "litert": "LiteRT", "ncnn": "ncnn"}
HEADINGS = ["Model", "Tuned, ms", "Fastest peer", "Default", "Tuned", "Error", "Weights"]


def shape_flags(name: str) -> list[str]:
    return ["--shape", f"sequence_length={TOKENS}"] if name.startswith("minilm") else []


def tuned_log(name: str, folder: Path, time: str, threads: int = 1) -> Path:
    """It is kept from one run to the next."""
    log, unfinished = folder / f"{name}-{threads}-{time}.jsonl", folder / "unfinished.jsonl"
    if not log.exists():
        unfinished.unlink(missing_ok=True)
        flags = ("--threads", threads, "--time", time, "--log", unfinished, *shape_flags(name))
        call(HONE, "tune", zoo.write(name, folder), *flags)
        unfinished.rename(log)
    return log


def print_row(cells: list[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def measure(name: str, folder: Path, time: str, threads: int) -> tuple[float, float]:
    """Prints a row. Returns the gains over the fastest peer, by default and tuned."""
    model, logs = (
        zoo.write(name, folder),
        {"default": Path("/dev/null"), "tuned": tuned_log(name, folder, time, threads)},
    )
    for kind, log in logs.items():
        call(HONE, "build", model, "--threads", threads, "--log", log, "-o", folder / kind, *shape_flags(name))
    result = race(model, {kind: folder / kind for kind in logs}, threads, {"sequence_length": [TOKENS]})

    peer = result.peers()[0]
    gains, default = result.gains("tuned", peer), result.gain("default", peer)
    tuned = statistics.median(gains)
    growth = (folder / "tuned/libnet.so").stat().st_size / model.stat().st_size
    cells = [f"`{name}`", f"{result.seconds('tuned') * 1e3:.3g}", PEER_NAMES[peer], f"{default:.2f}"]
    cells += [f"**{tuned:.2f}** ({gains[1]:.2f} to {gains[-2]:.2f})", f"{result.errors['tuned']:.0e}", f"{growth:.1f}x"]
    print_row(cells)
    return default, tuned


def print_call_cost(folder: Path) -> None:
    call(HONE, "build", "expression:shape=16,y=x+1", "--threads", 1, "-o", folder / "default")
    net, x = hone.load(folder / "default"), np.zeros(16, np.float32)
    seconds = statistics.median(timeit.repeat(lambda: net.run(x), number=1000, repeat=21)) / 1000
    print(f"\nA call from Python, of a library that adds 1 to 16 floats: {seconds * 1e6:.1f} microseconds.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where models and logs are kept")
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("--models", nargs="+", help="other models of zoo.py")
    parser.add_argument("--time", help="to tune each for")
    parser.add_argument("--threads", type=int, default=1)
    args = parser.parse_args()
    folder, table = work_in(args.folder), TABLES[args.table]

    print_row(HEADINGS)
    print_row(["---"] * len(HEADINGS))
    gains = [measure(name, folder, args.time or table.time, args.threads) for name in args.models or table.models]
    default, tuned = (f"{statistics.geometric_mean(column):.2f}" for column in zip(*gains, strict=True))
    print_row(["Geometric mean", "", "", default, f"**{tuned}**", "", ""])
    if args.table == "portable":
        print_call_cost(folder)


if __name__ == "__main__":
    main()
