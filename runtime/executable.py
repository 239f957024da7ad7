"""A program that is linked into this process. A run is one native call, without the GIL."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from ctypes import c_int64, c_void_p
from typing import Any

import numpy as np

from ..errors import InputError, RunError
from .artifact import Program
from .callbacks import Callbacks, Functions, PythonCall, native_entry
from .control import PLAIN_RUN, Observer, RunOptions, Watch
from .idle import Shelf
from .native import Memory, link, native
from .signature import bind_inputs

# NumPy's flags for an array that is C-contiguous and aligned.
_PLAIN = 0x101
_LAUNCH = ctypes.CFUNCTYPE(c_int64, *[c_int64] * 5)


def address_of(array: np.ndarray) -> int:
    return array.ctypes.data


class Executable:
    """`constants` are addresses of memory that the caller keeps alive."""

    def __init__(self, program: Program, constants: Sequence[int], threads: int) -> None:
        self._program = program
        self._threads = threads
        self._native = native()
        self._library = link(program.objects, [program.entry])
        self._entry = self._library[program.entry]
        self._constants = (c_void_p * len(constants))(*constants)
        self._draws = (c_int64 * 2)(0, int.from_bytes(os.urandom(6)) >> 2)
        self._idle = Shelf[Context]()
        unseen = [(info.name, None, None) for info in program.inputs]
        self._last_call: tuple[Sequence[tuple[str, Any, Any]], Mapping[str, int]] = unseen, {}
        # For each output: its type, its words in the results, and its `typestr` if NumPy has one.
        self._outputs = [
            (info.dtype, 1 + len(info.shape), info.dtype.str if info.dtype.isbuiltin == 1 else "")
            for info in program.outputs
        ]

    def run(self, feeds: Mapping[str, Any], options: RunOptions = PLAIN_RUN) -> list[Any]:
        if options.keep_on_device:
            raise InputError("keep_on_device needs a model that was compiled for 'cuda'")
        interface = self._program.interface
        arrays, sizes = self._bind(interface.pack(feeds) if interface else feeds)
        context = self._idle.take() or self._new_context()
        held = context.call.arena_bytes
        try:
            words = self._call(context, map(address_of, arrays), sizes, options)
        finally:
            size = context.call.arena_bytes
            self._idle.put(context, size, has_shrunk=size < held)
        results = list[np.ndarray]()
        start = 0
        for dtype, count, typestr in self._outputs:
            shape = tuple(words[start + 1 : start + count])
            stored_as = typestr or f"<u{dtype.itemsize}"
            array = np.asarray(Memory(words[start], shape, stored_as, self._native.free_block))
            results.append(array if typestr else array.view(dtype))
            start += count
        return interface.unpack(results) if interface else results

    def _bind(self, feeds: Mapping[str, Any]) -> tuple[list[Any], Mapping[str, int]]:
        """The inputs' arrays and sizes. Plain arrays like the last call's skip the checks."""
        expected, sizes = self._last_call
        if type(feeds) is dict and len(feeds) == len(expected):
            arrays = []
            for name, dtype, shape in expected:
                array = feeds.get(name)
                if type(array) is not np.ndarray or array.dtype is not dtype:
                    break
                if array.shape != shape or array.flags.num & _PLAIN != _PLAIN:
                    break
                arrays.append(array)
            else:
                return arrays, sizes
        arrays, sizes = bind_inputs(self._program.inputs, feeds)
        pairs = zip(self._program.inputs, arrays, strict=True)
        self._last_call = [(info.name, array.dtype, array.shape) for info, array in pairs], sizes
        return arrays, sizes

    def _new_context(self) -> Context:
        return Context(self._program, *map(ctypes.addressof, (self._constants, self._draws)))

    def _call(
        self,
        context: Context,
        inputs: Iterable[int],
        sizes: Mapping[str, int],
        options: RunOptions,
        functions: Functions | None = None,
    ) -> list[int]:
        """Returns the address of each output, followed by its sizes.

        `functions` replace those of the CPU's table.
        """
        call = context.call
        watch = context.watch
        context.arguments[:] = [*inputs, *map(sizes.__getitem__, self._program.sizes)]
        call.pool = self._native.pool(self._threads)
        call.poll_interval = watch.start(options.timeout)
        if options.observer:
            functions = {**(functions or {}), "launch": context.observed_launch(options.observer)}
        call.table = self._native.table
        if functions:
            callbacks = Callbacks(functions, watch)
            callbacks.install(call)
        if not self._native.run(context.address, self._entry, context.arguments, context.results):
            return context.results[:]
        message = (call.message or b"").decode().format(*call.values[: call.value_count])
        if watch.has_stopped:
            watch.raise_reason(self._place_of_stop(call, message))
        raise RunError("the run was interrupted" if call.stopped else message)

    def _place_of_stop(self, call: PythonCall, message: str) -> str:
        """The end of a sentence: the last launch that began, and the loop around it."""
        places: list[str] = []
        if call.launch >= 0:
            places.append(self._program.launches[call.launch].subject)
        if call.stopped_in_loop and message:
            places.append(message.removeprefix("in "))
        if not places:
            return ""
        return f", in {', inside '.join(dict.fromkeys(places))}"


class Context:
    """What one call at a time needs. Its arena is kept for the next call."""

    def __init__(self, program: Program, constants: int, draws: int) -> None:
        self._native = native()
        self._program = program
        self.watch = Watch()
        self.call = PythonCall(constants=constants, draws=draws, poll=self.watch.address)
        self.address = ctypes.addressof(self.call)
        self.arguments = (c_int64 * (len(program.inputs) + len(program.sizes)))()
        self.results = (c_int64 * sum(1 + len(info.shape) for info in program.outputs))()

    def observed_launch(self, observer: Observer) -> Callable[[int, int, int, int], int]:
        """A `launch` for the table, which goes through `observer`."""
        native_launch = _LAUNCH(native_entry("launch"))

        def launch(kernel: int, arguments: int, tasks: int, number: int) -> int:
            described = self._program.launches[number]
            words = (c_int64 * described.arguments).from_address(arguments)[:]
            statuses = [0]

            def run() -> int:
                counter = c_int64.from_address(arguments + 8 * described.arguments)
                counter.value = 0
                statuses.append(native_launch(self.address, kernel, arguments, tasks, number))
                return counter.value

            if not self.call.stopped:
                observer(described, words, run)
            return statuses[-1]

        return launch

    def __del__(self) -> None:
        self._native.free_arena(self.address)
        self._native.free_pages(self.call.scratch)
