"""The memory of a state that runs update in place, and what it takes to undo such a run."""

from __future__ import annotations

import ctypes
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..errors import RunError
from .native import Memory, native
from .signature import with_axis_first


class Resident(ABC):
    """A carried value that stays where the runtime has put it, and in its layout."""

    __slots__ = ()

    @abstractmethod
    def copy(self) -> Resident:
        """A value that runs from this one do not change."""

    @abstractmethod
    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        """Always a copy, in the model's order of axes."""


class Held(Resident):
    """A state in a block of the runtime, which has `axis` first and may have room for more of it.

    `shape` is in the model's order. The values of successive runs share their `block`.
    """

    __slots__ = ("address", "axis", "block", "dtype", "shape")

    def __init__(
        self, address: int, block: object, shape: tuple[int, ...], dtype: np.dtype[Any], axis: int
    ) -> None:
        self.address = address
        self.block = block
        self.shape = shape
        self.dtype = dtype
        self.axis = axis

    @classmethod
    def copy_of(cls, array: np.ndarray, axis: int) -> Held:
        address = native().new_block(array.nbytes)
        if not address:
            raise RunError(f"a state needs {array.nbytes} bytes of memory, which are not available")
        held = cls(address, own_block(address), array.shape, array.dtype, axis)
        held._view()[...] = array
        return held

    def copy(self) -> Held:
        return self.copy_of(self._view(), self.axis)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self._view(), dtype, order="C")

    def _view(self) -> np.ndarray:
        """It does not keep the block alive."""
        shape = with_axis_first(self.shape, self.axis)
        memory = Memory(self.address, shape, f"<u{self.dtype.itemsize}", lambda _: None)
        return np.moveaxis(np.asarray(memory).view(self.dtype), 0, self.axis)


def own_block(address: int) -> object:
    """The block is freed with the result."""
    return Memory(address, (0,), "|u1", native().free_block)


class Journal:
    """What the runs from one state have replaced of it."""

    def __init__(self) -> None:
        self._latest = ctypes.c_void_p()
        self.address = ctypes.addressof(self._latest)
        # Those of the last run, which must outlive what is saved of them.
        self.inputs: Sequence[object] = ()
        # A GPU keeps the bytes in its own memory, and this puts them back.
        self.undo_on_device: Callable[[], None] | None = None

    def undo(self) -> None:
        if self._latest:
            native().clear_journal(self.address, 1)
        if self.undo_on_device:
            self.undo_on_device()
            self.undo_on_device = None
        self.inputs = ()

    def __del__(self) -> None:
        if getattr(self, "_latest", None):  # Ctrl-C may have struck before `__init__`
            native().clear_journal(ctypes.addressof(self._latest), 0)
