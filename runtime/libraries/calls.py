"""The table's `call`: hands a run's memory to a library, and its results back."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ...errors import ModelError, RunError
from .functions import FUNCTIONS, Compute, prepared


@dataclass(frozen=True)
class LibraryCall:
    """A place where the host function calls one of the `FUNCTIONS`."""

    function: str
    settings: Sequence[str]
    nodes: Sequence[str]

    @property
    def subject(self) -> str:
        return f"node '{self.nodes[-1]}'" if self.nodes else self.function


class RunMemory(Protocol):
    """The memory of a run, on whichever device."""

    def read(self, address: int, size: int) -> np.ndarray:
        """Bytes that last until the call ends."""
        ...

    def store(self, array: np.ndarray) -> int:
        """The address of a new block with a copy, or 0 if there is no room."""
        ...


class HostMemory:
    def __init__(self, allocate: Callable[[int], int]) -> None:
        self._allocate = allocate

    def read(self, address: int, size: int) -> np.ndarray:
        return np.frombuffer(ctypes.string_at(address, size) if size else b"", np.uint8)

    def store(self, array: np.ndarray) -> int:
        if address := self._allocate(array.nbytes):
            ctypes.memmove(address, array.ctypes.data, array.nbytes)
        return address


class Libraries:
    """The calls of one program. A library that is missing is reported at once."""

    def __init__(self, calls: Sequence[LibraryCall]) -> None:
        self._calls = [(call, _prepare(call)) for call in calls]

    def call(self, memory: RunMemory, address: int, number: int) -> int:
        """The words at `address` are as the operands of `host.call`, and become its results."""
        call, compute = self._calls[number]
        function = FUNCTIONS[call.function]
        words = ctypes.cast(address, ctypes.POINTER(ctypes.c_int64))
        operands = [
            memory.read(words[2 * n], words[2 * n + 1]).view(dtype.numpy)
            for n, dtype in enumerate(function.operands)
        ]
        try:
            results = compute(*operands)
        except (ValueError, IndexError) as error:
            raise RunError(f"{call.subject}: {error}") from None
        for n, (result, dtype) in enumerate(zip(results, function.results, strict=True)):
            array = np.ascontiguousarray(result, dtype.numpy)
            words[n] = memory.store(array)
            words[len(results) + n] = array.size
            if not words[n]:
                raise RunError(
                    f"{call.subject} needs {array.nbytes} bytes, which are not available"
                )
        return 0


def _prepare(call: LibraryCall) -> Compute:
    try:
        return prepared(call.function, *call.settings)
    except ModelError as error:
        raise ModelError(f"{call.subject}: {error}") from None
