"""The tuners, what they learn from other runs, and the budget of a network."""

import json
import os
import re
import subprocess
import time

import pytest

from harness import QUICK, ROOT, SMALL, config_of


@pytest.fixture
def model(hone):
    subprocess.run([ROOT / "build/demo/write-model", hone.folder / "net.onnx"], check=True)
    return "net.onnx"


def test_each_tuner_resumes_from_the_others_and_its_records_build(hone):
    for round_number, tuner in enumerate(["grid", "ga", "random", "xgb", "ga", "grid"], 1):
        hone.run("tune", SMALL, "--tuner", tuner, "--trials", 5 * round_number, *QUICK)
        assert len(hone.trials()) == len({config_of(trial) for trial in hone.trials()}) == 5 * round_number
    hone.run("build", SMALL, "-o", "out", "--strict")


def test_a_seed_fixes_the_choices_of_random_and_grid_needs_none(hone):
    def configs(tuner, seed):
        log = f"{tuner}-{seed}-{time.monotonic()}"
        hone.run("tune", SMALL, "--tuner", tuner, "--seed", seed, "--trials", "7", "--log", log, *QUICK)
        return [config_of(trial) for trial in hone.trials(log)]

    assert configs("random", 1) == configs("random", 1) != configs("random", 2)
    assert configs("grid", 1) == configs("grid", 2)


def test_unusable_history_is_counted_by_reason_and_never_becomes_trials(hone):
    hone.run("tune", SMALL, "--trials", "5", "--log", "old", *QUICK)
    first = hone.trials("old")[0]
    spoiled = [
        {"template_version": 99},
        {"template": "dense.future"},
        {"config": {"nonsense": 1}},
        {"emulated": True},
        {"target": "riscv"},
        {"task": "softmax:n=4"},
        {"seconds": "soon"},
    ]
    hone.write("spoiled", "".join(json.dumps(first | change) + "\n" for change in spoiled))
    hone.write("junk", "not a log\n")
    hone.write("newer", '{"v":99}\n')
    histories = [word for log in ("old", "spoiled", "junk", "newer") for word in ("--history", log)]
    errors = hone.run("tune", "dense:m=20,n=64,k=100", "--trials", "4", *histories, *QUICK).stderr
    assert "5 records to learn from, 7 skipped" in errors
    for reason in ("other template versions", "unknown templates", "emulated", "target riscv", "damaged", "newer hone"):
        assert reason in errors
    assert len(hone.trials()) == 4
    assert "missing" in hone.run("tune", SMALL, "--history", "missing", status=2).stderr


@pytest.mark.parametrize("gain", [1.01, 1.5])
def test_another_tasks_winner_is_a_hint_only_if_it_beat_its_default(hone, gain):
    hone.run("tune", "dense:m=24,n=128,k=256", "--trials", "1", "--log", "first", *QUICK)
    [default] = hone.trials("first")
    usual = default["config"]["unroll"]
    winning, losing = (unroll for unroll in (1, 2, 4) if unroll != usual)
    trials = [default | {"seconds": [1e-3]}]
    for unroll, seconds in ((winning, 1e-3 / gain), (losing, 2e-3)):
        changes = {"id": f"{unroll:012}", "default": False, "seconds": [seconds], "default_seconds": 1e-3}
        trials.append(default | changes | {"config": default["config"] | {"unroll": unroll}})
    hone.write("old", "".join(json.dumps(trial) + "\n" for trial in trials))

    hone.run("tune", "dense:m=24,n=128,k=512", "--trials", "2", "--history", "old", *QUICK)
    first, second = hone.trials()
    assert (second["config"] == first["config"] | {"unroll": winning}) == (gain > 1.03)


