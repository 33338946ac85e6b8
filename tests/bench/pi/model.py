"""Model how long hone's code and its peers take on a Raspberry Pi, without the board.

    model.py --board rpi3 --hone out/libnet.so net.onnx net.tflite net.param
    model.py --board rpi4 --threads 4 --hone out/libnet.so --hot 20
    model.py --board rpi4 --run hone tune net.onnx --board qemu:rpi4 --run-timeout 10m

The MODELs are one network in each peer's format: .onnx runs on ONNX Runtime, .tflite on LiteRT,
and .param on ncnn (with its .bin, or else zero weights). The library comes from
`hone build --target rpi3 --threads N`, and needs its header beside it. With both, the last line is
the fastest peer's time over hone's. Outputs are not checked. docs/pi-model.md says how far to trust the times.

Needs an x86-64 Debian 12 with qemu-user, gcc, binutils and pip. The first run downloads an AArch64
Python and the peers into ~/.cache/hone-pi-model, which also keeps the peers' results.
"""

import argparse
import bisect
import fcntl
import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "hone-pi-model"
PLUGIN_SOURCES = [HERE / "cycles.c", *sorted(HERE.glob("*.h"))]
PEERS = {".onnx": "onnxruntime", ".tflite": "litert", ".param": "ncnn"}
WHEELS = {
    "hone": [],
    "litert": ["ai-edge-litert==2.4.1", "typing_extensions==4.16.0"],
    "ncnn": ["ncnn==1.0.20261020"],
    "onnxruntime": ["onnxruntime==1.32.0"],
}
NUMPY = "numpy==2.4.6"
DEBS = [
    *("libc6", "libgcc-s1", "libstdc++6", "libgomp1", "zlib1g", "libexpat1", "libffi8", "libssl3", "libbz2-1.0"),
    *("liblzma5", "libuuid1", "python3.11-minimal", "libpython3.11-minimal", "libpython3.11-stdlib"),
    *("libx11-6", "libxcb1", "libxau6", "libxdmcp6", "libbsd0", "libmd0"),  # some releases of ncnn link these
]


class Board(NamedTuple):
    core: str
    midr: int
    khz: int
    features: str
    caches: list[tuple[int, str, int, int, bool]]  # level, type, KiB, ways, shared


BOARDS = {
    "rpi3": Board(
        "cortex-a53", 0x410FD034, 1_400_000, "fp asimd evtstrm crc32 cpuid",
        [(1, "Data", 32, 4, False), (1, "Instruction", 32, 2, False), (2, "Unified", 512, 16, True)],
    ),
    "rpi4": Board(
        "cortex-a72", 0x410FD083, 1_800_000, "fp asimd evtstrm crc32 cpuid",
        [(1, "Data", 32, 2, False), (1, "Instruction", 48, 3, False), (2, "Unified", 1024, 16, True)],
    ),
    "rpi5": Board(
        "cortex-a76", 0x414FD0B1, 2_400_000,
        "fp asimd evtstrm aes pmull sha1 sha2 crc32 atomics fphp asimdhp cpuid asimdrdm lrcpc dcpop asimddp",
        [(1, "Data", 64, 4, False), (1, "Instruction", 64, 4, False), (2, "Unified", 512, 8, False),
         (3, "Unified", 2048, 16, True)],
    ),
}  # fmt: skip


class Block(NamedTuple):
    """A straight run of code. Its cycles are totals over all runs, and its instructions are those of one run."""

    file: str
    offset: int
    runs: int
    cycles: int
    issue_cycles: int
    instructions: int
    multiplies: int
    loads: int
    stores: int
    inserts: int
    prefetches: int


@dataclass
class Result:
    mhz: int
    cycles: int
    dram_bytes: int
    threads: int
    blocks: list[Block]

    def ms(self, cycles: float) -> float:
        """Of cycles that were summed over the threads."""
        return cycles / self.threads / self.mhz / 1000


def call(*command: str | Path, cwd: Path | None = None) -> str:
    if not shutil.which(command[0]):
        sys.exit(f"model.py: {command[0]} is not installed")
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"model.py: this failed with status {done.returncode}: {' '.join(map(str, command))}\n{done.stderr}")
    return done.stdout


def digest(files: list[Path], *words: object) -> str:
    total = hashlib.sha256(repr(words).encode())
    for file in files:
        total.update(file.read_bytes())
    return total.hexdigest()[:20]


def cached_folder(name: str, fill: Callable[[Path], object]) -> Path:
    folder, partial = CACHE / name, CACHE / "partial"
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            print(f"setting up {name}", file=sys.stderr)
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            fill(partial)
            partial.rename(folder)
    return folder


