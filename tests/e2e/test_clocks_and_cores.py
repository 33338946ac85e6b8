"""Agents whose sysfs is a folder of stand-in files."""

import itertools
import json
import os
import signal
import threading

import pytest

from harness import QUICK, ROOT, SMALL, wait_until
from rack import Rack

CORES = sorted(os.sched_getaffinity(0))
FIRMWARE = "sys/devices/platform/soc/soc:firmware/get_throttled"


def set_cores(hone, name, value, cores=CORES):
    return [hone.write(f"sys/devices/system/cpu/cpu{core}/{name}", f"{value}\n") for core in cores]


def set_clock(hone, megahertz):
    """With a sensor, or else the agent would check that clock against the real one."""
    hone.write("sys/class/thermal/thermal_zone0/temp", "40000\n")
    set_cores(hone, "cpufreq/scaling_cur_freq", megahertz * 1000)


def board(hone, settings=""):
    return hone.agent(settings=f"sysfs = {hone.folder}/sys\n{settings}")


def start_tuning(hone, agent, *flags):
    return hone.start("tune", SMALL, "--board", agent.address, "--threads", "1", "--tuner", "random", *flags)


def all_say(files, word):
    return all(file.read_text().strip() == word for file in files)


@pytest.mark.parametrize("ending", ["the tuner is killed", "the agent is stopped", "the agent is killed"])
def test_the_governor_is_held_during_a_lease_and_put_back_however_that_ends(hone, ending):
    files = set_cores(hone, "cpufreq/scaling_governor", "ondemand")
    agent = board(hone)
    assert all_say(files, "ondemand")
    tuner = start_tuning(hone, agent, "--time", "1m", "--cooldown-ms", "100", "--wait", "0")
    wait_until(lambda: len(hone.trials()) > 4)
    assert all_say(files, "performance")
    if ending == "the tuner is killed":
        tuner.kill()
    elif ending == "the agent is stopped":
        agent.signal(signal.SIGTERM)
    else:
        agent.kill()
        hone.finish(tuner, status=None)
        agent.start()
    wait_until(lambda: all_say(files, "ondemand"))


def test_the_owner_can_keep_the_governor(hone):
    set_cores(hone, "cpufreq/scaling_governor", "powersave")
    set_clock(hone, 600)
    findings = hone.run("doctor", "--board", board(hone, "hold_clock = no\n").address).stdout
    assert "600 MHz; governor powersave" in findings and "may not change that governor" in findings


def test_a_time_during_which_the_clock_moved_is_taken_again(hone):
    set_clock(hone, 600)
    agent = board(hone)
    tuner = start_tuning(hone, agent, "--trials", "1", "--min-repeat-ms", "250")
    wait_until(lambda: len(agent.family()) == 4)
    runners = {process.pid for process in agent.family()}
    set_clock(hone, 1800)
    wait_until(lambda: {process.pid for process in agent.family()} - runners)
    assert not hone.trials()
    hone.finish(tuner)
    assert [trial["megahertz"] for trial in hone.trials()] == [1800]


def test_a_clock_that_never_settles_gives_no_times(hone):
    set_clock(hone, 600)
    agent, done = board(hone), threading.Event()

    def stir():
        for count in itertools.takewhile(lambda _: not done.wait(0.002), itertools.count()):
            set_cores(hone, "cpufreq/stats/total_trans", count)

    threading.Thread(target=stir, daemon=True).start()
    tuner = start_tuning(hone, agent, "--trials", "1", "--min-repeat-ms", "100", "--wait", "100ms")
    errors = hone.finish(tuner, status=3).stderr
    done.set()
    assert "its clock keeps changing" in errors and not hone.trials()


def test_after_a_change_of_clock_trials_count_against_a_new_baseline(hone):
    set_clock(hone, 1400)
    agent = board(hone)
    tuner = start_tuning(hone, agent, "--trials", "12", "--cooldown-ms", "60", *QUICK[2:])
    wait_until(lambda: len(hone.trials()) >= 3)
    set_clock(hone, 1200)
    hone.finish(tuner)
    assert {trial["megahertz"] for trial in hone.trials()} == {1400, 1200}


def test_without_a_sensor_a_core_that_is_slower_than_linux_says_gives_no_times(hone):
    set_cores(hone, "cpufreq/scaling_cur_freq", 50_000_000)
    agent = board(hone)
    errors = hone.finish(start_tuning(hone, agent, "--trials", "1", "--wait", "100ms"), status=3).stderr
    assert "it is throttled" in errors and "where Linux asked for 50000" in errors and not hone.trials()

    set_cores(hone, "cpufreq/scaling_cur_freq", 100_000)
    hone.finish(start_tuning(hone, agent, "--trials", "1"))
    assert [trial["megahertz"] for trial in hone.trials()] == [100]


