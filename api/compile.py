"""`stepwell.compile`. A file that was compiled before comes straight from the cache."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from ..driver.options import Progress, ScheduleFile, no_progress
from ..errors import ModelError
from ..files import StrPath
from ..frontend.bindings import Bindings
from ..frontend.source_files import SourceFiles
from ..runtime.cuda.driver import name_chip
from ..runtime.model import Model, thread_count
from .hints import model_of
from .model_cache import files_key, is_cacheable, recall, recall_external_files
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
    precision: str = "float32",
) -> Model:
    """Compile an .onnx or .mlir file, an `onnx.ModelProto`, or the bytes of one.

    `dims` fixes named sizes, and `shapes` whole inputs. Sizes that stay open may differ from run
    to run. `threads` is the number that a run uses, by default one for each core. `device` is the
    number of the GPU. `disable` names optional passes to leave out, such as "winograd". `outputs`
    names tensors or nodes to return in place of the model's outputs. With
    `fallback="onnxruntime"`, that runs the nodes that cannot be compiled, and the ops and nodes
    that `deny` names. `schedules` is a file of lines like those of `--emit schedules`. `carry`
    gives outputs the inputs that they become in the next run of a `Model.stream`. With
    `precision="bfloat16"`, products may round their factors to that; their sums stay float32.
    """
    settings = Settings(target, dims, shapes, threads, device, disable, outputs)
    file = None if schedules is None else ScheduleFile.read(schedules)
    settings = replace(settings, fallback=fallback, deny=deny, schedules=file, precision=precision)
    return compile_with(model, replace(settings, carry={} if carry is None else carry))


def compile_with(model: ModelSource, settings: Settings, progress: Progress = no_progress) -> Model:
    target = name_chip(settings.target, settings.device)
    thread_count(settings.threads)
    settings = replace(settings, target=target)
    files = None
    if isinstance(model, str | os.PathLike) and is_cacheable(settings):
        try:
            files = SourceFiles.of(model)
            if files and (recalled := _recall(files, settings)):
                return recalled
        except ModelError:  # the compiler reads it anew, and says what is wrong
            files = None
    from .models import compile_model  # only now, since it imports the compiler

    return compile_model(model, settings, progress, files)


def _recall(files: SourceFiles, settings: Settings) -> Model | None:
    external = recall_external_files(files, settings)
    if external is None:
        return None
    artifact = recall(files_key(files, external, settings))
    snapshot = partial(Snapshot.of_files, files, external)
    return artifact and model_of(artifact, settings, Bindings(), snapshot)
