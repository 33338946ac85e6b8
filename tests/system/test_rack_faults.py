"""A rack in network namespaces serves four tuners while its parts are killed, frozen and cut off. Needs root."""

import collections
import os
import random
import signal
import subprocess
import time

import pytest

from harness import AGENT, HONE, QUICK, config_of, wait_until
from rack import Rack, kill, send

BOARDS = int(os.environ.get("RACK_BOARDS", "64"))
TUNERS, SHELVES = 4, 4
TRIALS = 10 * BOARDS
LONGER_THAN_SILENCE = 10


def ip(words):
    subprocess.run(["ip", *words.split()], check=True)


class Network:
    """Hosts around a bridge, which is in the tracker's namespace. Nothing touches this machine's own network."""

    def __init__(self, hosts):
        self.names = {host: f"hone-{os.getpid()}-{host}" for host in ["hub", *hosts]}
        hub = self.names["hub"]
        for name in self.names.values():
            ip(f"netns add {name}")
            ip(f"-n {name} link set lo up")
        ip(f"-n {hub} link add switch up type bridge")
        ip(f"-n {hub} address add 10.9.0.1/24 dev switch")
        for number, host in enumerate(hosts, 2):
            ip(f"-n {hub} link add {host} up master switch type veth peer name eth0 netns {self.names[host]}")
            ip(f"-n {self.names[host]} address add 10.9.0.{number}/24 dev eth0")
            ip(f"-n {self.names[host]} link set eth0 up")

    def on(self, host):
        return ("ip", "netns", "exec", self.names[host])

    def plug(self, host, plugged):
        """Off the bridge, packets vanish and neither side is told."""
        ip(f"-n {self.names['hub']} link set {host} {'master switch' if plugged else 'nomaster'}")

    def close(self):
        for name in self.names.values():
            ip(f"netns delete {name}")


@pytest.fixture
def network():
    instance = Network([f"shelf{i}" for i in range(SHELVES)] + [f"desk{i}" for i in range(TUNERS)])
    yield instance
    instance.close()


class Storm:
    def __init__(self, hone, network):
        self.hone, self.network, self.dice = hone, network, random.Random(1)
        hone.program = hone.write("hone-at-hub", f'#!/bin/sh\nexec {" ".join(network.on("hub"))} "{HONE}" "$@"\n')
        hone.program.chmod(0o755)
        self.rack = Rack(hone, listen="10.9.0.1:9190", prefix=network.on("hub"))
        for index in range(BOARDS):
            self.rack.add(f"pi{index}", program=(*network.on(f"shelf{index % SHELVES}"), AGENT))
        self.survivors = set(self.rack.agents)
        self.rack.await_states(dict.fromkeys(self.survivors, "idle"))
        self.tuners, self.cures = {}, []
        for index in range(TUNERS):
            self.start_tuner(index)

    def start_tuner(self, index):
        task = f"conv2d:c=70,h=6,w=8,o={80 + index},k=1,bias=1"
        flags = ("--tuner", "random", "--trials", TRIALS, "--cooldown-ms", "500", "--log", f"log{index}", *QUICK)
        with open(self.hone.folder / f"tuner{index}.err", "a") as errors:
            words = [*self.network.on(f"desk{index}"), HONE, "tune", task, *self.rack.flag, *flags]
            self.tuners[index] = self.hone.spawn(words, stdout=subprocess.DEVNULL, stderr=errors)

    def running(self):
        return [index for index, tuner in self.tuners.items() if tuner.poll() is None]

    def later(self, cure):
        self.cures.append((time.monotonic() + LONGER_THAN_SILENCE, cure))

    def cure(self, everything=False):
        while self.cures and (everything or self.cures[0][0] < time.monotonic()):
            self.cures.pop(0)[1]()

    def freeze(self, process):
        send(process, signal.SIGSTOP)
        self.later(lambda: process.poll() is None and send(process, signal.SIGCONT))

    def cut(self, host):
        self.network.plug(host, False)
        self.later(lambda: self.network.plug(host, True))

    def any_board(self):
        return self.dice.choice(sorted(self.survivors))

    def restart_board(self):
        name = self.any_board()
        kill(self.rack.agents[name])
        self.rack.start_agent(name)

    def lose_board(self):
        name = self.any_board()
        self.survivors.remove(name)
        kill(self.rack.agents[name])

    def freeze_board(self):
        self.freeze(self.rack.agents[self.any_board()])

    def cut_shelf(self):
        self.cut(f"shelf{self.dice.randrange(SHELVES)}")

    def restart_tuner(self):
        index = self.dice.choice(self.running())
        kill(self.tuners[index])
        self.start_tuner(index)

    def freeze_tuner(self):
        self.freeze(self.tuners[self.dice.choice(self.running())])

    def cut_tuner(self):
        self.cut(f"desk{self.dice.choice(self.running())}")

    def restart_tracker(self):
        kill(self.rack.tracker)
        self.rack.start_tracker()

    def freeze_tracker(self):
        self.freeze(self.rack.tracker)

    def cut_tracker(self):
        for host in self.network.names.keys() - {"hub"}:
            self.cut(host)

    def logged(self):
        return sum(len(self.hone.trials(f"log{index}")) for index in self.tuners)


@pytest.mark.skipif(os.geteuid() != 0, reason="network namespaces need root")
def test_every_run_finishes_and_every_surviving_board_is_idle(hone, network):
    storm, start = Storm(hone, network), time.monotonic()
    small = [storm.restart_board, storm.freeze_board, storm.restart_tuner, storm.lose_board]
    faults = [storm.cut_shelf, storm.freeze_tuner, storm.cut_tuner, *small, storm.restart_tracker, *small]
    faults += [storm.freeze_tracker, *small[:3], storm.cut_tracker, storm.restart_board]
    for number, fault in enumerate(faults, 1):
        due = 0.6 * TUNERS * TRIALS * number / len(faults)
        wait_until(lambda due=due: time.sleep(0.2) or storm.cure() or storm.logged() >= due, 120)
        fault()
    wait_until(lambda: storm.cure() or not storm.running(), 600)
    storm.cure(everything=True)

    boards = collections.Counter()
    for index, tuner in storm.tuners.items():
        assert tuner.returncode == 0, (hone.folder / f"tuner{index}.err").read_text()[-3000:]
        trials = hone.trials(f"log{index}")
        assert len(trials) == len({config_of(trial) for trial in trials}) == TRIALS
        assert {trial["status"] for trial in trials} <= {"ok", "too_slow"}
        boards.update(trial["board"] for trial in trials)
    storm.rack.await_states(dict.fromkeys(storm.survivors, "idle"))
    assert storm.survivors <= set(boards)
    for shelf in range(SHELVES):
        assert not subprocess.check_output([*network.on(f"shelf{shelf}"), "ss", "-Hltu"])
    print(f"\n{BOARDS} boards, {len(faults)} faults, {boards.total()} trials in {time.monotonic() - start:.0f} s")
