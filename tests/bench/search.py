"""How fast hone's search is, and how good. Every speed is compared with another that was timed in turn with it."""

import argparse
import json
import random
import statistics
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import zoo
from commands import HONE, call, work_in
from race import race
from tables import tuned_log

Record = dict[str, Any]

RETIME = HONE.parent / "bench/retime"
SEEDS = range(5)
DEMO_LAYER = "conv2d:c=256,h=7,w=7,o=1024,k=3,pad=1"
# AutoTVM's speed after 256 trials, as a ratio to ONNX Runtime: TVM 0.14 on one core of an AMD Zen 3.
AUTOTVM = {"conv-3x3-7": 1.01, "conv-1x1-56": 0.69}
TEACHERS = ["resnet18", "mobilenet_v2", "minilm"]
PUPILS = ["resnet50", "efficientnet_b0", "dinov2", "wav2vec2"]
HARD_TASKS, LEAST_GAP, NEAR_BEST, TRIALS = 8, 1.1, 1.03, 60


def spread(values: Iterable[float], form: str = ".2f") -> str:
    ordered = sorted(values)
    return f"{statistics.median(ordered):{form}} ({ordered[0]:{form}} to {ordered[-1]:{form}})"


def trials_in(log: Path) -> list[Record]:
    return [line for line in map(json.loads, log.read_text().splitlines()) if "status" in line]


