"""Models hone's default libraries and their peers on one core of each Pi, with pi/model.py.

No figure here is a board's. The peers' results are kept, so only the first run is slow.
"""

import argparse
import statistics
import sys
from pathlib import Path
from typing import NamedTuple

import zoo
from commands import HONE, call, work_in

BOARDS = ("rpi3", "rpi4", "rpi5")
NETWORKS = ("mobilenet_v2", "resnet18", "resnet50")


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
    work = [
        Work("fp32", name, board, model, [model.with_suffix(".tflite"), model.with_suffix(".param")])
        for name, model in models.items()
        for board in BOARDS
    ]
    work += [
        Work("int8", "mobilenet_v2", board, args.quantized, [args.quantized]) for board in BOARDS if args.quantized
    ]
    work += [Work("half", name, "rpi5", models[name], [models[name].with_suffix(".param")]) for name in NETWORKS[:2]]
    return [item for item in work if item.group in args.groups]


def model_times(work: Work, args: argparse.Namespace) -> dict[str, Result]:
    half, out = work.group == "half", args.folder / "out"
    precision = ["--precision", "half"] if half else []
    call(HONE, "build", work.model, "--target", work.board, "--threads", 1, "-o", out, *precision)
    flags = [f"--set={setting}" for setting in args.set] + (["--fp16"] if half else [])
    command = [
        sys.executable,
        Path(__file__).parent / "pi/model.py",
        "--board",
        work.board,
        "--hone",
        out / "libnet.so",
    ]
    rows = [line.split() for line in call(*command, *flags, *work.peers).splitlines()]
    return {row[0]: Result(float(row[1]), float(row[6])) for row in rows if len(row) > 7 and row[1][0].isdigit()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for models and libraries")
    parser.add_argument("--quantized", type=Path, help="the .tflite file of docs/example.md, for the rows in int8")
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
        print(f"{own}  {title:13}{peer.ms:8.1f}{peer.dram_mb:10.1f}{peer.ms / hone.ms:7.2f}", flush=True)
    for group, ratios in gains.items():
        print(f"{group}: geometric mean {statistics.geometric_mean(ratios):.2f}, lowest {min(ratios):.2f}")


if __name__ == "__main__":
    main()
