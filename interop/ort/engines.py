"""What runs a session's model: Stepwell, or onnxruntime if Stepwell cannot."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from ...api.compile import compile_with
from ...api.peers import first_line, import_peer
from ...api.progress import progress_line
from ...api.settings import Settings
from ...errors import Error, InputError, ModelError, RunError
from ...runtime import control
from ...runtime.artifact import is_artifact
from ...runtime.compounds import Interface
from ...runtime.model import CompiledModel, Model, load
from .devices import CPU, CUDA
from .options import RunOptions, SessionOptions
from .ports import ModelMetadata, NodeArg
from .profiling import Profiler
from .source import Source
from .subsets import Subsets

T = TypeVar("T")

# A compile that takes longer shows its progress on a terminal.
QUIET_SECONDS = 1.0


class CompiledEngine:
    def __init__(self, source: Source, options: SessionOptions, settings: Settings) -> None:
        self._profiler = Profiler(options.profile_file_prefix) if options.enable_profiling else None
        self.profile_start_ns = self._profiler.start_ns if self._profiler else 0
        start = time.perf_counter()
        given = source.for_compiler()
        self._subsets = None
        if isinstance(given, str) and is_artifact(given):
            self.model: Model = load(given, settings.threads, settings.device)
            self.model.link()
        else:
            settings = replace(settings, dims=source.dims())
            self.model = _compile(source, options, settings)
            self._subsets = Subsets(
                self.model, source, partial(_compile, source, options, settings)
            )
        model = self.model
        is_for_gpu = isinstance(model, CompiledModel) and model.artifact.program.chip
        self.gpu = settings.device or 0 if is_for_gpu else settings.device
        has_only_tensors = Interface(model.inputs, model.outputs).has_only_tensors
        self.keeps_on_gpu = bool(is_for_gpu) and has_only_tensors
        self.inputs, self.outputs, self.overridable = (
            [NodeArg.of(info, model.declaration) for info in infos]
            for infos in (model.inputs, model.outputs, model.overridable)
        )
        self.metadata = ModelMetadata(**deepcopy(model.declaration.metadata))
        self._all_names = frozenset(port.name for port in self.outputs)
        if self._profiler:
            self._profiler.note("Session", "session_initialization", start)

    def run(
        self,
        names: Sequence[str],
        feeds: Mapping[str, Any],
        options: RunOptions | None,
        keep_on_gpu: bool = False,
    ) -> list[Any]:
        wanted = frozenset(names)
        is_subset = wanted != self._all_names
        if not (options or is_subset or keep_on_gpu or self._profiler):
            results = self.model.variant_for(feeds).run_with(feeds, control.PLAIN_RUN)
            return [results[name] for name in names]
        if unknown := wanted - self._all_names:
            known = ", ".join(port.name for port in self.outputs)
            raise InputError(f"there is no output {min(unknown)!r}; give a list from {known}")
        if options and options.terminate:
            raise RunError(control.TERMINATED)
        profiler = self._profiler
        start = time.perf_counter()
        steering = control.RunOptions(
            keep_on_gpu,
            observer=profiler and profiler.observe,
            is_cancelled=options and (lambda: options.terminate),
            wanted=wanted,
        )
        if is_subset and self._subsets:
            results = self._subsets.run(wanted, feeds, steering)
        else:
            results = self.model.variant_for(feeds).run_with(feeds, steering)
        if profiler:
            profiler.note("Session", "model_run", start)
        return [results[name] for name in names]

    def end_profiling(self) -> str:
        profiler = self._profiler
        self._profiler = None
        return profiler.write() if profiler else ""


def _compile(
    source: Source, options: SessionOptions, settings: Settings, outputs: list[str] | None = None
) -> Model:
    with progress_line(f"Stepwell compiles {Path(source.label).name} ", QUIET_SECONDS) as show:

        def progress(activity: str, done: int, total: int) -> None:
            if options.is_load_cancelled:
                raise LoadCancelledError("loading was cancelled through the session's options")
            show(activity, done, total)

        model = compile_with(source.for_compiler(), replace(settings, outputs=outputs), progress)
        show("preparing the first run", 0, 1)
        model.link()
        return model


class LoadCancelledError(Error):
    pass


class PeerEngine:
    """A session of the real onnxruntime."""

    model = None
    keeps_on_gpu = False

    def __init__(self, source: Source, options: SessionOptions, gpu: int | None) -> None:
        self._ort = ort = import_peer("onnxruntime")
        self.gpu = None  # its arrays are on the host, wherever it computes
        is_on_gpu = gpu is not None and CUDA in ort.get_available_providers()
        providers = [(CUDA, {"device_id": gpu}), CPU] if is_on_gpu else [CPU]

        def open() -> Any:
            return ort.InferenceSession(
                source.for_onnxruntime(), options.for_onnxruntime(ort), providers
            )

        self._session = session = _blaming_the_peer(open, ModelError)
        self.inputs, self.outputs, self.overridable = (
            [NodeArg(port.name, port.type, port.shape) for port in ports()]
            for ports in (
                session.get_inputs,
                session.get_outputs,
                session.get_overridable_initializers,
            )
        )
        meta = session.get_modelmeta()
        self.metadata = ModelMetadata(
            *(getattr(meta, field.name) for field in fields(ModelMetadata))
        )
        self.profile_start_ns = session.get_profiling_start_time_ns()

    def run(
        self,
        names: Sequence[str],
        feeds: Mapping[str, Any],
        options: RunOptions | None,
        keep_on_gpu: bool = False,
    ) -> list[Any]:
        theirs = options.for_onnxruntime(self._ort) if isinstance(options, RunOptions) else options
        return _blaming_the_peer(
            lambda: self._session.run(list(names), dict(feeds), theirs), RunError
        )

    def end_profiling(self) -> str:
        return self._session.end_profiling()


def _blaming_the_peer(action: Callable[[], T], kind: type[Error]) -> T:
    try:
        return action()
    except Error:
        raise
    except Exception as error:
        is_wrong_call = isinstance(error, ValueError) and kind is RunError
        raise (InputError if is_wrong_call else kind)(
            f"onnxruntime failed: {first_line(error)}"
        ) from None
