"""A program that is linked into this process. A run is one native call, without the GIL."""

from __future__ import annotations

import ctypes
import secrets
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ..errors import InputError, RunError
from .abi import Call
from .artifact import Program
from .native import Memory, link, native
from .signature import ValueInfo, bind_inputs


def address_of(array: np.ndarray) -> int:
    return array.__array_interface__["data"][0]


class Executable:
    """`constants` are addresses of memory that the caller keeps alive."""

    def __init__(self, program: Program, constants: Sequence[int], threads: int) -> None:
        self._program, self._threads = program, threads
        self._native = native()
        self._library = link(program.objects, [program.entry])
        self._entry = self._library[program.entry]
        self._constants = (ctypes.c_void_p * len(constants))(*constants)
        self._draws = (ctypes.c_int64 * 2)(0, secrets.randbits(46))
        self._idle: list[Context] = []

    def run(self, feeds: Mapping[str, Any], keep_on_device: bool = False) -> list[Any]:
        if keep_on_device:
            raise InputError("keep_on_device needs a model that was compiled for 'cuda'")
        if interface := self._program.interface:
            return interface.unpack(self._run(interface.pack(feeds)))
        return self._run(feeds)

    def _run(self, feeds: Mapping[str, Any]) -> list[np.ndarray]:
        arrays, sizes = bind_inputs(self._program.inputs, feeds)
        try:
            context = self._idle.pop()
        except IndexError:
            context = self._new_context(self._native.table)
        try:
            words = iter(self._call(context, map(address_of, arrays), sizes))
        finally:
            self._idle.append(context)
        return [
            self._take(info, next(words), *(next(words) for _ in info.shape))
            for info in self._program.outputs
        ]

    def _new_context(self, table: int) -> Context:
        return Context(self._program, table, *map(ctypes.addressof, (self._constants, self._draws)))

    def _call(self, context: Context, inputs: Iterable[int], sizes: Mapping[str, int]) -> list[int]:
        """Returns the address of each output, followed by its sizes."""
        context.arguments[:] = [*inputs, *(sizes[name] for name in self._program.sizes)]
        context.call.pool = self._native.pool(self._threads)
        if self._native.run(context.address, self._entry, context.arguments, context.results):
            call = context.call
            raise RunError(call.message.decode().format(*call.values[: call.value_count]))
        return context.results[:]

    def _take(self, info: ValueInfo, address: int, *shape: int) -> np.ndarray:
        memory = Memory(address, shape, f"<u{info.dtype.itemsize}", self._native.free_block)
        return np.asarray(memory).view(info.dtype)


class Context:
    """What one call at a time needs. Its arena is kept for the next call."""

    def __init__(self, program: Program, table: int, constants: int, draws: int) -> None:
        self._free = native().free_pages
        self.call = Call(table=table, constants=constants, draws=draws)
        self.address = ctypes.addressof(self.call)
        self.arguments = (ctypes.c_int64 * (len(program.inputs) + len(program.sizes)))()
        self.results = (ctypes.c_int64 * sum(1 + len(info.shape) for info in program.outputs))()

    def __del__(self) -> None:
        self._free(self.call.arena)
