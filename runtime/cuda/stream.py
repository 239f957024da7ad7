"""What one call at a time needs on a GPU, and the table through which its host function works."""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Callable, Sequence
from ctypes import c_int64, c_void_p
from typing import Any

import numpy as np

from ...errors import RunError
from ..abi import TABLE
from ..artifact import Launch
from ..control import Observer
from ..executable import Context
from ..native import native
from .driver import Device, DeviceError, api, call
from .memory import Allocation, Block, Pool, is_out_of_memory

# A kernel reports its launch's number times this, plus its status.
LAUNCH_CODE = 1 << 20
# A longer run is not recorded for replay.
MAX_COMMANDS = 4096
MAX_BYTES = 1 << 60

Command = Callable[[Any], object]


class Recording:
    """The commands of a run that depends only on its sizes, with the memory that they use."""

    def __init__(self) -> None:
        self.commands: list[Command] | None = []
        self.blocks: list[Block] = []
        self.inputs: list[int] = []
        self.results: list[int] = []
        self.borrower: Callable[[], object] = lambda: None  # what still holds the results
        self._graph: Any = None

    def replay(self, device: Device, stream: Any) -> None:
        if self._graph is None:
            self._graph = self._capture()
            device.release_with(self, "cuGraphExecDestroy", self._graph)
        call("cuGraphLaunch", self._graph, stream)

    def _capture(self) -> Any:
        """On a stream of its own, which other libraries' work does not wait for."""
        stream = call("cuStreamCreate", api().CUstream_flags.CU_STREAM_NON_BLOCKING)
        try:
            relaxed = api().CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
            call("cuStreamBeginCapture", stream, relaxed)
            try:
                for command in self.commands or ():
                    command(stream)
            finally:
                graph = call("cuStreamEndCapture", stream)
            try:
                return call("cuGraphInstantiate", graph, 0)
            finally:
                call("cuGraphDestroy", graph)
        finally:
            call("cuStreamDestroy", stream)


