"""The ONNX backend interface, for `onnx.backend.test.BackendTest(stepwell.backend)`."""

from .interop.backend import Backend, BackendRep

__all__ = [
    "Backend",
    "BackendRep",
    "is_compatible",
    "prepare",
    "run_model",
    "run_node",
    "supports_device",
]

is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
