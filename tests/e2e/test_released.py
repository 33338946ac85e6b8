"""The two promises: what a release stored still opens, whole, and what it printed is still printed."""

import json
import platform
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from harness import AGENT, QUICK, ROOT, SMALL, config_of, products, wait_until
from hone import load
from models import assert_close, random
from rack import Rack

RELEASED = ROOT / "tests/released"
HAS_AVX2 = platform.machine() == "x86_64" and " avx2" in Path("/proc/cpuinfo").read_text()


class Release:
    def __init__(self, folder):
        self.folder, self.name = folder, folder.name
        self.printed = json.loads((folder / "printed.json").read_text())
        self.lines = [json.loads(line) for line in (folder / "hone.jsonl").read_text().splitlines()]
        self.templates = sorted({line["template"] for line in self.lines if "template" in line} - {"user.kernel"})


RELEASES = [Release(path.parent) for path in sorted(RELEASED.glob("*/printed.json"))]
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)


def each_of(part, argument):
    cases = [(release, asked) for release in RELEASES for asked in release.printed[part]]
    names = [f"{release.name} {' '.join(asked['command'][:2])[:40]}" for release, asked in cases]
    return pytest.mark.parametrize(("release", argument), cases, ids=names)


@pytest.fixture
def hone(hone, release):
    """In a folder that the release has worked in. Git keeps no file private, so that is put right."""
    others = shutil.ignore_patterns(*(other.name for other in RELEASES))
    shutil.copytree(RELEASED, hone.folder, dirs_exist_ok=True, ignore=others)
    shutil.copytree(release.folder, hone.folder, dirs_exist_ok=True)
    for credential in hone.folder.rglob("*.credential"):
        credential.chmod(0o600)
    return hone


def ask(hone, command):
    result = hone.run(*command, "--json")
    assert "skipped" not in result.stderr
    return json.loads(result.stdout.replace(str(hone.folder), "/home/tester"))


