"""Other engines behind one signature, to compare with or to fall back on. None is needed."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Mapping
from importlib import import_module
from types import ModuleType
from typing import Any

from ..errors import Error
from ..files import StrPath
from ..forks import new_lock

Runner = Callable[[Mapping[str, Any]], list[Any]]

_displaced: dict[str, ModuleType] = {}
_import_lock = new_lock()


def import_peer(name: str) -> Any:
    """Import an engine, with its usage statistics turned off."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    if name == "openvino":
        modules: dict[str, Any] = sys.modules
        modules.setdefault("openvino_telemetry", None)  # so that it takes its own silent stub
    try:
        return _real_onnxruntime() if name == "onnxruntime" else import_module(name)
    except ImportError:
        raise Error(f"{name} is not installed; `pip install {name}` adds it") from None


def _real_onnxruntime() -> Any:
    """The package itself, also if Stepwell stands in its place."""
    with _import_lock:
        present = sys.modules.get("onnxruntime")
        if present is None or not hasattr(present, "replace_onnxruntime"):
            return import_module("onnxruntime")
        if real := _displaced.get("onnxruntime"):
            return real
        del sys.modules["onnxruntime"]
        try:
            return _displaced.setdefault("onnxruntime", import_module("onnxruntime"))
        finally:
            sys.modules["onnxruntime"] = present


def displace_onnxruntime(stand_in: ModuleType) -> None:
    with _import_lock:
        if (present := sys.modules.get("onnxruntime")) and not hasattr(
            present, "replace_onnxruntime"
        ):
            _displaced["onnxruntime"] = present
        sys.modules["onnxruntime"] = stand_in


def onnxruntime_runner(
    model: StrPath | bytes,
    threads: int,
    on_gpu: bool = False,
    optimize: bool = True,
    spin: bool = True,
) -> Runner:
    ort = import_peer("onnxruntime")
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    if not spin:  # its idle threads would take the cores from ours
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if not optimize:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    provider = "CUDAExecutionProvider" if on_gpu else "CPUExecutionProvider"
    if provider not in ort.get_available_providers():
        raise Error("this onnxruntime has no CUDA provider; install onnxruntime-gpu")
    session = ort.InferenceSession(model, options, providers=[provider])
    return lambda feeds: session.run(None, dict(feeds))


def openvino_runner(model: StrPath | bytes, threads: int, on_gpu: bool = False) -> Runner:
    if on_gpu:
        raise Error("openvino does not run on NVIDIA GPUs")
    config = {
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
    }
    compiled = import_peer("openvino").Core().compile_model(str(model), "CPU", config)
    request = compiled.create_infer_request()
    names = {name for port in compiled.inputs for name in port.get_names()}

    def run(feeds: Mapping[str, Any]) -> list[Any]:
        used = {name: value for name, value in feeds.items() if name in names}
        results = request.infer(used, share_inputs=True)
        return [results[port] for port in compiled.outputs]

    return run


PEERS = {"onnxruntime": onnxruntime_runner, "openvino": openvino_runner}


def first_line(error: BaseException) -> str:
    """The start of a peer's exception, which may have pages of text, on one line."""
    return " ".join(str(error).split())[:300] or type(error).__name__