@pytest.mark.parametrize("source", ["--log", "--history"])
def test_an_older_versions_winner_is_measured_right_after_the_default(hone, source):
    hone.run("tune", SMALL, "--tuner", "random", "--seed", "7", "--trials", "6", "--log", "first", *QUICK)
    *_, winner = trials = hone.trials("first")
    winner |= {"status": "ok", "seconds": [1e-9]}
    aged = [trial | {"template_version": 0, "config": trial["config"] | {"gone": 1}} for trial in trials]
    hone.write("old", "".join(json.dumps(trial) + "\n" for trial in aged))
    assert "will be measured first" in hone.run("tune", SMALL, "--trials", "2", source, "old", *QUICK).stderr
    default, carried = hone.trials("old" if source == "--log" else "hone.jsonl")[-2:]
    assert default["default"] and config_of(carried) == config_of(winner)


def test_layers_are_timed_as_their_network_meets_them_and_confirmed_in_it(hone, model):
    tune = ("tune", model, "--trials", "2", *QUICK)
    hone.run(*tune)
    trials = hone.trials()
    assert trials and all(trial["evicted"] >= 1 << 15 for trial in trials)

    # Whatever was measured, each task's other config now leads, so there is something to confirm.
    leading = [trial if trial.get("default") else trial | {"status": "ok", "seconds": [1e-9]} for trial in trials]
    hone.write("hone.jsonl", "".join(json.dumps(trial) + "\n" for trial in leading))
    assert "the whole network takes" in hone.run(*tune).stderr
    *retimings, confirmation = hone.lines()[len(trials) :]
    assert retimings and all(retiming["in_network"] for retiming in retimings)
    assert (confirmation["kind"], confirmation["model"]) == ("network", model)
    assert sum(seconds for *_, seconds in confirmation["parts"]) == pytest.approx(confirmation["tuned_seconds"], 1e-4)

    lines = hone.lines()
    hone.run(*tune)
    assert hone.lines() == lines
    hone.run("tune", SMALL, "--trials", "1", "--log", "alone", *QUICK)
    assert "evicted" not in hone.trials("alone")[0]


def test_a_config_that_only_looked_fast_is_dropped_by_the_network(hone, model):
    heaviest = max((task for task in hone.json("tasks", model) if task["layers"]), key=lambda task: task["flops"])
    hone.run("tune", heaviest["task"], "--tuner", "grid", "--trials", "8", "--threads", "1", "--log", "grid")
    trials = hone.trials("grid")
    slowest = max(trials, key=lambda trial: min(trial["seconds"]) / trial.get("default_seconds", 1))
    slowest |= {"status": "ok", "seconds": [1e-9]}
    hone.write("hone.jsonl", json.dumps(trials[0]) + "\n" + json.dumps(slowest) + "\n")
    assert "back to the default" in hone.run("tune", model, "--trials", "1", "--threads", "1").stderr
    assert {best["task"]: best["id"] for best in hone.json("best")}[heaviest["task"]] == trials[0]["id"]


def test_time_goes_where_the_latency_is(hone):
    heavy = "dense:m=128,n=256,k=256"
    hone.run("tune", "dense:m=8,n=64,k=64", heavy, "--time", "3s", *QUICK)
    assert sum(trial["task"] == heavy for trial in hone.trials()) > len(hone.trials()) / 2


def test_beside_spinning_processes_the_board_is_called_busy(hone):
    del hone.environment["HONE_IGNORE_LOAD"]
    cores = len(os.sched_getaffinity(0))
    spinners = [subprocess.Popen(["sh", "-c", "while :; do :; done"]) for _ in range(3 * cores)]
    try:
        run = hone.run("tune", "dense:m=256,n=256,k=256", "--trials", "6", "--threads", "1", "--min-repeat-ms", "40")
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()
    assert "ran on a busy board" in run.stderr
    doubted = [trial for trial in hone.trials() if trial.get("busy")]
    assert doubted and all(0.25 <= trial["busy"] < 1 for trial in doubted)

    hone.run("tune", "dense:m=256,n=256,k=256", "--trials", "6", "--retry-failed", *QUICK)
    assert config_of(hone.trials()[6]) in [config_of(trial) for trial in doubted]


def test_a_build_tells_a_search_from_a_timed_default(hone, model):
    hone.run("tune", model, "--trials", "1", *QUICK)
    assert re.search(r"\b0 of (\d+) layers tuned, and \1 timed only", hone.run("build", model, "-o", "out").stderr)
