"""Making, joining and looking up strings."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...builder.builder import Builder
from ...builder.registry import built_in, taking_strings_and_maps
from ...builder.routines import Buffer
from ...builder.strings import Strings, joined, require_strings
from ...builder.tensor import Tensor
from ...dialects.sym.size import Size
from ...dtypes import i32, i64, u64
from ...frontend.importer import STRINGS_NODE

# Those of the hash FNV-1a, and 2**64 over the golden ratio, which mixes its bits into the top ones.
_BASIS = 0xCBF29CE484222325
_PRIME = 0x100000001B3
_SPREAD = 0x9E3779B97F4A7C15
_SLOTS_PER_KEY = 3


@built_in(*STRINGS_NODE)
def constant(b: Builder, *, values: Sequence[str], shape: Sequence[int]) -> Strings:
    return Strings.constant(b, values, tuple(shape))


@built_in("", "StringConcat")
@taking_strings_and_maps
def string_concat(b: Builder, x: Strings, y: Strings) -> Strings:
    return joined(b, [require_strings(x), require_strings(y)])


def place_among_strings(b: Builder, x: Strings, keys: Sequence[str]) -> Tensor:
    """Where each string is in a list, or -1. Of equal keys, the last counts.

    A hash table is built while compiling, so no input can make a search long.
    """
    if not keys:
        return b.full(x.shape, -1, i64)
    bits = (_SLOTS_PER_KEY * len(keys)).bit_length()
    table, probes = _hash_table(keys, bits)
    slots = b.table(table, i32)
    known = Strings.constant(b, keys)
    words = x.flat()

    def search(n: Size, places: Buffer) -> None:
        hash = b.variable(_BASIS, u64)
        with words[n].positions() as position:
            hash.value = (hash.value ^ words[n][position].cast(u64)) * _PRIME
        first = ((hash.value * _SPREAD) >> (64 - bits)).cast(i64)
        place = b.variable(-1, i64)
        with b.repeat(probes) as step:
            key = slots[first + step].cast(i64)
            b.exit_if(key < 0)
            place.value = b.where(words[n].equals(known[key]), key, -1)
            b.exit_if(place.value >= 0)
        places[n] = place.value

    [places] = b.routine([b.blank(words.shape, i64)], search, words.shape)
    return b.reshape(places, x.shape)


def _hash_table(keys: Sequence[str], bits: int) -> tuple[np.ndarray, int]:
    """Each slot's key or -1, and the most slots that a search looks at. It does not wrap around."""
    numbers = {key: number for number, key in enumerate(keys)}
    homes = sorted((_home(key, bits), number) for key, number in numbers.items())
    table = np.full(2**bits + len(keys), -1)
    slot = -1
    probes = 1
    for home, number in homes:
        slot = max(slot + 1, home)
        table[slot] = number
        probes = max(probes, slot - home + 1)
    return table[: 2**bits + probes], probes


def _home(key: str, bits: int) -> int:
    hash = _BASIS
    for byte in key.encode():
        hash = (hash ^ byte) * _PRIME % 2**64
    return hash * _SPREAD % 2**64 >> (64 - bits)
