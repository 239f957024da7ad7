"""Ops that prepare the features of classical models: those of ai.onnx.ml, and TfIdfVectorizer."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from ...builder.builder import Builder
from ...builder.registry import built_in
from ...builder.routines import Buffer
from ...builder.scalars import Scalar
from ...builder.tensor import Tensor
from ...dialects.sym.size import Size, minimum, product
from ...dtypes import DType, f32, i64
from ...errors import ModelError
from ..tensor.compaction import take
from ..tensor.gather import gather
from ..tensor.keys import is_less, key_type, order_key
from ..tensor.sorting import sorted_positions
from .scores import ML, choice, refuse_strings, samples, vector

Gram = tuple[int, ...]


def _per_feature(b: Builder, what: str, values: Sequence[Any], x: Tensor, dtype: DType) -> Tensor:
    if len(values) == 1:
        return b.table(values[0], dtype)
    return vector(b, what, values, x.shape[x.axis(-1)], dtype)


def _as_floats(x: Tensor) -> Tensor:
    return x if x.dtype.is_float else x.cast(f32)


@built_in(ML, "Scaler")
def scaler(
    b: Builder, x: Tensor, *, offset: Sequence[float] = (0,), scale: Sequence[float] = (1,)
) -> Tensor:
    x = _as_floats(x)
    centered = x - _per_feature(b, "offset", offset, x, x.dtype.compute)
    return (centered * _per_feature(b, "scale", scale, x, x.dtype.compute)).cast(f32)


@built_in(ML, "Normalizer")
def normalizer(b: Builder, x: Tensor, *, norm: str = "MAX") -> Tensor:
    x = x.cast(f32)
    norm = choice("norm", norm, ("MAX", "L1", "L2"))
    name, terms = {"MAX": ("max", x), "L1": ("add", abs(x)), "L2": ("add", x * x)}[norm]
    total = b.reduce(name, terms, [-1])
    return x / b.where(b.equal(total, 0), 1, b.sqrt(total) if norm == "L2" else total)


@built_in(ML, "Binarizer")
def binarizer(b: Builder, x: Tensor, *, threshold: float = 0.0) -> Tensor:
    return (_as_floats(x) > threshold).cast(x.dtype)


@built_in(ML, "Imputer")
def imputer(
    b: Builder,
    x: Tensor,
    *,
    imputed_value_floats: Sequence[float] = (),
    imputed_value_int64s: Sequence[int] = (),
    replaced_value_float: float = 0.0,
    replaced_value_int64: int = 0,
) -> Tensor:
    if x.dtype.is_float:
        name = "imputed_value_floats"
        values = imputed_value_floats
        gap = replaced_value_float
    else:
        name = "imputed_value_int64s"
        values = imputed_value_int64s
        gap = replaced_value_int64
    is_gap = b.not_equal(x, x) if math.isnan(gap) else b.equal(x, gap)
    return b.where(is_gap, _per_feature(b, name, values, x, x.dtype), x)


@built_in(ML, "OneHotEncoder")
def one_hot_encoder(
    b: Builder,
    x: Tensor,
    *,
    cats_int64s: Sequence[int] = (),
    cats_strings: Sequence[str] = (),
    zeros: int = 1,
) -> Tensor:
    refuse_strings(cats_strings=cats_strings)
    places = _place_among(b, x.cast(i64), cats_int64s)

    def element(*at: Size) -> Scalar:
        if not zeros:
            b.check(places[at[:-1]] >= 0, "a value is none of the categories")
        return b.equal(places[at[:-1]], at[-1])

    return b.map([*x.shape, len(cats_int64s)], f32, element)


@built_in(ML, "ArrayFeatureExtractor")
def array_feature_extractor(b: Builder, x: Tensor, indices: Tensor) -> Tensor:
    if x.rank == 1:
        x = b.reshape(x, [1, x.count])
    return gather(b, x, b.reshape(indices, [indices.count]), axis=-1)


@built_in(ML, "FeatureVectorizer")
def feature_vectorizer(b: Builder, *inputs: Tensor, inputdimensions: Sequence[int]) -> Tensor:
    if not inputs or len(inputdimensions) != len(inputs) or min(inputdimensions) < 0:
        raise ModelError(f"inputdimensions needs a size for each of the {len(inputs)} inputs")

    def fitted(x: Tensor, width: int) -> Tensor:
        x = b.reshape(x, [x.shape[0], product(x.shape[1:])] if x.rank > 1 else [1, x.count])
        return b.map([x.shape[0], width], f32, lambda *at: x.read(at, 0))

    return b.concat(list(map(fitted, inputs, inputdimensions)), 1)


@built_in(ML, "LabelEncoder")
def label_encoder(b: Builder, x: Tensor, **tables: Any) -> Tensor:
    refuse_strings(**{name: value for name, value in tables.items() if name.endswith("_strings")})

    def column(role: str) -> Tensor:
        if f"{role}_tensor" in tables:
            tensor = tables[f"{role}_tensor"]
            return b.reshape(tensor, [tensor.count])
        if f"{role}_floats" in tables:
            return b.table(tables[f"{role}_floats"], f32)
        return b.table(tables.get(f"{role}_int64s", []), i64)

    keys = column("keys")
    values = column("values")
    if keys.dtype is not x.dtype:
        raise ModelError(f"the input must have the type of the keys, {keys.dtype.numpy_name}")
    if values.dtype.is_float:
        number = tables.get("default_float", -0.0)
    else:
        number = tables.get("default_int64", -1)
    default = tables.get("default_tensor", [number])
    default = b.reshape(vector(b, "default_tensor", default, 1, values.dtype), [])
    return _look_up(b, x, keys, values, default)


def _look_up(b: Builder, x: Tensor, keys: Tensor, values: Tensor, default: Tensor | int) -> Tensor:
    """The value of each element's key, by binary search. NaN finds NaN; of equal keys, the last."""
    count = b.require_equal(keys.count, values.count, "there are {} keys, but {} values")
    if not isinstance(count, int) or count == 0:
        raise ModelError("the table of keys is empty")
    order = sorted_positions(b, [], count, lambda n: order_key(keys[n]), key_type(keys.dtype))
    ascending = take(b, keys, 0, order)
    answers = take(b, values, 0, order)

    def search(key: Scalar, otherwise: Scalar | int) -> Scalar:
        place = b.scalar(0)
        for bit in reversed(range((count - 1).bit_length())):
            further = b.minimum(place + 2**bit, count - 1)
            place = b.where(is_less(key, ascending[further]), place, further)
        differs = is_less(key, ascending[place]) | is_less(ascending[place], key)
        return b.where(differs, otherwise, answers[place])

    return b.elementwise(search, x, default, dtype=values.dtype)


