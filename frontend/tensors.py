"""Reads the tensors of a model, in all the forms that exporters store them."""

from __future__ import annotations

import math
import os
from pathlib import Path, PurePath
from typing import TypeAlias

import numpy as np
from google.protobuf.message import DecodeError
from onnx import AttributeProto, SparseTensorProto, TensorProto, numpy_helper

from .. import dtypes
from ..dialects.sym.size import ceil_div
from ..dtypes import DType
from ..errors import ModelError
from ..files import read_file

TensorSource: TypeAlias = TensorProto | SparseTensorProto | AttributeProto


def element_type(code: int, what: str) -> DType:
    if code in dtypes.BY_ONNX_CODE:
        return dtypes.BY_ONNX_CODE[code]
    known = code in TensorProto.DataType.values()
    name = TensorProto.DataType.Name(code).lower() if known else code
    raise ModelError(f"{what} has element type {name}, which is not supported")


def describe(source: TensorSource, name: str) -> tuple[tuple[int, ...], DType]:
    """A tensor's shape and element type, without reading its data."""
    tensor = _unwrap(source)
    code = (tensor.values if isinstance(tensor, SparseTensorProto) else tensor).data_type
    if any(size < 0 for size in tensor.dims):
        raise ModelError(f"tensor '{name}' has a negative size in {list(tensor.dims)}")
    return tuple(tensor.dims), element_type(code, f"tensor '{name}'")


def read_array(source: TensorSource, name: str, model: Path | None) -> np.ndarray:
    tensor = _unwrap(source)
    shape, dtype = describe(tensor, name)
    try:
        if isinstance(tensor, SparseTensorProto):
            dense = np.zeros(shape, dtype.numpy)
            indices = read_array(tensor.indices, name, model)
            at = indices if indices.ndim == 1 else np.ravel_multi_index(tuple(indices.T), shape)
            dense.reshape(-1)[at] = read_array(tensor.values, name, model)
            return dense
        if path := external_path(tensor, name, model):
            return _read_external(tensor, name, path)
        return numpy_helper.to_array(tensor)
    except (ValueError, IndexError, TypeError):
        raise ModelError(
            f"the data of tensor '{name}' does not fit its type, {dtype.numpy_name}{list(shape)}"
        ) from None


def read_tensor_file(path: str) -> np.ndarray:
    """A serialised `TensorProto`, as in the `test_data_set` folders of ONNX's models."""
    try:
        tensor = TensorProto.FromString(read_file(path))
    except DecodeError:
        tensor = TensorProto()
    if not tensor.data_type:
        raise ModelError(f"{path} is damaged, or holds no ONNX tensor")
    return read_array(tensor, path, Path(path).absolute())


def dense_parts(source: TensorSource) -> list[TensorProto]:
    """The messages that hold a tensor's data. A sparse tensor has two."""
    if isinstance(source, AttributeProto):
        if not source.HasField("t") and not source.HasField("sparse_tensor"):
            return []
    tensor = _unwrap(source)
    return [tensor.values, tensor.indices] if isinstance(tensor, SparseTensorProto) else [tensor]


def external_paths(source: TensorSource, name: str, model: Path | None) -> list[Path]:
    """The files, other than the model's own, that a tensor's data is read from."""
    paths = (external_path(part, name, model) for part in dense_parts(source))
    return [path for path in paths if path]


def external_path(tensor: TensorProto, name: str, model: Path | None) -> Path | None:
    """The file that holds a dense tensor's data, if that is not the model's own."""
    if tensor.data_location != TensorProto.EXTERNAL:
        return None
    location = _external_field(tensor, "location")
    relative = PurePath(location.replace("\\", "/"))
    where = f"tensor '{name}' is stored in '{location}'"
    if model is None:
        raise ModelError(f"{where}; pass the model's path, so that this file can be found")
    path = model.parent / relative
    if "\0" in location or relative.is_absolute() or ".." in relative.parts:
        raise ModelError(f"{where}, which is outside the model's folder")
    if not os.path.isfile(path):  # noqa: PTH113 (`Path.is_file` raises on a name that is too long)
        raise ModelError(f"{where}, which is missing from {model.parent}")
    # In a Hugging Face cache, the model is a link too, into the same folder of blobs.
    folders = model.parent.resolve(), model.resolve().parent
    if not any(map(path.resolve().is_relative_to, folders)):
        raise ModelError(
            f"{where}, a link to {path.resolve()}, which is outside the model's folder"
        )
    return path


def _external_field(tensor: TensorProto, key: str) -> str:
    return next((entry.value for entry in tensor.external_data if entry.key == key), "")


def _byte_count(tensor: TensorProto, key: str, name: str, path: Path) -> int:
    """The offset or the length of external data, or 0 where it is left out."""
    text = _external_field(tensor, key) or "0"
    if not text.strip().isdecimal():
        raise ModelError(f"the {key} of tensor '{name}' in {path} is '{text}', not a byte count")
    return int(text)


def _read_external(tensor: TensorProto, name: str, path: Path) -> np.ndarray:
    shape, dtype = describe(tensor, name)
    offset = _byte_count(tensor, "offset", name, path)
    is_packed = dtype.bits < 8 and dtype is not dtypes.boolean
    element_bits = dtype.bits if is_packed else 8 * dtype.bytes
    length = ceil_div(math.prod(shape) * element_bits, 8)
    declared = _byte_count(tensor, "length", name, path)
    if declared not in (0, length):
        raise ModelError(
            f"tensor '{name}' has a length of {declared} bytes in {path}, "
            f"but {dtype.numpy_name}{list(shape)} takes {length}"
        )
    available = path.stat().st_size
    if offset + length > available:
        raise ModelError(
            f"{path} is too short: tensor '{name}' ends at byte {offset + length} of {available}"
        )
    try:
        data = np.memmap(path, np.uint8, "r", offset, length) if length else np.empty(0, np.uint8)
    except OSError as error:
        raise ModelError(f"cannot read {path}: {error.strerror}") from None
    if is_packed:
        packed = TensorProto(dims=shape, data_type=dtype.onnx_code, raw_data=data.tobytes())
        return numpy_helper.to_array(packed)
    return np.asarray(data).view(dtype.numpy).reshape(shape)


def _unwrap(source: TensorSource) -> TensorProto | SparseTensorProto:
    if not isinstance(source, AttributeProto):
        return source
    if source.HasField("t"):
        return source.t
    if source.HasField("sparse_tensor"):
        return source.sparse_tensor
    values = {
        AttributeProto.FLOAT: np.array(source.f, np.float32),
        AttributeProto.FLOATS: np.array(source.floats, np.float32),
        AttributeProto.INT: np.array(source.i, np.int64),
        AttributeProto.INTS: np.array(source.ints, np.int64),
    }
    if source.type not in values:
        return TensorProto(data_type=TensorProto.STRING)
    return numpy_helper.from_array(values[source.type])
