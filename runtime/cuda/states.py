"""A stream's state on a GPU, and what it takes to undo a run that has written over some of it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...errors import RunError
from ..signature import with_axis_first
from ..states import Resident
from .arrays import DeviceArray
from .commands import Copy
from .driver import CudaStream, Device, DeviceError, call
from .memory import Allocation, Block, is_out_of_memory


@dataclass(frozen=True, eq=False)
class DeviceState(Resident):
    """`shape` is in the model's order.

    With an `axis`, runs update it in place. Its memory then has that axis first, and may have room
    for more of it.
    """

    device: Device
    memory: Block | Allocation
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    axis: int | None

    @property
    def address(self) -> int:
        return self.memory.address

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def reshape(self, shape: tuple[int, ...]) -> DeviceState:
        """For an output of open rank, which is never updated in place."""
        return replace(self, shape=shape)

    def copy(self) -> DeviceState:
        if self.axis is None:  # nothing changes it
            return self
        size = self.memory.size
        with self.device.current():
            try:
                memory = Allocation(self.device, size)
            except DeviceError as error:
                if not is_out_of_memory(error):
                    raise
                raise RunError(f"a state needs {size} bytes, which the GPU lacks") from None
            if used := self._stored().nbytes:
                Copy(memory.address, self.address, used).run(self.device.copy_stream)
                call("cuStreamSynchronize", self.device.copy_stream)
        return replace(self, memory=memory)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(in_model_order(self._stored().numpy(), self.axis), dtype)

    def _stored(self) -> DeviceArray:
        shape = self.shape if self.axis is None else with_axis_first(self.shape, self.axis)
        return DeviceArray(self.device, self.address, self.dtype, shape, self.memory)


def in_stored_order(array: np.ndarray, axis: int | None) -> np.ndarray:
    return np.ascontiguousarray(np.moveaxis(array, axis, 0)) if axis else array


def in_model_order(array: np.ndarray, axis: int | None) -> np.ndarray:
    return np.ascontiguousarray(np.moveaxis(array, 0, axis)) if axis else array


class DeviceJournal:
    """What one run has written over, on `stream`."""

    def __init__(self, device: Device, stream: CudaStream) -> None:
        self._device = device
        self._stream = stream
        # The copies that put bytes back, each with the two memories that it needs.
        self._saved: list[tuple[Copy, Block | Allocation, Block]] = []

    def save(self, state: Block | Allocation, first: int, size: int, backup: Block) -> None:
        """Queue a copy of some bytes into a block that the run does not use.

        It goes ahead of the commands that are being collected, and into no graph. So wherever the
        run is interrupted, no entry lacks its bytes and nothing is overwritten without an entry.
        """
        place = state.address + first
        Copy(backup.address, place, size).run(self._stream.handle)
        self._saved.append((Copy(place, backup.address, size), state, backup))

    def undo(self) -> None:
        """It follows whatever the run has left queued. If interrupted, it can be repeated."""
        with self._device.current():
            for restore, _, _ in reversed(self._saved):
                restore.run(self._stream.handle)
            call("cuStreamSynchronize", self._stream.handle)
