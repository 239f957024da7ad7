"""Whole artifacts in the cache. They are found without importing the compiler.

A model is known by the hashes of all its files. Which those are is in an entry of its own, whose
key needs only the ends of the model's file. So a new model is hashed while it compiles, not before.
"""

from __future__ import annotations

import hashlib
import json
import threading
from collections.abc import Sequence
from contextlib import suppress
from weakref import WeakValueDictionary

from ..builder.registry import USERS_DEFINITIONS
from ..driver.cache import cache_key, make_room, read_entry, use_path, write_entry
from ..errors import Error
from ..frontend.source_files import SourceFiles, WatchedFile
from ..processors import TARGET_NAMES, host_cpu, without_modes
from ..runtime.artifact import Artifact, read_artifact, write_artifact
from .ahead import WORTH_A_THREAD
from .settings import Settings

_END_BYTES = 1 << 16
_writers: WeakValueDictionary[str, threading.Thread] = WeakValueDictionary()


def is_cacheable(settings: Settings) -> bool:
    """Whether a model's source and these settings say everything about the result."""
    watches_passes = settings.dump_dir or settings.remarks
    is_built_in = without_modes(settings.target) in TARGET_NAMES
    return is_built_in and not (watches_passes or settings.deny or USERS_DEFINITIONS)


def model_key(source: object, settings: Settings) -> str:
    options = (
        settings.dims or None,
        settings.shapes or None,
        settings.disable or None,
        settings.outputs,
        settings.precision,
        list(settings.carry.items()),
        settings.schedules and (settings.schedules.text, settings.schedules.for_a_part),
    )
    return cache_key(source, settings.target, host_cpu(), options)


def files_key(files: SourceFiles, external: Sequence[WatchedFile], settings: Settings) -> str:
    beside = [(files.location_of(file), file.sha256().hexdigest()) for file in external]
    return model_key((files.main.sha256().hexdigest(), files.main.path.suffix, beside), settings)


def recall_external_files(files: SourceFiles, settings: Settings) -> list[WatchedFile] | None:
    """Those of the last model that looked like this one, or None if there was none."""
    entry = read_entry(_list_key(files, settings), "file-lists")
    if entry is None:
        return None
    return [files.at(location, "a tensor") for location in json.loads(entry)]


def remember_external_files(
    files: SourceFiles, external: Sequence[WatchedFile], settings: Settings
) -> None:
    locations = json.dumps(list(map(files.location_of, external)))
    write_entry(_list_key(files, settings), locations.encode(), "file-lists")


def _list_key(files: SourceFiles, settings: Settings) -> str:
    size = files.main.size
    with files.main.opened() as stream:
        ends = hashlib.sha256(stream.read(_END_BYTES))
        stream.seek(max(size - _END_BYTES, 0))
        ends.update(stream.read(_END_BYTES))
    return model_key((size, ends.hexdigest()), settings)


def recall(key: str) -> Artifact | None:
    if writer := _writers.get(key):
        writer.join()
    try:
        return read_artifact(use_path("models", key))
    except Error:
        return None


def remember(key: str, artifact: Artifact) -> None:
    """A large artifact is written while its model runs. The process waits for that as it ends."""
    if not make_room(len(artifact.weights)):
        return
    path = use_path("models", key)

    def write() -> None:
        with suppress(Error, OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            write_artifact(artifact, path, durable=False)

    if len(artifact.weights) >= WORTH_A_THREAD:
        writer = threading.Thread(target=write, name="stepwell-cache", daemon=False)
        with suppress(RuntimeError):  # the process may have no more threads
            writer.start()
            _writers[key] = writer
            return
    write()
