"""Reads calibration data, and divides it into calls that fit the model."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from ..errors import InputError
from ..files import StrPath
from ..instruments.arrays import read_array, read_npz
from ..runtime.signature import ValueInfo, check_shape, require_names, to_array

Calibration: TypeAlias = "StrPath | Mapping[str, Any] | Iterable[Mapping[str, Any]]"
Sample = dict[str, np.ndarray]
_SUFFIXES = (".npz", ".npy", ".pb")


def read_samples(calibration: Calibration, inputs: Sequence[ValueInfo]) -> list[Sample]:
    samples: list[Sample] = []
    for label, feeds in _sources(calibration, inputs):
        try:
            require_names(inputs, feeds)
            for sample in _split({i.name: to_array(i, feeds[i.name]) for i in inputs}, inputs):
                samples.append(dict(zip(sample, _fitted(inputs, sample), strict=True)))
                for name, array in sample.items():
                    if array.dtype.kind == "f" and np.isnan(array).any():
                        raise InputError(f"input '{name}' holds NaN")
        except InputError as error:
            raise InputError(f"{label} does not fit the model: {error}") from None
    samples = [sample for sample in samples if any(array.size for array in sample.values())]
    if not samples:
        place = f"{calibration}" if isinstance(calibration, str | os.PathLike) else "what was given"
        raise InputError(
            f"there is no calibration data in {place}; give {', '.join(_SUFFIXES)} files or dicts "
            f"with some inputs for {', '.join(map(str, inputs))}"
        )
    return samples


def _sources(
    calibration: Calibration, inputs: Sequence[ValueInfo]
) -> Iterator[tuple[str, Mapping[str, Any]]]:
    if isinstance(calibration, str | os.PathLike):
        files = [Path(calibration)]
        if files[0].is_dir():
            listed = (file for file in sorted(files[0].iterdir()) if not file.name.startswith("."))
            files = [file for file in listed if file.suffix.lower() in _SUFFIXES]
        for file in map(str, files):
            arrays = read_npz(file) if file.lower().endswith(".npz") else {"": read_array(file)}
            if len(arrays) == len(inputs) == 1:  # a sole array needs no name
                [array] = arrays.values()
                arrays = {inputs[0].name: array}
            yield file, arrays
    elif isinstance(calibration, Iterable):
        calls: Any = [calibration] if isinstance(calibration, Mapping) else calibration
        yield from ((f"calibration sample {number}", feeds) for number, feeds in enumerate(calls))
    else:
        raise InputError("calibration is a path, a dict of arrays, or a list of such dicts")


def _split(arrays: Sample, inputs: Sequence[ValueInfo]) -> list[Sample]:
    """The calls that are stacked along one more axis, or along a first that all inputs share."""
    counts = {array.shape[:1] for array in arrays.values()}
    extra = {arrays[info.name].ndim - len(info.shape) for info in inputs}
    firsts = {info.shape[:1] for info in inputs}
    if len(counts) != 1 or () in counts:
        return [arrays]
    [(count,)] = counts
    if extra == {1}:
        return [{name: array[n, ...] for name, array in arrays.items()} for n in range(count)]
    if extra != {0} or len(firsts) != 1:
        return [arrays]
    [(batch,)] = firsts
    step = batch if isinstance(batch, int) else 1
    if not step or count % step:
        return [arrays]
    starts = range(0, count, step)
    return [{name: array[n : n + step] for name, array in arrays.items()} for n in starts]


def _fitted(inputs: Sequence[ValueInfo], sample: Mapping[str, Any]) -> list[np.ndarray]:
    """The arrays in the model's order, each checked by itself."""
    require_names(inputs, sample)
    return [check_shape(info, to_array(info, sample[info.name])) for info in inputs]
