"""The files of a model, which are read piece by piece, as long as they stay as they were.

Nothing here imports onnx, since a model from the cache needs its files too.
"""

from __future__ import annotations

import hashlib
import io
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath
from typing import IO, Any

from ..errors import ModelError
from ..files import StrPath, open_file

# A thread waits for the GIL after each call, so one that works beside the compiler makes few.
_HASH_CHUNK = 4 << 20
_COPY_CHUNK = 1 << 26
# How finely file systems tell times apart: most by the kernel's ticks, some by pairs of seconds.
_FINE_TICK = 0.02 if sys.platform == "win32" else 0.01
_COARSE_TICK = 2.0


class WatchedFile:
    """A regular file as it is now. Whatever is read after it has changed gives a `ModelError`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with open_file(path) as stream:
            status = os.fstat(stream.fileno())
        self.size = status.st_size
        self._stamp = _stamp(status)
        self._sha256: Any = None
        _wait_for_a_new_tick(status)

    @contextmanager
    def opened(self) -> Iterator[io.BufferedReader]:
        """What the stream gives may be trusted once the block has ended."""
        with open_file(self.path) as stream:
            try:
                yield stream
            except OSError as error:
                raise ModelError(f"cannot read {self.path}: {error.strerror}") from None
            self._require_unchanged(stream)

    def read_into(self, buffer: memoryview, offset: int) -> None:
        with self.opened() as stream:
            stream.seek(offset)
            if stream.readinto(buffer) != buffer.nbytes:
                raise self._changed()

    def chunks(self, offset: int, length: int, step: int) -> Iterator[memoryview]:
        """A part of the file. Each chunk is overwritten by the next."""
        buffer = memoryview(bytearray(min(step, length)))
        with self.opened() as stream:
            stream.seek(offset)
            for done in range(0, length, step):
                chunk = buffer[: length - done]
                if stream.readinto(chunk) != len(chunk):
                    raise self._changed()
                self._require_unchanged(stream)
                yield chunk

    def sha256(self) -> Any:
        """A hash object of the file's bytes, which are read only once for this."""
        if self._sha256 is None:
            digest = hashlib.sha256()
            for chunk in self.chunks(0, self.size, _HASH_CHUNK):
                digest.update(chunk)
            self._sha256 = digest
        return self._sha256.copy()

    def append_to(self, target: IO[bytes]) -> None:
        """The kernel copies it if it can, and some file systems then only share the blocks."""
        target.flush()
        done = 0
        with self.opened() as stream, suppress(OSError, AttributeError):
            while count := os.copy_file_range(stream.fileno(), target.fileno(), _COPY_CHUNK):
                done += count
        target.seek(0, os.SEEK_END)
        target.writelines(self.chunks(done, self.size - done, _HASH_CHUNK))

    def _require_unchanged(self, stream: IO[bytes]) -> None:
        if _stamp(os.fstat(stream.fileno())) != self._stamp:
            raise self._changed()

    def _changed(self) -> ModelError:
        return ModelError(f"{self.path} has changed while it was being read; try again")


class SourceFiles:
    """A model's own file, and the files beside it that hold its tensors.

    IR that is printed may name a file that `is_lasting`. For another, it names a copy in the cache.
    """

    def __init__(self, path: StrPath, is_lasting: bool = True) -> None:
        self.is_lasting = is_lasting
        self.label = str(path)
        self.main = WatchedFile(Path(path).absolute())
        self._by_location = {self.main.path.name: self.main}

    @staticmethod
    def of(path: StrPath) -> SourceFiles | None:
        """None if it is no regular file. A pipe can be read only once."""
        with suppress(OSError, ValueError):
            if Path(path).is_file():
                return SourceFiles(path)
        return None

    def at(self, location: str, subject: str) -> WatchedFile:
        """The file that an ONNX model means by `location`. `subject` is what is stored there."""
        if location not in self._by_location:
            path = self._checked_path(location, f"{subject} is stored in '{location}'")
            self._by_location.setdefault(location, WatchedFile(path))
        return self._by_location[location]

    def location_of(self, file: WatchedFile) -> str:
        return str(file.path.relative_to(self.main.path.parent))

    def _checked_path(self, location: str, where: str) -> Path:
        model = self.main.path
        relative = PurePath(location.replace("\\", "/"))
        path = model.parent / relative
        if "\0" in location or relative.anchor or ".." in relative.parts:
            raise ModelError(f"{where}, which is outside the model's folder")
        # `Path.is_file` raises on a name that is too long.
        if not os.path.isfile(path):  # noqa: PTH113
            raise ModelError(f"{where}, which is missing from {model.parent}")
        # In a Hugging Face cache, the model is a link too, into the same folder of blobs.
        folders = model.parent.resolve(), model.resolve().parent
        if not any(map(path.resolve().is_relative_to, folders)):
            raise ModelError(
                f"{where}, a link to {path.resolve()}, which is outside the model's folder"
            )
        return path


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    """Changes when the file is written or replaced."""
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _wait_for_a_new_tick(status: os.stat_result) -> None:
    """Wait until a further write would get another time than the last one."""
    # On Windows, the other time is when the file was made.
    changed = status.st_mtime_ns if sys.platform == "win32" else status.st_ctime_ns
    tick = _FINE_TICK if changed % 1_000_000_000 else _COARSE_TICK
    age = time.time() - changed / 1e9
    if abs(age) < tick:
        time.sleep(tick - age)
