"""Packs sequences, optionals and open ranks into the plain arrays of compiled code, and back."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..errors import InputError
from .signature import (
    ANY_RANK,
    MAX_ITEM_RANK,
    ROW_LENGTH,
    ValueInfo,
    fits_items,
    misfit,
    require_names,
    to_array,
)


@dataclass(frozen=True)
class Interface:
    """The inputs and outputs that the user sees, where some are no plain tensors."""

    inputs: Sequence[ValueInfo]
    outputs: Sequence[ValueInfo]

    @property
    def has_only_tensors(self) -> bool:
        infos = (*self.inputs, *self.outputs)
        return all(info.kind == "tensor" and not info.optional for info in infos)

    def pack(self, feeds: Mapping[str, Any]) -> dict[str, Any]:
        """Feeds for the program, by the `part_names` of the inputs."""
        require_names(self.inputs, feeds)
        feeds = {info.name: feeds.get(info.name) for info in self.inputs}
        packed: dict[str, Any] = {}
        for info in self.inputs:
            value = feeds[info.name]
            parts = list[Any]()
            absent = info.optional and value is None
            if info.optional:
                parts.append(np.ones(0 if absent else 1, bool))
            if info.kind == "sequence":
                parts += _pack_sequence(info, [] if absent else value)
            else:
                parts.append(self._zeros(info, feeds) if absent else value)
            packed.update(zip(part_names(info), parts, strict=True))
        return packed

    def unpack(self, arrays: Sequence[np.ndarray]) -> list[Any]:
        rest = iter(arrays)
        return [_unpack(info, rest) for info in self.outputs]

    def _zeros(self, absent: ValueInfo, feeds: Mapping[str, Any]) -> np.ndarray:
        """Stands for an absent tensor. Its open sizes are those of the other inputs, or else 0."""
        sizes: dict[int | str, int] = {}
        for info in self.inputs:
            if info.kind == "tensor" and feeds[info.name] is not None:
                sizes.update(zip(info.shape, to_array(info, feeds[info.name]).shape, strict=False))
        shape = [size if isinstance(size, int) else sizes.get(size, 0) for size in absent.shape]
        return np.zeros(shape, absent.dtype)


def has_open_rank(info: ValueInfo) -> bool:
    return info.kind == "tensor" and info.shape == ANY_RANK


def part_names(info: ValueInfo) -> list[str]:
    """The names of the program's arrays that make up an input or an output."""
    names: list[str] = []
    if info.optional:
        names.append(f"{info.name} (present)")
    if info.kind == "sequence":
        names += [f"{info.name} (data)", f"{info.name} (table)"]
    else:
        names.append(info.name)
    if has_open_rank(info):
        names.append(f"{info.name} (rank)")
    return names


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
    value = data = next(arrays)
    if info.kind == "sequence":
        value = [
            data[offset : offset + math.prod(sizes[:rank])].reshape(sizes[:rank])
            for offset, rank, *sizes in next(arrays).tolist()
        ]
    elif has_open_rank(info):
        [rank] = next(arrays).shape
        value = data.reshape(data.shape[data.ndim - rank :])
    return value if present else None