def _place_among(b: Builder, x: Tensor, keys: Sequence[int]) -> Tensor:
    """Where each element is in a list, or -1."""
    return _look_up(b, x, b.table(keys, i64), b.table(range(len(keys)), i64), -1)


@built_in("", "TfIdfVectorizer")
def tf_idf_vectorizer(
    b: Builder,
    x: Tensor,
    *,
    mode: str,
    min_gram_length: int,
    max_gram_length: int,
    max_skip_count: int,
    ngram_counts: Sequence[int],
    ngram_indexes: Sequence[int],
    pool_int64s: Sequence[int] = (),
    pool_strings: Sequence[str] = (),
    weights: Sequence[float] = (),
) -> Tensor:
    refuse_strings(pool_strings=pool_strings)
    choice("mode", mode, ("TF", "IDF", "TFIDF"))
    if not 1 <= min_gram_length <= max_gram_length or max_skip_count < 0:
        raise ModelError("expected 1 <= min_gram_length <= max_gram_length and max_skip_count >= 0")
    numbers = {
        gram: number
        for number, gram in enumerate(_grams(pool_int64s, ngram_counts, ngram_indexes))
        if min_gram_length <= len(gram) <= max_gram_length
    }
    count = len(ngram_indexes)
    width = max(ngram_indexes) + 1
    columns = b.table(ngram_indexes, i64)
    factors = vector(b, "weights", weights if weights and mode != "TF" else [1.0] * count, count)
    words = samples(b, x, i64)
    levels = _find_grams(b, words, numbers, max_skip_count) if numbers else []

    def tally(row: Size, y: Buffer) -> None:
        for matches in levels:
            with b.repeat(matches.shape[1]) as skip, b.repeat(matches.shape[2]) as start:
                gram = matches[row, skip, start]
                with b.when(gram >= 0):
                    at = row, columns[gram]
                    y[at] = factors[gram] if mode == "IDF" else y[at] + factors[gram]

    [y] = b.routine([b.full([words.shape[0], width], 0, f32)], tally, words.shape[:1])
    return b.reshape(y, [*x.shape[:-1], width])


def _grams(pool: Sequence[int], starts: Sequence[int], columns: Sequence[int]) -> list[Gram]:
    grams: list[Gram] = []
    for n, (start, end) in enumerate(zip(starts, [*starts[1:], len(pool)], strict=False), 1):
        if not 0 <= start <= end <= len(pool) or (end - start) % n:
            raise ModelError(f"ngram_counts does not mark whole {n}-grams in the pool")
        grams += [tuple(pool[first : first + n]) for first in range(start, end, n)]
    if not grams or len(grams) != len(columns) or min(columns) < 0:
        raise ModelError(f"ngram_indexes needs a column for each of the {len(grams)} n-grams")
    return grams


def _find_grams(b: Builder, x: Tensor, grams: dict[Gram, int], skips: int) -> list[Tensor]:
    """For each length, the number of the n-gram at each row, skip and start; -1 for none.

    This walks a trie, whose states are the numbers of the prefixes of one length.
    """
    rows, length = x.shape
    words = {word: n for n, word in enumerate({word for gram in grams for word in gram})}
    ids = _place_among(b, x, list(words))
    numbers: dict[Gram, int] = {(): 0}
    states = b.full([rows, 1, length], 0, i64)
    levels = list[Tensor]()
    for n in range(1, max(map(len, grams)) + 1):
        prefixes = sorted({gram[:n] for gram in grams if len(gram) >= n})
        edges = [numbers[prefix[:-1]] * len(words) + words[prefix[-1]] for prefix in prefixes]
        numbers = {prefix: number for number, prefix in enumerate(prefixes)}
        shape = [rows, 1 if n == 1 else minimum(skips + 1, length), length]
        following = b.map(shape, i64, lambda r, s, c, n=n: ids.read([r, c + (n - 1) * (s + 1)], -1))
        states = _place_among(b, b.where(following < 0, -1, states * len(words) + following), edges)
        whole = b.table([-1, *(grams.get(prefix, -1) for prefix in prefixes)], i64)
        levels.append(b.elementwise(whole.__getitem__, states + 1))
    return levels
