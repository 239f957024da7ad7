"""The options of a session and of a run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import Any

from .errors import wrong_call


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


class SessionOptions:
    """Those that only tune how onnxruntime works have no effect."""

    intra_op_num_threads = 0
    use_per_session_threads = True
    enable_profiling = False
    profile_file_prefix = "onnxruntime_profile_"
    optimized_model_filepath = ""

    inter_op_num_threads = 0
    graph_optimization_level = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode = ExecutionMode.ORT_SEQUENTIAL
    execution_order = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena = True
    enable_mem_pattern = True
    enable_mem_reuse = True
    use_deterministic_compute = False
    logid = ""
    log_severity_level = -1
    log_verbosity_level = 0

    def __init__(self) -> None:
        self.sizes_by_name: dict[str, int] = {}
        self.sizes_by_denotation: dict[str, int] = {}
        self.initializers: dict[str, Any] = {}
        self.external_files: dict[str, memoryview] = {}
        self.custom_op_libraries: list[str] = []
        self.providers: list[tuple[str, Mapping[str, Any]]] = []
        self.entries: dict[str, str] = {}
        self.is_load_cancelled = False

    @classmethod
    def like(cls, other: Any) -> SessionOptions:
        """From None, or from onnxruntime's own class, which shows only its plain fields."""
        if isinstance(other, cls):
            return other
        options = cls()
        vars(options).update(
            {name: getattr(other, name) for name in _FIELDS if hasattr(other, name)}
        )
        return options

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self.sizes_by_name[name] = size

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        self.sizes_by_denotation[denotation.lower()] = size

    def add_initializer(self, name: str, value: Any) -> None:
        self.initializers[name] = value

    def add_external_initializers(self, names: Sequence[str], values: Sequence[Any]) -> None:
        self.initializers.update(zip(names, values, strict=True))

    def add_external_initializers_from_files_in_memory(
        self, names: Sequence[str], buffers: Sequence[Any], lengths: Sequence[int]
    ) -> None:
        for name, buffer, length in zip(names, buffers, lengths, strict=True):
            self.external_files[name] = memoryview(buffer).cast("B")[:length]

    def register_custom_ops_library(self, path: str) -> None:
        """Only onnxruntime can run its ops, so a model that has one needs the fallback."""
        self.custom_op_libraries.append(path)

    def add_provider(self, name: str, options: Mapping[str, Any]) -> None:
        self.providers.append((name, options))

    def has_providers(self) -> bool:
        return bool(self.providers)

    def set_load_cancellation_flag(self, is_cancelled: bool) -> None:
        self.is_load_cancelled = is_cancelled

    def add_session_config_entry(self, key: str, value: str) -> None:
        self.entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return _entry(self.entries, key)

    def for_onnxruntime(self, ort: Any) -> Any:
        """The same options in the class of the real module."""
        options = ort.SessionOptions()
        for name in _FIELDS:
            if hasattr(options, name):
                setattr(options, name, type(getattr(options, name))(getattr(self, name)))
        options.use_per_session_threads = True
        for key, value in self.entries.items():
            options.add_session_config_entry(key, value)
        for name, size in self.sizes_by_name.items():
            options.add_free_dimension_override_by_name(name, size)
        for denotation, size in self.sizes_by_denotation.items():
            options.add_free_dimension_override_by_denotation(denotation, size)
        for path in self.custom_op_libraries:
            options.register_custom_ops_library(path)
        return options


_FIELDS = [
    name
    for name, value in vars(SessionOptions).items()
    if not name.startswith("_") and isinstance(value, int | str)
]


class RunOptions:
    """Setting `terminate`, from any thread, ends the runs that have these options."""

    only_execute_path_to_fetches = False
    logid = ""
    log_severity_level = -1
    log_verbosity_level = 0

    def __init__(self) -> None:
        self._terminate = False
        self._entries: dict[str, str] = {}
        self._of_onnxruntime: Any = None

    @property
    def terminate(self) -> bool:
        return self._terminate

    @terminate.setter
    def terminate(self, value: bool) -> None:
        self._terminate = bool(value)
        if self._of_onnxruntime is not None:
            self._of_onnxruntime.terminate = self._terminate

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)

    def for_onnxruntime(self, ort: Any) -> Any:
        """Options of the real module, whose `terminate` follows ours."""
        if self._of_onnxruntime is None:
            self._of_onnxruntime = ort.RunOptions()
            self._of_onnxruntime.terminate = self._terminate
        return self._of_onnxruntime


def _entry(entries: Mapping[str, str], key: str) -> str:
    if key not in entries:
        raise wrong_call(f"the options have no entry {key!r}", "RuntimeError")
    return entries[key]
