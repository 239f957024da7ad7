"""Ops that every tensor level shares: constants, sizes as values, and checks on sizes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from string import Formatter
from typing import Self

from xdsl.dialects.builtin import ArrayAttr, IntegerAttr, StringAttr, i64
from xdsl.ir import Attribute, Dialect, Operation
from xdsl.irdl import irdl_op_definition, prop_def, result_def, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from ..syntax import OpWithSyntax, format_list, parse_result_type, print_parts, quote
from ..traits import IsCheck
from .constants import (
    ConstantValue,
    Elements,
    ElementsAttr,
    StoreAttr,
    format_constant,
    of_each_layer,
    parse_constant,
)
from .size import Expr, Shape, Size
from .size_syntax import parse_size, parse_sizes
from .types import HoldsSizes, ShapedType, SizesAttr, TensorType

MAX_MESSAGE_VALUES = 8


class BindsSymbols:
    """An op that is the one binder of some symbols."""

    def symbols_inside(self) -> Sequence[str]:
        """The symbols that its regions may mention."""
        return ()

    def symbols_after(self) -> Sequence[str]:
        """The symbols that its results, and the ops after it, may mention."""
        return ()


def mentioned_sizes(op: Operation) -> Iterable[Size]:
    """The sizes in an op's own attributes and result types."""
    for attribute in (*op.properties.values(), *op.result_types):
        if isinstance(attribute, HoldsSizes):
            yield from attribute.sizes()


def mentioned_symbols(op: Operation) -> set[str]:
    return {name for size in mentioned_sizes(op) if isinstance(size, Expr) for name in size.symbols}


@irdl_op_definition
class ConstantOp(OpWithSyntax):
    """A constant tensor or buffer.

        %shape = sym.constant i64 [batch, 12, 32] : !sym.tensor<[3], i64>

    Its elements are in the text, where they may be sizes. Or they are `stored "name"` in the weight
    store, or `computed 3`, which is that result of `@init`. In a `ctrl.repeat`, there may be a list
    with one of these for each layer.
    """

    name = "sym.constant"
    value = prop_def(ElementsAttr | StringAttr | IntegerAttr | ArrayAttr)
    result = result_def()
    traits = traits_def(Pure())

    @classmethod
    def of(cls, value: ConstantValue, type: Attribute) -> Self:
        return cls.create(properties={"value": value}, result_types=[type])

    def print_syntax(self, printer: Printer) -> None:
        print_parts(printer, " ", format_constant(self.value), " : ", self.result.type)

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        square = parser.Delimiter.SQUARE
        items = parser.parse_optional_comma_separated_list(square, lambda: parse_constant(parser))
        value = parse_constant(parser) if items is None else ArrayAttr(items)
        return cls.of(value, parse_result_type(parser))

    def verify_(self) -> None:
        type = self.result.type
        if not isinstance(type, ShapedType) or not isinstance(type.count, int):
            raise VerifyException(f"a constant needs a fixed shape, not {type}")
        for value in of_each_layer(self.value) or [self.value]:
            if isinstance(value, ElementsAttr):
                _verify_elements(value.data, type)


def _verify_elements(elements: Elements, type: ShapedType) -> None:
    if (len(elements.values), elements.dtype) != (type.count, type.dtype):
        raise VerifyException(
            f"{len(elements.values)} elements of {elements.dtype} do not fit {type}"
        )
    least, greatest = type.dtype.limits
    for value in elements.values:
        if isinstance(value, int) and not least <= value <= greatest:
            raise VerifyException(f"{value} is not a value of {type.dtype}")


@irdl_op_definition
class SizeOp(OpWithSyntax):
    """The value of a size expression."""

    name = "sym.size"
    value = prop_def(SizesAttr)
    result = result_def(i64)
    traits = traits_def(Pure())

    @property
    def size(self) -> Size:
        return self.value.data[0]

    def print_syntax(self, printer: Printer) -> None:
        print_parts(printer, " ", self.size)

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        value = SizesAttr((parse_size(parser),))
        return cls.create(properties={"value": value}, result_types=[i64])


@irdl_op_definition
class CheckOp(OpWithSyntax):
    """Stops the run unless two sizes are equal (`==`) or in order (`<=`).

    The values fill the `{}` of the message.

    sym.check seq <= 512 else "node 'embed': {} tokens are too many" [seq]
    """

    name = "sym.check"
    relation = prop_def(StringAttr)
    sides = prop_def(SizesAttr)
    message = prop_def(StringAttr)
    values = prop_def(SizesAttr)
    traits = traits_def(IsCheck())

    @classmethod
    def of(cls, left: Size, relation: str, right: Size, message: str, values: Shape) -> Self:
        properties = {
            "relation": StringAttr(relation),
            "sides": SizesAttr((left, right)),
            "message": StringAttr(message),
            "values": SizesAttr(values),
        }
        return cls.create(properties=properties)

    def print_syntax(self, printer: Printer) -> None:
        left, right = self.sides.data
        print_parts(
            printer, f" {left} {self.relation.data} {right} else ", quote(self.message.data)
        )
        if self.values.data:
            print_parts(printer, " ", format_list(self.values.data))

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        left = parse_size(parser)
        relation = _parse_relation(parser)
        right = parse_size(parser)
        parser.parse_keyword("else")
        message = parser.parse_str_literal()
        values = parse_sizes(parser) if count_fields(message) else ()
        return cls.of(left, relation, right, message, values)

    def verify_(self) -> None:
        verify_message(self.message.data, len(self.values.data))


def _parse_relation(parser: Parser) -> str:
    """`<=` or `==`, each of which is two tokens."""
    first = parser.parse_optional_punctuation("<") or parser.parse_punctuation("=")
    return first + parser.parse_punctuation("=")


def count_fields(message: str) -> int:
    """How many `{}` a message has, or -1 if its braces are neither `{}` nor doubled."""
    try:
        fields = [part[1:] for part in Formatter().parse(message) if part[1] is not None]
    except ValueError:
        return -1
    return len(fields) if all(field == ("", "", None) for field in fields) else -1


def verify_message(message: str, values: int) -> None:
    if count_fields(message) != values or values > MAX_MESSAGE_VALUES:
        raise VerifyException(
            f"a message needs one {{}} for each of its values, {MAX_MESSAGE_VALUES} at most"
        )


def escape_message(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


Sym = Dialect(
    "sym", [ConstantOp, SizeOp, CheckOp], [TensorType, SizesAttr, ElementsAttr, StoreAttr]
)
