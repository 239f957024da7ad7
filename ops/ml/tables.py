"""The ops of ai.onnx.ml that look numbers and strings up in tables."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...builder.builder import Builder
from ...builder.registry import built_in, taking_strings_and_maps
from ...builder.scalars import Scalar
from ...builder.strings import AnyTensor, Strings, require_strings
from ...builder.tensor import Tensor
from ...dialects.sym.size import Size
from ...dtypes import f32, i32, i64
from ...errors import ModelError
from ..tensor.compaction import take
from ..tensor.keys import is_less, key_type, order_key
from ..tensor.sorting import sorted_positions
from ..text.words import place_among_strings
from .scores import ML, chosen_labels, vector

# Whole numbers are found in one step if their range is at most so many times their count.
MAX_SPARSENESS = 8


def place_among(b: Builder, x: AnyTensor, keys: Sequence[Any]) -> Tensor:
    """Where each element is in a list of strings or whole numbers, or -1. The last counts."""
    if any(isinstance(key, str) for key in keys) or (not keys and isinstance(x, Strings)):
        return place_among_strings(b, require_strings(x), keys)
    if not isinstance(x, Tensor):
        raise ModelError("the input must hold numbers, as the keys do")
    if not keys:
        return b.full(x.shape, -1, i64)
    least = min(keys)
    greatest = max(keys)
    if greatest - least >= MAX_SPARSENESS * len(keys):
        return _place_by_search(b, x.cast(i64), b.table(keys, i64))
    places = np.full(greatest - least + 1, -1)
    for place, key in enumerate(keys):
        places[key - least] = place
    table = b.table(places, i32)

    def look_up(key: Scalar) -> Scalar:
        return b.where((key >= least) & (key <= greatest), table[key - least].cast(i64), -1)

    return b.elementwise(look_up, x.cast(i64))


def _place_by_search(b: Builder, x: Tensor, keys: Tensor) -> Tensor:
    """The same for keys of any type, by binary search. NaN finds NaN."""
    count = keys.count
    if not isinstance(count, int) or count == 0:
        raise ModelError("the table of keys is empty")
    order = sorted_positions(b, [], count, lambda n: order_key(keys[n]), key_type(keys.dtype))
    ascending = take(b, keys, 0, order)

    def search(key: Scalar) -> Scalar:
        place = b.scalar(0)
        for bit in reversed(range((count - 1).bit_length())):
            further = b.minimum(place + 2**bit, count - 1)
            place = b.where(is_less(key, ascending[further]), place, further)
        differs = is_less(key, ascending[place]) | is_less(ascending[place], key)
        return b.where(differs, -1, order[place].cast(i64))

    return b.elementwise(search, x, dtype=i64)


@built_in(ML, "OneHotEncoder")
@taking_strings_and_maps
def one_hot_encoder(
    b: Builder,
    x: AnyTensor,
    *,
    cats_int64s: Sequence[int] = (),
    cats_strings: Sequence[str] = (),
    zeros: int = 1,
) -> Tensor:
    categories = cats_strings or cats_int64s
    if not categories:
        raise ModelError("it needs cats_strings or cats_int64s")
    places = place_among(b, x, categories)

    def element(*at: Size) -> Scalar:
        if not zeros:
            b.check(places[at[:-1]] >= 0, "a value is none of the categories")
        return b.equal(places[at[:-1]], at[-1])

    return b.map([*x.shape, len(categories)], f32, element)


@built_in(ML, "CategoryMapper")
@taking_strings_and_maps
def category_mapper(
    b: Builder,
    x: AnyTensor,
    *,
    cats_int64s: Sequence[int] = (),
    cats_strings: Sequence[str] = (),
    **defaults: Any,
) -> AnyTensor:
    if isinstance(x, Strings):
        return label_encoder(b, x, keys_strings=cats_strings, values_int64s=cats_int64s, **defaults)
    return label_encoder(b, x, keys_int64s=cats_int64s, values_strings=cats_strings, **defaults)


@built_in(ML, "LabelEncoder")
@taking_strings_and_maps
def label_encoder(b: Builder, x: AnyTensor, **tables: Any) -> AnyTensor:
    if (classes := tables.pop("classes_strings", None)) is not None:  # as in its first version
        return category_mapper(
            b, x, cats_int64s=range(len(classes)), cats_strings=classes, **tables
        )
    if "keys_strings" in tables:
        count = len(tables["keys_strings"])
        places = place_among_strings(b, require_strings(x), tables["keys_strings"])
    else:
        keys = _numbers(b, tables, "keys")
        count = keys.count
        if not isinstance(x, Tensor) or keys.dtype is not x.dtype:
            raise ModelError(f"the input must have the type of the keys, {keys.dtype.numpy_name}")
        listed = tables.get("keys_int64s")
        places = place_among(b, x, listed) if listed else _place_by_search(b, x, keys)
    answers = _default_and_values(b, tables)
    b.require_equal(count, answers.count - 1, "there are {} keys, but {} values")
    return chosen_labels(b, answers, x.shape, lambda *at: places[at] + 1)


def _numbers(b: Builder, tables: dict[str, Any], role: str) -> Tensor:
    if f"{role}_tensor" in tables:
        tensor = tables[f"{role}_tensor"]
        return b.reshape(tensor, [tensor.count])
    if f"{role}_floats" in tables:
        return b.table(tables[f"{role}_floats"], f32)
    return b.table(tables.get(f"{role}_int64s", []), i64)


def _default_and_values(b: Builder, tables: dict[str, Any]) -> AnyTensor:
    if "values_strings" in tables:
        return Strings.constant(
            b, [tables.get("default_string", "_Unused"), *tables["values_strings"]]
        )
    values = _numbers(b, tables, "values")
    if values.dtype.is_float:
        number = tables.get("default_float", -0.0)
    else:
        number = tables.get("default_int64", -1)
    default = vector(b, "default_tensor", tables.get("default_tensor", [number]), 1, values.dtype)
    return b.concat([default, values], 0)
