"""`InferenceSession`."""

from __future__ import annotations

import logging
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from typing import Any, ClassVar, TypeVar

from ...api.peers import first_line, import_peer
from ...api.settings import Settings
from ...errors import Error, InternalError, ModelError
from ...runtime.model import Model
from ...runtime.signature import require_dict
from .binding import IOBinding
from .devices import CPU, CUDA, OrtMemoryInfo, Provider, chosen_gpu
from .engines import CompiledEngine, LoadCancelledError, PeerEngine
from .environment import threads_for
from .errors import as_onnxruntime_raises, wrong_call
from .options import RunOptions, SessionOptions
from .ports import ModelMetadata, NodeArg
from .source import Source
from .values import OrtValue, placed

T = TypeVar("T")
Callback = Callable[[list[Any], Any, str], None]


class InferenceSession:
    """Also opens a `.stepwell` file. With a `fallback`, a model that cannot be compiled even in
    parts runs there as a whole. `model` is the `stepwell.Model`, or None in that case."""

    _default_fallback: ClassVar[str | None] = None

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        *,
        fallback: str | None = None,
        deny: Sequence[str] = (),
        **ignored: Any,
    ) -> None:
        if not isinstance(path_or_bytes, str | os.PathLike | bytes):
            kind = type(path_or_bytes).__name__
            raise wrong_call(f"a model is a path or bytes, not {kind}", "TypeError")
        given = path_or_bytes if isinstance(path_or_bytes, bytes) else os.fspath(path_or_bytes)
        # Libraries read these, although they are private in onnxruntime. `_use` sets some more.
        self._model_path = given if isinstance(given, str) else None
        self._model_bytes = given if isinstance(given, bytes) else None
        self._sess_options = SessionOptions.like(sess_options)
        self._fallback = fallback or self._default_fallback
        self._deny = deny
        self._source = Source(given, self._sess_options)
        self._open(chosen_gpu(providers or self._sess_options.providers, provider_options or ()))

    # Running

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        return self._run(output_names, input_feed, run_options)

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        return list(map(OrtValue, self._run(output_names, input_dict_ort_values, run_options)))

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callback,
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Calls `callback(results, user_data, error)` on another thread. No error is ""."""
        feeds = dict(input_feed)

        def run() -> None:
            try:
                results = self._run(output_names, feeds, run_options)
            except (Error, MemoryError) as error:
                callback([], user_data, str(error) or "there is no memory")
            else:
                callback(results, user_data, "")

        threading.Thread(target=run, name="stepwell-run").start()

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        def compute(names: list[str], feeds: dict[str, Any]) -> list[Any]:
            values = {name: OrtValue(value) for name, value in feeds.items()}
            return self._run(names, values, run_options, may_keep_on_gpu=True)

        try:
            iobinding.run(compute)
        except Error as error:
            raise as_onnxruntime_raises(error, "RuntimeError") from None

    def create_ortvalue_from_shape_and_type(self, *arguments: Any, **options: Any) -> OrtValue:
        return OrtValue.ortvalue_from_shape_and_type(*arguments, **options)

    # What it has

    def get_inputs(self) -> list[NodeArg]:
        return list(self._engine.inputs)

    def get_outputs(self) -> list[NodeArg]:
        return list(self._engine.outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        return list(self._engine.overridable)

    def get_input_memory_infos(self) -> list[OrtMemoryInfo]:
        return [OrtMemoryInfo.of(self._engine.gpu)] * len(self._engine.inputs)

    def get_output_memory_infos(self) -> list[OrtMemoryInfo]:
        return [OrtMemoryInfo.of(self._engine.gpu)] * len(self._engine.outputs)

    def get_modelmeta(self) -> ModelMetadata:
        return self._engine.metadata

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def end_profiling(self) -> str:
        """Writes the profile, and returns the file's name. It is "" without `enable_profiling`."""
        return self._engine.end_profiling()

    def get_profiling_start_time_ns(self) -> int:
        return self._engine.profile_start_ns

    # Providers

    def get_providers(self) -> list[str]:
        return list(self._providers)

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return self._provider_options

    def set_providers(
        self,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        gpu = chosen_gpu(providers or (), provider_options or ())
        if gpu != self._gpu:
            self._open(gpu)

    def disable_fallback(self) -> None:
        """A run that fails on a GPU is never tried again on the CPU."""

    def enable_fallback(self) -> None:
        """A run that fails on a GPU is never tried again on the CPU."""

    def _open(self, gpu: int | None) -> None:
        options = self._sess_options
        try:
            target = "cpu" if gpu is None else "cuda"
            settings = Settings(target, threads=threads_for(options), device=gpu)
            settings = replace(settings, fallback=self._fallback, deny=self._deny)
            try:
                self._use(CompiledEngine(self._source, options, settings))
            except (ModelError, InternalError) as error:
                self._fall_back(error, gpu, lambda _: None)
            if options.optimized_model_filepath and self._engine.model:
                self._save_optimized(os.fspath(options.optimized_model_filepath))
        except Error as error:
            names = ["NoSuchFile"] if self._source.is_missing else []
            names += ["ModelLoadCanceled"] if isinstance(error, LoadCancelledError) else []
            raise as_onnxruntime_raises(error, *names) from None
        self._gpu = gpu

    def _use(self, engine: CompiledEngine | PeerEngine) -> None:
        self._engine = engine
        self.model: Model | None = engine.model
        self._all_output_names = [port.name for port in engine.outputs]
        self._inputs_meta = engine.inputs
        self._outputs_meta = engine.outputs
        on_gpu = {} if engine.gpu is None else {CUDA: {"device_id": str(engine.gpu)}}
        self._provider_options = on_gpu | {CPU: {}}
        self._providers = list(self._provider_options)

    def _fall_back(self, error: Error, gpu: int | None, trial: Callable[[PeerEngine], T]) -> T:
        """Hand the whole model to onnxruntime. If that fails the trial too, the error stands."""
        if self._fallback:
            with suppress(Error):
                peer = PeerEngine(self._source, self._sess_options, gpu)
                result = trial(peer)
                self._use(peer)
                message = "Stepwell leaves all of %s to onnxruntime: %s"
                logging.getLogger("stepwell").warning(
                    message, self._source.label, first_line(error)
                )
                return result
        raise error

    def _save_optimized(self, path: str) -> None:
        """onnxruntime writes that file if it is installed. Else the model is saved as it is."""
        try:
            import_peer("onnxruntime")
        except Error:
            self._source.write(path)
        else:
            options = copy(self._sess_options)
            options.enable_profiling = False
            PeerEngine(self._source, options, None)

    def _run(
        self,
        names: Sequence[str] | None,
        feeds: Mapping[str, Any],
        options: RunOptions | None,
        may_keep_on_gpu: bool = False,
    ) -> list[Any]:
        def run_on(engine: CompiledEngine | PeerEngine) -> list[Any]:
            given = feeds
            if OrtValue in map(type, feeds.values()):
                given = {name: _content(x, engine.keeps_on_gpu) for name, x in feeds.items()}
            keep = may_keep_on_gpu and engine.keeps_on_gpu
            return engine.run(names or self._all_output_names, given, options, keep)

        try:
            require_dict(feeds)
            try:
                return run_on(self._engine)
            except (ModelError, InternalError) as error:  # from a variant that this call needs
                return self._fall_back(error, self._gpu, run_on)
        except Error as error:
            raise as_onnxruntime_raises(error) from None


def _content(value: Any, may_stay_on_gpu: bool) -> Any:
    if not isinstance(value, OrtValue):
        return value
    return value.content if may_stay_on_gpu else placed(value.content, None)
