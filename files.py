"""Reading and writing files, with errors that name them."""

from __future__ import annotations

import codecs
import io
import os
import secrets
import sys
import time
from collections.abc import Iterable
from functools import cache
from io import BufferedReader
from pathlib import Path
from typing import Any

from .errors import Error, ModelError

StrPath = str | os.PathLike[str]

REPLACE_PATIENCE_SECONDS = 5.0
_WINDOWS_ERRORS_OF_OPEN_FILES = (5, 32)  # ERROR_ACCESS_DENIED and ERROR_SHARING_VIOLATION


def open_file(path: StrPath) -> BufferedReader:
    try:
        return Path(path).open("rb")
    except FileNotFoundError:
        raise ModelError(f"{path} does not exist") from None
    except OSError as error:
        if os.path.isdir(path):  # noqa: PTH112 (`Path.is_dir` may raise)
            raise ModelError(f"{path} is a directory, not a file") from None
        raise ModelError(f"cannot open {path}: {error.strerror}") from None


def read_file(path: StrPath) -> bytes:
    with open_file(path) as stream:
        return stream.read()


def write_atomically(
    path: StrPath, chunks: Iterable[Any], make_folder: bool = False, durable: bool = True
) -> None:
    """Replace a file all at once, so that no reader and no crash sees a part of it.

    One that is not `durable` may be damaged by a loss of power.
    """
    final = Path(path)
    try:
        if final.exists() and not final.is_file():  # such as /dev/stdout, which must stay
            with final.open("wb") as stream:
                stream.writelines(chunks)
            return
        if make_folder:
            final.parent.mkdir(parents=True, exist_ok=True)
        final = final.resolve()
        partial = final.with_name(f".{secrets.token_hex(8)}.partial")
        try:
            with partial.open("xb") as stream:
                stream.writelines(chunks)
                if durable:
                    stream.flush()
                    os.fsync(stream.fileno())
            _replace(final, partial)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise Error(f"cannot write {path}: {error.strerror}") from None


def _replace(final: Path, partial: Path) -> None:
    """Windows refuses while the file is open, as it is while a process loads or scans it."""
    deadline = time.monotonic() + REPLACE_PATIENCE_SECONDS
    while True:
        try:
            partial.replace(final)
            return
        except PermissionError as error:
            if getattr(error, "winerror", None) not in _WINDOWS_ERRORS_OF_OPEN_FILES:
                raise
            if time.monotonic() > deadline:
                error.strerror = "another program has it open, or it is read-only"
                raise
        time.sleep(0.02)


def cache_folder() -> Path:
    if chosen := os.environ.get("STEPWELL_CACHE"):
        return _anchored(chosen)
    default = {
        "darwin": "~/Library/Caches",
        "win32": os.environ.get("LOCALAPPDATA", "~/AppData/Local"),
    }.get(sys.platform, "~/.cache")
    try:
        return Path(os.environ.get("XDG_CACHE_HOME") or default, "stepwell").expanduser()
    except RuntimeError:  # a user without a home, as in some containers
        return Path(os.devnull)


@cache
def _anchored(path: str) -> Path:
    """A relative path keeps the meaning that it had at its first use."""
    return Path(path).absolute()


def read_text(path: StrPath) -> str:
    """The text of an IR file or a schedule file, or of stdin for "-"."""
    data = sys.stdin.buffer.read() if path == "-" else read_file(path)
    utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # as PowerShell's > writes
    try:
        return io.TextIOWrapper(io.BytesIO(data), "utf-16" if utf16 else "utf-8-sig").read()
    except UnicodeDecodeError:
        name = "the input" if path == "-" else path
        raise ModelError(
            f"{name} is not text; `stepwell import-onnx` makes IR of a model"
        ) from None
