"""Case and numbers in text, with Python's own tables and conversions."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from ..strings import pack_strings, unpack_strings
from .functions import Compute

_SPECIAL_FLOATS = {"nan": "NaN", "inf": "INF", "-inf": "-INF"}
# As in C, a number is the longest one that the string starts with.
_INTEGER = re.compile(r"\s*[-+]?\d+", re.ASCII)
_FLOAT = re.compile(r"\s*[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|nan)", re.ASCII | re.IGNORECASE)


def _lower(character: str) -> str:
    return character.lower()[0]


def _upper(character: str) -> str:
    return next(c for c in (character.upper(), character.title(), character) if len(c) == 1)


def _changes(text: str, action: str) -> dict[str, str]:
    """As in onnxruntime, each character becomes one character, whatever its neighbours are."""
    change = {"LOWER": _lower, "UPPER": _upper}[action]
    return {character: change(character) for character in set(text)}


def changed_case(text: str, action: str) -> str:
    return text.translate(str.maketrans(_changes(text, action)))


def change_case(action: str) -> Compute:
    change_ascii = {"LOWER": bytes.lower, "UPPER": bytes.upper}[action]

    def change(ends: np.ndarray, text: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        data = change_ascii(text.tobytes())
        if data.isascii():
            return ends, np.frombuffer(data, np.uint8)
        # The other characters change in their places too, unless one gets another length.
        changed = np.frombuffer(bytearray(data), np.uint8)
        places = np.flatnonzero(changed >= 128)
        others = changed[places].tobytes().decode()
        changes = _changes(others, action)
        table = str.maketrans(changes)
        if any(len(old.encode()) != len(new.encode()) for old, new in changes.items()):
            return pack_strings(
                [string.translate(table) for string in unpack_strings(ends, changed)]
            )
        changed[places] = np.frombuffer(others.translate(table).encode(), np.uint8)
        return ends, changed

    return change


def _formatting(format: Callable[[Any], str]) -> Compute:
    return lambda numbers: pack_strings(list(map(format, numbers.tolist())))


def _format_float(number: float) -> str:
    text = f"{number:.8g}"
    return _SPECIAL_FLOATS.get(text, text)


def format_floats() -> Compute:
    return _formatting(_format_float)


def format_signed() -> Compute:
    return _formatting(str)


format_unsigned = format_signed


def _number_in(string: str, pattern: re.Pattern[str]) -> str:
    if match := pattern.match(string):
        return match[0]
    raise ValueError(f"{string[:80]!r} is not a number")


def parse_floats() -> Compute:
    def parse(ends: np.ndarray, text: np.ndarray) -> list[np.ndarray]:
        return [np.array([float(_number_in(s, _FLOAT)) for s in unpack_strings(ends, text)])]

    return parse


def parse_integers() -> Compute:
    """Gives their low 64 bits."""

    def bits(string: str) -> int:
        number = int(_number_in(string, _INTEGER))
        if not -(2**63) <= number < 2**64:
            raise ValueError(f"{string[:80]!r} does not fit 64 bits")
        return number % 2**64

    return lambda ends, text: [np.array(list(map(bits, unpack_strings(ends, text))), np.uint64)]
