"""The commands of `hone`, as functions.

Keywords are the flags, with _ for -: `early_stop=50`, and `from_="input"` for --from. True gives a switch;
False and None leave a flag out. A list repeats a flag, and a dict gives NAME=VALUE pairs, such as
`shape={"image": (1, 3, 224, 224)}`.
Progress goes to standard error unless `quiet=True`. A failure raises `hone.Error`.
"""

from __future__ import annotations

import json
import numbers
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Union

from .process import call

Word = Union[str, "os.PathLike[str]"]
Results = list[dict[str, Any]]


def _spell(value: object) -> str:
    if isinstance(value, (str, os.PathLike)):
        return str(os.fspath(value))
    if isinstance(value, numbers.Real):
        return str(value)
    if isinstance(value, range) and value.step == 1:
        return f"{value.start}..{value.stop - 1}"
    if isinstance(value, (tuple, list)):
        return "x".join(map(_spell, value))
    raise TypeError(f"a flag takes text, a path, a number or a shape, not {type(value).__name__}")


def _flag_words(keyword: str, value: object) -> list[str]:
    flag = f"-{keyword}" if len(keyword) == 1 else "--" + keyword.rstrip("_").replace("_", "-")
    if value is None or isinstance(value, bool):
        return [flag] if value else []
    if isinstance(value, Mapping):
        values = [f"{name}={_spell(item)}" for name, item in value.items()]
    elif isinstance(value, (list, tuple)) and not (value and all(isinstance(item, numbers.Integral) for item in value)):
        values = list(map(_spell, value))
    else:
        values = [_spell(value)]
    return [f"{flag}{'=' if len(keyword) > 1 else ''}{text}" for text in values]


def _text(command: str, operands: Iterable[Word], flags: dict[str, Any]) -> str:
    quiet = bool(flags.pop("quiet", False))
    words = [word for keyword, value in flags.items() for word in _flag_words(keyword, value)]
    return call([command, *words, "--", *(os.fspath(operand) for operand in operands)], quiet)


def _json(command: str, operands: Iterable[Word], flags: dict[str, Any]) -> Results:
    results: Results = json.loads(_text(command, operands, {**flags, "json": True}))
    return results


def tasks(*what: Word, **flags: Any) -> Results:
    """The tasks of models, without tuning them."""
    return _json("tasks", what, flags)


def tune(*what: Word, **flags: Any) -> Results:
    """Searches for the fastest code, appending to the log. Returns each task's winner.

    Ctrl-C ends the search, keeps the trials so far, and raises KeyboardInterrupt. The same call resumes.
    """
    return _json("tune", what, flags)


def best(*logs: Word, **flags: Any) -> Results:
    """Each task's winner in logs."""
    return _json("best", logs, flags)


def build(what: Word, folder: Word, **flags: Any) -> Results:
    """Writes a library into the folder, for `hone.load` or for C. Returns each layer's config."""
    return _json("build", [what], {**flags, "o": folder})


def run(model: Word, **flags: Any) -> Results:
    """Runs a model on a board, with .npy files for `input` and `expect`. Returns one result, with its latency."""
    return _json("run", [model], flags)


def replay(*logs: Word, **flags: Any) -> str:
    """Measures a `trial` again, or with `emit` gives its code. Returns what the command prints."""
    return _text("replay", logs, flags)


def report(*logs: Word, output: Word = "report.html", **flags: Any) -> Path:
    """Writes an HTML page about logs, and returns its path."""
    _text("report", logs, {**flags, "o": output})
    return Path(output)


def doctor(**flags: Any) -> Results:
    """Checks this machine, and measures the boards. After a problem, the findings are in the error's `output`."""
    return _json("doctor", [], flags)


def boards(**flags: Any) -> Results:
    """The boards of a tracker; or nothing, after `reboot` or `blink`."""
    if flags.get("reboot") or flags.get("blink"):
        _text("boards", [], flags)
        return []
    return _json("boards", [], flags)


def image(output: Word | None = None, **flags: Any) -> None:
    """Writes an SD image to `output`, or a tree for TFTP to `netboot`."""
    _text("image", [], {**flags, "o": output})


def install(*hosts: str, **flags: Any) -> str:
    """Puts the agent on boards that run Linux, over ssh."""
    return _text("install", hosts, flags)


def upgrade(*names: str, **flags: Any) -> str:
    """Sends this hone's agent to the boards that run another."""
    return _text("upgrade", names, flags)


def enroll(name: str, folder: Word, **flags: Any) -> str:
    """Writes a new key into the folder."""
    return _text("enroll", [name], {**flags, "o": folder})


def revoke(name: str, **flags: Any) -> str:
    """Shuts out the keys of that name."""
    return _text("revoke", [name], flags)
