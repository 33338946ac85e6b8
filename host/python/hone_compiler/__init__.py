"""The `hone` command and all that it needs. This module only starts the programs that lie beside it."""

import os
import signal
import sys

_FOLDER = os.path.dirname(__file__)


def _become(path: str) -> None:
    # Python ignores these, and a program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)

    program = os.path.join(_FOLDER, path)
    try:
        os.execv(program, [program, *sys.argv[1:]])
    except OSError as error:
        sys.exit(f"hone: cannot run {program}: {error.strerror}")


def start_command() -> None:
    _become("hone")


def start_agent() -> None:
    _become(f"agent/{os.uname().machine}/hone-agent")
