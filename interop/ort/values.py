"""`OrtValue`: an array on the CPU or on a GPU, or another result of a run."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ... import dtypes
from ...runtime import dlpack
from ...runtime.cuda.arrays import DeviceArray
from ...runtime.cuda.driver import device
from ...runtime.signature import ValueInfo
from .devices import OrtDevice, OrtMemoryInfo
from .errors import wrong_call
from .ports import type_name

Array = np.ndarray | DeviceArray


def dtype_of(element_type: Any) -> np.dtype[Any]:
    """From a type of NumPy, or from ONNX's number for it."""
    if not isinstance(element_type, int):
        return np.dtype(element_type)
    if element_type not in dtypes.BY_ONNX_CODE:
        raise wrong_call(f"element type {element_type} is not one of numbers", "RuntimeError")
    return dtypes.BY_ONNX_CODE[element_type].numpy


def array_at(
    address: int, dtype: np.dtype[Any], shape: Sequence[int], gpu: int | None, owner: object = None
) -> Array:
    """The caller's memory, which `owner` keeps alive."""
    sizes = tuple(map(int, shape))
    if dtype.hasobject or min(sizes, default=0) < 0 or (not address and math.prod(sizes)):
        raise wrong_call(
            f"there can be no {dtype}{list(sizes)} at address {address}", "RuntimeError"
        )
    if gpu is not None:
        return DeviceArray(device(gpu), address, dtype, sizes, owner)
    if not math.prod(sizes):
        return np.empty(sizes, dtype)
    memory: Any = (ctypes.c_char * (math.prod(sizes) * dtype.itemsize)).from_address(address)
    memory.owner = owner
    return np.frombuffer(memory, dtype).reshape(sizes)


def placed(value: Any, gpu: int | None) -> Any:
    """The value on the CPU or on that GPU. It is copied only if it is elsewhere."""
    if isinstance(value, DeviceArray):
        return value if value.gpu == gpu else placed(value.numpy(), gpu)
    if gpu is None or not isinstance(value, np.ndarray) or value.dtype.kind in "OUS":
        return value
    array = DeviceArray.empty(device(gpu), value.dtype, value.shape)
    array.fill_from(value)
    return array


def require_room(target: Array, source: Any, what: str) -> None:
    wanted = ValueInfo("", target.dtype, target.shape).type
    given = (
        ValueInfo("", source.dtype, source.shape).type if isinstance(source, Array) else "no tensor"
    )
    if given != wanted:
        raise wrong_call(f"{what} is {given}, but its memory is for {wanted}", "RuntimeError")


def copy_into(target: Array, source: Array) -> None:
    if isinstance(target, DeviceArray):
        target.fill_from(source)
    else:
        target[...] = placed(source, None)


class OrtValue:
    """`content` is an array, or whatever else a run returns."""

    def __init__(self, content: Any) -> None:
        self.content = content

    @classmethod
    def ortvalue_from_numpy(
        cls, array: np.ndarray, /, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> OrtValue:
        """On the CPU it shares the array's memory, if that is contiguous."""
        return cls(placed(np.asarray(array, order="C"), OrtDevice.make(device_type, device_id).gpu))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(
        cls, data: np.ndarray, /, onnx_element_type: int
    ) -> OrtValue:
        dtype = dtype_of(onnx_element_type)
        if dtype.itemsize != data.itemsize or dtypes.BY_ONNX_CODE[onnx_element_type].bits in (
            2,
            4,
            6,
        ):
            raise wrong_call(f"{data.dtype} does not have the size of {dtype}", "RuntimeError")
        return cls(np.asarray(data, order="C").view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: Any,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
        memory_info: OrtMemoryInfo | None = None,
    ) -> OrtValue:
        gpu = (memory_info or OrtDevice.make(device_type, device_id)).gpu
        return cls(placed(np.zeros(shape, dtype_of(element_type)), gpu))

    @classmethod
    def from_dlpack(cls, data: Any, /) -> OrtValue:
        """From an array of another library, or from its capsule. They share their memory."""
        capsule = data.__dlpack__() if hasattr(data, "__dlpack__") else data
        try:
            address, dtype, shape, strides = dlpack.borrow(capsule)
        except (TypeError, ValueError) as error:
            raise wrong_call(f"the value cannot be shared: {error}", "RuntimeError") from None
        if not dlpack.is_dense(dtype, shape, strides):
            raise wrong_call("the value is not contiguous; make it so", "RuntimeError")
        return cls(array_at(address, dtype, shape, dlpack.gpu_of(capsule), capsule))

    def numpy(self) -> np.ndarray:
        return placed(self._array, None)

    def update_inplace(self, data: np.ndarray | OrtValue) -> None:
        source = data.content if isinstance(data, OrtValue) else data
        if isinstance(source, Array) and math.prod(source.shape) == math.prod(self._array.shape):
            source = source.reshape(self._array.shape)
        require_room(self._array, source, "the new value")
        copy_into(self._array, source)

    def data_ptr(self) -> int:
        array = self._array
        return array.address if isinstance(array, DeviceArray) else array.ctypes.data

    def device_name(self) -> str:
        return "cuda" if isinstance(self.content, DeviceArray) else "cpu"

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def data_type(self) -> str:
        if self.is_tensor_sequence():
            return f"seq({OrtValue(self.content[0]).data_type()})" if self.content else "seq"
        return type_name(ValueInfo("", self._array.dtype, ()))

    def element_type(self) -> int:
        info = ValueInfo("", self._array.dtype, ())
        return (dtypes.string if info.has_strings else dtypes.BY_NUMPY_NAME[info.element]).onnx_code

    def tensor_size_in_bytes(self) -> int:
        return self._array.nbytes

    def has_value(self) -> bool:
        return self.content is not None

    def is_tensor(self) -> bool:
        return isinstance(self.content, Array)

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return isinstance(self.content, list) and all(isinstance(x, Array) for x in self.content)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.numpy(), dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._array.__dlpack_device__()

    @property
    def _array(self) -> Array:
        if not isinstance(self.content, Array):
            raise wrong_call("the value is not a tensor", "RuntimeError", "Fail")
        return self.content


def copy_tensors(
    sources: Sequence[OrtValue], targets: Sequence[OrtValue], stream: Any = None
) -> None:
    for source, target in zip(sources, targets, strict=True):
        target.update_inplace(source)
