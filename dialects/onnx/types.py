"""Sequences, optionals and tensors of open rank. They exist only at the onnx level.

!onnx.sequence<[?, 3], f32>                 items of rank 2, whose first sizes may differ
!onnx.sequence<*, f32>                      items of any rank
!onnx.optional<!sym.tensor<[n], f32>>
!onnx.unranked<f32>                         a tensor whose rank is only known at run time
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Self, TypeAlias

from xdsl.ir import Attribute, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser

from ...dtypes import DType
from ..sym.size import Size
from ..sym.types import HoldsSizes, TensorType, TextData
from ..syntax import format_list, parse_dtype, parse_list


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
            return SequenceInfo(shape, parse_dtype(parser))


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


OptionalElement: TypeAlias = TensorType | SequenceType | UnrankedType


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
        return self.data.shape if isinstance(self.data, TensorType) else ()

    def map_sizes(self, change: Callable[[Size], Size]) -> Self:
        if not isinstance(self.data, TensorType):
            return self
        return type(self)(self.data.map_sizes(change))


def without_optional(type: Attribute) -> Attribute:
    return type.element if isinstance(type, OptionalType) else type
