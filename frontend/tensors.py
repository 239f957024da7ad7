"""Reads the tensors of a model, in all the forms that exporters store them."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

import numpy as np
from google.protobuf.message import DecodeError
from onnx import AttributeProto, SparseTensorProto, TensorProto, numpy_helper

from .. import dtypes
from ..dialects.sym.size import ceil_div
from ..dtypes import DType
from ..errors import ModelError
from ..files import read_file
from .source_files import SourceFiles, WatchedFile

TensorSource: TypeAlias = TensorProto | SparseTensorProto | AttributeProto
# A chunk of this many elements stays in the processor's cache.
CHUNK_ELEMENTS = 1 << 16


class _Span(NamedTuple):
    file: WatchedFile
    offset: int
    length: int

    def read(self) -> np.ndarray:
        data = np.empty(self.length, np.uint8)
        self.file.read_into(data.data, self.offset)
        return data


def element_type(code: int, what: str) -> DType:
    if code in dtypes.BY_ONNX_CODE:
        return dtypes.BY_ONNX_CODE[code]
    known = code in TensorProto.DataType.values()
    name = TensorProto.DataType.Name(code).lower() if known else code
    raise ModelError(f"{what} has element type {name}, which is not supported")


def element_or_string(code: int, what: str) -> DType:
    return dtypes.string if code == TensorProto.STRING else element_type(code, what)


def has_strings(source: TensorSource) -> bool:
    if isinstance(source, AttributeProto):
        is_text = source.type in (AttributeProto.STRING, AttributeProto.STRINGS)
        return is_text or source.t.data_type == TensorProto.STRING
    return isinstance(source, TensorProto) and source.data_type == TensorProto.STRING


def describe(source: TensorSource, name: str) -> tuple[tuple[int, ...], DType]:
    """A tensor's shape and element type, without reading its data."""
    tensor = _unwrap(source)
    code = (tensor.values if isinstance(tensor, SparseTensorProto) else tensor).data_type
    if any(size < 0 for size in tensor.dims):
        raise ModelError(f"tensor '{name}' has a negative size in {list(tensor.dims)}")
    return tuple(tensor.dims), element_type(code, f"tensor '{name}'")


def read_array(source: TensorSource, name: str, files: SourceFiles | None) -> np.ndarray:
    tensor = _unwrap(source)
    if isinstance(tensor, TensorProto) and has_strings(tensor):
        return _read_strings(tensor, name)
    shape, dtype = describe(tensor, name)
    try:
        if isinstance(tensor, SparseTensorProto):
            dense = np.zeros(shape, dtype.numpy)
            indices = read_array(tensor.indices, name, files)
            at = indices if indices.ndim == 1 else np.ravel_multi_index(tuple(indices.T), shape)
            dense.reshape(-1)[at] = read_array(tensor.values, name, files)
            return dense
        if span := _span(tensor, name, files):
            if _is_packed(dtype):
                data = span.read().tobytes()
                packed = TensorProto(dims=shape, data_type=dtype.onnx_code, raw_data=data)
                return numpy_helper.to_array(packed)
            return span.read().view(dtype.numpy).reshape(shape)
        return numpy_helper.to_array(tensor)
    except (ValueError, IndexError, TypeError):
        raise _misfit(tensor, name) from None


def _read_strings(tensor: TensorProto, name: str) -> np.ndarray:
    shape = tuple(tensor.dims)
    try:
        strings = [data.decode() for data in tensor.string_data]
    except UnicodeError as error:
        raise ModelError(f"tensor '{name}' must be valid UTF-8: {error}") from None
    if min(shape, default=0) < 0 or len(strings) != math.prod(shape):
        raise ModelError(f"the data of tensor '{name}' does not fit its type, string{list(shape)}")
    return np.array(strings, object).reshape(shape)


def read_chunks(source: TensorSource, name: str, files: SourceFiles | None) -> Iterator[np.ndarray]:
    """A tensor's elements in row-major order. Each chunk may be overwritten by the next."""
    tensor = _unwrap(source)
    _, dtype = describe(tensor, name)
    span = _span(tensor, name, files) if isinstance(tensor, TensorProto) else None
    if span and not _is_packed(dtype):
        for chunk in span.file.chunks(span.offset, span.length, CHUNK_ELEMENTS * dtype.bytes):
            yield np.frombuffer(chunk, dtype.numpy)
        return
    elements = read_array(tensor, name, files).reshape(-1)
    for start in range(0, len(elements), CHUNK_ELEMENTS):
        yield elements[start : start + CHUNK_ELEMENTS]


def inline_data(tensor: TensorProto, name: str, files: SourceFiles | None) -> None:
    """Put a dense tensor's data into its message, if it is not there."""
    file = data_file(tensor, name, files)
    if file is None:
        return
    if files and file is files.main:  # as it was in the file, whatever its type
        span = _Span(file, *(_byte_count(tensor, key, name, file) for key in ("offset", "length")))
    else:
        span = _checked_span(tensor, name, file)
    tensor.raw_data = span.read().tobytes()
    tensor.ClearField("data_location")
    tensor.ClearField("external_data")


