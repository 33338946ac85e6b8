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

    def tuned(self, name: str, limit: str) -> Path:
        return tuned_log(name, self.folder, limit)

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


def main() -> None:
    parts = ["rate", "autotvm", "resume", "budget"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where models and logs are kept")
    parser.add_argument("--only", action="append", choices=parts)
    args = parser.parse_args()
    for part in args.only or parts:
        getattr(Bench(work_in(args.folder)), part)()
        sys.stdout.flush()


if __name__ == "__main__":
    main()
