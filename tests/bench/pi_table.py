"""Models hone's libraries and their peers on each Pi, with pi/model.py.

No figure here is a board's. The peers' results are kept, so only the first run is slow. A question mark
follows a gain that is within the model's error.
"""

import argparse
import json
import statistics
import sys
from pathlib import Path
from typing import NamedTuple

import zoo
from commands import HONE, call, work_in

BOARDS = ("rpi3", "rpi4", "rpi5")
NETWORKS = ("mobilenet_v2", "resnet18")
PEER_FORMATS = (".tflite", ".param")
# The model has no noise, so one call is enough.
MODELLED_TRIALS = ("--repeat", 1, "--min-repeat-ms", 0, "--run-timeout", "10m")
UNSETTLED = (0.85, 1.15)


class Result(NamedTuple):
    ms: float
    dram_mb: float


class Work(NamedTuple):
    group: str
    name: str
    board: str
    model: Path
    peers: list[Path]


def list_work(args: argparse.Namespace) -> list[Work]:
    models = {name: zoo.write(f"portable-{name}", args.folder) for name in NETWORKS}
    models |= {model.stem: model for model in args.model}
    work = [
        Work("fp32", name, board, model, [peer for peer in map(model.with_suffix, PEER_FORMATS) if peer.exists()])
        for name, model in models.items()
        for board in BOARDS
    ]
    work += [
        Work("int8", "mobilenet_v2", board, args.quantized, [args.quantized]) for board in BOARDS if args.quantized
    ]
    work += [Work("half", name, "rpi5", models[name], [models[name].with_suffix(".param")]) for name in models]
    return [item for item in work if item.group in args.groups and item.board in args.boards]


def model_command(work: Work, args: argparse.Namespace) -> list[object]:
    settings = [f"--set={setting}" for setting in args.set]
    return [sys.executable, Path(__file__).parent / "pi/model.py", "--board", work.board, *settings]


def hone_flags(work: Work, args: argparse.Namespace) -> list[object]:
    return ["--threads", args.threads, *(["--precision", "half"] if work.group == "half" else [])]


def tune_on_model(work: Work, args: argparse.Namespace) -> Path:
    """Returns a copy of the log that passes for a board's, which only this benchmark's library is built from."""
    folder: Path = args.folder
    log, copy = folder / f"{work.name}-{work.group}-{work.board}.jsonl", folder / "modelled.jsonl"
    flags = ["--board", f"qemu:{work.board}", "--log", log, "--time", args.tune, *MODELLED_TRIALS]
    call(*model_command(work, args), "--run", HONE, "tune", work.model, *flags, *hone_flags(work, args))
    records = [json.loads(line) for line in log.read_text().splitlines()]
    for record in records:
        record.pop("emulated", None)
    copy.write_text("".join(json.dumps(record) + "\n" for record in records))
    return copy


def model_library(board: str, folder: Path) -> Result:
    """The library in the folder, on four cores."""
    model = [sys.executable, Path(__file__).parent / "pi/model.py", "--board", board, "--threads", 4]
    return read_times(call(*model, "--hone", folder / "libnet.so"))["hone"]


def read_times(printed: str) -> dict[str, Result]:
    rows = [line.split() for line in printed.splitlines()]
    return {row[0]: Result(float(row[1]), float(row[6])) for row in rows if len(row) > 7 and row[1][0].isdigit()}


def model_times(work: Work, args: argparse.Namespace, log: Path | None = None) -> dict[str, Result]:
    out = args.folder / "out"
    tuned = ["--log", log] if log else []
    call(HONE, "build", work.model, "--target", work.board, "-o", out, *hone_flags(work, args), *tuned)
    flags = ["--threads", args.threads, "--hone", out / "libnet.so", *(["--fp16"] if work.group == "half" else [])]
    return read_times(call(*model_command(work, args), *flags, *work.peers))


def gain_text(gain: float) -> str:
    return f"{gain:7.2f}{'?' if UNSETTLED[0] <= gain <= UNSETTLED[1] else ' '}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for models and libraries")
    parser.add_argument("--quantized", type=Path, help="the .tflite file of docs/classifier.md, for the rows in int8")
    parser.add_argument(
        "--model", type=Path, action="append", default=[], help="a further .onnx file, with ncnn's .param beside it"
    )
    parser.add_argument("--threads", type=int, choices=range(1, 5), default=4)
    parser.add_argument("--tune", metavar="DURATION", help="also tune each on the model, at about a trial a second")
    parser.add_argument("--boards", nargs="+", choices=BOARDS, default=BOARDS)
    parser.add_argument("--groups", nargs="+", choices=("fp32", "int8", "half"), default=("fp32", "int8", "half"))
    parser.add_argument(
        "--set", action="append", default=[], metavar="NAME=N", help="change one of the model's guesses"
    )
    args = parser.parse_args()
    work_in(args.folder)

    gains: dict[str, list[float]] = {}
    print(f"{'modelled':26}{'hone, ms':>9}{'DRAM, MB':>10}  {'fastest peer':13}{'ms':>8}{'DRAM, MB':>10}{'gain':>7}")
    for work in list_work(args):
        results = model_times(work, args)
        hone = results.pop("hone")
        title, peer = min(results.items(), key=lambda item: item[1].ms)
        gains.setdefault(work.group, []).append(peer.ms / hone.ms)
        own = f"{work.name:14}{work.group:6}{work.board:6}{hone.ms:9.1f}{hone.dram_mb:10.1f}"
        tuned = model_times(work, args, tune_on_model(work, args))["hone"] if args.tune else None
        ratios = gain_text(peer.ms / hone.ms) + (f" tuned{gain_text(peer.ms / tuned.ms)}" if tuned else "")
        print(f"{own}  {title:13}{peer.ms:8.1f}{peer.dram_mb:10.1f}{ratios}", flush=True)
    for group, values in gains.items():
        print(f"{group}: geometric mean {statistics.geometric_mean(values):.2f}, lowest {min(values):.2f}")


if __name__ == "__main__":
    main()
