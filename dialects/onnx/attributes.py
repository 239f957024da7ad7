"""ONNX attribute values as xDSL attributes, and their short syntax."""

from __future__ import annotations

from typing import Any

from xdsl.dialects.builtin import ArrayAttr, FloatAttr, IntAttr, IntegerAttr, StringAttr, f32, i64
from xdsl.ir import Attribute, Data, ParametrizedAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from ... import dtypes
from ..sym.constants import ElementsAttr, format_constant, format_float, parse_constant
from ..sym.types import TensorType
from ..syntax import format_list, quote


@irdl_attr_definition
class TensorAttr(ParametrizedAttribute):
    """A tensor as a node's attribute, which the node shows as `tensor f32 [1.0] : type`."""

    name = "onnx.tensor"
    value: ElementsAttr | StringAttr
    type: TensorType


@irdl_attr_definition
class ListAttr(Data[tuple[Any, ...]]):
    """A node's list of numbers or strings. It is one attribute, since a forest's has millions."""

    name = "onnx.list"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> tuple[Any, ...]:
        with parser.in_angle_brackets():
            return tuple(parse_attribute_value(parser))

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{format_value(list(self.data))}>")


def to_attribute(value: Any) -> Attribute:
    if isinstance(value, Attribute):
        return value
    if isinstance(value, list | tuple):
        return ListAttr(tuple(value))
    if isinstance(value, float):
        return FloatAttr(value, f32)
    if isinstance(value, str):
        return StringAttr(value)
    return IntegerAttr(int(value), i64)


def from_attribute(attribute: Attribute) -> Any:
    """Numbers, strings and lists as Python values; tensors and types as they are."""
    if isinstance(attribute, ListAttr):
        return list(attribute.data)
    if isinstance(attribute, ArrayAttr):
        return [from_attribute(item) for item in attribute.data]
    if isinstance(attribute, FloatAttr | IntegerAttr):
        return attribute.value.data
    return attribute.data if isinstance(attribute, IntAttr | StringAttr) else attribute


def format_value(value: Any) -> str:
    if isinstance(value, list):
        return format_list(map(format_value, value))
    if isinstance(value, TensorAttr):
        return f"tensor {format_constant(value.value)} : {value.type}"
    if isinstance(value, float):
        return format_float(value, dtypes.f32)
    return quote(value) if isinstance(value, str) else str(value)


def parse_attribute_value(parser: AttrParser) -> Any:
    if (text := parser.parse_optional_str_literal()) is not None:
        return text
    if parser.parse_optional_keyword("tensor"):
        value = parse_constant(parser)
        parser.parse_punctuation(":")
        return TensorAttr.new([value, parser.parse_type()])
    items = parser.parse_optional_comma_separated_list(
        parser.Delimiter.SQUARE, lambda: parse_attribute_value(parser)
    )
    if items is not None:
        return items
    sign = -1 if parser.parse_optional_punctuation("-") else 1
    if word := parser.parse_optional_keyword_in(("inf", "nan")):
        return sign * float(word)
    number = parser.parse_optional_number()
    if isinstance(number, float):
        return sign * FloatAttr(number, f32).value.data
    return parser.parse_type() if number is None else sign * number
