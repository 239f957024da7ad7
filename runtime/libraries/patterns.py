"""Regular expressions, with RE2, as the standard and onnxruntime have them.

Tokens are given as their spans in the text, and their number in each string.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import re2

from ...errors import ModelError
from ..strings import SPAN_BITS
from .functions import Compute

Span = tuple[int, int]
Tokens = tuple[np.ndarray, np.ndarray]

# Such as `[a-z0-9]+` or `\w+`, which is what exporters write.
_RUN_OF_A_CLASS = re.compile(r"(\[\^?([^][\\]|\\.)+\]|\\[wWdDsS])\+")
_ASCII = 128


def _compiled(pattern: str, longest: bool = False) -> Any:
    options = re2.Options()
    options.longest_match = longest
    options.log_errors = False
    try:
        return re2.compile(pattern.encode(), options)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace")
        raise ModelError(f"{pattern!r} is no pattern of RE2: {reason}") from None


def _strings(ends: np.ndarray, text: np.ndarray) -> Iterator[tuple[int, bytes]]:
    """Each string with its start."""
    data = text.tobytes()
    stops = ends.tolist()
    return ((start, data[start:stop]) for start, stop in zip([0, *stops], stops, strict=False))


def full_match(pattern: str) -> Compute:
    matches = _compiled(pattern).fullmatch
    return lambda ends, text: [np.array([bool(matches(s)) for _, s in _strings(ends, text)], bool)]


def find_tokens(least_length: str, pattern: str) -> Compute:
    """The matches of a pattern that have at least so many characters."""
    least = int(least_length)
    regex = _compiled(pattern, longest=True)
    if _RUN_OF_A_CLASS.fullmatch(pattern):
        is_member = np.array([bool(regex.fullmatch(bytes([code]))) for code in range(_ASCII)])
        return partial(_runs, regex, is_member, least)

    def tokens(string: bytes) -> Iterator[Span]:
        position = 0
        while position <= len(string) and (match := regex.search(string, position)):
            start, position = match.span()
            if len(string[start:position].decode()) >= least:
                yield start, position
            else:
                position = _next_character(string, start)

    return partial(_tokens_of_each, tokens)


def split_tokens(least_length: str, *separators: str) -> Compute:
    """What is left between the matches of one separator after another."""
    least = int(least_length)
    regexes = [_compiled(separator, longest=True) for separator in separators]

    def between(regex: Any, string: bytes) -> Iterator[Span]:
        position = 0
        while position <= len(string) and (match := regex.search(string, position)):
            start, end = match.span()
            yield position, start
            position = end if end > start else _next_character(string, start)
        yield position, len(string)

    def tokens(string: bytes) -> list[Span]:
        spans = [(0, len(string))]
        for regex in regexes:
            pieces = [
                (first + start, first + end)
                for first, last in spans
                for start, end in between(regex, string[first:last])
            ]
            spans = [
                (start, end) for start, end in pieces if len(string[start:end].decode()) >= least
            ]
        return spans

    return partial(_tokens_of_each, tokens)


def _next_character(string: bytes, position: int) -> int:
    position += 1
    while position < len(string) and string[position] & 0xC0 == 0x80:
        position += 1
    return position


def _tokens_of_each(
    tokens: Callable[[bytes], Iterable[Span]], ends: np.ndarray, text: np.ndarray
) -> Tokens:
    rows = [
        [(offset + start) << SPAN_BITS | (end - start) for start, end in tokens(string)]
        for offset, string in _strings(ends, text)
    ]
    spans = np.array([span for row in rows for span in row], np.uint64)
    return spans, np.array(list(map(len, rows)))


def _runs(
    regex: Any, is_member: np.ndarray, least: int, ends: np.ndarray, text: np.ndarray
) -> Tokens:
    """The runs of a class. RE2 is asked about each distinct character, and not for each token."""
    inside = is_member.take(text, mode="clip")
    wide = np.flatnonzero(text >= _ASCII)
    if len(wide):
        inside[wide] = _members(regex, text[wide])
    # For each place between two bytes, whether a run goes on across it.
    joined = np.zeros(len(text) + 1, bool)
    joined[1:-1] = inside[:-1] & inside[1:]
    joined[ends] = False
    starts = np.flatnonzero(inside > joined[:-1])
    stops = np.flatnonzero(inside > joined[1:]) + 1
    if least > 1:
        later_bytes = wide[text[wide] & 0xC0 == 0x80]
        lengths = (
            stops - starts - (later_bytes.searchsorted(stops) - later_bytes.searchsorted(starts))
        )
        starts = starts[lengths >= least]
        stops = stops[lengths >= least]
    counts = starts.searchsorted(ends)
    counts[1:] -= counts[:-1].copy()
    return starts << SPAN_BITS | (stops - starts), counts


def _members(regex: Any, text: np.ndarray) -> np.ndarray:
    """For each byte, whether its character matches."""
    codes = np.frombuffer(text.tobytes().decode().encode("utf-32-le"), np.uint32)
    distinct, numbers = np.unique(codes, return_inverse=True)
    matches = np.array([bool(regex.fullmatch(chr(code).encode())) for code in distinct.tolist()])
    return matches[numbers][np.cumsum(text & 0xC0 != 0x80) - 1]
