"""The parts of onnxruntime's package that libraries import, for where it is not installed.

Its tools for quantizing and optimising can be imported, and say so when they are called.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from enum import Enum
from importlib import import_module
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from importlib.metadata import Distribution, DistributionFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from ...dtypes import numpy_dtype
from ...errors import Error
from .environment import API_VERSION

_TOOLS = ("onnxruntime.quantization", "onnxruntime.transformers")
_NUMPY_NAMES = {"float": "float32", "double": "float64"}


class TypeHelper:
    """Converts the names of types that a session gives, such as "tensor(float)"."""

    @staticmethod
    def ort_type_to_numpy_type(ort_type: str) -> Any:
        return numpy_dtype(_element(ort_type)).type

    @staticmethod
    def ort_type_to_torch_type(ort_type: str) -> Any:
        return getattr(import_module("torch"), _element(ort_type))


def _element(ort_type: str) -> str:
    name = ort_type.removeprefix("tensor(").removesuffix(")")
    return _NUMPY_NAMES.get(name, name)


def _enum(name: str, members: str) -> Any:
    return Enum(name, members, start=0)


# What libraries use while they are imported, or while they only run a model.
_WORKING = {
    "TypeHelper": TypeHelper,
    "CalibrationMethod": _enum("CalibrationMethod", "MinMax Entropy Percentile Distribution"),
    "QuantFormat": _enum("QuantFormat", "QOperator QDQ"),
    "QuantizationMode": _enum("QuantizationMode", "IntegerOps QLinearOps"),
    "QuantType": _enum("QuantType", "QInt8 QUInt8 QFLOAT8E4M3FN QInt16 QUInt16 QInt4 QUInt4"),
    **{f"{kind}Registry": {} for kind in ("IntegerOps", "QDQ", "QLinearOps")},
}


class _Tool(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in _WORKING:
            return _WORKING[name]

        def refuse(*_: Any, **__: Any) -> None:
            raise Error(
                f"{self.__name__}.{name} needs onnxruntime; `pip install onnxruntime` adds it"
            )

        return vars(self).setdefault(name, type(name, (), {"__init__": refuse}))


class _Distribution(Distribution):
    def read_text(self, filename: str) -> str | None:
        return f"Name: onnxruntime\nVersion: {API_VERSION}\n" if filename == "METADATA" else None

    def locate_file(self, path: Any) -> Any:
        return Path(path)


class AbsentPackage(DistributionFinder, Loader):
    """For `sys.meta_path`. It also answers the libraries that ask which version is installed."""

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        is_tool = ".".join(fullname.split(".")[:2]) in _TOOLS
        return ModuleSpec(fullname, self, is_package=True) if is_tool else None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _Tool(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        pass

    def find_distributions(self, context: Any = None) -> Iterator[Distribution]:
        if context is not None and context.name == "onnxruntime":
            yield _Distribution()
