"""The functions that `ctrl.call` may name. Stored artifacts do too, so none may change.

Each takes vectors and gives vectors. Strings are two of those: their ends, and their text.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from importlib import import_module

import numpy as np

from ...dtypes import DType, boolean, f64, i64, u8, u64
from ...errors import ModelError

Compute = Callable[..., Sequence[np.ndarray]]

_STRINGS = (i64, u8)
# For each module that needs a package, that package and the extra which installs it.
_EXTRAS = {"patterns": ("google-re2", "text"), "images": ("Pillow", "images")}


@dataclass(frozen=True)
class Function:
    """Its namesake in `module` takes the settings, and returns what computes."""

    module: str
    operands: tuple[DType, ...]
    results: tuple[DType, ...]


FUNCTIONS = {
    "full_match": Function("patterns", _STRINGS, (boolean,)),
    "find_tokens": Function("patterns", _STRINGS, (u64, i64)),
    "split_tokens": Function("patterns", _STRINGS, (u64, i64)),
    "change_case": Function("texts", _STRINGS, _STRINGS),
    "format_floats": Function("texts", (f64,), _STRINGS),
    "format_signed": Function("texts", (i64,), _STRINGS),
    "format_unsigned": Function("texts", (u64,), _STRINGS),
    "parse_floats": Function("texts", _STRINGS, (f64,)),
    "parse_integers": Function("texts", _STRINGS, (u64,)),
    "decode_image": Function("images", (u8,), (u8, i64)),
}


@lru_cache(maxsize=256)
def prepared(name: str, *settings: str) -> Compute:
    module = FUNCTIONS[name].module
    try:
        prepare = getattr(import_module(f".{module}", __package__), name)
    except ImportError:
        package, extra = _EXTRAS[module]
        raise ModelError(f"it needs {package}; `pip install 'stepwell[{extra}]'` adds it") from None
    try:
        return prepare(*settings)
    except (TypeError, ValueError, KeyError) as error:
        raise ModelError(f"{name} cannot take the settings {list(settings)}: {error}") from None
