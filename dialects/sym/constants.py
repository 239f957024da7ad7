"""The value of a constant tensor: a few elements in the text, or a name in the weight store."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol, Self, TypeAlias, cast

import numpy as np
from xdsl.dialects.builtin import ArrayAttr, IntegerAttr, ModuleOp, StringAttr, i64
from xdsl.ir import Attribute, Data
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from ...dtypes import DType, f64
from ..syntax import format_list, parse_dtype, parse_list, quote
from .size import Expr, Size
from .size_syntax import parse_size
from .types import HoldsSizes

# Larger tensors stay out of the text, and no pass looks at their values.
MAX_INLINE_ELEMENTS = 64

Element: TypeAlias = "Size | float"


def format_float(value: float, dtype: DType = f64) -> str:
    """The shortest literal that reads back as the same value."""
    if not math.isfinite(value):
        return repr(value)
    mantissa, marker, exponent = str(dtype.compute.numpy.type(value)).partition("e")
    if "." not in mantissa:
        mantissa += ".0"
    return mantissa + marker + exponent


def parse_float(parser: AttrParser, dtype: DType = f64) -> float:
    sign = -1.0 if parser.parse_optional_punctuation("-") else 1.0
    value = float(parser.parse_optional_keyword_in(("inf", "nan")) or parser.parse_number())
    with np.errstate(over="ignore"):
        return sign * float(dtype.compute.numpy.type(value))


@dataclass(frozen=True, eq=False)
class Elements:
    """Row-major elements. Those of an integer type may be size expressions."""

    values: tuple[Element, ...]
    dtype: DType

    def __str__(self) -> str:
        return format_list(
            format_float(value, self.dtype) if isinstance(value, float) else value
            for value in self.values
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Elements) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    @cached_property
    def _key(self) -> Hashable:
        """Floats are compared by their bits, which tell -0.0 from 0.0."""
        return self.dtype, np.array(self.values).tobytes() if self.dtype.is_float else self.values

    @cached_property
    def expressions(self) -> list[Expr]:
        return [value for value in self.values if isinstance(value, Expr)]

    @classmethod
    def of(cls, array: np.ndarray, dtype: DType) -> Elements:
        numbers = array.astype(dtype.compute.numpy)
        if dtype.kind == "bool":
            numbers = numbers.astype(np.uint8)
        return cls(tuple(numbers.ravel().tolist()), dtype)

    @classmethod
    def parse(cls, parser: AttrParser, dtype: DType) -> Elements:
        def element() -> Element:
            return parse_float(parser, dtype) if dtype.is_float else parse_size(parser)

        return cls(parse_list(parser, element), dtype)

    def to_array(self) -> np.ndarray:
        return np.array(self.values, self.dtype.compute.numpy).astype(self.dtype.numpy)


@irdl_attr_definition
class ElementsAttr(HoldsSizes, Data[Elements]):
    """A constant's elements in row-major order. Those of an integer type may be sizes."""

    name = "sym.elements"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Elements:
        with parser.in_angle_brackets():
            return Elements.parse(parser, parse_dtype(parser))

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data.dtype} {self.data}>")

    def sizes(self) -> Iterable[Size]:
        return self.data.expressions

    def map_sizes(self, change: Callable[[Size], Size]) -> Self:
        values = (v if isinstance(v, float) else change(v) for v in self.data.values)
        return type(self)(Elements(tuple(values), self.data.dtype))


# Inline elements, a name in the weight store, or the number of a result of `@init`. In a
# `ctrl.repeat`, also a list with one of those for each layer.
ConstantValue: TypeAlias = ElementsAttr | StringAttr | IntegerAttr | ArrayAttr[Any]


def of_each_layer(value: Attribute) -> Sequence[Attribute]:
    """Empty for a constant that has one value."""
    return cast(ArrayAttr[Attribute], value).data if isinstance(value, ArrayAttr) else ()


def format_constant(value: Attribute) -> str:
    """`f32 [1.0, 2.0]`, `stored "conv.weight"`, `computed 3`, or a list of those."""
    if isinstance(value, ElementsAttr):
        return f"{value.data.dtype} {value.data}"
    if isinstance(value, StringAttr):
        return f"stored {quote(value.data)}"
    if isinstance(value, IntegerAttr):
        return f"computed {value.value.data}"
    return format_list(map(format_constant, of_each_layer(value)))


def parse_constant(parser: AttrParser) -> ConstantValue:
    if parser.parse_optional_keyword("stored"):
        return StringAttr(parser.parse_str_literal())
    if parser.parse_optional_keyword("computed"):
        return IntegerAttr(parser.parse_integer(allow_negative=False), i64)
    return ElementsAttr(Elements.parse(parser, parse_dtype(parser)))


class WeightStore(Protocol):
    """An immutable collection of named tensors."""

    def locate(self) -> StoreLocation:
        """Where the store is on disk. One that is only in memory is written out first."""
        ...


@dataclass(frozen=True)
class StoreLocation:
    """An ONNX file, and the SHA-256 that it and its external data must still have."""

    path: str
    digest: str

    def locate(self) -> StoreLocation:
        return self


@irdl_attr_definition
class StoreAttr(Data[WeightStore]):
    """The module attribute `stepwell.weights`: the ONNX file with its weights, and its SHA-256."""

    name = "sym.store"
    KEY = "stepwell.weights"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> WeightStore:
        with parser.in_angle_brackets():
            path = parser.parse_str_literal()
            parser.parse_punctuation(",")
            return StoreLocation(path, parser.parse_str_literal())

    def print_parameter(self, printer: Printer) -> None:
        location = self.data.locate()
        printer.print_string(f"<{quote(location.path)}, {quote(location.digest)}>")


def store_of(module: ModuleOp) -> WeightStore | None:
    attribute = module.attributes.get(StoreAttr.KEY)
    return attribute.data if isinstance(attribute, StoreAttr) else None