def read_tensor_file(path: str) -> np.ndarray:
    """A serialised `TensorProto`, as in the `test_data_set` folders of ONNX's models."""
    try:
        tensor = TensorProto.FromString(read_file(path))
    except DecodeError:
        tensor = TensorProto()
    if not tensor.data_type:
        raise ModelError(f"{path} is damaged, or holds no ONNX tensor")
    return read_array(tensor, path, SourceFiles.of(path))


def dense_parts(source: TensorSource) -> list[TensorProto]:
    """The messages that hold a tensor's data. A sparse tensor has two."""
    if isinstance(source, AttributeProto):
        if not source.HasField("t") and not source.HasField("sparse_tensor"):
            return []
    tensor = _unwrap(source)
    return [tensor.values, tensor.indices] if isinstance(tensor, SparseTensorProto) else [tensor]


def data_files(source: TensorSource, name: str, files: SourceFiles | None) -> list[WatchedFile]:
    """The files that a tensor's data is read from."""
    return list(filter(None, (data_file(part, name, files) for part in dense_parts(source))))


def data_file(tensor: TensorProto, name: str, files: SourceFiles | None) -> WatchedFile | None:
    """The file that holds a dense tensor's data, if its message does not."""
    if tensor.data_location != TensorProto.EXTERNAL:
        return None
    location = _external_field(tensor, "location")
    if files is None:
        raise ModelError(
            f"tensor '{name}' is stored in '{location}'; "
            "pass the model's path, so that this file can be found"
        )
    return files.at(location, f"tensor '{name}'")


def _external_field(tensor: TensorProto, key: str) -> str:
    return next((entry.value for entry in tensor.external_data if entry.key == key), "")


def _byte_count(tensor: TensorProto, key: str, name: str, file: WatchedFile) -> int:
    """The offset or the length of external data, or 0 where it is left out."""
    text = _external_field(tensor, key) or "0"
    if not text.strip().isdecimal():
        raise ModelError(
            f"the {key} of tensor '{name}' in {file.path} is '{text}', not a byte count"
        )
    return int(text)


def _span(tensor: TensorProto, name: str, files: SourceFiles | None) -> _Span | None:
    """Where a dense tensor's data is, if not in its message."""
    file = data_file(tensor, name, files)
    if files is None or file is None:
        return None
    if file is files.main and _byte_count(tensor, "length", name, file) != _length(tensor, name):
        raise _misfit(tensor, name)
    return _checked_span(tensor, name, file)


def _checked_span(tensor: TensorProto, name: str, file: WatchedFile) -> _Span:
    shape, dtype = describe(tensor, name)
    offset = _byte_count(tensor, "offset", name, file)
    length = _length(tensor, name)
    declared = _byte_count(tensor, "length", name, file)
    if declared not in (0, length):
        raise ModelError(
            f"tensor '{name}' has a length of {declared} bytes in {file.path}, "
            f"but {dtype.numpy_name}{list(shape)} takes {length}"
        )
    end = offset + length
    if end > file.size:
        raise ModelError(
            f"{file.path} is too short: tensor '{name}' ends at byte {end} of {file.size}"
        )
    return _Span(file, offset, length)


def _length(tensor: TensorProto, name: str) -> int:
    shape, dtype = describe(tensor, name)
    element_bits = dtype.bits if _is_packed(dtype) else 8 * dtype.bytes
    return ceil_div(math.prod(shape) * element_bits, 8)


def _is_packed(dtype: DType) -> bool:
    return dtype.bits < 8 and dtype is not dtypes.boolean


def _misfit(source: TensorSource, name: str) -> ModelError:
    shape, dtype = describe(source, name)
    return ModelError(
        f"the data of tensor '{name}' does not fit its type, {dtype.numpy_name}{list(shape)}"
    )


def _unwrap(source: TensorSource) -> TensorProto | SparseTensorProto:
    if not isinstance(source, AttributeProto):
        return source
    if source.HasField("t"):
        return source.t
    if source.HasField("sparse_tensor"):
        return source.sparse_tensor
    if source.type == AttributeProto.STRING:
        return TensorProto(data_type=TensorProto.STRING, string_data=[source.s])
    if source.type == AttributeProto.STRINGS:
        strings = source.strings
        return TensorProto(data_type=TensorProto.STRING, string_data=strings, dims=[len(strings)])
    values = {
        AttributeProto.FLOAT: np.array(source.f, np.float32),
        AttributeProto.FLOATS: np.array(source.floats, np.float32),
        AttributeProto.INT: np.array(source.i, np.int64),
        AttributeProto.INTS: np.array(source.ints, np.int64),
    }
    if source.type not in values:
        return TensorProto()
    return numpy_helper.from_array(values[source.type])
