"""Stepwell compiles ONNX models to machine code.

model = stepwell.compile("model.onnx")
outputs = model.run({"images": x})
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

# Before any thread can begin another import. Pytest also runs this file outside any package.
if __package__:
    import_module(".forks", __package__)

if TYPE_CHECKING:
    from . import backend
    from .api.compile import compile
    from .builder.registry import op
    from .driver.plugins import load_plugin
    from .errors import Error
    from .interop.ort.names import (
        ExecutionMode,
        ExecutionOrder,
        GraphOptimizationLevel,
        InferenceSession,
        IOBinding,
        ModelMetadata,
        NodeArg,
        OrtAllocatorType,
        OrtDevice,
        OrtMemoryInfo,
        OrtMemType,
        OrtValue,
        RunOptions,
        SessionOptions,
        copy_tensors,
        disable_telemetry_events,
        enable_telemetry_events,
        get_all_providers,
        get_available_providers,
        get_build_info,
        get_device,
        get_version_string,
        has_collective_ops,
        preload_dlls,
        print_debug_info,
        set_default_logger_severity,
        set_default_logger_verbosity,
        set_global_thread_pool_sizes,
        set_seed,
    )
    from .interop.ort.replace import replace_onnxruntime
    from .quantizer.api import Quantization, quantize
    from .runtime.cuda.arrays import DeviceArray
    from .runtime.model import Model, load
    from .runtime.signature import ValueInfo
    from .runtime.streams import Stream

__version__ = "0.1.0"
__all__ = [
    "DeviceArray",
    "Error",
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "Model",
    "ModelMetadata",
    "NodeArg",
    "OrtAllocatorType",
    "OrtDevice",
    "OrtMemType",
    "OrtMemoryInfo",
    "OrtValue",
    "Quantization",
    "RunOptions",
    "SessionOptions",
    "Stream",
    "ValueInfo",
    "backend",
    "compile",
    "copy_tensors",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "get_version_string",
    "has_collective_ops",
    "load",
    "load_plugin",
    "op",
    "preload_dlls",
    "print_debug_info",
    "quantize",
    "replace_onnxruntime",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_global_thread_pool_sizes",
    "set_seed",
]

# Names load on first use, so that running an artifact does not import the compiler.
# Those of `__all__` that are not listed here are onnxruntime's.
_MODULES = {
    "DeviceArray": ".runtime.cuda.arrays",
    "Error": ".errors",
    "Model": ".runtime.model",
    "Stream": ".runtime.streams",
    "ValueInfo": ".runtime.signature",
    "compile": ".api.compile",
    "load_plugin": ".driver.plugins",
    "load": ".runtime.model",
    "op": ".builder.registry",
    "quantize": ".quantizer.api",
    "Quantization": ".quantizer.api",
    "replace_onnxruntime": ".interop.ort.replace",
}


def __getattr__(name: str) -> Any:
    if name == "backend":
        return import_module(".backend", __name__)
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES.get(name, ".interop.ort.names"), __name__), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