def unpack_debian(root: Path) -> None:
    """Fetch arm64 packages from the host's own apt sources, leaving its apt state alone."""
    with tempfile.TemporaryDirectory() as scratch:
        state = Path(scratch)
        (state / "lists/partial").mkdir(parents=True)
        (state / "status").touch()
        options = {
            "Dir::State::Lists": state / "lists",
            "Dir::State::status": state / "status",
            "Dir::Cache": state,
            "APT::Architecture": "arm64",
            "APT::Architectures": "arm64",
            "Acquire::Languages": "none",
            "Debug::NoLocking": "true",
        }
        apt = ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in options.items())]
        subprocess.run([*apt, "update"], capture_output=True, check=False)  # only Debian's own source has to work
        call(*apt, "download", *DEBS, cwd=state)
        for package in state.glob("*.deb"):
            call("dpkg-deb", "-x", package, root)


def describe_board(board: Board, root: Path) -> None:
    """Write the files of /proc and /sys from which the peers choose their kernels and block sizes."""
    files = {f"sys/devices/system/cpu/{name}": "0-3" for name in ("possible", "present", "online")}
    files["sys/devices/system/cpu/kernel_max"] = "255"
    files["proc/cpuinfo"] = "\n".join(
        f"processor\t: {cpu}\nBogoMIPS\t: 108.00\nFeatures\t: {board.features}\nCPU implementer\t: 0x41\n"
        f"CPU architecture: 8\nCPU variant\t: {board.midr >> 20 & 15:#x}\n"
        f"CPU part\t: {board.midr >> 4 & 0xFFF:#x}\nCPU revision\t: {board.midr & 15}\n"
        for cpu in range(4)
    )
    for cpu in range(4):
        own = {
            "cpufreq/cpuinfo_max_freq": board.khz,
            "cpufreq/cpuinfo_min_freq": 600_000,
            "regs/identification/midr_el1": f"{board.midr:#018x}",
            "topology/core_id": cpu,
            "topology/physical_package_id": 0,
        }
        groups = {"topology/thread_siblings": False, "topology/core_cpus": False}
        groups |= {f"topology/{name}": True for name in ("core_siblings", "cluster_cpus", "package_cpus")}
        for name, shared in groups.items():
            own |= {name: "f" if shared else 1 << cpu, f"{name}_list": "0-3" if shared else cpu}
        for index, (level, kind, kib, ways, shared) in enumerate(board.caches):
            cache = {
                "level": level,
                "type": kind,
                "size": f"{kib}K",
                "coherency_line_size": 64,
                "ways_of_associativity": ways,
                "number_of_sets": kib * 16 // ways,
                "shared_cpu_map": "f" if shared else 1 << cpu,
                "shared_cpu_list": "0-3" if shared else cpu,
            }
            own |= {f"cache/index{index}/{name}": value for name, value in cache.items()}
        # QEMU falls back on the host's file where this tree has none, so the host's further caches must be hidden.
        own |= {f"cache/index{index}/level": "" for index in range(len(board.caches), 5)}
        files |= {f"sys/devices/system/cpu/cpu{cpu}/{name}": str(value) for name, value in own.items()}
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text + "\n")
    (root / "etc").mkdir()
    (root / "etc/ld.so.cache").touch()
    for name in ("lib", "usr"):
        (root / name).symlink_to(f"../debian/{name}")


def install_wheel(requirement: str) -> Path:
    platforms = [f"--platform=manylinux{tag}_aarch64" for tag in ("2014", "_2_17", "_2_24", "_2_27", "_2_28")]
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--only-binary=:all:", "--python-version=3.11"]
    return cached_folder(requirement, lambda folder: call(*pip, *platforms, "--target", folder, requirement))


def build_plugin(folder: Path) -> None:
    flags = ["-O2", "-Wall", "-Wextra", "-shared", "-fPIC", "-ffixed-rbp", "-fomit-frame-pointer", "-pthread"]
    call("gcc", *flags, PLUGIN_SOURCES[0], "-o", folder / "cycles.so")


def locate(blocks: list[list[int]], maps: str) -> list[Block]:
    """Turn each block's address into a file and a distance from the start of that file's image."""
    spans = []
    bases: dict[str, int] = {}
    for fields in (line.split(maxsplit=5) for line in maps.splitlines()):
        start, name = int(fields[0].split("-")[0], 16), Path(fields[5]).name if fields[5:] else "?"
        spans.append((start, name, bases.setdefault(name, start)))
    located = []
    for address, *numbers in blocks:
        _, name, base = spans[bisect.bisect(spans, address, key=lambda span: span[0]) - 1]
        located.append(Block(name, address - base, *numbers))
    return located


