"""How many trials `--history` saves, on the model of a Pi 4, which has no noise.

The history is the layers of two networks, and the pupils are those of two others. Each pupil is tuned alone and
with the history, with several seeds. What counts is the first trial within 3% of the best time that any run found.
"""

import argparse
import json
import math
import re
import statistics
import sys
from pathlib import Path
from typing import Any

import zoo
from commands import HONE, call, work_in
from pi_table import MODELLED_TRIALS

TEACHERS = ("portable-mobilenet_v2", "portable-resnet18")
PUPILS = ("portable-squeezenet1_1", "portable-resnet50")
# Small layers make quick trials.
SHRINK, LEAST_FLOPS, MOST_FLOPS = 0.5, 3e6, 3e7
LEAST_GAP, NEAR_BEST, FIRST_LOOK, TEACHING = 1.05, 1.03, 20, 32


def tune(tasks: list[str], log: Path, args: argparse.Namespace, *flags: object) -> list[float]:
    """Each trial's time. A log that has its trials already is only read."""
    model = [sys.executable, Path(__file__).parent / "pi/model.py", "--board", "rpi4", "--run"]
    board = ["--board", "qemu:rpi4", "--threads", args.threads, *MODELLED_TRIALS]
    call(*model, HONE, "tune", *tasks, "--log", log, *board, *flags)
    trials: list[dict[str, Any]] = [line for line in map(json.loads, log.read_text().splitlines()) if "status" in line]
    return [min(trial.get("seconds") or [float("inf")]) for trial in trials]


def tasks_of(*what: object) -> list[dict[str, Any]]:
    return [task for task in json.loads(call(HONE, "tasks", *what, "--json")) if task["layers"]]


def small_layers(networks: tuple[str, ...], folder: Path) -> list[str]:
    """Convolutions, as they would be for a smaller picture."""
    names = [task["task"] for task in tasks_of(*(zoo.write(name, folder) for name in networks))]
    smaller = [
        re.sub(r"(?<=,[hw]=)\d+", lambda side: str(math.ceil(int(side[0]) * SHRINK)), name)
        for name in names
        if name.startswith("conv2d:")
    ]
    return [task["task"] for task in tasks_of(*smaller) if LEAST_FLOPS < task["flops"] < MOST_FLOPS]


def trials_needed(task: str, folder: Path, history: Path, args: argparse.Namespace) -> dict[str, float] | None:
    """None if a first look finds little to gain."""
    folder.mkdir(exist_ok=True, parents=True)
    ways: dict[str, list[object]] = {"alone": [], "history": ["--history", history]}
    looks = [tune([task], folder / f"look-{way}.jsonl", args, "--trials", FIRST_LOOK, *ways[way]) for way in ways]
    if looks[0][0] < LEAST_GAP * min(map(min, looks)):
        return None

    runs = {
        way: [
            tune([task], folder / f"{way}-{seed}.jsonl", args, "--trials", args.trials, "--seed", seed, *flags)
            for seed in range(1, args.seeds + 1)
        ]
        for way, flags in ways.items()
    }
    best = min(min(times) for times in [*looks, *runs["alone"], *runs["history"]])

    def first_near(times: list[float]) -> int:
        return next((n for n, seconds in enumerate(times, 1) if seconds <= NEAR_BEST * best), args.trials + 1)

    return {"gap": looks[0][0] / best} | {way: statistics.median(map(first_near, runs[way])) for way in ways}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for models and logs")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--tasks", type=int, default=6)
    parser.add_argument("--trials", type=int, default=48)
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    folder = work_in(args.folder)

    ratios: list[float] = []
    taught, history = small_layers(TEACHERS, folder), folder / "history.jsonl"
    tune(taught, history, args, "--trials", TEACHING)
    for task in (task for task in small_layers(PUPILS, folder) if task not in taught):
        found = trials_needed(task, folder / "history" / task, history, args) if len(ratios) < args.tasks else None
        if found:
            print(f"| `{task}` | {found['gap']:.2f} | {found['alone']:g} | {found['history']:g} |", flush=True)
            ratios.append(found["alone"] / found["history"])
    print(f"on {len(ratios)} tasks, history divides the trials by {statistics.geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    main()
