"""Reads an ONNX file without the data of its large tensors, which stays where it is.

protobuf would hold a copy of the whole file. So this walks the encoding, and writes each large
tensor as external data whose location is the model's own file.
"""

from __future__ import annotations

import os
from io import BufferedReader
from typing import Any

from google.protobuf.message import DecodeError
from onnx import AttributeProto, GraphProto, ModelProto, NodeProto, TensorProto

# A field of fewer bytes is taken as it is.
LARGE_BYTES = 1 << 16
# For each message, the fields that lead to tensors, and what they hold.
_WAYS_TO_TENSORS: dict[Any, dict[int, Any]] = {
    ModelProto: {ModelProto.GRAPH_FIELD_NUMBER: GraphProto},
    GraphProto: {
        GraphProto.NODE_FIELD_NUMBER: NodeProto,
        GraphProto.INITIALIZER_FIELD_NUMBER: TensorProto,
    },
    NodeProto: {NodeProto.ATTRIBUTE_FIELD_NUMBER: AttributeProto},
    AttributeProto: {
        AttributeProto.T_FIELD_NUMBER: TensorProto,
        AttributeProto.G_FIELD_NUMBER: GraphProto,
    },
}
# A message with more fields is a list of numbers, which protobuf reads much faster.
_MAX_FIELDS = 256
_MAX_GRAPH_FIELDS = 1 << 20
_MAX_DEPTH = 32
# The wire types.
_VARINT = 0
_SIZED = 2
_FIXED_BYTES = {1: 8, 5: 4}


class _UnusualError(Exception):
    """A message is left to protobuf, which reads it or says what is wrong."""


def read_skeleton(stream: BufferedReader, location: str) -> bytes:
    """The bytes of a model whose large tensors lie in `location`, the name of the stream's file."""
    size = stream.seek(0, os.SEEK_END)
    return _Reader(stream, location).message(ModelProto, 0, size, depth=0)


class _Reader:
    def __init__(self, stream: BufferedReader, location: str) -> None:
        self._stream = stream
        self._location = location

    def message(self, kind: Any, start: int, end: int, depth: int) -> bytes:
        try:
            if kind is TensorProto:
                return self._tensor(start, end)
            return self._container(kind, start, end, depth)
        except (_UnusualError, DecodeError):
            return self._read(start, end)

    def _container(self, kind: Any, start: int, end: int, depth: int) -> bytes:
        if depth > _MAX_DEPTH:
            raise _UnusualError
        pieces: list[bytes] = []
        copied_until = start
        for number, field_start, data_start, field_end in self._large_fields(kind, start, end):
            if inner_kind := _WAYS_TO_TENSORS[kind].get(number):
                inner = self.message(inner_kind, data_start, field_end, depth + 1)
                head = _encode_varint(number << 3 | _SIZED) + _encode_varint(len(inner))
                pieces += [self._read(copied_until, field_start), head, inner]
                copied_until = field_end
        return b"".join([*pieces, self._read(copied_until, end)])

    def _tensor(self, start: int, end: int) -> bytes:
        fields = self._large_fields(TensorProto, start, end)
        if len(fields) != 1:
            raise _UnusualError
        [(number, field_start, data_start, field_end)] = fields
        tensor = TensorProto.FromString(self._read(start, field_start) + self._read(field_end, end))
        if not _is_plain_data(number, tensor):
            raise _UnusualError
        tensor.data_location = TensorProto.EXTERNAL
        place = {"location": self._location, "offset": data_start, "length": field_end - data_start}
        del tensor.external_data[:]
        for key, value in place.items():
            tensor.external_data.add(key=key, value=str(value))
        return tensor.SerializeToString()

    def _large_fields(self, kind: Any, start: int, end: int) -> list[tuple[int, int, int, int]]:
        """For each, its number, its start, the start of its data, and its end."""
        large: list[tuple[int, int, int, int]] = []
        position = self._stream.seek(start)
        for _ in range(_MAX_GRAPH_FIELDS if kind is GraphProto else _MAX_FIELDS):
            if position == end:
                return large
            number, wire_type = divmod(self._varint(), 8)
            length = self._data_length(wire_type)
            data_start = self._stream.tell()
            if number == 0 or data_start + length > end:
                raise _UnusualError
            if wire_type == _SIZED and length >= LARGE_BYTES:
                large.append((number, position, data_start, data_start + length))
            position = self._stream.seek(data_start + length)
        raise _UnusualError

    def _data_length(self, wire_type: int) -> int:
        """Reads a field up to its data. A varint is read whole."""
        if wire_type == _SIZED:
            return self._varint()
        if wire_type == _VARINT:
            self._varint()
            return 0
        if wire_type not in _FIXED_BYTES:
            raise _UnusualError
        return _FIXED_BYTES[wire_type]

    def _varint(self) -> int:
        value = 0
        for shift in range(0, 70, 7):
            if not (byte := self._stream.read(1)):
                break
            value |= (byte[0] & 0x7F) << shift
            if byte[0] < 0x80:
                return value
        raise _UnusualError

    def _read(self, start: int, end: int) -> bytes:
        self._stream.seek(start)
        return self._stream.read(end - start)


def _is_plain_data(number: int, rest: TensorProto) -> bool:
    """Whether a field has all of a tensor's elements, in the form that external data has."""
    is_elsewhere = rest.data_location == TensorProto.EXTERNAL or rest.HasField("raw_data")
    if is_elsewhere or rest.HasField("segment") or rest.data_type == TensorProto.STRING:
        return False
    if number == TensorProto.FLOAT_DATA_FIELD_NUMBER:
        return rest.data_type == TensorProto.FLOAT and not rest.float_data
    return number == TensorProto.RAW_DATA_FIELD_NUMBER


def _encode_varint(value: int) -> bytes:
    encoded = bytearray()
    while value >= 0x80:
        value, low = divmod(value, 0x80)
        encoded.append(low | 0x80)
    encoded.append(value)
    return bytes(encoded)
