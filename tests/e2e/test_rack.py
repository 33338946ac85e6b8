import collections
import os
import signal
import socket

import psutil
import pytest

from harness import AGENT, QUICK, ROOT, SMALL, Hone, config_of, free_port, wait_until
from rack import DIGEST, Rack, kill, old_agent, other_release, send


@pytest.fixture
def rack(hone):
    return Rack(hone)


def second_operator(hone, name="second"):
    hone.run("enroll", name, "--role", "operator", "-o", f"{name}/home/keys")
    return Hone(hone.folder / name)


def holders(rack):
    return collections.Counter(b["detail"].split()[1] for b in rack.boards().values() if b["state"] == "leased")


def test_a_pool_shares_a_run_and_is_idle_afterwards(hone, rack):
    hone.write("sys/class/thermal/thermal_zone0/temp", "51500\n")
    rack.join("a", "b", pool="lab", settings=f"sysfs = {hone.folder}/sys\n")
    rack.join("elsewhere")
    hone.environment["HONE_TRACKER"] = rack.address
    hone.run("tune", SMALL, "--pool", "lab", "--trials", "12", "--cooldown-ms", "50", *QUICK)

    default, *others = hone.trials()
    assert len({config_of(trial) for trial in [default, *others]}) == 12
    assert {trial["board"] for trial in others} == {"a", "b"}
    assert all(trial["default_seconds"] > 0 for trial in others)
    rack.await_states({"a": "idle", "b": "idle", "elsewhere": "idle"})
    assert {"pool": "lab", "address": "127.0.0.1", "celsius": 51.5}.items() <= rack.boards()["a"].items()
    assert "51.5 C" in hone.run("boards").stdout
    server = psutil.Process(rack.agents["a"].pid)
    wait_until(lambda: len(server.children()) == 2)
    family = [server, *server.children()]
    assert all(link.status != psutil.CONN_LISTEN for process in family for link in process.connections())
    assert sum(process.memory_info().rss for process in family) <= 2 << 20
    assert "now       ok" in hone.run("replay", "--trial", default["id"], "--pool", "lab").stdout


def test_whatever_pool_and_name_a_config_gives_a_board_commands_take(hone, rack):
    pools = {"a": "lab:a", "b": "my lab", "c": " étage #2", "d": '"quoted"'}
    for key, pool in pools.items():
        rack.add(key, pool=pool, settings=f"name = pi {key}\n")
    rack.await_states({f"pi {key}": "idle" for key in pools})
    for key, pool in pools.items():
        [board] = hone.json("boards", *rack.flag, "--pool", pool)
        assert (board["name"], board["pool"]) == (f"pi {key}", pool)
    rack.tune("--pool", "my lab")
    assert {trial["board"] for trial in hone.trials()} == {"pi b"}
    assert "already runs" in hone.run("upgrade", "pi a", *rack.flag, "--pool", "lab:a").stdout
    assert "holds the key 'a'" in hone.run("revoke", "pi a", *rack.flag, status=2).stderr
    assert "key's name" in hone.run("revoke", "pi a", "--force", status=2).stderr
    for pool in ("x" * 64, "lab\nlisten = 127.0.0.1:1", "my\u00a0lab"):
        assert "the pool" in hone.run("enroll", "e", "-o", "e", "--pool", pool, status=2).stderr


def test_a_mixed_pool_tunes_each_target_apart(hone, rack):
    for name, core in (("three", "cortex-a53"), ("four", "cortex-a72")):
        rack.add(name, program=("qemu-aarch64", "-cpu", core, ROOT / "build/agent/aarch64/hone-agent"))
    rack.await_states({"three": "idle", "four": "idle"})
    rack.tune()
    made = collections.Counter((trial["board"], trial["target"], trial["emulated"]) for trial in hone.trials())
    assert made == {("three", "rpi3", True): 3, ("four", "rpi4", True): 3}
    rack.tune("--target", "rpi4")
    assert {trial["board"] for trial in hone.trials()[6:]} == {"four"}
    assert "does not fit" in rack.tune("--target", "rpi4-32", "--wait", "0", status=3).stderr


def test_a_run_takes_up_new_boards_and_shares_them_with_a_second_tuner(hone, rack):
    second = second_operator(hone)
    rack.join("a")
    rack.start_tuning("first")
    rack.await_trials("first", ["a"])
    errors = rack.tune("--wait", "0", status=3, user=second).stderr
    assert f"a is leased by {next(iter(holders(rack)))} at 127.0.0.1" in errors
    for name in "bcd":
        rack.add(name)
    rack.await_trials("first", "bcd")

    rival = rack.start_tuning("second", user=second)
    wait_until(lambda: sorted(holders(rack).values()) == [2, 2])
    kill(rival)
    wait_until(lambda: list(holders(rack).values()) == [4])


