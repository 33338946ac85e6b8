"""The lock by which calls on one network take turns. A fork would copy it as held, by a thread that the child lacks."""

from __future__ import annotations

import os
import threading
import weakref

# Only a signal handler that forks inside a run should ever wait this long.
_PATIENCE_SECONDS = 30

_all: set[weakref.ref[Turns]] = set()
_forking = threading.local()


class Turns:
    """With `guards_state`, a fork waits for the turn in progress, so that the child gets a whole state."""

    def __init__(self, guards_state: bool) -> None:
        self.lock = threading.Lock()
        self.guards_state = guards_state
        _all.add(weakref.ref(self, _all.discard))


def _living() -> list[Turns]:
    """In one order, so that two threads that fork at once cannot wait for each other."""
    return sorted(filter(None, (reference() for reference in _all.copy())), key=id)


def _before_fork() -> None:
    _forking.held = []
    for turns in _living():
        if turns.guards_state and turns.lock.acquire(timeout=_PATIENCE_SECONDS):
            _forking.held.append(turns.lock)


def _after_fork_in_parent() -> None:
    for lock in vars(_forking).pop("held", []):
        lock.release()


def _after_fork_in_child() -> None:
    for turns in _living():
        turns.lock = threading.Lock()


os.register_at_fork(before=_before_fork, after_in_parent=_after_fork_in_parent, after_in_child=_after_fork_in_child)
