"""Errors that an `except` clause for onnxruntime catches, and that are still Stepwell's."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from functools import cache
from typing import Any

from ...errors import Error, InputError, ModelError

EXCEPTIONS_MODULE = "onnxruntime.capi.onnxruntime_pybind11_state"
# Those of that module. They stand in for it where onnxruntime is not installed.
EXCEPTIONS = {
    name: type(name, (Exception,), {"__module__": EXCEPTIONS_MODULE})
    for name in (
        *("Fail", "InvalidArgument", "NoSuchFile", "NoModel", "EngineError", "RuntimeException"),
        *("InvalidProtobuf", "ModelLoaded", "NotImplemented", "InvalidGraph", "EPFail", "NotFound"),
        *("DeviceReset", "ModelLoadCanceled", "ModelRequiresCompilation"),
    )
}
_BUILT_IN = {"RuntimeError": RuntimeError, "ValueError": ValueError, "TypeError": TypeError}
# onnxruntime's choice among these follows which of its parts has found the fault.
_OF_INPUTS = ("InvalidArgument", "ValueError")
_OF_MODELS = ("Fail", "InvalidGraph", "InvalidProtobuf", "NotImplemented", "InvalidArgument")
_OF_RUNS = ("Fail", "InvalidArgument", "RuntimeException")


def as_onnxruntime_raises(error: Error, *names: str) -> Error:
    """The error, which also has the classes of these names and those that fit its kind."""
    if isinstance(error, InputError):
        names += _OF_INPUTS
    elif isinstance(error, ModelError):
        names += _OF_MODELS
    else:
        names += _OF_RUNS
    return _combined(_public(type(error)), names, error.args)


def wrong_call(message: str, *names: str) -> Error:
    return as_onnxruntime_raises(InputError(message), *names)


def _combined(kind: type[Error], names: Sequence[str], arguments: tuple[Any, ...]) -> Error:
    loaded = vars(sys.modules[EXCEPTIONS_MODULE]) if EXCEPTIONS_MODULE in sys.modules else {}
    known = {**EXCEPTIONS, **loaded, **_BUILT_IN}
    names = tuple(dict.fromkeys(names))
    return _class_of(kind, names, *(known[name] for name in names))(*arguments)


def _public(kind: type[Error]) -> type[Error]:
    """Its nearest class that is one of Stepwell's plain kinds."""
    return next(base for base in kind.__mro__ if base.__module__ == Error.__module__)


@cache
def _class_of(kind: type[Error], names: tuple[str, ...], *others: type) -> type[Error]:
    def reduce(error: Error) -> tuple[Any, ...]:
        return _combined, (kind, names, error.args)

    return type(kind.__name__, (kind, *others), {"__reduce__": reduce, "__module__": "stepwell"})
