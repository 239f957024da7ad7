"""The cache of kernels and of whole models.

It can only save time: an entry that cannot be read or written is a miss. Entries appear all at
once, and carry checksums. When it outgrows its limit, those that were used longest ago go.
"""

from __future__ import annotations

import hashlib
import os
import re
import shutil
from contextlib import suppress
from functools import cache
from pathlib import Path

import llvmlite

from ..errors import Error, InputError
from ..files import cache_folder, write_atomically

# Nothing in these has a say in what a model compiles to. A new folder counts until it is listed.
_OTHER_FOLDERS = {"tools", "interop", "quantizer", "instruments"}
# The folder `weights` has the stores that printed IR names, which only `clear` removes.
_KINDS = ("kernels", "models", "file-lists")
# Unless a limit is set, the cache takes up to this share of the free disk space.
FREE_SPACE_SHARE = 8
MAX_DEFAULT_LIMIT = 64 << 30
# The code of each plugin with a pass or a target, since it may change what a kernel compiles to.
PLUGIN_SOURCES: list[bytes] = []
_unchecked_bytes: dict[Path, int] = {}


@cache
def _compiler_fingerprint() -> bytes:
    """Changes with any code that has a say in what a model compiles to."""
    root = Path(__file__).parents[1]
    packages = (path.parent for path in root.glob("*/__init__.py"))
    folders = (folder for folder in packages if folder.name not in _OTHER_FOLDERS)
    sources = [path for folder in folders for path in folder.rglob("*.py")]
    digest = hashlib.sha256(llvmlite.__version__.encode())
    for path in sorted([*sources, *root.glob("*.py")]):
        digest.update(path.read_bytes())
    return digest.digest()


def cache_key(*parts: object) -> str:
    text = b"".join([_compiler_fingerprint(), *PLUGIN_SOURCES, repr(parts).encode()])
    return hashlib.sha256(text).hexdigest()[:40]


def read_entry(key: str, kind: str = "kernels") -> bytes | None:
    try:
        stored = use_path(kind, key).read_bytes()
    except OSError:
        return None
    checksum = stored[:32]
    data = stored[32:]
    return data if checksum == _checksum(key, data) else None


def write_entry(key: str, data: bytes, kind: str = "kernels") -> None:
    if make_room(len(data)):
        with suppress(Error):
            chunks = [_checksum(key, data), data]
            write_atomically(use_path(kind, key), chunks, make_folder=True, durable=False)


def _checksum(key: str, data: bytes) -> bytes:
    return hashlib.sha256(key.encode() + data).digest()


def use_path(kind: str, key: str) -> Path:
    """An entry's file, marked as used just now."""
    path = cache_folder() / kind / key
    with suppress(OSError):
        os.utime(path)
    return path


def size_limit() -> int:
    text = os.environ.get("STEPWELL_CACHE_LIMIT")
    if not text:
        return min(_free_bytes(cache_folder()) // FREE_SPACE_SHARE, MAX_DEFAULT_LIMIT)
    if not (match := re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*([KMGT]?)I?B?\s*", text.upper())):
        raise InputError(f"STEPWELL_CACHE_LIMIT must be a size such as 500M or 2G, not {text!r}")
    return int(float(match[1]) * 1024 ** " KMGT".index(match[2] or " "))


def _free_bytes(folder: Path) -> int:
    """On the disk where the folder is, or will be."""
    for place in folder, *folder.absolute().parents:
        with suppress(OSError):
            return shutil.disk_usage(place).free
    return 0


def entries() -> list[tuple[float, int, Path]]:
    """The time of the last use, the size and the path of each, the oldest first."""
    stored: list[tuple[float, int, Path]] = []
    for kind in _KINDS:
        with suppress(OSError), os.scandir(cache_folder() / kind) as items:
            for item in items:
                with suppress(OSError):
                    stored.append((item.stat().st_mtime, item.stat().st_size, Path(item.path)))
    return sorted(stored)


def is_worth_keeping(size: int) -> bool:
    """A larger entry would push most others out."""
    return size <= size_limit() // 2


def make_room(size: int) -> bool:
    """Whether an entry of this size may be written. The folder is measured only now and then."""
    limit = size_limit()
    folder = cache_folder()
    slack = limit // 16
    if not is_worth_keeping(size):
        return False
    _unchecked_bytes[folder] = _unchecked_bytes.get(folder, slack) + size
    if _unchecked_bytes[folder] > slack:
        _unchecked_bytes[folder] = 0
        stored = entries()
        excess = sum(length for _, length, _ in stored) + size + slack - limit
        for _, length, path in stored:
            if excess > 0:
                with suppress(OSError):
                    path.unlink()
                excess -= length
    return True


def clear() -> None:
    for kind in (*_KINDS, "weights", "failures", "scratch", "shared"):
        folder = cache_folder() / kind
        shutil.rmtree(folder, ignore_errors=True)
        if folder.exists() and any(folder.iterdir()):
            raise Error(f"cannot remove {folder}; is it read-only, or is a compile running?")
