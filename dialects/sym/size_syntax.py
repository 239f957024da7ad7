"""Parses sizes."""

from xdsl.parser import AttrParser

from ..syntax import parse_list
from .size import Shape, Size, rebuild, symbol


def parse_size(parser: AttrParser) -> Size:
    """`2*n + (h + 1)/2 - min(k, 8) mod 3`, where `/` rounds down."""
    size = _parse_product(parser)
    while True:
        if parser.parse_optional_punctuation("+"):
            size = size + _parse_product(parser)
        elif parser.parse_optional_punctuation("-"):
            size = size - _parse_product(parser)
        else:
            return size


def parse_sizes(parser: AttrParser) -> Shape:
    return parse_list(parser, lambda: parse_size(parser))


def _parse_product(parser: AttrParser) -> Size:
    size = _parse_factor(parser)
    while True:
        if parser.parse_optional_punctuation("*"):
            size = size * _parse_factor(parser)
        elif parser.parse_optional_punctuation("/"):
            size = rebuild("div", (size, _parse_divisor(parser)))
        elif parser.parse_optional_keyword("mod"):
            size = rebuild("mod", (size, _parse_divisor(parser)))
        else:
            return size


def _parse_divisor(parser: AttrParser) -> Size:
    position = parser.pos
    divisor = _parse_factor(parser)
    if isinstance(divisor, int) and divisor <= 0:
        parser.raise_error("a divisor must be positive", position)
    return divisor


def _parse_factor(parser: AttrParser) -> Size:
    if parser.parse_optional_punctuation("-"):
        return -_parse_factor(parser)
    if parser.parse_optional_punctuation("("):
        size = parse_size(parser)
        parser.parse_punctuation(")")
        return size
    if (number := parser.parse_optional_integer(allow_boolean=False)) is not None:
        return number
    name = parser.expect(parser.parse_optional_identifier, "expected a size")
    if name in ("min", "max", "broadcast"):
        args = parser.parse_comma_separated_list(parser.Delimiter.PAREN, lambda: parse_size(parser))
        if not args:
            parser.raise_error(f"{name} needs at least one size")
        return rebuild(name, args)
    return symbol(name)
