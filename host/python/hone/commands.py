"""The commands of `hone`, as functions.

Keywords are the flags, with _ for -: `early_stop=50`, and `from_="input"` for --from. True gives a switch;
False and None leave a flag out. A list repeats a flag, and a dict gives NAME=VALUE pairs, such as
`shape={"image": (1, 3, 224, 224)}`.
Progress goes to standard error unless `quiet=True`. A failure raises `hone.Error`.
"""

from __future__ import annotations

import json
import math
import numbers
import os
import tempfile
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, Union

from .network import Network, load
from .process import call
from .samples import SampleFiles

Word = Union[str, "os.PathLike[str]"]
Results = list[dict[str, Any]]
Metric = Callable[[Network], Any]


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


def _words(command: str, operands: Iterable[Word], flags: dict[str, Any]) -> list[str]:
    given = [word for keyword, value in flags.items() if keyword != "quiet" for word in _flag_words(keyword, value)]
    return [command, *given, "--", *(os.fspath(operand) for operand in operands)]


def _text(command: str, operands: Iterable[Word], flags: dict[str, Any]) -> str:
    return call(_words(command, operands, flags), bool(flags.get("quiet")))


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


def _check_bound(metric: Metric | None, max_drop: float | None, max_error: object) -> None:
    if max_drop is not None and max_error is not None:
        raise ValueError("max_drop bounds a metric in place of max_error; give only one of them")
    if metric is None and max_drop is not None:
        raise ValueError("max_drop needs a metric: a function from a loaded network to a number, higher being better")
    if metric is not None and not callable(metric):
        raise TypeError(f"metric must be a function from a loaded network to a number, not {type(metric).__name__}")
    if metric is not None and max_drop is None:
        raise ValueError("metric needs max_drop: how far it may fall from the float model's")


def _ask_metric(metric: Metric, line: str) -> str | None:
    """The command names each library on a line of its own."""
    if not line.startswith('{"library":'):
        return None
    with load(json.loads(line)["library"]) as net:
        score = metric(net)

    try:
        number = float(score.__float__())  # which text lacks
    except (AttributeError, TypeError, ValueError):
        raise TypeError(f"the metric must return one number, not {type(score).__name__}") from None
    if not math.isfinite(number):
        raise ValueError(f"the metric must return a finite number, not {number}")
    return repr(number)


def quantize(
    model: Word,
    output: Word,
    samples: Any = None,
    metric: Metric | None = None,
    max_drop: float | None = None,
    **flags: Any,
) -> dict[str, Any]:
    """Writes the fastest mix of precisions that keeps the outputs within a bound, as a .hone file. Returns a summary.

    `samples` is a path, or an iterable of arrays, of dicts of them, or of tuples in the inputs' order. Or it is a dict
    with a path or an iterable for each input.
    `metric` takes a loaded network and returns a number, higher being better. `max_drop` bounds its fall from the float
    model's, in place of `max_error`.
    """
    _check_bound(metric, max_drop, flags.get("max_error"))
    answer = None if metric is None else partial(_ask_metric, metric)
    flags = {**flags, "o": output, "max_drop": max_drop, "ask_metric": metric is not None, "json": True}
    command, *words = _words("quantize", [model], flags)  # fails before a generator is used up

    with tempfile.TemporaryDirectory(prefix="hone-samples-") as folder:
        files = SampleFiles(Path(folder))
        given = _flag_words("samples", files.write(samples))
        printed = call([command, *given, *words], bool(flags.get("quiet")), answer, files.reword)
    summary: dict[str, Any] = json.loads(printed)[0]
    return summary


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