class Bench:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def tune(self, what: object, name: str, *flags: object) -> tuple[Path, list[Record]]:
        log = self.folder / f"{name}.jsonl"
        log.unlink(missing_ok=True)
        return log, json.loads(call(HONE, "tune", what, "--threads", 1, "--log", log, "--json", *flags))

    def retime(self, records: list[Record]) -> list[float]:
        log = self.folder / "retime.jsonl"
        log.write_text("".join(json.dumps(record) + "\n" for record in records))
        return [float(word) for word in call(RETIME, log, *(record["id"] for record in records)).split()]

    def library(self, model: Path, log: Path) -> Path:
        call(HONE, "build", model, "--log", log, "-o", self.folder / log.stem, "--name", "net")
        return self.folder / log.stem

    def rate(self) -> None:
        rates, errors = [], []
        for seed in SEEDS:
            start = time.perf_counter()
            log, [best] = self.tune(DEMO_LAYER, "rate", "--seed", seed)
            trials = trials_in(log)
            rates.append(len(trials) / (time.perf_counter() - start))
            default, winner = self.retime([trials[0], next(trial for trial in trials if trial["id"] == best["id"])])
            errors.append(100 * abs(best["default_seconds"] / best["seconds"] / (default / winner) - 1))
        print(f"trials a second, by the whole command's wall time: {spread(rates, '.1f')}")
        print(f"the winner's gain, timed again, differs by {spread(errors, '.1f')}%")

    def autotvm(self) -> None:
        for name, theirs in AUTOTVM.items():
            model, ratios = zoo.write(name, self.folder), []
            for seed in SEEDS:
                library = self.library(model, self.tune(model, name, "--time", "10s", "--seed", seed)[0])
                ratios.append(race(model, {"hone": library}, 1, {}).gain("hone", "onnxruntime"))
            print(
                f"{name} after 10 s, as a ratio to ONNX Runtime: {spread(ratios)}; AutoTVM after 256 trials: {theirs}"
            )

    def leaders(self, task: str, *flags: object) -> list[tuple[int, Record]]:
        """Each trial that was the best so far, by its ratio to the default config, with its number."""
        found, least = [], float("inf")
        for number, trial in enumerate(trials_in(self.tune(task, "search", *flags)[0]), 1):
            if trial["status"] == "ok":
                seconds = statistics.median(trial["seconds"])
                if (ratio := seconds / trial.get("default_seconds", seconds)) < least:
                    found.append((number, trial))
                    least = ratio
        return found

    def tuned(self, name: str, limit: str) -> Path:
        return tuned_log(name, self.folder, limit)

    def hard_tasks(self) -> list[tuple[str, Record]]:
        """The pupils' tasks that gained most, each with its winner, taking turns among the networks."""
        taught = {trial["task"] for name in TEACHERS for trial in trials_in(self.tuned(name, "2m"))}
        ranked = []
        for name in PUPILS:
            log = self.tuned(name, "2m")
            by_id = {trial["id"]: trial for trial in trials_in(log)}
            gains = sorted(
                (best["seconds"] / best["default_seconds"], best["task"], best["id"])
                for best in json.loads(call(HONE, "best", "--log", log, "--json"))
                if best["task"] not in taught and best.get("default_seconds") and 1e-4 < best["seconds"] < 5e-3
            )
            ranked += [(rank, task, by_id[id]) for rank, (gain, task, id) in enumerate(gains) if gain < 1 / LEAST_GAP]
        return [(task, winner) for _, task, winner in sorted(ranked, key=lambda entry: entry[0])]

    def transfer(self) -> None:
        history = [word for name in TEACHERS for word in ("--history", self.tuned(name, "2m"))]
        ways: dict[str, list[Any]] = {"alone": [], "with history": history}
        ratios = []
        for task, winner in self.hard_tasks():
            runs = {
                (way, seed): self.leaders(task, "--trials", TRIALS, "--seed", seed, *flags)
                for seed in SEEDS
                for way, flags in ways.items()
            }
            distinct = {config_of(trial): trial for run in runs.values() for _, trial in run}
            distinct.setdefault(config_of(winner), winner)
            seconds = dict(zip(distinct, self.retime(list(distinct.values())), strict=True))
            best = min(seconds.values())
            gap, needed = next(iter(seconds.values())) / best, {}
            for way in ways:
                near = [[n for n, t in runs[way, seed] if seconds[config_of(t)] <= NEAR_BEST * best] for seed in SEEDS]
                needed[way] = statistics.median(min(numbers, default=TRIALS + 1) for numbers in near)
            print(
                f"{task}: the default takes {gap:.2f}x the best known time; trials to within 3%: {needed}", flush=True
            )
            ratios += [needed["alone"] / needed["with history"]] * (gap > LEAST_GAP)
            if len(ratios) == HARD_TASKS:
                break
        print(f"on {len(ratios)} hard tasks, history divides the trials by {statistics.geometric_mean(ratios):.2f}")

    def budget(self) -> None:
        model = zoo.write("resnet50", self.folder)
        libraries = {limit: self.library(model, self.tuned("resnet50", limit)) for limit in ("1m", "15m")}
        ratios = race(model, libraries, 1, {}).gains("15m", "1m")
        print(f"ResNet-50 tuned for a minute takes {spread(ratios, '.3f')}x its time after 15")

    def resume(self) -> None:
        """The log is real trials with their knobs crossed, and new ids."""
        seeds = trials_in(self.tune(DEMO_LAYER, "seed", "--trials", 100, "--tuner", "random")[0])
        for count in (1000, 1000000):
            log, dice = self.folder / "long.jsonl", random.Random(0)
            kin = {
                trial["template"]: [t["config"] for t in seeds if t["template"] == trial["template"]] for trial in seeds
            }
            with open(log, "w") as file:
                for number in range(count):
                    trial = seeds[number % len(seeds)]
                    mates = dice.choices(kin[trial["template"]], k=len(trial["config"]))
                    config = {knob: mate[knob] for knob, mate in zip(trial["config"], mates, strict=True)}
                    crossed = {"id": f"{number:012x}"} | ({} if trial.get("default") else {"config": config})
                    file.write(json.dumps(trial | crossed, separators=(",", ":")) + "\n")
            size, usage = log.stat().st_size, self.folder / "usage"
            costs = []
            for flags in (("--trials", 1), ("--early-stop", count * 2, "--time", "15s")):
                call(
                    "/usr/bin/time",
                    "-f",
                    "%e %M",
                    "-o",
                    usage,
                    HONE,
                    "tune",
                    DEMO_LAYER,
                    "--threads",
                    1,
                    "--log",
                    log,
                    *flags,
                )
                costs.append([float(word) for word in usage.read_text().split()])
            with open(log) as file:
                file.seek(size)
                added = sum('"status"' in line for line in file)
            print(f"{count} trials ({size / 2**20:.0f} MiB) resume in {costs[0][0]:.1f} s", end="")
            print(f" and {costs[1][1] / 1024:.0f} MiB", end="")
            print(f"; then {added / (costs[1][0] - costs[0][0]):.1f} trials a second")
            log.unlink()


def config_of(trial: Record) -> str:
    return f"{trial['template']} {trial['config']}"


def main() -> None:
    parts = ["rate", "autotvm", "transfer", "resume", "budget"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where models and logs are kept")
    parser.add_argument("--only", action="append", choices=parts)
    args = parser.parse_args()
    for part in args.only or parts:
        getattr(Bench(work_in(args.folder)), part)()
        sys.stdout.flush()


if __name__ == "__main__":
    main()
