"""A private copy of a model's files, for the variants that are compiled later.

By then the files may have been replaced, or the working directory changed. A large copy lies in a
file without a name, so it takes no memory, and it ends with the process.

A model from the cache takes a snapshot too, so onnx is imported only where one is opened or parsed.
"""

from __future__ import annotations

import hashlib
import io
import mmap
import tempfile
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from ..errors import ModelError
from ..files import cache_folder, write_atomically
from ..frontend.source_files import SourceFiles, WatchedFile

if TYPE_CHECKING:
    from ..frontend.model_file import ModelFile

_CHUNK = 1 << 20
_SERIALIZED = "stepwell-snapshot.onnx"
# Where each file starts and ends in a store.
_Spans = dict[str, tuple[int, int]]


class Snapshot:
    """`contents` has each file or its bytes, by its name beside the model, which comes first."""

    def __init__(self, label: str, contents: Mapping[str, bytes | WatchedFile]) -> None:
        self._label = label
        self._store, self._spans = _pack(contents)
        self._digest: str | None = None
        weakref.finalize(self, self._store.close).atexit = False

    @staticmethod
    def of_files(files: SourceFiles, external: Sequence[WatchedFile]) -> Snapshot:
        contents = {files.location_of(file): file for file in (files.main, *external)}
        return Snapshot(str(files.main.path), contents)

    @staticmethod
    def of(source: ModelFile) -> Snapshot:
        from google.protobuf.message import EncodeError

        files = source.files
        data_files = source.data_files()
        if files and source.is_as_read and files.main in data_files:
            return Snapshot.of_files(files, source.external_files())
        try:
            contents: dict[str, bytes | WatchedFile] = {
                _SERIALIZED: source.proto.SerializeToString()
            }
        except (EncodeError, ValueError):
            return _Unserializable(source)
        if files:
            contents |= {files.location_of(file): file for file in data_files}
        return Snapshot(source.label, contents)

    @contextmanager
    def opened(self) -> Iterator[ModelFile]:
        from ..frontend.model_file import ModelFile

        name, *external = self._spans
        with ExitStack() as cleanup:
            is_in_memory = isinstance(self._store, io.BytesIO)
            is_onnx = Path(name).suffix.lower() == ".onnx"
            if external or not is_onnx or not is_in_memory:
                folder = Path(cleanup.enter_context(_temporary_folder()))
                for file in self._spans:
                    write_atomically(folder / file, self._chunks(file), True, durable=False)
                source = ModelFile.open(SourceFiles(folder / name, is_lasting=not is_onnx))
            else:
                source = ModelFile.open(b"".join(self._chunks(name)))
            source.label = self._label
            yield source

    def digest(self) -> str | None:
        if self._digest is None:
            whole = hashlib.sha256(repr(list(self._spans.values())).encode())
            for name in self._spans:
                for chunk in self._chunks(name):
                    whole.update(chunk)
            self._digest = whole.hexdigest()
        return self._digest

    def __reduce__(self) -> tuple[Any, ...]:
        return Snapshot, (self._label, {name: b"".join(self._chunks(name)) for name in self._spans})

    def _chunks(self, name: str) -> Iterator[bytes]:
        """One file's bytes. This never seeks, since threads and forked children share the store."""
        start, end = self._spans[name]
        if isinstance(self._store, io.BytesIO):
            yield self._store.getvalue()[start:end]
            return
        for at in range(start, end, _CHUNK):
            yield _read_at(self._store, at, min(_CHUNK, end - at))


class _Unserializable(Snapshot):
    """A model that was built in memory may be larger than protobuf can write, so it stays there."""

    def __init__(self, source: ModelFile) -> None:
        self._source = source

    @contextmanager
    def opened(self) -> Iterator[ModelFile]:
        yield self._source

    def digest(self) -> str | None:
        return None

    def __reduce__(self) -> tuple[Any, ...]:
        raise ModelError("cannot pickle a model of over 2 GB; compile it from external data")


def _read_at(file: IO[bytes], at: int, count: int) -> bytes:
    """This is `os.pread`, which Windows lacks."""
    skipped = at % mmap.ALLOCATIONGRANULARITY
    length = skipped + count
    with mmap.mmap(file.fileno(), length, access=mmap.ACCESS_READ, offset=at - skipped) as view:
        return view[skipped:]


def _pack(contents: Mapping[str, bytes | WatchedFile]) -> tuple[IO[bytes], _Spans]:
    """All files in one store. Memory serves for what is small, and where no disk has room."""
    if _is_large(contents):
        for folder in cache_folder(), None:
            with suppress(OSError), ExitStack() as cleanup:
                store = cleanup.enter_context(tempfile.TemporaryFile(dir=folder))
                spans = _fill(store, contents)
                cleanup.pop_all()
                return store, spans
    memory = io.BytesIO()
    return memory, _fill(memory, contents)


def _is_large(contents: Mapping[str, bytes | WatchedFile]) -> bool:
    return sum(len(x) if isinstance(x, bytes) else x.size for x in contents.values()) > _CHUNK


def _fill(store: IO[bytes], contents: Mapping[str, bytes | WatchedFile]) -> _Spans:
    spans: _Spans = {}
    for name, content in contents.items():
        start = store.tell()
        if isinstance(content, bytes):
            store.write(content)
        else:
            content.append_to(store)
        spans[name] = start, store.tell()
    store.flush()
    return spans


def _temporary_folder() -> tempfile.TemporaryDirectory[str]:
    """A folder in the cache if possible, since /tmp is often small."""
    with suppress(OSError):
        folder = cache_folder() / "scratch"
        folder.mkdir(parents=True, exist_ok=True)
        return tempfile.TemporaryDirectory(dir=folder, ignore_cleanup_errors=True)
    with suppress(OSError):
        return tempfile.TemporaryDirectory()
    raise ModelError("this call needs another variant, and there is no folder to compile it in")
