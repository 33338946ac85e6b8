"""Checks a shared library before the system's loader sees it, which crashes on some files and misreports others."""

from __future__ import annotations

import os
import platform
import struct
from typing import IO, NamedTuple

from .errors import Error

_MAGIC = b"\x7fELF"
_SHARED_LIBRARY = 3
_X86, _ARM, _X86_64, _AARCH64 = 3, 40, 62, 183
_MACHINES = {_X86: "32-bit x86", _ARM: "32-bit ARM", _X86_64: "x86-64", _AARCH64: "64-bit ARM"}
_WIDE = b"\2"  # after the magic, in a file for 64 bits
_WIDE_HEADER, _NARROW_HEADER = struct.Struct("<16xHH12xQQ6xHHHH2x"), struct.Struct("<16xHH8xII6xHHHH2x")
_WIDE_SEGMENT, _NARROW_SEGMENT = struct.Struct("<8xQ16xQ"), struct.Struct("<4xI8xI")  # an offset, and a size


class _Header(NamedTuple):
    kind: int
    machine: int
    segments_at: int
    sections_at: int
    segment_size: int
    segment_count: int
    section_size: int
    section_count: int


def _own_machine() -> int | None:
    """The kernel names its own architecture, and a 64-bit one also runs 32-bit programs."""
    kernel, is_wide = platform.machine(), struct.calcsize("P") == 8
    if kernel.startswith(("arm", "aarch64")):
        return _AARCH64 if is_wide else _ARM
    if kernel in ("x86_64", "i386", "i686"):
        return _X86_64 if is_wide else _X86
    return None


def _read(file: IO[bytes], offset: int, count: int) -> bytes:
    if offset + count > os.fstat(file.fileno()).st_size:
        raise EOFError
    return os.pread(file.fileno(), count, offset)


def _check_machine(machine: int, label: str) -> None:
    own = _own_machine()
    if machine != own:
        theirs = _MACHINES.get(machine, "another architecture")
        ours = _MACHINES[own] if own else platform.machine()
        raise Error(f"{label} is built for {theirs}, and this Python runs on {ours}; build it for another --target")


def _check_whole(file: IO[bytes], header: _Header, segment: struct.Struct) -> None:
    for index in range(header.segment_count):
        offset, size = segment.unpack(_read(file, header.segments_at + index * header.segment_size, segment.size))
        if size:
            _read(file, offset + size - 1, 1)

    # The table of sections comes last. A download that reserved its room first leaves zeros there.
    if header.section_count:
        last = header.sections_at + (header.section_count - 1) * header.section_size
        if not any(_read(file, last, header.section_size)):
            raise EOFError


def check_library(file: IO[bytes], label: str) -> None:
    """Raises an Error, which calls the file `label`, unless it is a whole shared library for this process."""
    start = os.pread(file.fileno(), len(_MAGIC + _WIDE), 0)
    is_wide = start == _MAGIC + _WIDE
    layout = _WIDE_HEADER if is_wide else _NARROW_HEADER
    try:
        is_elf = _MAGIC.startswith(start[: len(_MAGIC)])
        header = _Header(*layout.unpack(_read(file, 0, layout.size))) if is_elf else None
        if not header or header.kind != _SHARED_LIBRARY:
            raise Error(f"{label} is not a shared library; give the folder of 'hone build', or its libNAME.so")
        _check_machine(header.machine, label)
        _check_whole(file, header, _WIDE_SEGMENT if is_wide else _NARROW_SEGMENT)
    except EOFError:
        raise Error(f"{label} is cut short; copy or build it again") from None
