"""Memory on a GPU. Allocating it waits for the device, so blocks are kept and used again."""

from __future__ import annotations

from collections import defaultdict

from .driver import Device, DeviceError, call

MIN_BLOCK = 256


class Allocation:
    """Freed when the last reference goes."""

    def __init__(self, device: Device, size: int) -> None:
        self.size, self.address = size, int(call("cuMemAlloc", size))
        device.release_with(self, "cuMemFree", self.address)


def is_out_of_memory(error: DeviceError) -> bool:
    return error.code == "CUDA_ERROR_OUT_OF_MEMORY"


class Block:
    """An allocation on loan from a pool. It goes back when the last reference goes."""

    def __init__(self, allocation: Allocation, spares: list[Allocation]) -> None:
        self._allocation, self._spares = allocation, spares
        self.address, self.size = allocation.address, allocation.size

    def __del__(self) -> None:
        self._spares.append(self._allocation)


class Pool:
    """Serves one stream, on which a block's next user comes after its last."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._spares: defaultdict[int, list[Allocation]] = defaultdict(list)
        self._wanted: set[int] = set()

    @staticmethod
    def size_for(size: int) -> int:
        """One of four sizes between each two powers of two."""
        step = max(MIN_BLOCK, 1 << max(size.bit_length() - 3, 0))
        return max(size + -size % step, MIN_BLOCK)

    def take(self, size: int) -> Block:
        size = self.size_for(size)
        spares = self._spares[size]
        self._wanted.add(size)
        return Block(spares.pop() if spares else Allocation(self._device, size), spares)

    def trim(self, everything: bool = False) -> None:
        """Free the spare blocks of sizes that nobody has asked for since the last time."""
        for size, spares in self._spares.items():
            if everything or size not in self._wanted:
                spares.clear()
        self._wanted.clear()
