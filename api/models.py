"""Chooses the kind of `Model` that a source needs, and compiles it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial

from ..driver.cache import is_worth_keeping
from ..driver.options import Progress
from ..driver.registry import find_target
from ..errors import Error, InputError
from ..files import StrPath
from ..frontend.bindings import Bindings
from ..frontend.model_file import ModelFile
from ..frontend.source_files import SourceFiles
from ..frontend.surgery import with_outputs
from ..runtime.model import CompiledModel, Model
from ..runtime.signature import require_carried_names, require_carried_types
from .ahead import ahead
from .artifacts import build_from
from .fallback.model import compile_or_partition
from .model_cache import files_key, remember, remember_external_files
from .modules import ModelSource, is_text, read_source
from .settings import Settings
from .snapshot import Snapshot


def compile_model(
    model: ModelSource, settings: Settings, progress: Progress, files: SourceFiles | None
) -> Model:
    """With the model's `files`, the result is cached if it is just one artifact."""
    find_target(settings.target)
    if is_text(model):
        return _checked(_compile_text(model, settings, progress))
    original = ModelFile.open(files or model)
    if files is None:
        return _checked(_compile(original, settings, progress))
    external = original.external_files()
    key = ahead(partial(files_key, files, external, settings), [files.main, *external])
    compiled = _checked(_compile(original, settings, progress))
    with suppress(Error):  # a file may have changed since the compiler read it
        if isinstance(compiled, CompiledModel) and is_worth_keeping(len(compiled.artifact.weights)):
            remember(key(), compiled.artifact)
            remember_external_files(files, external, settings)
    return compiled


def _checked(compiled: Model) -> Model:
    require_carried_types(compiled.carry, compiled.inputs, compiled.outputs)
    return compiled


def _compile_text(path: StrPath, settings: Settings, progress: Progress) -> Model:
    if settings.fallback:
        raise InputError(f"the fallback needs the .onnx file, not {path}")
    if settings.outputs:
        raise InputError(f"the outputs of {path} are settled; choose them from the .onnx file")
    artifact = build_from(read_source(path), settings, progress, Bindings())
    return CompiledModel(artifact, settings.threads, settings.device)


def _compile(original: ModelFile, settings: Settings, progress: Progress) -> Model:
    source = with_outputs(original, settings.outputs)
    graph = source.proto.graph
    ports = ([value.name for value in values] for values in (graph.input, graph.output))
    require_carried_names(settings.carry.items(), *ports)
    return compile_or_partition(original, _snapshot_of(original, settings), settings, progress)


def _snapshot_of(source: ModelFile, settings: Settings) -> Callable[[], Snapshot]:
    """Gives the snapshot. It is begun at once if axes share a name, as it is then needed."""
    take = partial(Snapshot.of, source)
    inputs = (
        value for value in source.proto.graph.input if value.name not in (settings.shapes or ())
    )
    names = Counter(dim.dim_param for value in inputs for dim in value.type.tensor_type.shape.dim)
    shared = {name for name, count in names.items() if name and count > 1}
    if shared.difference(settings.dims or ()):
        return ahead(take, source.data_files())
    return cache(take)
