"""Sequences, optionals, strings, maps and open ranks. They exist only at the onnx level.

!onnx.sequence<[?, 3], f32>                 items of rank 2, whose first sizes may differ
!onnx.sequence<*, string>                   items of any rank
!onnx.optional<!sym.tensor<[n], f32>>
!onnx.unranked<f32>                         a tensor whose rank is only known at run time
!onnx.strings<[n, 1]>                       a tensor of strings
!onnx.map<string, f32>
!onnx.maps<n, ["cat", "dog"]>               n maps from these keys to f32
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Self, TypeAlias

from xdsl.ir import Attribute, Data, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from ...dtypes import DType, i64, string
from ..sym.size import Shape, Size
from ..sym.size_syntax import parse_size, parse_sizes
from ..sym.types import HoldsSizes, TensorType, TextData
from ..syntax import format_list, parse_dtype, parse_list, quote


def _parse_element(parser: AttrParser) -> DType:
    return string if parser.parse_optional_keyword(string.name) else parse_dtype(parser)


@dataclass(frozen=True)
class SequenceInfo:
    shape: tuple[int | None, ...] | None
    dtype: DType

    def __str__(self) -> str:
        if self.shape is None:
            return f"*, {self.dtype}"
        return f"{format_list('?' if size is None else size for size in self.shape)}, {self.dtype}"


@irdl_attr_definition
class SequenceType(TextData[SequenceInfo], TypeAttribute):
    """Tensors of one element type, with the rank and the sizes that all of them share.

    A `?` is a size that may differ, and `*` in place of the shape allows any rank.
    """

    name = "onnx.sequence"

    @classmethod
    def of(cls, shape: Iterable[Size | None] | None, dtype: DType) -> SequenceType:
        if shape is None:
            return cls(SequenceInfo(None, dtype))
        fixed = tuple(size if isinstance(size, int) else None for size in shape)
        return cls(SequenceInfo(fixed, dtype))

    @property
    def shape(self) -> tuple[int | None, ...] | None:
        return self.data.shape

    @property
    def dtype(self) -> DType:
        return self.data.dtype

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> SequenceInfo:
        def size() -> int | None:
            if parser.parse_optional_punctuation("?"):
                return None
            return parser.parse_integer(allow_negative=False)

        with parser.in_angle_brackets():
            shape = None if parser.parse_optional_punctuation("*") else parse_list(parser, size)
            parser.parse_punctuation(",")
            return SequenceInfo(shape, _parse_element(parser))


@irdl_attr_definition
class UnrankedType(TextData[DType], TypeAttribute):
    """A tensor whose rank is only known at run time."""

    name = "onnx.unranked"

    @property
    def dtype(self) -> DType:
        return self.data

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> DType:
        with parser.in_angle_brackets():
            return parse_dtype(parser)


@irdl_attr_definition
class StringsType(HoldsSizes, Data[tuple["Size", ...]], TypeAttribute):
    """A tensor of strings, by its shape."""

    name = "onnx.strings"
    dtype = string

    @property
    def shape(self) -> Shape:
        return self.data

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Shape:
        with parser.in_angle_brackets():
            return parse_sizes(parser)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{format_list(self.data)}>")

    def sizes(self) -> Iterable[Size]:
        return self.data

    def map_sizes(self, change: Callable[[Size], Size]) -> Self:
        return type(self)(tuple(map(change, self.data)))


def tensor_or_strings(shape: Iterable[Size], dtype: DType) -> TensorType | StringsType:
    return StringsType(tuple(shape)) if dtype is string else TensorType.of(tuple(shape), dtype)


@dataclass(frozen=True)
class MapInfo:
    keys: DType
    values: DType

    def __str__(self) -> str:
        return f"{self.keys}, {self.values}"


@irdl_attr_definition
class MapType(TextData[MapInfo], TypeAttribute):
    """A map from strings or from i64, to numbers or to strings."""

    name = "onnx.map"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> MapInfo:
        with parser.in_angle_brackets():
            position = parser.pos
            keys = _parse_element(parser)
            if keys not in (string, i64):
                parser.raise_error("the keys of a map are string or i64", position)
            parser.parse_punctuation(",")
            return MapInfo(keys, _parse_element(parser))


@dataclass(frozen=True)
class MapsInfo:
    count: Size
    keys: tuple[int | str, ...]

    def __str__(self) -> str:
        keys = (quote(key) if isinstance(key, str) else key for key in self.keys)
        return f"{self.count}, {format_list(keys)}"


@irdl_attr_definition
class MapsType(HoldsSizes, TextData[MapsInfo], TypeAttribute):
    """A number of maps that all have these keys, with values of f32. ZipMap gives it."""

    name = "onnx.maps"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> MapsInfo:
        def key() -> int | str:
            text = parser.parse_optional_str_literal()
            return parser.parse_integer() if text is None else text

        with parser.in_angle_brackets():
            count = parse_size(parser)
            parser.parse_punctuation(",")
            return MapsInfo(count, parse_list(parser, key))

    def sizes(self) -> Iterable[Size]:
        return [self.data.count]

    def map_sizes(self, change: Callable[[Size], Size]) -> Self:
        return type(self)(MapsInfo(change(self.data.count), self.data.keys))


OptionalElement: TypeAlias = TensorType | StringsType | SequenceType | UnrankedType


@irdl_attr_definition
class OptionalType(HoldsSizes, TextData[OptionalElement], TypeAttribute):
    """A tensor or a sequence that may be absent."""

    name = "onnx.optional"

    @property
    def element(self) -> OptionalElement:
        return self.data

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> OptionalElement:
        with parser.in_angle_brackets():
            position = parser.pos
            element = parser.parse_type()
            if not isinstance(element, OptionalElement):
                parser.raise_error("an optional holds a tensor or a sequence", position)
            return element

    def sizes(self) -> Iterable[Size]:
        return self.data.shape if isinstance(self.data, TensorType | StringsType) else ()

    def map_sizes(self, change: Callable[[Size], Size]) -> Self:
        if not isinstance(self.data, TensorType | StringsType):
            return self
        return type(self)(self.data.map_sizes(change))


def without_optional(type: Attribute) -> Attribute:
    return type.element if isinstance(type, OptionalType) else type
