"""How a tracker bears a thousand boards, and how the rate of trials grows with boards."""

import re
import subprocess
import tempfile
import time
from pathlib import Path

from harness import ROOT, Hone
from rack import Rack

COOLDOWN_MS = 1000
TRIALS_A_BOARD = 24


def thousand_boards(hone: Hone) -> None:
    rack = Rack(hone)
    hone.run("enroll", "crowd", "-o", "crowd")
    words = [ROOT / "build/bench/tracker", rack.address, "crowd/board.credential"]
    print(hone.finish(hone.spawn(words, stdout=subprocess.PIPE)).stdout, end="")
    [peak] = re.findall(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{rack.tracker.pid}/status").read_text())
    print(f"the tracker's peak memory: {int(peak) / 1024:.1f} MiB")


def trials_a_second(hone: Hone, rack: Rack, boards: int) -> float:
    """By the wall clock of the whole command."""
    pool, trials = f"pool-{boards}", boards * TRIALS_A_BOARD
    rack.join(*[f"{pool}-{index}" for index in range(boards)], pool=pool)
    flags = ("--pool", pool, "--log", pool, "--trials", trials, "--cooldown-ms", COOLDOWN_MS, "--threads", 1)
    start = time.monotonic()
    hone.run("tune", "dense:m=128,n=128,k=256", *rack.flag, *flags)
    return len(hone.trials(pool)) / (time.monotonic() - start)


def scaling(hone: Hone) -> None:
    rack = Rack(hone)
    one, eight = (trials_a_second(hone, rack, boards) for boards in (1, 8))
    print(f"trials a second at --cooldown-ms {COOLDOWN_MS}: {one:.2f} on one board, {eight:.2f} on eight")
    print(f"eight boards give {eight / one:.2f}x")


for benchmark in (thousand_boards, scaling):
    with tempfile.TemporaryDirectory() as folder:
        instance = Hone(Path(folder))
        try:
            benchmark(instance)
        finally:
            instance.close()