def plugin_option(args: argparse.Namespace, option: str) -> str:
    plugin = cached_folder(f"plugin-{digest(PLUGIN_SOURCES)}", build_plugin) / "cycles.so"
    return ",".join([str(plugin), f"board={args.board}", option, *args.set])


def board_root(args: argparse.Namespace) -> Path:
    board = BOARDS[args.board]
    return cached_folder(f"{args.board}-{digest([], board)}", lambda folder: describe_board(board, folder))


def run_with_modelled_agents(args: argparse.Namespace) -> None:
    """QEMU takes its options from the environment too, and so an agent that hone starts reads the model's clock."""
    os.environ["QEMU_PLUGIN"] = plugin_option(args, "agent=1")
    os.environ["QEMU_LD_PREFIX"] = str(board_root(args))
    os.environ["HONE_MODELLED_CLOCK"] = "1"
    os.execvp(args.run[0], args.run)


def emulate(runtime: str, file: Path, args: argparse.Namespace) -> Result:
    board, root = BOARDS[args.board], board_root(args)
    cached_folder("debian", unpack_debian)
    path = ":".join(str(install_wheel(wheel)) for wheel in [NUMPY, *WHEELS[runtime]])
    with tempfile.TemporaryDirectory() as scratch:
        report = Path(scratch, "cycles.json")
        call(
            *("env", "-i", f"PYTHONHOME={root}/usr", f"PYTHONPATH={path}", "PYTHONHASHSEED=0"),
            *(f"OMP_NUM_THREADS={args.threads}", "OPENBLAS_NUM_THREADS=1", "ORT_DISABLE_TELEMETRY=1"),
            *(shutil.which("qemu-aarch64") or "qemu-aarch64", "-cpu", board.core, "-L", root),
            *("-plugin", plugin_option(args, f"out={report}")),
            *(root / "usr/bin/python3.11", "-S", HERE / "inference.py"),
            *(runtime, file.resolve(), scratch, "fp16" if args.fp16 else "fp32", args.shape, str(args.threads)),
        )
        raw = json.loads(report.read_text())
        blocks = locate(raw["blocks"], Path(scratch, "maps").read_text())
        return Result(raw["mhz"], raw["cycles"], raw["dram_bytes"], args.threads, blocks)


def model_peer(runtime: str, file: Path, args: argparse.Namespace) -> Result:
    weights = [bin_file for bin_file in [file.with_suffix(".bin")] if runtime == "ncnn" and bin_file.exists()]
    sources = [file, *weights, *PLUGIN_SOURCES, HERE / "inference.py"]
    options = (args.fp16, args.shape) if runtime == "ncnn" else ()
    key = digest(sources, BOARDS[args.board], WHEELS[runtime], args.set, args.threads, options)
    saved = CACHE / "results" / f"{key}.json"
    if not saved.exists():
        result = emulate(runtime, file, args)
        saved.parent.mkdir(exist_ok=True)
        partial = saved.with_suffix(f".{os.getpid()}")
        partial.write_text(json.dumps([result.mhz, result.cycles, result.dram_bytes, result.blocks]))
        partial.rename(saved)
    mhz, cycles, dram_bytes, blocks = json.loads(saved.read_text())
    return Result(mhz, cycles, dram_bytes, args.threads, [Block(*block) for block in blocks])


def print_summary(runtime: str, file: Path, result: Result, seconds: float) -> None:
    issue = sum(block.issue_cycles for block in result.blocks)
    instructions = sum(block.runs * block.instructions for block in result.blocks)
    multiplies = sum(block.runs * block.multiplies for block in result.blocks)
    memory = sum(block.cycles for block in result.blocks) - issue
    print(
        f"{runtime:<12}{result.cycles / result.mhz / 1000:9.2f}{result.ms(issue):9.2f}{result.ms(memory):9.2f}"
        f"{instructions / 1e6:10.1f}{multiplies / 1e6:9.1f}{result.dram_bytes / 1e6:9.1f}{seconds:8.0f}  {file.name}",
        flush=True,
    )


