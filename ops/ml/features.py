"""The ops of ai.onnx.ml that prepare numeric features."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from ...builder.builder import Builder
from ...builder.registry import built_in
from ...builder.tensor import Tensor
from ...dialects.sym.size import product
from ...dtypes import DType, f32
from ...errors import ModelError
from ..tensor.gather import gather
from .scores import ML, choice, vector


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
