"""onnxruntime's Python API, so that `import stepwell as ort` runs code that was written for it."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

from ..api.compile import compile
from ..errors import Error, InputError
from ..runtime.artifact import is_artifact
from ..runtime.compounds import has_open_rank
from ..runtime.cuda.driver import device
from ..runtime.cuda.probe import usable_gpus
from ..runtime.model import Model, load
from ..runtime.signature import ValueInfo

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"
_TYPE_NAMES = {"float32": "float", "float64": "double", "object": "string"}


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class SessionOptions:
    """Only the thread count and the fixed sizes have an effect."""

    def __init__(self) -> None:
        self.intra_op_num_threads = self.inter_op_num_threads = 0
        self.graph_optimization_level = GraphOptimizationLevel.ORT_ENABLE_ALL
        self.execution_mode = ExecutionMode.ORT_SEQUENTIAL
        self.enable_cpu_mem_arena = self.enable_mem_pattern = self.enable_mem_reuse = True
        self.enable_profiling = False
        self.log_severity_level = -1
        self.log_verbosity_level = 0
        self.dims: dict[str, int] = {}
        self._entries: dict[str, str] = {}

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self.dims[name] = size

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        if key not in self._entries:
            raise InputError(f"the session options have no entry {key!r}")
        return self._entries[key]


class RunOptions:
    """Has no effect."""

    log_severity_level = -1
    log_verbosity_level = 0

    def add_run_config_entry(self, key: str, value: str) -> None:
        pass


@dataclass(frozen=True)
class NodeArg:
    """An open size is its name in the model's file, or None if it has none there."""

    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str = ""
    graph_name: str = ""
    domain: str = ""
    description: str = ""
    graph_description: str = ""
    version: int = 0
    custom_metadata_map: dict[str, str] = field(default_factory=dict)


class InferenceSession:
    """Also opens a `.stepwell` file. `model` is the `stepwell.Model`."""

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: SessionOptions | None = None,
        providers: Sequence[str | tuple[str, Mapping[str, Any]]] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        *,
        fallback: str | None = None,
        deny: Sequence[str] = (),
        **ignored: Any,
    ) -> None:
        self._options = options = sess_options or SessionOptions()
        gpu = _chosen_gpu(providers or (), provider_options or ())
        threads = options.intra_op_num_threads or None
        if isinstance(path_or_bytes, str | os.PathLike) and is_artifact(path_or_bytes):
            loaded = load(path_or_bytes, threads, gpu)
            self._on_gpu = bool(loaded.artifact.program.chip)
            self.model: Model = loaded
        else:
            target = "cpu" if gpu is None else "cuda"
            self._on_gpu = gpu is not None
            extra: dict[str, Any] = {"fallback": fallback, "deny": deny, "device": gpu}
            self.model = compile(path_or_bytes, target, options.dims, threads=threads, **extra)
        self._output_names = [info.name for info in self.model.outputs]

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        for name in output_names or ():
            if name not in self._output_names:
                known = ", ".join(self._output_names)
                raise InputError(f"there is no output {name!r}; give a list from {known}")
        results = self.model.run(input_feed)
        return [results[name] for name in output_names or self._output_names]

    def get_inputs(self) -> list[NodeArg]:
        return list(map(self._describe, self.model.inputs))

    def get_outputs(self) -> list[NodeArg]:
        return list(map(self._describe, self.model.outputs))

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata(**deepcopy(self.model.declaration.metadata))

    def get_providers(self) -> list[str]:
        return [CUDA, CPU] if self._on_gpu else [CPU]

    def get_session_options(self) -> SessionOptions:
        return self._options

    def _describe(self, info: ValueInfo) -> NodeArg:
        element = _TYPE_NAMES.get(info.dtype.name, info.dtype.name.replace("_", ""))
        type = f"tensor({element})"
        if info.kind == "sequence":
            type = f"seq({type})"
        if info.optional:
            type = f"optional({type})"
        return NodeArg(info.name, type, self._shape(info))

    def _shape(self, info: ValueInfo) -> list[int | str | None]:
        declared = self.model.declaration.size_names
        if has_open_rank(info):
            return list(declared.get(info.name, ()))
        if info.kind != "tensor":
            return []
        names = declared.get(info.name, info.shape)
        if len(names) != len(info.shape):
            names = [None] * len(info.shape)
        pairs = zip(info.shape, names, strict=True)
        return [size if isinstance(size, int) else name for size, name in pairs]


def _chosen_gpu(
    providers: Sequence[str | tuple[str, Mapping[str, Any]]], options: Sequence[Mapping[str, Any]]
) -> int | None:
    """The first provider that this machine has decides, as in onnxruntime."""
    if isinstance(providers, str):
        raise InputError(f"providers takes a list, such as [{providers!r}]")
    for position, item in enumerate(providers):
        if isinstance(item, str):
            name = item
            settings = options[position] if position < len(options) else {}
        else:
            name, settings = item
        if name == CPU:
            break
        if name == CUDA and _starts_cuda():
            return int(settings.get("device_id", 0))
        warnings.warn(f"the provider {name!r} is not available, and is skipped", stacklevel=3)
    return None


def _starts_cuda() -> bool:
    try:
        device(None)
    except Error:
        return False
    return True


def get_available_providers() -> list[str]:
    """It does not initialise CUDA, so workers may still be forked."""
    return [CUDA, CPU] if 0 in usable_gpus() else [CPU]


def get_all_providers() -> list[str]:
    return [CUDA, CPU]


def get_device() -> str:
    return "GPU" if CUDA in get_available_providers() else "CPU"


def set_default_logger_severity(level: int) -> None:
    """Stepwell logs nothing."""


def disable_telemetry_events() -> None:
    """Stepwell sends nothing."""