class Stream:
    """`functions` has the driver's handle for each of the `launches` that is on the GPU."""

    def __init__(
        self,
        device: Device,
        launches: Sequence[Launch],
        functions: Sequence[Any],
        weights: tuple[int, np.ndarray],
    ) -> None:
        self._device, self._launches, self._functions = device, launches, functions
        self._weights, self.pool = weights, Pool(device)
        self.handle = call("cuStreamCreate", 0)
        device.release_with(self, "cuStreamDestroy", self.handle)
        self._error = Allocation(device, 8)
        call("cuMemsetD8Async", self._error.address, 0, 8, self.handle)
        self._can_fail = any(launch.errors for launch in launches if launch.threads)
        self._arena: Allocation | None = None
        self.recordings: list[tuple[object, Recording]] = []  # the last used comes last
        self.recording = Recording()
        self.live: dict[int, Block | np.ndarray] = {}
        self._released: dict[int, list[Block]] = {}
        self.failure: BaseException | None = None
        self._context: Context | None = None
        self._observer: Observer | None = None
        self._callbacks, self.table = _make_table(weakref.proxy(self))

    def begin(self) -> None:
        self.recording, self.live, self._released, self.failure = Recording(), {}, {}, None
        self._context, self._observer = None, None

    def step_through(self, context: Context, observer: Observer | None) -> None:
        """Wait for each kernel of this run, so that the one that is running is known."""
        self._context, self._observer, self.recording.commands = context, observer, None

    def finish(self) -> None:
        """Wait for the GPU, and raise the first error that a kernel has met."""
        code = c_int64()
        if self._can_fail:
            call("cuMemcpyDtoHAsync", ctypes.addressof(code), self._error.address, 8, self.handle)
        call("cuStreamSynchronize", self.handle)
        if code.value:
            call("cuMemsetD8Async", self._error.address, 0, 8, self.handle)
            number, status = divmod(code.value, LAUNCH_CODE)
            raise RunError(self._launches[number].errors[status - 1].format())

    def _do(self, command: Command) -> None:
        command(self.handle)
        commands = self.recording.commands
        if commands is not None and len(commands) < MAX_COMMANDS:
            commands.append(command)
        else:
            self.recording.commands = None

    def _with_room(self, allocate: Callable[[], Any]) -> Any:
        """None if there is too little memory, even without what is kept for later."""
        for _ in range(2):
            try:
                return allocate()
            except DeviceError as error:
                if not is_out_of_memory(error):
                    raise
            call("cuStreamSynchronize", self.handle)
            self.recordings.clear()
            self.pool.trim(everything=True)
        return None

    # The table's functions, as `abi.py` describes them.

    def arena(self, size: int) -> int:
        if not 0 <= size < MAX_BYTES:
            return 0
        if self._arena is None or self._arena.size < size:
            self._arena = None
            self.recordings.clear()
            self._arena = self._with_room(lambda: Allocation(self._device, max(size, 1)))
        return self._arena.address if self._arena else 0

    def allocate(self, size: int) -> int:
        if not 0 <= size < MAX_BYTES:
            return 0
        spares = self._released.get(self.pool.size_for(size))
        block = spares.pop() if spares else self._with_room(lambda: self.pool.take(size))
        if block is None:
            return 0
        self.live[block.address] = block
        return block.address

    def release(self, address: int) -> int:
        if isinstance(block := self.live.pop(address, None), Block):
            self._released.setdefault(block.size, []).append(block)
        return 0

    def extend(self, address: int, size: int) -> int:
        old = self.live[address].size
        if 0 <= size <= old:
            return address
        if longer := self.allocate(max(size, 2 * old) if size > 0 else size):
            self._do(lambda stream: call("cuMemcpyDtoDAsync", longer, address, old, stream))
            self.release(address)
        return longer

    def enqueue(self, arguments: int, blocks: int, number: int) -> int:
        launch, function = self._launches[number], self._functions[number]
        given = (c_int64 * launch.arguments).from_address(arguments)
        words = (c_int64 * (len(given) + 2))(*given, self._error.address, number * LAUNCH_CODE)
        start = ctypes.addressof(words)
        pointers = (c_void_p * len(words))(*range(start, start + 8 * len(words), 8))
        shape = blocks, 1, 1, launch.threads, 1, 1, launch.shared_bytes

        def command(stream: Any, _keep: object = words) -> None:
            call("cuLaunchKernel", function, *shape, stream, ctypes.addressof(pointers), 0)

        if blocks >= 2**31:
            raise RunError(f"{launch.subject} is too large for the GPU: it needs {blocks} blocks")
        if blocks > 0 and self._context is None:
            self._do(command)
        elif blocks > 0 and self._context and not self._context.call.stopped:
            state, watch = self._context.call, self._context.watch
            state.launch = number

            def run() -> None:
                command(self.handle)
                self.finish()

            if self._observer:
                self._observer(launch, given[:], run)
            else:
                run()
            state.stopped = watch.poll()
        return 0

    def download(self, address: int, size: int) -> int:
        self.recording.commands = None
        start, weights = self._weights
        if 0 <= address - start <= len(weights) - size and len(weights):
            return weights.ctypes.data + address - start
        copy = np.empty(size // 8 + 1, np.int64)
        if size:
            call("cuMemcpyDtoHAsync", copy.ctypes.data, address, size, self.handle)
        self.finish()
        self.live[copy.ctypes.data] = copy
        return copy.ctypes.data

    def upload(self, source: int, address: int, size: int) -> int:
        """The driver has taken the bytes from ordinary memory by the time that it returns."""
        if size:
            call("cuMemcpyHtoDAsync", address, source, size, self.handle)
        return 0

    def all_blocks(self) -> list[Block]:
        live = [block for block in self.live.values() if isinstance(block, Block)]
        return live + [block for spares in self._released.values() for block in spares]


# The functions that are ours, each with its number of arguments and its answer after a failure.
_OWN = {
    "arena": (1, 0),
    "allocate": (1, 0),
    "release": (1, 0),
    "extend": (2, 0),
    "enqueue": (3, 1),
    "download": (2, 0),
    "upload": (3, 1),
}


def _make_table(stream: Stream) -> tuple[list[Any], Any]:
    """An exception cannot cross native code, so it waits in `failure`."""

    def guarded(name: str, failed: int) -> Callable[..., int]:
        def callback(_call: int, *arguments: int) -> int:
            try:
                return getattr(stream, name)(*arguments)
            except BaseException as error:
                stream.failure = stream.failure or error
                return failed

        return callback

    callbacks = {
        name: ctypes.CFUNCTYPE(c_int64, *[c_int64] * (count + 1))(guarded(name, failed))
        for name, (count, failed) in _OWN.items()
    }
    addresses = [
        ctypes.cast(callbacks[name], c_void_p)
        if name in callbacks
        else c_void_p.from_address(native().table + 8 * position)
        for position, name in enumerate(TABLE)
    ]
    return list(callbacks.values()), (c_void_p * len(addresses))(*addresses)
