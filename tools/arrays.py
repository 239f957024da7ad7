"""The arrays that `stepwell run` reads, makes up, writes and describes."""

from __future__ import annotations

import io
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..errors import InputError
from ..files import open_file, write_atomically
from ..runtime.signature import ValueInfo

Arrays = dict[str, np.ndarray]
SHOWN_VALUES = 10


def read_npy(path: str) -> np.ndarray:
    loaded = _read(path)
    if isinstance(loaded, dict):
        if len(loaded) != 1:
            raise InputError(f"{path} holds {len(loaded)} arrays; pass it with --inputs")
        [loaded] = loaded.values()
    return loaded


def read_npz(path: str) -> Arrays:
    loaded = _read(path)
    if not isinstance(loaded, dict):
        raise InputError(f"{path} holds one array without a name; pass it with --input NAME={path}")
    return loaded


def _read(path: str) -> np.ndarray | Arrays:
    with open_file(path) as stream:
        try:
            loaded = np.load(stream, allow_pickle=False)
            return loaded if isinstance(loaded, np.ndarray) else dict(loaded)
        except (ValueError, OSError, EOFError, zipfile.BadZipFile, zlib.error):
            raise InputError(f"{path} is damaged, or is no .npy or .npz file of numbers") from None


def restore_narrow_types(feeds: Arrays, inputs: Sequence[ValueInfo]) -> Arrays:
    """NumPy saves the types of `ml_dtypes` as anonymous bytes."""
    restored = dict(feeds)
    for info in inputs:
        array = feeds.get(info.name)
        if array is not None and array.dtype == np.dtype(f"V{info.dtype.itemsize}"):
            restored[info.name] = array.view(info.dtype)
    return restored


def write_npz(arrays: Arrays, path: str) -> None:
    """Not `np.savez`, whose own parameter names an output might have."""
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(
                    member,
                    array if array.dtype.isbuiltin == 1 else array.view(f"V{array.itemsize}"),
                )
    write_atomically(path, [data.getbuffer()])


def random_inputs(
    inputs: Sequence[ValueInfo],
    dims: Mapping[str, int],
    shapes: Mapping[str, Sequence[int]],
    seed: int,
) -> Arrays:
    """Floats in [0, 1), and integers of 0 or 1, which are valid as most indices and masks.

    An open size is 1 on an input's first axis, else 64, which most strided networks accept.
    """
    random, sizes = np.random.default_rng(abs(seed)), dict[Any, int](dims)
    feeds: Arrays = {}
    for info in inputs:
        shape = shapes.get(info.name) or [
            size if isinstance(size, int) else sizes.setdefault(size, 64 if axis else 1)
            for axis, size in enumerate(info.shape)
        ]
        values = (
            random.random(shape) if "float" in info.dtype.name else random.integers(2, size=shape)
        )
        feeds[info.name] = np.asarray(values).astype(info.dtype)
    return feeds


def describe(array: np.ndarray) -> str:
    return ValueInfo("", array.dtype, array.shape).type


def summarize(array: np.ndarray) -> str:
    if array.size <= SHOWN_VALUES:
        is_float = "float" in array.dtype.name
        shown = (f"{float(value):.4g}" if is_float else str(value) for value in array.flat)
        return f"{describe(array)} = [{', '.join(shown)}]"
    values = array.astype(np.float64)
    finite = values[np.isfinite(values)]
    parts = [describe(array)]
    if finite.size:
        parts.append(f"min {finite.min():.4g}, mean {finite.mean():.4g}, max {finite.max():.4g}")
    if finite.size < values.size:
        parts.append(f"{values.size - finite.size} NaN or infinite")
    return ", ".join(parts)