def test_whatever_freezes_loses_its_lease_and_tuners_take_turns(hone, rack):
    """In one test, so that the silences are waited out together."""
    for pool in ("tuner", "board", "turns"):
        rack.join(pool, pool=pool)
    tuners = {pool: rack.start_tuning(f"{pool}.log", "--pool", pool) for pool in rack.agents}
    rack.await_states(dict.fromkeys(rack.agents, "leased"))
    send(tuners["tuner"], signal.SIGSTOP)
    os.kill(rack.agents["board"].pid, signal.SIGSTOP)
    rack.tune("--pool", "turns")
    rack.await_states({"tuner": "idle", "board": "lost", "turns": "leased"})

    done = {pool: len(hone.trials(f"{pool}.log")) for pool in tuners}
    send(tuners["tuner"], signal.SIGCONT)
    os.kill(rack.agents["board"].pid, signal.SIGCONT)
    for pool, count in done.items():
        rack.await_trials(f"{pool}.log", [pool], skip=count + 1)
        assert {trial["status"] for trial in hone.trials(f"{pool}.log")} <= {"ok", "too_slow"}


def test_a_run_outlasts_its_tracker_and_ends_without_its_boards(hone, rack):
    rack.join("a")
    tuner = rack.start_tuning("log", "--wait", "3s")
    rack.await_trials("log", ["a"])
    kill(rack.tracker)
    rack.start_tracker()
    rack.await_trials("log", ["a"], skip=len(hone.trials("log")) + 1)
    kill(rack.agents["a"])
    errors = hone.finish(tuner, status=3).stderr
    assert "a is lost" in errors and "--wait raises this limit" in errors


def test_a_tuner_says_why_it_gets_no_board(hone, rack):
    assert "no boards have joined" in rack.tune("--wait", "0", status=3).stderr
    rack.join("old", pool="lab", program=(old_agent(hone),), state="mismatch")
    assert "--pool can name one of 'lab'" in rack.tune("--wait", "0", status=3).stderr
    errors = rack.tune("--pool", "lab", "--wait", "1h", status=3).stderr
    assert all(part in errors for part in ("00000000", DIGEST[:8], f"hone upgrade --tracker {rack.address}"))
    for command in (("tune", SMALL), ("boards",), ("upgrade",)):
        errors = hone.run(*command, "--tracker", f"127.0.0.1:{free_port()}", "--wait", "0", status=3).stderr
        assert "Connection refused" in errors
    assert "--tracker" in hone.run("tune", SMALL, "--pool", "lab", status=2).stderr


def test_a_tracker_needs_no_signing_key_and_shows_whom_it_refused(hone):
    hone.run("enroll", "hub", "--role", "tracker", "-o", "hub")
    hone.environment["HONE_HOME"], home = str(hone.folder / "nowhere"), hone.environment["HONE_HOME"]
    rack = Rack(hone, "--config", "hub/tracker.conf")
    hone.environment["HONE_HOME"] = home
    host, port = rack.address.split(":")
    visitors = [socket.create_connection((host, port)) for _ in range(50)]
    for visitor, junk in zip(
        visitors, (b"GET / HTTP/1.0\r\n\r\n", b"R" * 17, b"R", b"\x16\x03\x03\x10\x00"), strict=False
    ):
        visitor.sendall(junk)

    (hone.folder / "stranger").mkdir()
    stranger = Hone(hone.folder / "stranger")
    rack.add("foreign", enroller=stranger)
    rack.join("a")
    rack.tune()
    assert "another fleet" in rack.tune("--wait", "1h", status=3, user=stranger).stderr
    assert "cannot join the tracker" in rack.said("foreign") and "another fleet" in rack.said("foreign")
    [refusal] = [board for board in rack.boards().values() if board["state"] == "refused"]
    assert refusal["address"] == "127.0.0.1" and "not of our fleet" in refusal["detail"]
    assert not (hone.folder / "nowhere").exists()
    for visitor in visitors:
        visitor.close()


