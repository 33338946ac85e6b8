"""Runs the `hone` command: passes on its progress, and stops it with the caller."""

from __future__ import annotations

import codecs
import io
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from select import select

from .errors import Error

_ERASE_LINE = "\r\x1b[K"
_SECONDS_TO_STOP = 15
_KEPT_CHARACTERS = 1 << 16


def _find_program() -> str:
    wanted = os.environ.get("HONE") or "hone"
    program = shutil.which(wanted)
    if not program:
        raise Error(
            f"cannot find the command '{wanted}'; install hone, or set HONE to its path. hone.load needs neither"
        )
    return program


class _Display:
    """Keeps the end of what hone says, and shows all of it unless quiet. Notebooks know "\\r", but no escapes."""

    def __init__(self, quiet: bool) -> None:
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
            self.stream.write(text.replace(_ERASE_LINE, f"\r{' ' * (self.width - 1)}\r"))
            self.stream.flush()

    def last_error(self) -> str:
        """An error is a line that begins with "hone: ", and indented ones after it."""
        *_, message = re.split(r"^hone: ", self.said.replace(_ERASE_LINE, "\n"), flags=re.MULTILINE)
        return message.replace("\n      ", "\n").strip()


def _follow(process: subprocess.Popen[bytes], display: _Display, deadline: float = float("inf")) -> None:
    """Until the command ends. A program that it started may keep the pipe open for longer."""
    assert isinstance(process.stderr, io.RawIOBase)
    while time.monotonic() < deadline:
        has_ended = process.poll() is not None
        if select([process.stderr], [], [], 0 if has_ended else 0.2)[0]:
            if not (data := process.stderr.read(1 << 16)):
                process.wait()
                return
            display.add(data)
        elif has_ended:
            return


def call(words: Sequence[str], quiet: bool) -> str:
    """What the command printed on its standard output."""
    display = _Display(quiet)
    with tempfile.TemporaryFile() as output:
        command = [_find_program(), *words]
        with subprocess.Popen(command, 0, stdout=output, stderr=subprocess.PIPE, env=display.environment()) as process:
            try:
                _follow(process, display)
            except KeyboardInterrupt:
                process.send_signal(signal.SIGINT)  # so that it lets its boards go, and says how to resume
                _follow(process, display, time.monotonic() + _SECONDS_TO_STOP)
                raise
            finally:
                process.kill()
        output.seek(0)
        printed = output.read().decode(errors="replace")

    if process.returncode < 0:
        raise Error(f"hone was ended by signal {-process.returncode}", 128 - process.returncode, printed)
    if process.returncode:
        raise Error(display.last_error(), process.returncode, printed)
    return printed
