"""The functions that concern the whole process."""

from __future__ import annotations

from importlib.metadata import version
from typing import Any

from ...runtime.layout import MAX_THREADS
from .devices import get_available_providers
from .options import SessionOptions

# The release of onnxruntime whose interface this is.
API_VERSION = "1.32.0"

_global_threads = 0


def set_global_thread_pool_sizes(
    intra_op_num_threads: int = 0, inter_op_num_threads: int = 0
) -> None:
    global _global_threads
    _global_threads = intra_op_num_threads


def threads_for(options: SessionOptions) -> int | None:
    count = options.intra_op_num_threads if options.use_per_session_threads else _global_threads
    return min(count, MAX_THREADS) if count > 0 else None


def get_version_string() -> str:
    return API_VERSION


def get_build_info() -> str:
    return f"Stepwell {version('stepwell')}, with the interface of onnxruntime {API_VERSION}"


def print_debug_info() -> None:
    print(get_build_info())
    print("providers:", ", ".join(get_available_providers()))


def has_collective_ops() -> bool:
    return False


def preload_dlls(*_: Any, **__: Any) -> None:
    """Stepwell needs no library of CUDA but the driver."""


def set_default_logger_severity(level: int) -> None:
    """Stepwell logs through Python's logger "stepwell"."""


def set_default_logger_verbosity(level: int) -> None:
    """Stepwell logs through Python's logger "stepwell"."""


def disable_telemetry_events() -> None:
    """Stepwell sends nothing."""


def enable_telemetry_events() -> None:
    """Stepwell sends nothing."""