def print_hot(result: Result, file: Path, count: int) -> None:
    """List the costliest functions, where the file names them, and then the costliest blocks."""
    listing = call("nm", "-n", "--defined-only", file) if file.suffix == ".so" else ""
    rows = (line.split() for line in listing.splitlines())
    symbols = [(int(address, 16), name) for address, kind, name in rows if kind in "tT" and name[0] != "$"]

    def function(block: Block) -> str:
        index = bisect.bisect(symbols, block.offset, key=lambda symbol: symbol[0])
        return symbols[index - 1][1] if index and block.file == file.name else block.file

    functions: dict[str, list[Block]] = defaultdict(list)
    for block in result.blocks:
        functions[function(block)].append(block)
    if symbols:
        print(f"\n{'ms':>10}{'issue':>8}{'memory':>8}{'mul, M':>8}  function")
        for name, blocks in sorted(functions.items(), key=lambda item: -sum(b.cycles for b in item[1]))[:count]:
            cycles, issue = sum(b.cycles for b in blocks), sum(b.issue_cycles for b in blocks)
            multiplies = sum(b.runs * b.multiplies for b in blocks) / 1e6
            times = f"{result.ms(cycles):10.2f}{result.ms(issue):8.2f}{result.ms(cycles - issue):8.2f}"
            print(f"{times}{multiplies:8.1f}  {name}")
    print(f"\n{'ms':>10}{'passes':>10} | a pass: issue  memory  insns  mul  load store insert prfm  block")
    for b in sorted(result.blocks, key=lambda block: -block.cycles)[:count]:
        print(
            f"{result.ms(b.cycles):10.2f}{b.runs:10} |{b.issue_cycles / b.runs:14.1f}"
            f"{(b.cycles - b.issue_cycles) / b.runs:8.1f}{b.instructions:7}{b.multiplies:5}{b.loads:6}{b.stores:6}"
            f"{b.inserts:7}{b.prefetches:5}  {b.offset:#x} in {function(b)}"
        )
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", metavar="MODEL", type=Path, nargs="*")
    parser.add_argument("--board", choices=BOARDS, required=True)
    parser.add_argument("--threads", type=int, choices=range(1, 5), default=1)
    parser.add_argument("--hone", metavar="LIBRARY", type=Path)
    parser.add_argument(
        "--hot", metavar="N", type=int, default=0, help="list hone's costliest code; without --hone, the peers'"
    )
    parser.add_argument("--fp16", action="store_true", help="let ncnn compute in half precision, its default on a Pi 5")
    parser.add_argument("--shape", default="3,224,224", help="of an input that a .param leaves open (%(default)s)")
    parser.add_argument("--ncnn", metavar="VERSION", help="use another release of ncnn")
    parser.add_argument(
        "--set", metavar="NAME=N", action="append", default=[], help="change one of the SETTINGS in boards.h"
    )
    parser.add_argument(
        "--run", nargs=argparse.REMAINDER, metavar="COMMAND", help="run hone, with its qemu: boards under the model"
    )
    args = parser.parse_args()
    if args.run:
        run_with_modelled_agents(args)
    if args.ncnn:
        WHEELS["ncnn"] = [f"ncnn=={args.ncnn}"]
    if not args.models and not args.hone:
        parser.error("give a MODEL, or --hone")
    for file in args.models:
        if file.suffix not in PEERS:
            parser.error(f"{file} is not {' or '.join(PEERS)}")
    own = [args.hone, args.hone.with_name(args.hone.stem.removeprefix("lib") + ".h")] if args.hone else []
    for file in [*args.models, *own]:
        if not file.is_file():
            parser.error(f"{file} is missing")

    # The guest's threads take turns, which is quickest on one core. Runs side by side mostly get different ones.
    allowed = sorted(os.sched_getaffinity(0))
    if args.threads > 1:
        os.sched_setaffinity(0, [allowed[os.getpid() % len(allowed)]])
    print(
        f"{'':12}{'ms':>9}{'issue':>9}{'memory':>9}{'insns, M':>10}{'mul, M':>9}{'DRAM, MB':>9}{'took, s':>8}",
        flush=True,
    )
    times: list[tuple[int, str]] = []
    for runtime, file in [(PEERS[file.suffix], file) for file in args.models] + [("hone", file) for file in own[:1]]:
        started = time.monotonic()
        result = (emulate if runtime == "hone" else model_peer)(runtime, file, args)
        print_summary(runtime, file, result, time.monotonic() - started)
        if args.hot and (runtime == "hone" or not args.hone):
            print_hot(result, file, args.hot)
        times.append((result.cycles, runtime))
    if args.hone and args.models:
        cycles, peer = min(times[:-1])
        print(f"{cycles / times[-1][0]:.2f}x {peer} (modelled, {args.board}, threads: {args.threads})")


if __name__ == "__main__":
    main()
