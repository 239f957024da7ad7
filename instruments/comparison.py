"""How far one result is from another."""

from __future__ import annotations

import math
from typing import Any

import numpy as np


def outline(value: Any) -> str:
    if isinstance(value, list):
        return f"a sequence of {len(value)}"
    if isinstance(value, dict):
        return f"a map of {len(value)}"
    if value is None:
        return "nothing"
    return f"{np.asarray(value).dtype.name}{list(np.shape(value))}"


def relative_error(got: Any, wanted: Any, floor: float = 1e-30) -> float:
    """The norm of the difference over that of `wanted`, whose elements count as at least `floor`.

    It is infinite if shapes, types, integers, or the places of NaN and infinity differ.
    """
    if outline(got) != outline(wanted):
        return math.inf
    if isinstance(wanted, dict):
        if got.keys() != wanted.keys():
            return math.inf
        return relative_error(
            np.array([got[key] for key in wanted]), np.array([*wanted.values()]), floor
        )
    if wanted is None:
        return 0
    if isinstance(wanted, list):
        errors = [relative_error(*pair, floor) for pair in zip(got, wanted, strict=True)]
        return max(errors, default=0)
    got = np.asarray(got)
    wanted = np.asarray(wanted)
    if "float" not in wanted.dtype.name:
        return 0 if np.array_equal(got, wanted) else math.inf
    with np.errstate(all="ignore"):
        got = got.astype(np.float64)
        wanted = wanted.astype(np.float64)
        finite = np.isfinite(wanted) & np.isfinite(got)
        if not np.array_equal(got[~finite], wanted[~finite], equal_nan=True):
            return math.inf
        got = got[finite]
        wanted = wanted[finite]
        if not wanted.size:
            return 0
        scale = max(float(np.abs(wanted).max()), floor)  # keeps the squares in range
        least = floor / scale * math.sqrt(wanted.size)
        difference = float(np.linalg.norm((got - wanted) / scale))
        magnitude = float(np.linalg.norm(wanted / scale))
        return difference / max(magnitude, least)
