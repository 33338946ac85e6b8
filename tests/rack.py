"""A tracker on loopback, and agents that dial it."""

import os
import re
import shutil
import signal
import subprocess

from harness import AGENT, HONE, QUICK, ROOT, SMALL, Hone, wait_until

DIGEST = re.search(r'"(\w+)"', (ROOT / "build/generated/source_digest.c").read_text())[1]


def as_version(program, digit):
    """A program as if it had been built from other sources."""
    return program.read_bytes().replace(DIGEST.encode(), digit.encode() * len(DIGEST))


def write_program(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    path.chmod(0o755)
    return path


def old_agent(hone):
    return write_program(hone.folder / "old-agent", as_version(AGENT, "0"))


def other_release(hone, digit, arch, agent=None):
    """The same user with another release of hone, whose agent may be given."""
    folder = hone.folder / f"release-{digit}"
    shipped = f"agent/{arch}/hone-agent"
    write_program(folder / shipped, agent or as_version(ROOT / "build" / shipped, digit))
    shutil.copytree(ROOT / "build/boards", folder / "boards")
    return Hone(hone.folder, write_program(folder / "hone", as_version(HONE, digit)))


def send(process, number):
    os.killpg(process.pid, number)


def kill(process):
    send(process, signal.SIGKILL)
    process.wait()


class Rack:
    def __init__(self, hone, *flags, listen="127.0.0.1:0", prefix=()):
        self.hone, self.flags, self.address, self.prefix = hone, flags, listen, prefix
        self.agents, self.commands = {}, {}
        self.start_tracker()

    def start_tracker(self):
        with open(self.hone.folder / "tracker.err", "a") as errors:
            words = [*self.prefix, HONE, "tracker", "--listen", self.address, *self.flags]
            self.tracker = self.hone.spawn(words, stdout=subprocess.PIPE, stderr=errors)
        self.address = self.tracker.stdout.readline().split()[-1]
        self.flag = ("--tracker", self.address)

    def add(self, name, pool="default", settings="", program=(AGENT,), enroller=None):
        folder = self.hone.folder / name
        (enroller or self.hone).run("enroll", name, "--pool", pool, *self.flag, "-o", folder)
        with open(folder / "agent.conf", "a") as config:
            config.write(settings)
        self.commands[name] = [*program, "--config", folder / "agent.conf"]
        self.start_agent(name)

    def start_agent(self, name):
        with open(self.hone.folder / f"{name}.err", "a") as errors:
            self.agents[name] = self.hone.spawn(self.commands[name], stderr=errors)

    def join(self, *names, state="idle", **options):
        for name in names:
            self.add(name, **options)
        self.await_states(dict.fromkeys(names, state))

    def boards(self):
        return {board["name"]: board for board in self.hone.json("boards", *self.flag)}

    def states(self):
        return {name: board["state"] for name, board in self.boards().items()}

    def await_states(self, wanted, seconds=30):
        wait_until(lambda: wanted.items() <= self.states().items(), seconds)

    def said(self, name):
        return (self.hone.folder / f"{name}.err").read_text()

    def tune(self, *flags, status=0, user=None):
        """A few more trials."""
        user = user or self.hone
        return user.run("tune", SMALL, "--trials", len(user.trials()) + 3, *self.flag, *QUICK, *flags, status=status)

    def start_tuning(self, log, *flags, user=None):
        """A run that lasts until it is stopped, and leaves the processor mostly free."""
        words = ("tune", SMALL, "--time", "5m", "--tuner", "random", "--cooldown-ms", "200", "--log", log)
        return (user or self.hone).start(*words, *self.flag, *QUICK, *flags)

    def await_trials(self, log, boards, skip=0):
        wait_until(lambda: set(boards) <= {trial["board"] for trial in self.hone.trials(log)[skip:]})