def test_a_revoked_key_is_shut_out_everywhere_and_its_name_is_free_again(hone):
    hone.run("enroll", "hub", "--role", "tracker", "-o", "hub")
    rack, second = Rack(hone, "--config", "hub/tracker.conf"), second_operator(hone)
    rack.join("a", "lost")
    direct = hone.agent("direct")
    running = rack.start_tuning("log", user=second)
    rack.await_states({"a": "leased"})
    assert "those are: " in hone.run("revoke", "lots", status=2).stderr
    assert "fleet key" in second.run("revoke", "a", "--force", status=2).stderr

    hone.run("revoke", "second", *rack.flag, "--board", direct.address)
    assert "was revoked" in second.finish(running, status=3).stderr
    assert "was revoked" in second.run("tune", SMALL, "--board", direct.address, status=3).stderr
    hone.run("revoke", "lost")
    rack.await_states({"a": "idle", "lost": "revoked"})
    wait_until(lambda: "lost" in (hone.folder / "a/revocations").read_text() and "was revoked" in rack.said("lost"))

    kill(rack.tracker)
    (hone.folder / "hub/revocations").unlink()
    rack.start_tracker()
    wait_until((hone.folder / "hub/revocations").exists)  # a board has brought it back
    assert "was revoked" in second.run("boards", *rack.flag, status=3).stderr
    kill(rack.agents["lost"])
    (hone.folder / "lost").rename(hone.folder / "stolen")
    rack.join("lost")


def test_a_board_blinks_and_reboots_on_request(hone, rack):
    brightness = hone.write("sys/class/leds/ACT/brightness", "0\n")
    trigger = hone.write("sys/class/leds/ACT/trigger", "none [mmc0] timer\n")
    rack.join("a", settings=f"sysfs = {hone.folder}/sys\nmay_reboot = yes\n")
    rack.join("plain", settings=f"sysfs = {hone.folder}/none\n")
    hone.run("boards", *rack.flag, "--blink", "a")
    for level in ("255", "0", "255"):
        wait_until(lambda level=level: brightness.read_text() == level)
    assert trigger.read_text() == "none"
    refusal = hone.run("boards", *rack.flag, "--blink", "plain", status=3)
    assert "cannot blink: its Linux has no LED" in refusal.stderr and not refusal.stdout
    assert "may_reboot" in hone.run("boards", *rack.flag, "--reboot", "plain", status=3).stderr
    assert "has no board 'b'" in hone.run("boards", *rack.flag, "--reboot", "b", status=3).stderr
    hone.run("boards", *rack.flag, "--reboot", "a")
    assert rack.agents["a"].wait() == 76


def test_shards_split_the_tasks_and_their_logs_concatenate(hone):
    tasks = [f"dense:m={m},n=16,k=16" for m in (1, 2, 3)]
    for index in range(1, 5):
        order = tasks[index % 3 :] + tasks[: index % 3]
        hone.run("tune", *order, "--shard", f"{index}/4", "--trials", "1", "--log", index, *QUICK)
    hone.write("all", "".join((hone.folder / str(index)).read_text() for index in range(1, 5)))
    assert sorted(trial["task"] for trial in hone.trials("all")) == tasks
    for wrong in ("0/4", "5/4", "2", "a/b"):
        assert "K from 1 to N" in hone.run("tune", SMALL, "--shard", wrong, status=2).stderr


class TestUpgrades:
    def test_one_waits_for_the_lease_and_survives_a_restart(self, hone, rack):
        rack.join("old", program=(old_agent(hone),), state="mismatch")
        rack.join("current", pool="other")
        old_tuner = rack.start_tuning("log", user=other_release(hone, "0", AGENT.parent.name))
        rack.await_states({"old": "leased"})
        assert "it is leased by" in hone.run("upgrade", *rack.flag, "--wait", "0", status=3).stderr
        upgrade = hone.start("upgrade", *rack.flag)
        assert "waiting up to" in upgrade.stderr.readline()
        kill(old_tuner)
        output = hone.finish(upgrade).stdout
        assert "old is upgraded" in output and "current already runs" in output
        rack.tune()

        for state in ("idle", "mismatch"):
            kill(rack.agents["old"])
            rack.await_states({"old": "lost"})
            rack.start_agent("old")
            rack.await_states({"old": state})
            stored = hone.folder / "old/upgrade.bin"
            stored.write_bytes(stored.read_bytes()[:-1] + b"\xff")
        assert "changed after it was signed" in rack.said("old")

    def test_a_new_agent_that_fails_gives_way_to_the_last_that_worked(self, hone):
        agent = hone.agent(program=old_agent(hone))
        agent.kill()
        agent.start()  # now on a fixed port
        hone.run("upgrade", "--board", agent.address)
        with open("/bin/false", "rb") as program:
            failures = {"exited with status 1": program.read(), "not a program": b"rubbish"}
        for digit, (reason, content) in enumerate(failures.items(), 1):
            release = other_release(hone, str(digit), AGENT.parent.name, content)
            errors = release.run("upgrade", "--board", agent.address, status=1).stderr
            assert "returned to its old agent" in errors and reason in errors
        hone.run("tune", SMALL, "--trials", "1", "--board", agent.address)
