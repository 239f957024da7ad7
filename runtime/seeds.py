"""Where the draws of a model start, for the random ops that have no seed of their own."""

from __future__ import annotations

import random

_OFFSET_BITS = 46
_seed: int | None = None


def set_seed(seed: int) -> None:
    """Make the random ops of the sessions that are created from now on repeatable."""
    global _seed
    _seed = int(seed)


def random_offset() -> int:
    return random.Random(_seed).getrandbits(_OFFSET_BITS)
