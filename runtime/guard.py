"""A checking mode: every buffer lies next to a page that cannot be touched, and starts as NaN.

The model runs twice, with the buffers at the ends of their pages and at the starts. Both runs are
in a child process, so that a stray access becomes an error which names the kernel's nodes.
"""

from __future__ import annotations

import math
import mmap
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from ..errors import Error, InputError, InternalError, RunError
from .artifact import Artifact, Launch
from .control import RunOptions
from .executable import Executable
from .isolation import Send, messages_of_child
from .libraries.calls import HostMemory
from .native import native
from .signature import ValueInfo, bind_inputs


class _GuardedRun(Executable):
    def __init__(self, artifact: Artifact, at_the_end: bool) -> None:
        self._at_the_end = at_the_end
        self._blocks = dict[int, np.ndarray]()
        spans = zip(artifact.constants, artifact.constant_bytes, strict=True)
        constants = [self._copy(artifact.weights[start : start + size]) for start, size in spans]
        super().__init__(artifact.program, constants, 1)

    def _allocate(self, size: int) -> int:
        page = mmap.PAGESIZE
        room = size + -size % page
        try:
            pages = np.frombuffer(mmap.mmap(-1, room + 2 * page, access=mmap.ACCESS_COPY), np.uint8)
        except (OSError, OverflowError, ValueError):
            return 0
        for guard in 0, page + room:
            if not native().forbid_pages(pages.ctypes.data + guard, page):
                return 0
        start = page + room - size if self._at_the_end else page
        block = pages[start : start + size]
        self._blocks[pages.ctypes.data + start] = block
        block[:] = 0xFF
        return pages.ctypes.data + start

    def _copy(self, array: np.ndarray) -> int:
        if not (address := self._allocate(array.nbytes)):
            raise RunError(f"{array.nbytes} bytes of guarded memory are not available")
        self._blocks[address][:] = array.reshape(-1).view(np.uint8)
        return address

    def _release(self, address: int) -> int:
        del self._blocks[address]
        return 0

    def _extend(self, address: int, size: int) -> int:
        if longer := self._allocate(size):
            old = self._blocks.pop(address)[:size]
            self._blocks[longer][: len(old)] = old
        return longer

    def _update(self, address: int, _held: int, _first: int, _end: int, size: int) -> int:
        """A state gets no spare room, and its old block may still be read."""
        old = self._blocks[address]
        if size <= len(old):
            return address
        if longer := self._allocate(size):
            self._blocks[longer][: len(old)] = old
        return longer

    def _copy_input(self, info: ValueInfo, array: np.ndarray) -> int:
        axis = self._input_axes.get(info.name)
        return self._copy(np.moveaxis(array, axis, 0).copy() if axis else array)

    def run(self, feeds: Mapping[str, Any], options: RunOptions | None = None) -> list[Any]:
        interface = self._program.interface
        functions = {
            "arena": self._allocate,
            "allocate": self._allocate,
            "release": self._release,
            "extend": self._extend,
            "update": self._update,
        }
        packed = interface.pack(feeds) if interface else feeds
        arrays, sizes = bind_inputs(self._program.inputs, packed)
        inputs = map(self._copy_input, self._program.inputs, arrays)
        context = self._new_context()
        memory = HostMemory(self._allocate)
        words = iter(self._call(context, inputs, sizes, options or RunOptions(), functions, memory))
        axes = {state.output: state.axis for state in self._program.carried}
        results: list[np.ndarray] = []
        for info in self._program.outputs:
            block = self._blocks[next(words)]
            shape = [next(words) for _ in info.shape]
            array = block[: math.prod(shape) * info.dtype.itemsize].view(info.dtype).reshape(shape)
            if axis := axes.pop(info.name, None):
                array = np.moveaxis(array, 0, axis)
            results.append(array.copy())
        return interface.unpack(results) if interface else results


def run_guarded(artifact: Artifact, feeds: Mapping[str, Any]) -> dict[str, Any]:
    """Run with guard pages. Compile without `plan-memory`, or the whole arena is one buffer."""
    program = artifact.program
    if program.chip:
        raise InputError("guard pages are for the CPU; NVIDIA's compute-sanitizer checks a GPU")
    subject = "the host function"
    for message in messages_of_child(partial(_run_twice, artifact, dict(feeds))):
        if isinstance(message, Error):
            raise message
        if isinstance(message, list):
            return dict(zip((info.name for info in program.ports.outputs), message, strict=True))
        subject = message
    raise InternalError(f"the kernel of {subject} touched memory outside its buffers")


def _run_twice(artifact: Artifact, feeds: Mapping[str, Any], send: Send) -> None:
    """Sends the subject of each launch before it begins, and then the outputs or an error."""

    def observe(launch: Launch, _: object, run: Any) -> None:
        send(launch.subject)
        run()

    options = RunOptions(observer=observe)
    try:
        _GuardedRun(artifact, at_the_end=False).run(feeds, options)
        send(_GuardedRun(artifact, at_the_end=True).run(feeds, options))
    except Error as error:
        send(error)
