"""Runs the `hone` command: passes on its progress, and stops it with the caller."""

from __future__ import annotations

import codecs
import contextlib
import importlib.util
import math
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from select import select
from subprocess import PIPE
from typing import Optional

from .errors import Error

_ERASE_LINE = "\r\x1b[K"
_SECONDS_TO_STOP = 15
_KEPT_CHARACTERS = 1 << 16

Answerer = Callable[[str], Optional[str]]
"""Gives the reply to a line of standard output, or None if that is no question."""


def _packed_program() -> str | None:
    """The command of the wheel hone_compiler, which need not be on the PATH, as in a notebook."""
    package = importlib.util.find_spec("hone_compiler")
    program = package and package.origin and os.path.join(os.path.dirname(package.origin), "hone")
    return program if program and os.path.isfile(program) else None


def _find_program() -> str:
    wanted = os.environ.get("HONE") or _packed_program() or "hone"
    program = shutil.which(wanted)
    if not program:
        raise Error(
            f"cannot find the command '{wanted}'; install the wheel hone_compiler, or set HONE to the command's path. "
            "hone.load needs neither"
        )
    return program


class _Display:
    """Keeps the end of what hone says, and shows all of it unless quiet. Notebooks know "\\r", but no escapes."""

    def __init__(self, quiet: bool, reword: Callable[[str], str]) -> None:
        self.reword = reword
        self.stream = None if quiet else sys.stderr
        self.is_live = self.stream is not None and (self.stream.isatty() or "ipykernel" in sys.modules)
        self.width = shutil.get_terminal_size().columns
        self.said = ""
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def environment(self) -> dict[str, str]:
        inherited = {name: value for name, value in os.environ.items() if name != "HONE_PROGRESS_WIDTH"}
        return inherited | ({"HONE_PROGRESS_WIDTH": str(self.width)} if self.is_live else {})

    def add(self, data: bytes) -> None:
        text = self._decoder.decode(data)
        self.said = (self.said + text)[-_KEPT_CHARACTERS:]
        if self.stream:
            self.stream.write(self.reword(text).replace(_ERASE_LINE, f"\r{' ' * (self.width - 1)}\r"))
            self.stream.flush()

    def last_error(self) -> str:
        """An error is a line that begins with "hone: ", and indented ones after it."""
        *_, message = re.split(r"^hone: ", self.said.replace(_ERASE_LINE, "\n"), flags=re.MULTILINE)
        return self.reword(message).replace("\n      ", "\n").strip()


class _Output:
    """Keeps what hone prints, but for the questions, which it answers."""

    def __init__(self, process: subprocess.Popen[bytes], answer: Answerer | None) -> None:
        self.answer = answer
        self._replies = process.stdin
        self._kept = bytearray()
        self._unfinished = b""

    def add(self, data: bytes) -> None:
        if not self.answer or not self._replies:
            self._kept += data
            return
        *lines, self._unfinished = (self._unfinished + data).split(b"\n")
        for line in lines:
            reply = self.answer(line.decode(errors="replace"))
            if reply is None:
                self._kept += line + b"\n"
                continue
            with contextlib.suppress(BrokenPipeError):  # its exit status will say why
                self._replies.write(f"{reply}\n".encode())

    def stop_answering(self) -> None:
        self.answer = None
        if self._replies:
            self._replies.close()

    def text(self) -> str:
        return (self._kept + self._unfinished).decode(errors="replace")


def _follow(process: subprocess.Popen[bytes], display: _Display, output: _Output, seconds: float = math.inf) -> None:
    """Until the command ends. A program that it started may keep the pipes open for longer."""
    assert process.stderr and process.stdout
    readers = {process.stderr.fileno(): display.add, process.stdout.fileno(): output.add}
    deadline = time.monotonic() + seconds
    while readers and time.monotonic() < deadline:
        has_ended = process.poll() is not None
        ready = select(list(readers), [], [], 0 if has_ended else 0.2)[0]
        if has_ended and not ready:
            return
        for pipe in ready:
            if data := os.read(pipe, 1 << 16):
                readers[pipe](data)
            else:
                del readers[pipe]
    if not readers:
        process.wait()


def call(words: Sequence[str], quiet: bool, answer: Answerer | None = None, reword: Callable[[str], str] = str) -> str:
    """What the command printed on its standard output. Its messages go through `reword`."""
    display = _Display(quiet, reword)
    command = [_find_program(), *words]
    replies = PIPE if answer else None
    with subprocess.Popen(command, 0, stdin=replies, stdout=PIPE, stderr=PIPE, env=display.environment()) as process:
        output = _Output(process, answer)
        try:
            _follow(process, display, output)
        except BaseException:
            process.send_signal(signal.SIGINT)  # so that it lets its boards go, and says how to resume
            output.stop_answering()
            _follow(process, display, output, _SECONDS_TO_STOP)
            raise
        finally:
            process.kill()

    printed = output.text()
    if process.returncode < 0:
        raise Error(f"hone was ended by signal {-process.returncode}", 128 - process.returncode, printed)
    if process.returncode:
        raise Error(display.last_error(), process.returncode, printed)
    return printed
