"""Stepwell compiles ONNX models to machine code.

model = stepwell.compile("model.onnx")
outputs = model.run({"images": x})
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import backend
    from .driver.api import compile
    from .errors import Error
    from .ops.registry import op
    from .runtime.cuda.arrays import DeviceArray
    from .runtime.model import Model, load
    from .runtime.signature import ValueInfo

__version__ = "0.1.0"
__all__ = ["DeviceArray", "Error", "Model", "ValueInfo", "backend", "compile", "load", "op"]

# Names load on first use, so that running an artifact does not import the compiler.
_MODULES = {
    "DeviceArray": ".runtime.cuda.arrays",
    "Error": ".errors",
    "Model": ".runtime.model",
    "ValueInfo": ".runtime.signature",
    "compile": ".driver.api",
    "load": ".runtime.model",
    "op": ".ops.registry",
}


def __getattr__(name: str) -> Any:
    if name == "backend":
        return import_module(".backend", __name__)
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name], __name__), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
