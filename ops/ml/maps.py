"""The ops of ai.onnx.ml that take or give maps."""

from __future__ import annotations

from collections.abc import Sequence

from ... import dtypes
from ...builder.builder import Builder
from ...builder.maps import Map, Maps
from ...builder.registry import built_in, taking_strings_and_maps
from ...builder.routines import Buffer
from ...builder.scalars import Scalar
from ...builder.strings import AnyTensor, Strings
from ...builder.tensor import Tensor
from ...dialects.sym.size import Size
from ...errors import ModelError
from ..math.casts import cast
from ..tensor.compaction import take
from ..tensor.keys import order_key
from ..tensor.sorting import sorted_positions
from .scores import ML, choice, samples
from .tables import place_among

_CAST_TYPES = {"TO_FLOAT": dtypes.f32, "TO_STRING": dtypes.string, "TO_INT64": dtypes.i64}


@built_in(ML, "ZipMap")
def zip_map(
    b: Builder,
    x: Tensor,
    *,
    classlabels_int64s: Sequence[int] = (),
    classlabels_strings: Sequence[str] = (),
) -> Maps:
    keys = tuple(classlabels_strings or classlabels_int64s)
    if not keys:
        raise ModelError("it needs class labels")
    rows = samples(b, x)
    return Maps(keys, b.require_shape(rows, [rows.shape[0], len(keys)], "the input"))


@built_in(ML, "DictVectorizer")
@taking_strings_and_maps
def dict_vectorizer(
    b: Builder,
    x: Map,
    *,
    int64_vocabulary: Sequence[int] = (),
    string_vocabulary: Sequence[str] = (),
) -> AnyTensor:
    vocabulary = string_vocabulary or int64_vocabulary
    distinct = {key: number for number, key in enumerate(dict.fromkeys(vocabulary))}
    places = place_among(b, _require_map(x).keys, list(distinct))
    found = _scattered(b, _elements(x.values), places, len(distinct))
    columns = b.table([distinct[key] for key in vocabulary], dtypes.i64)
    return _as_row(b, x.values, take(b, found, 0, columns))


@built_in(ML, "CastMap")
@taking_strings_and_maps
def cast_map(
    b: Builder, x: Map, *, cast_to: str = "TO_FLOAT", map_form: str = "DENSE", max_map: int = 1
) -> AnyTensor:
    dtype = _CAST_TYPES[choice("cast_to", cast_to, list(_CAST_TYPES))]
    keys = _require_map(x).keys
    if not isinstance(keys, Tensor) or max_map < 1:
        raise ModelError("it needs a map whose keys are int64, and a max_map of 1 or more")
    if choice("map_form", map_form, ("DENSE", "SPARSE")) == "DENSE":
        values = cast(b, x.values, to=dtype.onnx_code)
        order = sorted_positions(b, [], keys.count, lambda n: order_key(keys[n]), dtypes.u64)
        return _as_row(b, values, take(b, _elements(values), 0, order))

    def place(n: Size) -> Scalar:
        b.check(keys[n] >= 0, "a key is negative")
        return b.where(keys[n] < max_map, keys[n], -1)

    values = cast(b, x.values, to=dtype.onnx_code)
    places = b.map(keys.shape, dtypes.i64, place)
    return _as_row(b, values, _scattered(b, _elements(values), places, max_map))


def _require_map(x: object) -> Map:
    if not isinstance(x, Map):
        raise ModelError("the input must be a map")
    return x


def _elements(values: AnyTensor) -> Tensor:
    return values.spans if isinstance(values, Strings) else values


def _as_row(b: Builder, values: AnyTensor, elements: Tensor) -> AnyTensor:
    """A matrix of one row, from a vector that holds some of the `_elements` of the values."""
    row = b.reshape(elements, [1, elements.count])
    return values.with_spans(row) if isinstance(values, Strings) else row


def _scattered(b: Builder, values: Tensor, places: Tensor, length: int) -> Tensor:
    """Zeros, and each value at its place unless that is -1."""

    def scatter(y: Buffer) -> None:
        with b.repeat(places.count) as n, b.when(places[n] >= 0):
            y[places[n]] = values[n]

    return b.routine([b.full([length], 0, values.dtype)], scatter)[0]
