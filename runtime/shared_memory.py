"""Copies weights out of their file, into memory that processes share and nobody can change.

A mapping of the file itself would change with the file, and kill the process once the file is cut
short. So the copy is a sealed memory file, which lasts as long as some process maps it. Each such
process leaves an empty file in the cache, `shared/LABEL-PID-DESCRIPTOR`, by which others find the
copy in /proc. That note is only a lead: a copy is used if it is sealed and has the same bytes.

Only Linux has all that this takes.
"""

from __future__ import annotations

import ctypes
import fcntl
import mmap
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from ctypes import c_int, c_int64, c_size_t, c_void_p
from io import BufferedReader
from pathlib import Path

import numpy as np

from ..files import cache_folder
from .native import Memory

HUGE_PAGE = 2 << 20
_CHUNK = 1 << 18
_MAP_FIXED = 0x10
_MADV_COLLAPSE = 25
_NOTE = re.compile(r"(\w+)-(\d+)-(\d+)")

_libc = ctypes.CDLL(None)
_mmap = ctypes.CFUNCTYPE(c_int64, c_void_p, c_size_t, c_int, c_int, c_int, c_int64)(("mmap", _libc))
_munmap = ctypes.CFUNCTYPE(c_int, c_void_p, c_size_t)(("munmap", _libc))
_madvise = ctypes.CFUNCTYPE(c_int, c_void_p, c_size_t, c_int)(("madvise", _libc))


def read_shared(stream: BufferedReader, start: int, length: int, label: str) -> np.ndarray | None:
    """Part of a file. `label` is a word that is the same for equal parts, and seldom for others."""
    if length >= HUGE_PAGE and hasattr(os, "memfd_create"):
        with suppress(OSError):
            if (copy := _find_copy(stream, start, length, label)) is not None:
                return copy
            return _make_copy(stream, start, length, label)
    return None


def _find_copy(stream: BufferedReader, start: int, length: int, label: str) -> np.ndarray | None:
    for link in _links_to(label):
        with suppress(OSError):
            copy = _map(link, length, label)
            if _has_same_bytes(stream, start, copy):
                return copy
    return None


def _make_copy(stream: BufferedReader, start: int, length: int, label: str) -> np.ndarray:
    descriptor = os.memfd_create(_memory_name(label), os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
    try:
        _allocate_huge_pages(descriptor, length)
        done = 0
        while done < length:
            count = os.sendfile(descriptor, stream.fileno(), start + done, length - done)
            if not count:
                raise OSError("the file has just been cut short")
            done += count
        fcntl.fcntl(descriptor, fcntl.F_ADD_SEALS, _seals())
        # Workers that start together all get here. The first to finish serves the others.
        if (copy := _find_copy(stream, start, length, label)) is not None:
            return copy
        return _map(Path(f"/proc/self/fd/{descriptor}"), length, label)
    finally:
        os.close(descriptor)


def _map(link: Path, length: int, label: str) -> np.ndarray:
    """Map a sealed memory file, and offer it to other processes while the array lives."""
    with ExitStack() as cleanup:
        descriptor = os.open(link, os.O_RDONLY | os.O_NONBLOCK)
        cleanup.callback(os.close, descriptor)
        is_sealed = fcntl.fcntl(descriptor, fcntl.F_GET_SEALS) & _seals() == _seals()
        if not is_sealed or os.fstat(descriptor).st_size != length:
            raise OSError(f"{link} is no copy of the weights")
        address = cleanup.enter_context(_mapped(descriptor, length))
        with suppress(OSError):
            note = _notes_folder() / f"{label}-{os.getpid()}-{descriptor}"
            note.parent.mkdir(parents=True, exist_ok=True)
            note.touch()
        release = cleanup.pop_all().close
    copy = np.asarray(Memory(address, (length,), "|u1", lambda _: release()))
    copy.flags.writeable = False
    return copy


@contextmanager
def _mapped(descriptor: int, length: int) -> Iterator[int]:
    """Map a file at a multiple of the size of huge pages, inside room that is reserved first."""
    room = length + HUGE_PAGE
    reserved = _mmap(None, room, mmap.PROT_READ, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, 0)
    if reserved == -1:
        raise OSError("there is no room for the weights")
    try:
        address = reserved + -reserved % HUGE_PAGE
        flags = mmap.MAP_SHARED | _MAP_FIXED
        if _mmap(address, length, mmap.PROT_READ, flags, descriptor, 0) == -1:
            raise OSError("cannot map the weights")
        yield address
    finally:
        _munmap(reserved, room)


def _allocate_huge_pages(descriptor: int, length: int) -> None:
    """Touch one small page in each huge one, and ask Linux (6.1 or later) to widen those."""
    os.ftruncate(descriptor, length)
    for at in range(0, length, HUGE_PAGE):
        os.pwrite(descriptor, b"\0", at)
    with _mapped(descriptor, length) as address:
        _madvise(address, length, _MADV_COLLAPSE)


def _links_to(label: str) -> Iterator[Path]:
    """The copies that the notes lead to. Notes that lead nowhere are removed on the way."""
    try:
        notes = sorted(_notes_folder().iterdir())
    except OSError:
        return
    for note in notes:
        if not (match := _NOTE.fullmatch(note.name)):
            continue
        link = Path(f"/proc/{match[2]}/fd/{match[3]}")
        try:
            is_held = str(link.readlink()) == f"/memfd:{_memory_name(match[1])} (deleted)"
        except PermissionError:  # it is another user's
            continue
        except OSError:
            is_held = False
        if not is_held:
            with suppress(OSError):
                note.unlink()
        elif match[1] == label:
            yield link


def _has_same_bytes(stream: BufferedReader, start: int, copy: np.ndarray) -> bool:
    stream.seek(start)
    chunks = (copy[at : at + _CHUNK] for at in range(0, len(copy), _CHUNK))
    return all(stream.read(len(chunk)) == chunk.tobytes() for chunk in chunks)


def _seals() -> int:
    return fcntl.F_SEAL_WRITE | fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW


def _memory_name(label: str) -> str:
    return f"stepwell-{label}"


def _notes_folder() -> Path:
    return cache_folder() / "shared"
