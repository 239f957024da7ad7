"""Both ends of DLPack, the protocol by which array libraries share memory."""

from __future__ import annotations

import ctypes
import math
from ctypes import POINTER, c_char_p, c_int32, c_int64, c_void_p, py_object
from typing import Any

import numpy as np

from ..dtypes import ALL, BY_NUMPY_NAME
from .native import native

CPU = 1
CUDA = 2
CUDA_MANAGED = 13
# How a consumer names CUDA's legacy default stream.
DEFAULT_STREAM = 1
_KINDS = {"signed": 0, "unsigned": 1, "float": 2, "bool": 6}
_CODES = {
    (4 if dtype.name == "bf16" else _KINDS[dtype.kind], 8 * dtype.bytes): dtype
    for dtype in ALL
    if dtype is dtype.compute or dtype.bits == 16
}
_FRESH = b"dltensor"


class Tensor(ctypes.Structure):
    """`DLManagedTensor`, with the fields of its members in line."""

    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", ctypes.c_uint64),
        ("manager", c_void_p),
        ("deleter", c_void_p),
    )


_content = ctypes.PYFUNCTYPE(c_void_p, py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def borrow(capsule: object) -> tuple[int, np.dtype[Any], tuple[int, ...], tuple[int, ...] | None]:
    """The address, type, shape and strides in bytes. They hold while the capsule lives."""
    tensor = Tensor.from_address(_content(capsule, _FRESH))
    if tensor.lanes != 1 or (tensor.code, tensor.bits) not in _CODES:
        raise TypeError(f"DLPack type {tensor.code} of {tensor.bits} bits is not supported")
    dtype = _CODES[tensor.code, tensor.bits].numpy
    shape = tuple(tensor.shape[: tensor.ndim])
    steps = tensor.strides[: tensor.ndim] if tensor.strides else None
    strides = steps and tuple(step * dtype.itemsize for step in steps)
    return (tensor.data or 0) + tensor.byte_offset, dtype, shape, strides or None


def gpu_of(capsule: object) -> int | None:
    tensor = Tensor.from_address(_content(capsule, _FRESH))
    return tensor.device_id if tensor.device_type in (CUDA, CUDA_MANAGED) else None


def is_dense(dtype: np.dtype[Any], shape: tuple[int, ...], strides: tuple[int, ...] | None) -> bool:
    """Whether strides in bytes are those of row-major order."""
    if not strides or 0 in shape:
        return True
    dense = (math.prod(shape[axis + 1 :]) * dtype.itemsize for axis in range(len(shape)))
    return all(n == 1 or a == b for n, a, b in zip(shape, strides, dense, strict=True))


def lend(
    owner: object, address: int, dtype: np.dtype[Any], shape: tuple[int, ...], device: int
) -> object:
    """A capsule for a row-major array on a GPU. `owner` lives until the consumer is done."""
    codes = [code for code, known in _CODES.items() if known is BY_NUMPY_NAME[dtype.name]]
    if not codes:
        raise BufferError(f"DLPack has no type for {dtype.name}")
    sizes = (c_int64 * len(shape))(*shape)
    tensor = Tensor(address, CUDA, device, len(shape), *codes[0], 1, sizes)
    return native().lend(ctypes.addressof(tensor), (tensor, sizes, owner))
