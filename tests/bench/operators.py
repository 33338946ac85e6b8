"""Times each operator of docs/operators.md beside ONNX Runtime or LiteRT, at a small and a large size.

Both sides are called from Python, on one thread and in turn. hone has default configs. A time is the least of several
rounds of this thread's processor time. With --pi, the times are those of pi/model.py instead, and no board's.
"""

import argparse
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx_rows
import peers
import tflite_rows
from commands import HONE, call, work_in
from peers import Array
from rows import Row, Sizes

import hone

ROWS = onnx_rows.ROWS | tflite_rows.ROWS
SIZES = {"small": False, "large": True}
ROUNDS, ROUND_SECONDS = 7, 0.004


class NoRatio(Exception):
    """The reason why a row has none."""


class Times(NamedTuple):
    own: float
    peer: float


def seconds(run: Callable[[], object], calls: int) -> float:
    start = time.thread_time()
    for _ in range(calls):
        run()
    return (time.thread_time() - start) / calls


def in_turn(*runs: Callable[[], object], rounds: int = ROUNDS) -> list[float]:
    counts = [1 + int(ROUND_SECONDS / seconds(run, 1)) for run in runs]
    times = [list(map(seconds, runs, counts)) for _ in range(rounds)]
    return list(map(min, zip(*times, strict=True)))


def agree(got: Array, wanted: Array) -> bool:
    """Levels may be a few steps apart, as those of LiteRT's own kernels are."""
    if got.shape != wanted.shape:
        return False
    error = got.astype(np.float64) - wanted
    if got.dtype in (np.int8, np.uint8):
        return bool(np.abs(error).max() <= 3)
    return bool(np.linalg.norm(error) <= 1e-3 * np.linalg.norm(wanted.astype(np.float64)))


def build(model: Path, *flags: str) -> Path:
    out = model.with_suffix("")
    done = subprocess.run([HONE, "build", model, "--threads", "1", "-o", out, *flags], capture_output=True, text=True)
    if done.returncode:
        raise NoRatio("FAILED: " + " ".join(done.stderr.split()))
    return out


def measured(model: Path, net: Sizes) -> Times:
    peer = peers.fast_runner(model)
    with hone.load(build(model)) as network:
        if not net.is_random and not all(map(agree, network.run(*net.feed), peer(net.feed))):
            raise NoRatio("FAILED: the results differ")
        return Times(*in_turn(partial(network.run, *net.feed), partial(peer, net.feed)))


def modelled(model: Path, board: str) -> Times:
    library = build(model, "--target", board) / "libnet.so"
    lines = call(sys.executable, Path(__file__).parent / "pi/model.py", "--board", board, "--hone", library, model)
    peer, own = (float(line.split()[1]) / 1e3 for line in lines.splitlines()[1:3])
    return Times(own, peer)


def time_row(name: str, row: Row, size: str, args: argparse.Namespace) -> Times:
    net = row.begin(SIZES[size])
    row.describe(net)
    model = args.folder / f"{name}-{size}{net.suffix}"
    try:
        model.write_bytes(net.finish())
        peers.fast_runner(model)(net.feed)
    except Exception as error:  # each runtime has types of its own
        raise NoRatio(f"the peer refuses it: {' '.join(str(error).split())}") from error
    return modelled(model, args.pi) if args.pi else measured(model, net)


def operators_without_rows() -> list[str]:
    """A frozen graph's operators become the same tasks as those of the other two formats."""
    sections = re.split(r"^##+ ", (HONE.parents[1] / "docs/operators.md").read_text(), flags=re.MULTILINE)
    lines = [
        line
        for section in sections
        if section.startswith(("ONNX\n", "ONNX Runtime", "TFLite\n"))
        for line in section.splitlines()
    ]
    listed = re.findall(r"`(\w+)`", "".join(line for line in lines if line.startswith("|")))
    return sorted(set(listed) - {name.partition("-")[0] for name in ROWS})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for models and libraries")
    parser.add_argument("--only", default="", metavar="REGEX", help="the rows whose names match")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=SIZES)
    parser.add_argument(
        "--pi", choices=("rpi3", "rpi4", "rpi5"), help="model this board; it takes a while for each row"
    )
    parser.add_argument("--worst", type=int, default=15, metavar="N", help="how many rows to list again at the end")
    args = parser.parse_args()
    args.folder = work_in(args.folder / "operators")

    ratios, failed = {}, False
    print(f"{'':44}{'hone, us':>10}{'peer, us':>10}{'speed':>8}")
    for name, row in ROWS.items():
        for size in args.sizes if re.search(args.only, name) else ():
            title = f"{name} {size}"
            try:
                own, peer = time_row(name, row, size, args)
            except NoRatio as reason:
                failed |= str(reason).startswith("FAILED")
                print(f"{title:44}{str(reason)[:200]}", flush=True)
                continue
            ratios[title] = peer / own
            print(f"{title:44}{own * 1e6:10.1f}{peer * 1e6:10.1f}{peer / own:8.2f}", flush=True)

    print(f"\nWithout a row: {', '.join(operators_without_rows())}")
    mean = statistics.geometric_mean(ratios.values() or [1])
    print(f"{len(ratios)} rows, with a geometric mean of {mean:.2f}. The worst:")
    for title in sorted(ratios, key=ratios.__getitem__)[: args.worst]:
        print(f"{title:64}{ratios[title]:8.2f}")
    sys.exit(failed)


if __name__ == "__main__":
    main()