def includes(now, then):
    """Whether all that was printed still is, in its order. Objects may have gained keys, and arrays items."""
    if isinstance(then, dict):
        return all(key in now and includes(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        rest = iter(now)
        return all(any(includes(item, wanted) for item in rest) for wanted in then)
    return now == then


def keys_of(value, path=""):
    """Each key's path, with the type of its value."""
    if isinstance(value, dict):
        return set().union(*(keys_of(member, f"{path}.{key}") for key, member in value.items()))
    if isinstance(value, list):
        return set().union(*(keys_of(item, f"{path}[]") for item in value))
    return {(path, float if type(value) is int else type(value))}


def skip_without_a_board_for(command):
    if "qemu:rpi4" not in command and not HAS_AVX2:
        pytest.skip("these records were measured with AVX2")


@each_of("questions", "asked")
def test_the_winners_are_those_that_the_release_printed(hone, asked):
    # Layers that the release could not tune fail --strict.
    now = ask(hone, [word for word in asked["command"] if word != "--strict"])
    assert asked["printed"] and includes(now, asked["printed"]), now


@each_release
def test_a_record_of_every_template_still_builds(hone, release):
    for template in release.templates:
        *_, record = (line for line in release.lines if line.get("template") == template and not line.get("emulated"))
        record = record | {"status": "ok", "target": "x86-64-v3"}
        hone.write("one.jsonl", json.dumps(record) + "\n")
        flags = ["--log", "one.jsonl", "--target", "x86-64-v3", "--threads", record["threads"], "--strict"]
        [layer] = ask(hone, ["build", record["task"], "-o", "out", *flags])
        assert (layer["template"], layer["id"]) == (template, record["id"])


@each_of("runs", "run")
def test_a_finished_run_resumes_with_only_new_kinds_of_task_to_measure(hone, release, run):
    skip_without_a_board_for(run["command"])
    now = ask(hone, run["command"])
    assert hone.lines()[: len(release.lines)] == release.lines
    assert not products(line for line in hone.lines()[len(release.lines) :] if "status" in line)
    assert [result["task"] for result in products(now)] == [result["task"] for result in products(run["printed"])]
    if not any(line.get("kind") == "network" for line in hone.lines()[len(release.lines) :]):  # which may drop a winner
        assert [result["id"] for result in products(now)] == [result["id"] for result in products(run["printed"])]
    assert keys_of(now) >= keys_of(run["printed"])


@each_release
def test_a_resumed_run_appends_only_new_configs(hone, release):
    *_, run = release.printed["runs"]
    ask(hone, [*run["command"], "--trials", "4"])
    assert (hone.folder / "hone.jsonl").read_bytes().startswith((release.folder / "hone.jsonl").read_bytes())
    trials = [trial for trial in hone.trials() if trial["target"] == "rpi4"]
    assert len(hone.lines()) == len(release.lines) + 2 and len({config_of(trial) for trial in trials}) == 4
    assert trials[-1].keys() >= trials[0].keys() - {"default", "generation"}


@each_release
def test_the_tuned_network_runs_and_its_profile_keeps_its_keys(hone, release):
    skip_without_a_board_for(release.printed["profile"]["command"])
    [now], [then] = ask(hone, release.printed["profile"]["command"]), release.printed["profile"]["printed"]
    assert keys_of(now) >= keys_of(then) and now["tuned_layers"] == then["tuned_layers"]


@each_release
def test_the_report_has_every_task_the_failure_and_the_network(hone, release):
    hone.run("report", "hone.jsonl", "-o", "report.html")
    page = (hone.folder / "report.html").read_text().replace("<wbr>", "")
    assert all(line["task"] in page for line in release.lines if line.get("template") in release.templates)
    assert all(word in page for word in ("blend.c", "wrong_result", "net.onnx", "office-pc"))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it was built for x86")
@pytest.mark.parametrize("release", RELEASES[1:], ids=lambda release: release.name)
def test_a_built_library_loads_and_keeps_its_state(hone):
    weights = {
        tensor.name: numpy_helper.to_array(tensor)
        for tensor in onnx.load(hone.folder / "stream.onnx").graph.initializer
    }
    total = np.zeros((1, 24), np.float32)
    with load(hone.folder / "library") as net:
        assert [port.varying for port in net.inputs] == [("time", None)]
        for frames in (random(40, 16), random(3, 16)):
            projected = np.maximum(frames @ weights["w"] + weights["b"], 0)
            assert_close(net.run(frames)[0], projected + total)
            total += projected.sum(0)
        net.reset()
        assert_close(net.run(frames)[0], projected)


def start_agent(hone, name, *flags):
    return hone.spawn([AGENT, "--config", f"{name}/agent.conf", *flags], stdout=subprocess.PIPE)


@each_release
def test_old_keys_serve_old_agent_configs_and_the_revoked_stay_out(hone, release):
    addresses = {
        name: start_agent(hone, name, "--listen", "127.0.0.1:0").stdout.readline().split()[-1]
        for name in ("pi", "lost")
    }
    hone.run("tune", SMALL, "--trials", "1", "--board", addresses["pi"], "--log", "new", *QUICK)
    assert [(trial["board"], trial["status"]) for trial in hone.trials("new")] == [("kitchen", "ok")]
    too_large = hone.run("tune", "dense:m=8192,n=8192,k=8192", "--board", addresses["pi"], "--log", "new", status=1)
    assert "max_memory" in too_large.stderr
    assert "was revoked" in hone.run("tune", SMALL, "--board", addresses["lost"], "--log", "new", status=3).stderr
    for kept in (release.folder / "home/keys").glob("*.credential"):
        assert (hone.folder / "home/keys" / kept.name).read_bytes() == kept.read_bytes()


@each_release
def test_an_old_tracker_config_serves_old_boards_and_those_that_the_old_fleet_key_enrolls(hone):
    rack = Rack(hone, "--config", "hub/tracker.conf")
    start_agent(hone, "pi", *rack.flag)
    rack.add("new")
    wait_until(lambda: {board["name"] for board in hone.json("boards", *rack.flag)} == {"kitchen", "new"})


@pytest.mark.parametrize("release", RELEASES[:1])
def test_a_strict_build_passes_once_the_new_kinds_of_task_are_tuned(hone):
    machine = ["--target", "./custom.profile", "--threads", "2"]
    skip_without_a_board_for(machine)
    refusal = hone.run("build", "net.onnx", "-o", "out", "--strict", *machine, status=1).stderr
    assert "not tuned" in refusal
    hone.run("tune", "net.onnx", "--trials", "1", *QUICK, *machine)
    hone.run("build", "net.onnx", "-o", "out", "--strict", *machine)
