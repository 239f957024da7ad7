"""Packs what is no plain tensor into the arrays of compiled code, and back."""

from __future__ import annotations

import math
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, islice, repeat
from typing import Any

import numpy as np

from ..dtypes import numpy_dtype
from ..errors import InputError
from .signature import (
    ANY_RANK,
    MAX_ITEM_RANK,
    ROW_LENGTH,
    ValueInfo,
    check_shape,
    fits_items,
    misfit,
    require_names,
    to_array,
)
from .strings import pack_array, unpack_array


@dataclass(frozen=True)
class Interface:
    """The inputs and outputs that the user sees, where some are no plain tensors."""

    inputs: Sequence[ValueInfo]
    outputs: Sequence[ValueInfo]

    @property
    def has_only_tensors(self) -> bool:
        infos = (*self.inputs, *self.outputs)
        return not any(info.kind != "tensor" or info.optional or info.has_strings for info in infos)

    def pack(self, feeds: Mapping[str, Any]) -> Mapping[str, Any]:
        """Feeds for the program, by the `part_names` of the inputs."""
        if not self._compound_inputs:
            return feeds
        if type(feeds) is not dict or feeds.keys() != self._input_names:
            require_names(self.inputs, feeds)
            feeds = {info.name: feeds.get(info.name) for info in self.inputs}
        packed = dict(feeds)
        for info, names in self._compound_inputs:
            value = packed.pop(info.name)
            parts = list[Any]()
            if info.optional:
                parts.append(np.ones(0 if value is None else 1, bool))
                if value is None:
                    value = [] if info.kind == "sequence" else self._zeros(info, feeds)
            packed.update(zip(names, parts + _pack(info, value), strict=True))
        return packed

    def unpack(self, arrays: Sequence[Any], wanted: Container[str] | None = None) -> list[Any]:
        """The outputs. Those that are not `wanted` may be None."""
        values = list[Any]()
        for info, first, is_plain in self._output_places:
            if is_plain:
                values.append(arrays[first])
            elif wanted is None or info.name in wanted:
                values.append(_unpack(info, islice(arrays, first, None)))
            else:
                values.append(None)
        return values

    @cached_property
    def _input_names(self) -> set[str]:
        return {info.name for info in self.inputs}

    @cached_property
    def _compound_inputs(self) -> list[tuple[ValueInfo, list[str]]]:
        named = ((info, part_names(info)) for info in self.inputs)
        return [(info, names) for info, names in named if len(names) > 1]

    @cached_property
    def _output_places(self) -> list[tuple[ValueInfo, int, bool]]:
        """Each output, with the number of its first array, and whether it is just that array."""
        counts = [len(part_names(info)) for info in self.outputs]
        places = zip(self.outputs, accumulate(counts, initial=0), counts, strict=False)
        return [
            (info, first, count == 1 and info.kind == "tensor") for info, first, count in places
        ]

    def _zeros(self, absent: ValueInfo, feeds: Mapping[str, Any]) -> np.ndarray:
        """Stands for an absent tensor. Its open sizes are those of the other inputs, or else 0."""
        sizes: dict[int | str, int] = {}
        for info in self.inputs:
            if info.kind == "tensor" and feeds[info.name] is not None:
                sizes.update(zip(info.shape, to_array(info, feeds[info.name]).shape, strict=False))
        shape = [size if isinstance(size, int) else sizes.get(size, 0) for size in absent.shape]
        return np.full(shape, "" if absent.has_strings else 0, absent.dtype)


def has_open_rank(info: ValueInfo) -> bool:
    return info.kind == "tensor" and info.shape == ANY_RANK


def part_names(info: ValueInfo) -> list[str]:
    """The names of the program's arrays that make up an input or an output."""
    names: list[str] = []
    if info.optional:
        names.append(f"{info.name} (present)")
    if info.kind == "map":
        columns = (
            _column(info, "keys", numpy_dtype(info.key_type)),
            _column(info, "values", info.dtype),
        )
        return [name for column in columns for name in part_names(column)]
    if info.kind == "sequence":
        names += [f"{info.name} (data)", f"{info.name} (table)"]
    elif info.has_strings:
        names.append(f"{info.name} (ends)")
    else:
        names.append(info.name)
    if info.has_strings:
        names.append(f"{info.name} (text)")
    if has_open_rank(info):
        names.append(f"{info.name} (rank)")
    return names


def _column(map: ValueInfo, role: str, dtype: np.dtype[Any]) -> ValueInfo:
    """The keys or the values of a map, as a vector."""
    return ValueInfo(f"{map.name} ({role})", dtype, ("entries",))


def _pack(info: ValueInfo, value: Any) -> list[Any]:
    if info.kind == "map":
        return _pack_map(info, value)
    if info.kind == "sequence":
        data, table = _pack_sequence(info, value)
        if not info.has_strings:
            return [data, table]
        ends, text = pack_array(info.name, data)
        return [ends, table, text]
    if info.has_strings:
        return list(pack_array(info.name, check_shape(info, to_array(info, value))))
    return [value]


def _pack_map(info: ValueInfo, value: Any) -> list[Any]:
    """As in onnxruntime, it may be the only item of a list."""
    if isinstance(value, list | tuple) and len(value) == 1:
        [value] = value
    if not isinstance(value, Mapping):
        raise InputError(f"input '{info.name}' must be a dict, not {type(value).__name__}")
    keys = _column(info, "keys", numpy_dtype(info.key_type))
    values = _column(info, "values", info.dtype)
    columns = (keys, list(value)), (values, list(value.values()))
    return [part for column, items in columns for part in _pack(column, to_array(column, items))]


def _pack_sequence(info: ValueInfo, items: Any) -> list[np.ndarray]:
    if not isinstance(items, list | tuple):
        raise InputError(
            f"input '{info.name}' is a sequence, so it must be a list of arrays, "
            f"not {type(items).__name__}"
        )
    table = np.zeros((len(items), ROW_LENGTH), np.int64)
    flats = list[np.ndarray]()
    offset = 0
    for position, item in enumerate(items):
        wanted = replace(info, name=f"{info.name}[{position}]", kind="tensor", optional=False)
        array = to_array(wanted, item)
        if array.ndim > MAX_ITEM_RANK:
            raise misfit(wanted, array, f", with at most {MAX_ITEM_RANK} axes")
        if not fits_items(info, array.shape):
            raise misfit(wanted, array)
        table[position, : 2 + array.ndim] = offset, array.ndim, *array.shape
        flats.append(array.reshape(-1))
        offset += array.size
    return [np.concatenate(flats) if flats else np.zeros(0, info.dtype), table]


def _unpack(info: ValueInfo, arrays: Iterator[np.ndarray]) -> Any:
    present = not info.optional or next(arrays).size
    if info.kind == "map":
        keys = _unpack(_column(info, "keys", numpy_dtype(info.key_type)), arrays)
        values = _unpack(_column(info, "values", info.dtype), arrays)
        return dict(zip(keys.tolist(), values.tolist(), strict=True))
    data = next(arrays)
    table = next(arrays) if info.kind == "sequence" else None
    if info.has_strings:
        data = unpack_array(data, next(arrays))
    if not present:
        return None
    if table is not None:
        return [
            data[offset : offset + math.prod(sizes[:rank])].reshape(sizes[:rank])
            for offset, rank, *sizes in table.tolist()
        ]
    if info.kind == "maps":
        return list(map(dict, map(zip, repeat(info.keys), data.tolist())))
    if has_open_rank(info):
        [rank] = next(arrays).shape
        return data.reshape(data.shape[data.ndim - rank :])
    return data
