"""The text of a schedule: named fields, of which any may be left out.

    #cpu.register_tile<columns = i1, width = 16, rows = 6>

A target's schedules derive from `targets.schedule.Schedule`, which gives them meaning.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, Generic, Self, TypeAlias, TypeVar

from xdsl.ir import Data
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from ...errors import suggestion
from ..syntax import format_list, parse_list

FieldValue: TypeAlias = "int | bool | str | tuple[FieldValue, ...] | None"
T = TypeVar("T")

_KEYWORDS = {"true": True, "false": False, "none": None}


@dataclass
class Field(Generic[T]):
    """An attribute of a schedule's class. On a schedule, it reads as the field's value."""

    meaning: str
    expected: str
    accepts: Callable[[Any], bool]
    name: str = ""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, schedule: ScheduleAttr, owner: type) -> T:
        return self if schedule is None else schedule.values[self.name]  # type: ignore[return-value]


def number(least: int, most: int, meaning: str) -> Field[int]:
    def accepts(value: Any) -> bool:
        return type(value) is int and least <= value <= most

    return Field(meaning, f"a number from {least} to {most}", accepts)


def one_of(choices: tuple[T, ...], meaning: str) -> Field[T]:
    texts = [format_value(choice) for choice in choices]
    expected = f"{', '.join(texts[:-1])} or {texts[-1]}"
    return Field(meaning, expected, lambda value: format_value(value) in texts)


def flag(meaning: str) -> Field[bool]:
    return one_of((True, False), meaning)


def loop_name(meaning: str) -> Field[str]:
    return Field(meaning, "a loop's name", lambda value: isinstance(value, str))


def optional(field: Field[T]) -> Field[T | None]:
    def accepts(value: Any) -> bool:
        return value is None or field.accepts(value)

    return Field(field.meaning, f"{field.expected} or none", accepts)


def list_of(field: Field[T]) -> Field[tuple[T, ...]]:
    def accepts(value: Any) -> bool:
        return isinstance(value, tuple) and all(map(field.accepts, value))

    return Field(field.meaning, f"a list, each item {field.expected}", accepts)


def format_value(value: object) -> str:
    if isinstance(value, tuple):
        return format_list(map(format_value, value))
    return str(value).lower() if isinstance(value, bool | None) else str(value)


def _parse_value(parser: AttrParser) -> FieldValue:
    if (word := parser.parse_optional_identifier()) is not None:
        return _KEYWORDS.get(word, word)
    if (integer := parser.parse_optional_integer(allow_boolean=False)) is not None:
        return integer
    return parse_list(parser, lambda: _parse_value(parser))


class ScheduleAttr(Data[tuple[tuple[str, Any], ...]]):
    """How a `lin.generic` or a `lin.routine` becomes loops. It never changes what they compute."""

    @classmethod
    @cache
    def fields(cls) -> dict[str, Field[Any]]:
        """The fields by name. A class's own come before those that it inherits."""
        items = (item for base in cls.__mro__ for item in vars(base).values())
        return {item.name: item for item in items if isinstance(item, Field)}

    @classmethod
    def of(cls, **values: FieldValue) -> Self:
        for name, value in values.items():
            if fault := cls._fault(name, value):
                raise VerifyException(fault)
        return cls(tuple((name, values[name]) for name in cls.fields() if name in values))

    @classmethod
    def _fault(cls, name: str, value: FieldValue) -> str | None:
        fields = cls.fields()
        if name not in fields:
            hint = suggestion(name, fields) or f"its fields are {', '.join(fields) or 'none'}"
            return f"#{cls.name} has no field '{name}'; {hint}"
        if not fields[name].accepts(value):
            return f"{name} must be {fields[name].expected}, not {format_value(value)}"
        return None

    @property
    def values(self) -> dict[str, Any]:
        """The fields that are set."""
        return dict(self.data)

    @property
    def is_complete(self) -> bool:
        return len(self.data) == len(self.fields())

    def filled(self, **values: FieldValue) -> Self:
        """With these values for the fields that are not set yet."""
        return self.of(**(values | self.values))

    def changed(self, **values: FieldValue) -> Self:
        return self.of(**(self.values | values))

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> tuple[tuple[str, Any], ...]:
        values: dict[str, FieldValue] = {}

        def parse_field() -> None:
            position = parser.pos
            name = parser.parse_identifier()
            parser.parse_punctuation("=")
            if name in values:
                parser.raise_error(f"{name} is set twice", position)
            values[name] = _parse_value(parser)
            if fault := cls._fault(name, values[name]):
                parser.raise_error(fault, position)

        parser.parse_optional_comma_separated_list(parser.Delimiter.ANGLE, parse_field)
        return cls.of(**values).data

    def print_parameter(self, printer: Printer) -> None:
        fields = (f"{name} = {format_value(value)}" for name, value in self.data)
        printer.print_string(f"<{', '.join(fields)}>")
