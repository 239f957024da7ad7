"""`replace_onnxruntime()`: from then on, `import onnxruntime` gives Stepwell."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from ...api.peers import displace_onnxruntime, import_peer
from ...errors import Error
from . import names, session
from .absent import AbsentPackage
from .environment import API_VERSION
from .errors import EXCEPTIONS, EXCEPTIONS_MODULE

_CLASSES_MODULE = "onnxruntime.capi.onnxruntime_inference_collection"


class InferenceSession(session.InferenceSession):
    """The class that libraries get where onnxruntime is installed."""

    _default_fallback = "onnxruntime"


def replace_onnxruntime() -> None:
    """Make the libraries that import onnxruntime from now on run compiled.

    If it is installed, its tools stay its own, and it runs whatever cannot be compiled.
    """
    present = sys.modules.get("onnxruntime")
    if present and present.__name__ == "onnxruntime" and hasattr(present, "replace_onnxruntime"):
        return
    ours = {name: getattr(names, name) for name in names.__all__}
    ours["replace_onnxruntime"] = replace_onnxruntime
    try:
        real = import_peer("onnxruntime")
    except Error:
        _install_alone(ours)
    else:
        _install_over(real, ours | {"InferenceSession": InferenceSession})


def _install_over(real: ModuleType, ours: Mapping[str, Any]) -> None:
    """Whatever else the package has is still found, since its folder stays the same."""
    package = _module("onnxruntime", ours, real)
    package.__spec__ = real.__spec__
    vars(package)["get_version_string"] = real.get_version_string
    classes = _module(_CLASSES_MODULE, ours, import_module(_CLASSES_MODULE))
    displace_onnxruntime(package)
    sys.modules[_CLASSES_MODULE] = classes


def _install_alone(ours: Mapping[str, Any]) -> None:
    versions = {"__version__": API_VERSION, "version": API_VERSION, "package_name": "onnxruntime"}
    displace_onnxruntime(_module("onnxruntime", {**ours, **versions, "__path__": []}))
    for name, contents in {
        "onnxruntime.capi": {"__path__": []},
        EXCEPTIONS_MODULE: {**ours, **EXCEPTIONS},
        "onnxruntime.capi._pybind_state": {**ours, **EXCEPTIONS},
        _CLASSES_MODULE: ours,
    }.items():
        parent, _, child = name.rpartition(".")
        sys.modules[name] = _module(name, contents)
        setattr(sys.modules[parent], child, sys.modules[name])
    sys.meta_path.append(AbsentPackage())


def _module(name: str, contents: Mapping[str, Any], behind: ModuleType | None = None) -> ModuleType:
    module = ModuleType(name)
    module.__spec__ = ModuleSpec(name, None, is_package="__path__" in contents)
    vars(module).update(contents)
    if behind is not None:
        vars(module)["__getattr__"] = partial(getattr, behind)
    return module
