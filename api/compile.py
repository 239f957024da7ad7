"""`stepwell.compile`. A file that was compiled before comes straight from the cache."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ..driver.options import Progress, ScheduleFile, no_progress
from ..files import StrPath
from ..frontend.bindings import Bindings
from ..runtime.cuda.driver import name_chip
from ..runtime.model import Model, thread_count
from .hints import model_of
from .model_cache import is_cacheable, model_key, recall, remember
from .settings import Settings
from .snapshot import Snapshot

if TYPE_CHECKING:
    from .modules import ModelSource


def compile(
    model: ModelSource,
    target: str = "cpu",
    dims: Mapping[str, int] | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    threads: int | None = None,
    device: int | None = None,
    disable: Collection[str] = (),
    outputs: Sequence[str] | None = None,
    fallback: str | None = None,
    deny: Collection[str] = (),
    schedules: StrPath | None = None,
    carry: Mapping[str, str] | None = None,
) -> Model:
    """Compile an .onnx or .mlir file, an `onnx.ModelProto`, or the bytes of one.

    `dims` fixes named sizes, and `shapes` whole inputs. Sizes that stay open may differ from run
    to run. `threads` is the number that a run uses, by default one for each core. `device` is the
    number of the GPU. `disable` names optional passes to leave out, such as "winograd". `outputs`
    names tensors or nodes to return in place of the model's outputs. With
    `fallback="onnxruntime"`, that runs the nodes that cannot be compiled, and the ops and nodes
    that `deny` names. `schedules` is a file of lines like those of `--emit schedules`. `carry`
    gives outputs the inputs that they become in the next run of a `Model.stream`.
    """
    settings = Settings(target, dims, shapes, threads, device, disable, outputs)
    file = None if schedules is None else ScheduleFile.read(schedules)
    settings = replace(settings, fallback=fallback, deny=deny, schedules=file)
    return compile_with(model, replace(settings, carry={} if carry is None else carry))


def compile_with(model: ModelSource, settings: Settings, progress: Progress = no_progress) -> Model:
    target = name_chip(settings.target, settings.device)
    thread_count(settings.threads)
    settings = replace(settings, target=target)
    path = _cacheable_file(model, settings)
    stamp = path and _stamp(path)
    key = path and _file_key(path, settings)
    if path and key and (artifact := recall(key)):
        recalled = model_of(artifact, settings, Bindings(), partial(Snapshot.of_file, path))
        if stamp == _stamp(path):  # else it has just changed
            return recalled
    from .models import compile_model  # only now, since it imports the compiler

    compiled, artifact = compile_model(model, settings, progress)
    if path and key and artifact and key == _file_key(path, settings):
        remember(key, artifact)
    return compiled


def _cacheable_file(model: ModelSource, settings: Settings) -> Path | None:
    if not isinstance(model, str | os.PathLike) or not is_cacheable(settings):
        return None
    with suppress(OSError, ValueError):
        if Path(model).is_file():  # a pipe can be read only once
            return Path(model)
    return None


def _file_key(path: Path, settings: Settings) -> str | None:
    try:
        with path.open("rb") as stream:
            digest = hashlib.file_digest(stream, "sha256").hexdigest()
    except OSError:
        return None
    return model_key((digest, path.suffix), settings)


def _stamp(path: Path) -> tuple[int, ...] | None:
    """Changes when the file is written or replaced."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_ctime_ns
