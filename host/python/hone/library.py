"""Loads a shared library from a private copy.

The system's loader maps the file that it is given, so a program crashes once that file is written over, as `cp` and
`scp` do. It also takes a file that it knows by name or by inode to be unchanged.
"""

from __future__ import annotations

import contextlib
import ctypes
import itertools
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from .elf import check_library
from .errors import Error

_CHUNK_BYTES = 1 << 20
_MFD_CLOEXEC = 1

_system = ctypes.CDLL(None, use_errno=True)
_serial_numbers = itertools.count()
_latest: weakref.WeakValueDictionary[Path, Library] = weakref.WeakValueDictionary()


class Library:
    """Stays loaded for as long as anything refers to it."""

    def __init__(self, copy: IO[bytes], path: str) -> None:
        self.symbols = ctypes.CDLL(path)
        self._copy = os.dup(copy.fileno())
        weakref.finalize(self, _unload, self.symbols._handle, self._copy).atexit = False  # a daemon thread may run it

    def is_copy_of(self, original: IO[bytes]) -> bool:
        """By content, since times and inodes can repeat."""
        size = os.fstat(self._copy).st_size
        return size == os.fstat(original.fileno()).st_size and all(
            os.pread(self._copy, _CHUNK_BYTES, offset) == os.pread(original.fileno(), _CHUNK_BYTES, offset)
            for offset in range(0, size, _CHUNK_BYTES)
        )


def _unload(handle: int, copy: int) -> None:
    _system.dlclose(ctypes.c_void_p(handle))
    os.close(copy)


@contextlib.contextmanager
def _file_in_memory(name: str) -> Iterator[tuple[IO[bytes], str]]:
    descriptor = _system.memfd_create(os.fsencode(name), _MFD_CLOEXEC)  # not every Python has os.memfd_create
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))

    # Descriptors are used again, so each library gets another spelling of the path.
    detour = "".join("./" if bit == "1" else "/" for bit in f"{next(_serial_numbers):b}")
    with open(descriptor, "w+b") as file:
        yield file, f"/proc/self/fd/{detour}{descriptor}"


@contextlib.contextmanager
def _file_on_disk(name: str) -> Iterator[tuple[IO[bytes], str]]:
    with tempfile.NamedTemporaryFile(suffix=f"-{name}") as file:
        yield file, file.name


def _copy(original: IO[bytes], copy: IO[bytes], label: str) -> None:
    before = os.fstat(original.fileno())
    original.seek(0)
    shutil.copyfileobj(original, copy, _CHUNK_BYTES)
    copy.flush()
    after = os.fstat(original.fileno())
    if (before.st_size, before.st_mtime_ns) != (after.st_size, after.st_mtime_ns):
        raise Error(f"{label} is being written; load it once it is whole")


def _load_copy(original: IO[bytes], file: Path) -> Library:
    failures = []
    for new_file in (_file_in_memory, _file_on_disk):  # the first needs /proc, and leave to run code from memory
        try:
            with new_file(file.name) as (copy, path):
                _copy(original, copy, str(file))
                check_library(copy, str(file))
                return Library(copy, path)
        except OSError as error:
            failures.append(str(error))
    raise Error("\n".join([f"{file} does not load, from a copy in memory or on disk:", *failures]))


def open_library(file: Path) -> Library:
    """What the file holds now. Those who open the same content at one path share a copy, and so the weights."""
    try:
        with open(file, "rb") as original:
            known = _latest.get(file)
            library = known if known and known.is_copy_of(original) else _load_copy(original, file)
    except OSError as error:
        raise Error(f"cannot read {file}: {error.strerror}") from None
    _latest[file] = library
    return library
