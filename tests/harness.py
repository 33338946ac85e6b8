"""Runs hone and its agents as a user would."""

import contextlib
import fcntl
import json
import os
import platform
import pty
import re
import signal
import socket
import struct
import subprocess
import termios
import time
from pathlib import Path

import psutil

ROOT = Path(__file__).resolve().parent.parent
HONE = ROOT / "build/hone"
AGENT = ROOT / "build/agent" / platform.machine() / "hone-agent"
SHARED = ROOT.parent / "shared"
KERNELS = ROOT / "tests/kernels"
SMALL = "dense:m=24,n=80,k=200"
QUICK = ("--threads", "1", "--repeat", "1", "--min-repeat-ms", "0")


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)


def contents(folder):
    """Each file's bytes, and where each link leads."""
    files = [path for path in folder.rglob("*") if path.is_file() or path.is_symlink()]
    return {str(p.relative_to(folder)): os.readlink(p) if p.is_symlink() else p.read_bytes() for p in files}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def on_terminal(hone, columns, *words):
    leader, follower = pty.openpty()
    fcntl.ioctl(follower, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    process = hone.start(*words, stdout=follower, stderr=subprocess.DEVNULL)
    os.close(follower)
    output = b""
    with open(leader, "rb", buffering=0) as screen, contextlib.suppress(OSError):  # which is how it ends
        while True:
            output += screen.read(1 << 16)
    hone.finish(process)
    return output.decode().replace("\r\n", "\n")


def operators_of(format_name):
    """The names in the importer's tables for "onnx", "graphdef" or "tflite"."""
    sources = "".join(path.read_text() for path in (ROOT / "host/import").rglob("*.c"))
    tables = re.findall(rf"known_operator {format_name}_(?!front_ends)\w+\[\] = (.*?)\{{0\}}", sources, re.DOTALL)
    return set(re.findall(r'\{"(?:custom\.)?(\w+)", ', "".join(tables)))


def musl_compiler(arch):
    """A command that compiles and links a static program."""
    sysroot = ROOT / "build/deps" / arch
    flags = [f"--target={arch}-linux-musl", "-nostdlibinc", "-isystem", sysroot / "include", "-nostdlib", "-static"]
    parts = [sysroot / "lib" / name for name in ("crt1.o", "crti.o", "libc.a", "libbuiltins.a", "crtn.o")]
    return ["clang-19", "-fuse-ld=lld-19", *flags, *parts]


def products(items):
    """The tasks, layers or trials that multiply matrices, and so are not, say, the copy into a model's own layout."""
    return [item for item in items if not item["task"].startswith(("expression:", "pool:", "gather:"))]


def config_of(record):
    return record["task"], record["template"], json.dumps(record["config"], sort_keys=True)


class Agent:
    """An enrolled agent on loopback, in a process group of its own."""

    def __init__(self, hone, name, settings, program):
        self.hone, self.program = hone, program
        hone.run("enroll", name, "-o", name)
        self.config = hone.folder / name / "agent.conf"
        self.config.write_text(self.config.read_text() + settings)
        self.port = 0
        self.start()

    def start(self):
        command = [self.program, "--config", self.config, "--listen", f"127.0.0.1:{self.port}"]
        self.process = self.hone.spawn(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        with self.process.stdout:
            self.address = self.process.stdout.readline().split()[-1]
        self.port = int(self.address.split(":")[1])

    def signal(self, number):
        os.killpg(self.process.pid, number)

    def kill(self):
        self.signal(signal.SIGKILL)
        self.process.wait()

    def family(self):
        server = psutil.Process(self.process.pid)
        return [server, *server.children(recursive=True)]


class Hone:
    def __init__(self, folder, program=HONE):
        self.folder, self.program = folder, program
        self.environment = {**os.environ, "HONE_HOME": str(folder / "home")}
        self.environment.pop("HONE_TRACKER", None)
        if "PYTEST_CURRENT_TEST" in os.environ:  # tests run side by side, which benchmarks do not
            self.environment["HONE_IGNORE_LOAD"] = "1"
        self.started = []

    def spawn(self, command, **options):
        words = [str(word) for word in command]
        process = subprocess.Popen(
            words, cwd=self.folder, env=self.environment, text=True, start_new_session=True, **options
        )
        self.started.append(process)
        return process

    def start(self, *words, **options):
        return self.spawn([self.program, *words], **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options})

    def finish(self, process, status=0, seconds=240):
        stdout, stderr = process.communicate(timeout=seconds)
        assert status is None or process.returncode == status, f"exit {process.returncode}: {stderr}"
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def run(self, *words, status=0, **options):
        return self.finish(self.start(*words, **options), status)

    def json(self, *words):
        return json.loads(self.run(*words, "--json").stdout)

    def agent(self, name="pi", settings="", program=AGENT):
        return Agent(self, name, settings, program)

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.with_suffix(".part").write_text(text)
        return path.with_suffix(".part").rename(path)

    def lines(self, log="hone.jsonl"):
        """The whole lines of a log, which may be growing or torn."""
        path, lines = self.folder / log, []
        for line in path.read_text().splitlines() if path.exists() else []:
            with contextlib.suppress(json.JSONDecodeError):
                lines.append(json.loads(line))
        return lines

    def trials(self, log="hone.jsonl"):
        return [line for line in self.lines(log) if "status" in line]

    def processes(self):
        """Everything that runs with this instance's keys, wherever its parent has gone."""
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.environ().get("HONE_HOME") == self.environment["HONE_HOME"]:
                    found.append(process)
        return found

    def close(self):
        for process in self.started:
            if process.poll() is None:
                process.kill()
                process.wait()
        wait_until(lambda: not self.processes(), 10)


def run_unit_tests(program):
    result = subprocess.run(ROOT / "build/tests" / program, cwd=ROOT, capture_output=True, text=True, errors="replace")
    assert result.returncode == 0 and "[       OK ]" in result.stdout, result.stdout[-1000:] + result.stderr
