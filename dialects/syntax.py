"""Pieces of custom syntax that our dialects share."""

from collections.abc import Callable, Iterable, Sequence
from typing import Self, TypeVar

from xdsl.ir import Attribute, Region, SSAValue
from xdsl.irdl import IRDLOperation
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer

from .. import dtypes
from ..dtypes import DType

T = TypeVar("T")


class OpWithSyntax(IRDLOperation):
    """An op with a syntax of its own, after which come any attributes that a pass has set.

        %x = lin.read %t[i0] : f32 attributes {acme.bank = 2 : i64}

    A subclass defines `print_syntax` and `parse_syntax`, which need not know of those.
    """

    def print_syntax(self, printer: Printer) -> None:
        raise NotImplementedError

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        raise NotImplementedError

    @property
    def discardable_attributes(self) -> dict[str, Attribute]:
        """Those that are no part of what the op means. All of them, unless it is an ONNX node."""
        return self.attributes

    def print(self, printer: Printer) -> None:
        self.print_syntax(printer)
        printer.print_op_attributes(self.discardable_attributes, print_keyword=True)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        op = cls.parse_syntax(parser)
        if dictionary := parser.parse_optional_attr_dict_with_keyword():
            op.attributes.update(dictionary.data)
        return op


def parse_list(parser: AttrParser, parse_item: Callable[[], T]) -> tuple[T, ...]:
    """`[item, item]`"""
    return tuple(parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parse_item))


def format_list(items: Iterable[object]) -> str:
    return f"[{', '.join(map(str, items))}]"


def parse_dtype(parser: AttrParser) -> DType:
    name = parser.parse_optional_keyword_in(dtypes.BY_NAME)
    if name is None:
        parser.raise_error(f"expected an element type: {', '.join(dtypes.BY_NAME)}")
    return dtypes.BY_NAME[name]


def parse_optional_value(parser: Parser) -> SSAValue | None:
    """`%name`, which must be defined above, so that its type need not be repeated."""
    operand = parser.parse_optional_unresolved_operand()
    if operand is None:
        return None
    values = parser.ssa_values.get(operand.operand_name, ())
    if operand.index >= len(values):
        parser.raise_error(f"%{operand.operand_name} is not defined above this use", operand.span)
    return values[operand.index]


def parse_value(parser: Parser) -> SSAValue:
    return parser.expect(lambda: parse_optional_value(parser), "expected a value")


def parse_values(parser: Parser) -> list[SSAValue]:
    """`(%a, %b)`"""
    return parser.parse_comma_separated_list(parser.Delimiter.PAREN, lambda: parse_value(parser))


def print_values(printer: Printer, values: Sequence[SSAValue]) -> None:
    with printer.in_parens():
        printer.print_list(values, printer.print_ssa_value)


def print_parts(printer: Printer, *parts: object) -> None:
    """Print values by name, regions in braces, and everything else as its text."""
    for part in parts:
        if isinstance(part, SSAValue):
            printer.print_ssa_value(part)
        elif isinstance(part, Region):
            printer.print_region(part, print_entry_block_args=False, print_empty_block=False)
        else:
            printer.print_string(str(part))


def print_carried(
    printer: Printer, arguments: Sequence[SSAValue], values: Sequence[SSAValue]
) -> None:
    """`(%argument = %value, ...)`, the first values of a block's arguments."""

    def print_pair(pair: tuple[SSAValue, SSAValue]) -> None:
        print_parts(printer, pair[0], " = ", pair[1])

    with printer.in_parens():
        printer.print_list(zip(arguments, values, strict=True), print_pair)


def parse_carried(parser: Parser) -> list[tuple[Parser.UnresolvedArgument, SSAValue]]:
    def parse_pair() -> tuple[Parser.UnresolvedArgument, SSAValue]:
        argument = parser.parse_argument(expect_type=False)
        parser.parse_punctuation("=")
        return argument, parse_value(parser)

    return parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_pair)


def parse_result_type(parser: Parser) -> Attribute:
    """`: type`"""
    parser.parse_punctuation(":")
    return parser.parse_type()


def parse_body(parser: Parser, arguments: Sequence[Parser.Argument] = ()) -> Region:
    """A region of exactly one block."""
    region = parser.parse_region(arguments)
    if len(region.blocks) != 1:
        parser.raise_error("expected a region of one block")
    return region


def quote(text: str) -> str:
    """A string literal. Users' names may hold any character."""
    return f'"{"".join(map(_escape, text))}"'


def _escape(char: str) -> str:
    if char.isprintable() and char not in '"\\':
        return char
    return "".join(f"\\{byte:02X}" for byte in char.encode(errors="replace"))
