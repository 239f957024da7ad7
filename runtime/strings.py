"""Strings as compiled code takes and gives them: one UTF-8 text, and where each string ends."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from ..errors import InputError

# Compiled code holds a string as its start, in the upper half of a word, and its length.
SPAN_BITS = 32
MAX_TEXT_BYTES = 2**SPAN_BITS - 1


def pack_strings(strings: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """The ends, as a vector, and the text."""
    whole = "".join(strings)
    pieces = strings if whole.isascii() else map(str.encode, strings)
    ends = np.fromiter(accumulate(map(len, pieces)), np.int64, len(strings))
    return ends, np.frombuffer(whole.encode(), np.uint8)


def unpack_strings(ends: np.ndarray, text: np.ndarray) -> list[str]:
    data = text.tobytes()
    stops = ends.ravel().tolist()
    places = zip([0, *stops], stops, strict=False)
    if data.isascii():
        whole = data.decode()
        return [whole[start:stop] for start, stop in places]
    return [data[start:stop].decode() for start, stop in places]


def pack_array(name: str, array: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The same for an input, with ends in its shape."""
    items = array.ravel().tolist()
    try:
        try:
            ends, text = pack_strings(items)
        except TypeError:
            ends, text = pack_strings(list(map(_as_string, items)))
    except UnicodeError as error:
        raise InputError(f"input '{name}' must be valid UTF-8: {error}") from None
    if len(text) > MAX_TEXT_BYTES:
        raise InputError(f"input '{name}' has {len(text)} bytes; the most is {MAX_TEXT_BYTES}")
    return ends.reshape(array.shape), text


def unpack_array(ends: np.ndarray, text: np.ndarray) -> np.ndarray:
    return np.fromiter(unpack_strings(ends, text), object, ends.size).reshape(ends.shape)


def _as_string(item: Any) -> str:
    """As in onnxruntime, a table's missing value is "nan" or "None"."""
    return item.decode() if isinstance(item, bytes) else str(item)