def test_an_emulators_records_choose_no_target(hone):
    hone.run("tune", SMALL, "--trials", "1", "--board", "qemu:rpi4", *QUICK)
    plain, fresh = (hone.run("build", SMALL, "-o", "out", *log).stderr for log in ((), ("--log", "/dev/null")))
    assert plain == fresh

    hone.run("tune", SMALL, "--trials", "1", *QUICK)
    assert f"for {hone.trials()[-1]['target']} with 1 thread" in hone.run("build", SMALL, "-o", "out").stderr


def test_a_pi_3_at_its_soft_limit_is_tuned_and_that_is_said(hone):
    set_clock(hone, 1200)
    set_cores(hone, "cpufreq/cpuinfo_max_freq", 1400000)
    hone.write(FIRMWARE, "80008\n")
    errors = hone.finish(start_tuning(hone, board(hone), "--trials", "3", *QUICK[2:])).stderr
    assert errors.count("steady lower clock (1200 of 1400 MHz), at its soft temperature limit") == 1
    assert [(trial["megahertz"], trial["soft_limit"]) for trial in hone.trials()] == [(1200, True)] * 3


@pytest.mark.skipif(len(CORES) < 2, reason="it takes two cores")
@pytest.mark.parametrize("big", [CORES[0], CORES[-1]])
def test_a_board_with_two_kinds_of_core_measures_on_the_big_ones(hone, big):
    for cores, capacity, part in ((CORES, 414, "d05"), ([big], 1024, "d0b")):
        set_cores(hone, "cpu_capacity", capacity, cores)
        set_cores(hone, "regs/identification/midr_el1", f"0x00000000414f{part}0", cores)
    agent = board(hone)
    tuner = hone.start("tune", SMALL, "--board", agent.address, "--trials", "1", "--min-repeat-ms", "200")
    wait_until(lambda: [big] in [process.cpu_affinity() for process in agent.family()])
    assert f"on its Cortex-A76 cores, and leaves out {len(CORES) - 1}" in hone.finish(tuner).stderr
    [trial] = hone.trials()
    assert trial["threads"] == 1 and trial["cpu"].endswith("Cortex-A76 cores")


def test_the_doctor_measures_each_board_of_a_tracker(hone):
    set_clock(hone, 1500)
    set_cores(hone, "cpufreq/scaling_governor", "ondemand")
    hone.write("sys/class/thermal/thermal_zone0/temp", "48500\n")
    rack = Rack(hone)
    rack.join("plain")
    rack.join("fitted", pool="lab", settings=f"sysfs = {hone.folder}/sys\nwatchdog = {hone.write('dog', '')}\n")
    findings = hone.json("doctor", *rack.flag)
    assert all(finding["ok"] for finding in findings)
    boards = {finding["board"]: finding for finding in findings if "board" in finding}
    assert set(boards) == {"local", "plain", "fitted"} and not boards["plain"]["watchdog"]
    wanted = {"celsius": 48.5, "megahertz": 1500, "governor": "performance", "watchdog": True, "sandbox": True}
    assert wanted.items() <= boards["fitted"].items() and boards["fitted"]["page_size"] == os.sysconf("SC_PAGESIZE")
    assert boards["fitted"]["peak_gflops"] > 0 and boards["fitted"]["bandwidth_gb_per_s"] > 0


def test_the_doctors_benchmark_times_each_layer(hone):
    [board] = [finding for finding in hone.json("doctor", "--benchmark") if finding["topic"] == "board"]
    layers = json.loads((ROOT / "boards/benchmark.json").read_text())
    rows = [row for row in board["benchmark"] if row["threads"] == 1]
    assert [row["workload"] for row in rows] == [layer["workload"] for layer in layers]
    assert all(row["seconds"] > 0 and row["estimated_seconds"] > 0 for row in board["benchmark"])
    assert board["target"].startswith("rpi") or not any(row["modelled_seconds"] for row in rows)


@pytest.mark.parametrize("target", ["rpi4", "rpi3-32"])
def test_the_doctor_sets_the_profile_beside_what_it_measures(hone, target):
    findings = hone.run("doctor", "--board", f"qemu:{target}").stdout
    assert findings.count("on one core; the profile has") == 2 and "not a real board's" in findings
