"""The kernel cache. It can only save time: an entry that cannot be read or written is a miss."""

from __future__ import annotations

import hashlib
from contextlib import suppress
from functools import cache
from pathlib import Path

import llvmlite

from ..errors import Error
from ..files import cache_folder, write_atomically

_CODE_FOLDERS = ("dialects", "driver", "lowering", "passes", "runtime")


@cache
def _compiler_fingerprint() -> bytes:
    """Changes with any code that has a say in what a kernel compiles to."""
    root = Path(__file__).parents[1]
    sources = [path for name in _CODE_FOLDERS for path in (root / name).rglob("*.py")]
    digest = hashlib.sha256(llvmlite.__version__.encode())
    for path in sorted([*sources, *root.glob("*.py")]):
        digest.update(path.read_bytes())
    return digest.digest()


def cache_key(*parts: object) -> str:
    return hashlib.sha256(_compiler_fingerprint() + repr(parts).encode()).hexdigest()[:40]


def read_entry(key: str) -> bytes | None:
    try:
        stored = _path(key).read_bytes()
    except OSError:
        return None
    checksum, data = stored[:32], stored[32:]
    return data if checksum == _checksum(key, data) else None


def write_entry(key: str, data: bytes) -> None:
    with suppress(Error):
        write_atomically(_path(key), [_checksum(key, data), data], make_folder=True)


def _checksum(key: str, data: bytes) -> bytes:
    return hashlib.sha256(key.encode() + data).digest()


def _path(key: str) -> Path:
    return cache_folder() / "kernels" / key
