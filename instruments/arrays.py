"""The arrays that the commands read, make up, write and describe."""

from __future__ import annotations

import io
import itertools
import json
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ..errors import InputError
from ..files import open_file, read_text, write_atomically
from ..runtime.signature import ANY_RANK, ValueInfo, to_array

# A value is an array, a list of arrays for a sequence, None for an absent optional, a dict for a
# map, or a list of dicts.
Arrays = dict[str, Any]
SHOWN_VALUES = 10


def read_input(path: str, info: ValueInfo) -> Any:
    """As `read_array`, or from JSON, which also holds a map."""
    if not path.lower().endswith(".json"):
        return read_array(path)
    try:
        value = json.loads(read_text(path))
        if isinstance(value, dict) and info.key_type == "int64":
            return {int(key): item for key, item in value.items()}
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} must hold {info.type} as JSON: {error}") from None
    return value if info.kind == "map" else to_array(info, value)


def read_array(path: str) -> np.ndarray:
    """From NumPy's .npy, from an .npz with one array, or from ONNX's .pb."""
    if path.lower().endswith(".pb"):
        from ..frontend.tensors import read_tensor_file  # only now, since it imports onnx

        return read_tensor_file(path)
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
            raise InputError(
                f"{path} is damaged, or is no .npy or .npz file of numbers or text; "
                "save strings with .astype(str)"
            ) from None


def gather_sequences(feeds: Arrays, inputs: Sequence[ValueInfo]) -> Arrays:
    """In an .npz file, the items of a sequence are NAME/0, NAME/1 and so on."""
    gathered = dict(feeds)
    for info in inputs:
        if info.kind == "sequence":
            keys = itertools.takewhile(feeds.__contains__, _item_keys(info.name))
            items = [*map(gathered.pop, keys)]
            if info.name in feeds:
                raise InputError(
                    f"input '{info.name}' is a sequence; name its items {info.name}/0, ..."
                )
            if items or not info.optional:
                gathered[info.name] = items
    return gathered


def _item_keys(name: str) -> Iterator[str]:
    return (f"{name}/{position}" for position in itertools.count())


def restore_narrow_types(feeds: Arrays, inputs: Sequence[ValueInfo]) -> Arrays:
    """Give arrays the types of `ml_dtypes` back, which NumPy saves as anonymous bytes."""

    def restore(value: Any, dtype: np.dtype[Any]) -> Any:
        if isinstance(value, list):
            return [restore(item, dtype) for item in value]
        if isinstance(value, dict):
            return value
        return value.view(dtype) if value.dtype == np.dtype(f"V{dtype.itemsize}") else value

    given = (info for info in inputs if info.name in feeds)
    return feeds | {info.name: restore(feeds[info.name], info.dtype) for info in given}


def write_npz(values: Arrays, path: str) -> None:
    """Write an .npz file. `np.savez` would take an output's name for one of its parameters."""
    data = io.BytesIO()
    arrays = dict[str, np.ndarray]()
    for name, value in values.items():
        if isinstance(value, dict) or is_list_of_maps(value):
            maps = value if isinstance(value, list) else [value]
            rows = np.array([list(each.values()) for each in maps])
            arrays[f"{name}/keys"] = np.array(list(maps[0]))
            arrays[f"{name}/values"] = rows if maps is value else rows[0]
        elif isinstance(value, list):
            arrays.update(zip(_item_keys(name), value, strict=False))
        elif value is not None:
            arrays[name] = value
    with zipfile.ZipFile(data, "w") as archive:
        for name, array in arrays.items():
            if array.dtype.hasobject:
                array = _as_text(name, array)
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                is_numpys = array.dtype.type.__module__ == "numpy"
                np.save(member, array if is_numpys else array.view(f"V{array.itemsize}"))
    write_atomically(path, [data.getbuffer()])


def _as_text(name: str, strings: np.ndarray) -> np.ndarray:
    """NumPy's type for text, which needs no pickle."""
    if any(string.endswith("\0") for string in strings.flat):
        raise InputError(f"a string of '{name}' ends in a NUL, which an .npz file cannot hold")
    return strings.astype(str)


def is_list_of_maps(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def random_inputs(
    inputs: Sequence[ValueInfo],
    dims: Mapping[str, int],
    shapes: Mapping[str, Sequence[int]],
    seed: int,
) -> Arrays:
    """Floats in [0, 1), and integers of 0 or 1, which are valid as most indices and masks.

    An open size is 1 on an input's first axis, else 64, which most strided networks accept.
    A sequence has two items, a map has one, and an optional is present. Strings are digits.
    """
    random = np.random.default_rng(abs(seed))
    sizes = dict[Any, int](dims)

    def size_of(axis: int, declared: int | str) -> int:
        if isinstance(declared, int):
            return declared
        return sizes.setdefault(declared, 64 if axis else 1)

    def array(info: ValueInfo) -> np.ndarray:
        shape = shapes.get(info.name) or [size_of(*axis) for axis in enumerate(_named_shape(info))]
        if "float" in info.dtype.name:
            values = random.random(shape)
        else:
            values = random.integers(2, size=shape)
        return np.asarray(values).astype(str if info.has_strings else info.dtype).astype(info.dtype)

    def value(info: ValueInfo) -> Any:
        if info.kind == "map":
            return {"0" if info.key_type == "string" else 0: array(info).item()}
        return [array(info), array(info)] if info.kind == "sequence" else array(info)

    return {info.name: value(info) for info in inputs}


def _named_shape(info: ValueInfo) -> list[int | str]:
    shape = ("?",) if info.shape == ANY_RANK else info.shape
    return [f"?{axis}" if size == "?" else size for axis, size in enumerate(shape)]


def describe(value: Any) -> str:
    if isinstance(value, dict):
        return f"map of {len(value)}"
    if isinstance(value, list):
        return f"sequence of {len(value)}"
    return ValueInfo("", value.dtype, value.shape).type


def summarize(value: Any) -> str:
    if isinstance(value, dict):
        return f"{describe(value)} = {str(value)[:200]}"
    if is_list_of_maps(value):
        return f"{len(value)} maps, of which the first is {str(value[0])[:200]}"
    if value is None:
        return "absent"
    if not isinstance(value, list):
        return _summarize_array(value)
    lines = [describe(value)]
    lines += [f"{n}: {_summarize_array(item)}" for n, item in enumerate(value[:SHOWN_VALUES])]
    if len(value) > SHOWN_VALUES:
        lines.append("...")
    return "\n  ".join(lines)


def _summarize_array(array: np.ndarray) -> str:
    if array.dtype.kind in "OUS":
        return f"{describe(array)} = {array.ravel()[:SHOWN_VALUES].tolist()}"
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
