"""Many trials through many faults: nothing may hang, be lost, be blamed on a candidate, or be left behind."""

import collections
import contextlib
import os
import random
import signal
import subprocess
import time

import psutil

from harness import QUICK, config_of, wait_until
from proxy import Proxy

TRIALS = int(os.environ.get("SOAK_TRIALS", "10000"))
TRIALS_PER_FAULT = 30
WORKLOADS = ["dense:m=48,n=96,k=200", "conv2d:c=70,h=6,w=8,o=80,k=1,bias=1"]
STALL_SECONDS = 60


class Soak:
    def __init__(self, hone):
        self.hone, self.dice = hone, random.Random(1)
        # One agent is never killed, so that leaks would have time to show.
        self.lasting, self.mortal = hone.agent("lasting"), hone.agent("mortal")
        self.proxies = [Proxy(agent.port) for agent in (self.lasting, self.mortal)]
        self.log = hone.write("hone.jsonl", "")
        self.seen = b""
        self.start_tuner()

    def start_tuner(self):
        boards = [word for proxy in self.proxies for word in ("--board", proxy.address)]
        words = ["tune", *WORKLOADS, "--tuner", "random", "--trials", TRIALS // len(WORKLOADS), *boards, *QUICK]
        with open(self.hone.folder / "tuner.err", "a") as errors:
            self.tuner = self.hone.start(*words, stdout=subprocess.DEVNULL, stderr=errors)

    def logged(self):
        """How many lines the log has. None that it once had may go."""
        content = self.log.read_bytes()
        assert content.startswith(self.seen)
        self.seen = content[: content.rfind(b"\n") + 1]
        return self.seen.count(b"\n")

    def kill_agent(self):
        self.mortal.kill()
        self.mortal.start()

    def freeze_agent(self, seconds=0.5):
        agent = self.dice.choice([self.lasting, self.mortal])
        agent.signal(signal.SIGSTOP)
        time.sleep(seconds)
        agent.signal(signal.SIGCONT)

    def freeze_agent_for_long(self):
        self.freeze_agent(9)

    def kill_session_or_kernel(self):
        with contextlib.suppress(psutil.Error, IndexError):
            self.dice.choice(self.lasting.family()[2:]).kill()

    def cut_link(self):
        self.dice.choice(self.proxies).cut_next = True

    def kill_worker(self):
        with contextlib.suppress(psutil.Error, IndexError):
            self.dice.choice(psutil.Process(self.tuner.pid).children()).kill()

    def kill_tuner(self):
        self.tuner.kill()
        self.tuner.wait()
        self.start_tuner()

    def footprint(self):
        """The resident bytes and open descriptors of the lasting agent's server and launcher, when idle."""
        wait_until(lambda: len(self.lasting.family()) == 2)
        family = self.lasting.family()
        return sum(process.memory_info().rss for process in family), sum(process.num_fds() for process in family)


def test_soak(hone):
    soak = Soak(hone)
    wait_until(lambda: soak.logged() >= 20, STALL_SECONDS)
    soak.tuner.kill()
    memory_before, descriptors_before = soak.footprint()
    soak.start_tuner()

    kinds = [
        soak.kill_agent,
        soak.freeze_agent,
        soak.kill_session_or_kernel,
        soak.cut_link,
        soak.kill_worker,
        soak.kill_tuner,
    ]
    faults, started, planned = collections.Counter(), time.monotonic(), 0
    while soak.tuner.poll() is None:
        planned += soak.dice.randint(1, 2 * TRIALS_PER_FAULT)
        due = max(planned, soak.logged() + 5)
        wait_until(lambda due=due: soak.logged() >= due or soak.tuner.poll() is not None, STALL_SECONDS)
        if soak.tuner.poll() is None:
            fault = soak.freeze_agent_for_long if faults.total() % 100 == 7 else kinds[faults.total() % len(kinds)]
            fault()
            faults[fault.__name__] += 1
    assert soak.tuner.returncode == 0, (hone.folder / "tuner.err").read_text()[-2000:]

    trials = hone.trials()
    memory_after, descriptors_after = soak.footprint()
    print(
        f"\n{len(trials)} trials through {faults.total()} faults in {time.monotonic() - started:.0f} s: {dict(faults)}"
    )
    print(f"agent: {memory_before} to {memory_after} bytes resident")
    print(f"agent: {descriptors_before} to {descriptors_after} descriptors")
    assert faults.total() >= TRIALS // 50
    assert len({config_of(trial) for trial in trials}) == len(trials) == TRIALS
    assert not [trial for trial in trials if trial["status"] not in ("ok", "too_slow")]
    assert descriptors_after == descriptors_before and memory_after <= memory_before + 65536
    wait_until(lambda: len(hone.processes()) == 4)  # each agent's server and launcher
