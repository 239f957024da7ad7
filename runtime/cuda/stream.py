"""What one call at a time needs on a GPU, and the table through which its host function works."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from ctypes import c_int64
from typing import Any

import numpy as np

from ...errors import RunError
from ..abi import MAX_KERNEL_ARGUMENTS, SMALL_BYTES
from ..artifact import Launch
from ..callbacks import Functions
from ..control import Observer
from ..executable import Context
from .driver import Device, DeviceError, call
from .memory import Allocation, Block, Pool, is_out_of_memory
from .recording import Command, Copy, KernelLaunch, Recording

# A kernel reports its launch's number times this, plus its status.
LAUNCH_CODE = 1 << 20
MAX_BYTES = 1 << 60
# Once large runs have come back, their memory is kept through this many small ones in a row.
PATIENCE = 16
# The entries of the table that a stream provides. The others are the CPU's.
_GPU_FUNCTIONS = ("arena", "allocate", "release", "extend", "enqueue", "download", "upload")


class Stream:
    """`functions` has the driver's handle for each of the `launches` that is on the GPU."""

    def __init__(
        self,
        device: Device,
        launches: Sequence[Launch],
        functions: Sequence[Any],
        weights: tuple[int, np.ndarray],
    ) -> None:
        self._device = device
        self._launches = launches
        self._functions = functions
        self._weights = weights
        self.pool = Pool(device)
        self.handle = call("cuStreamCreate", 0)
        device.release_with(self, "cuStreamDestroy", self.handle)
        self._error = Allocation(device, 8)
        call("cuMemsetD8Async", self._error.address, 0, 8, self.handle)
        self._error_copy = c_int64()
        self._can_fail = any(launch.errors for launch in launches if launch.threads)
        self._arena: Allocation | None = None
        self.recordings: list[tuple[object, Recording]] = []  # the last used comes last
        self.recording = Recording()
        self.live: dict[int, Block | np.ndarray] = {}
        self._released: dict[int, list[Block]] = {}
        self._context: Context | None = None
        self._observer: Observer | None = None
        self.peak_bytes = 0  # of the largest run whose memory is kept
        self._small_runs = 0
        self._patience = 0

    def table(self) -> Functions:
        return {name: getattr(self, name) for name in _GPU_FUNCTIONS}

    def end_run(self) -> None:
        """Forget the run that has ended. The stream must be idle."""
        needed = self.recording.bytes
        self.recording = Recording()
        self.live = {}
        self._released = {}
        self._context = None
        self._observer = None
        self._shrink(needed)

    def _shrink(self, needed: int) -> None:
        """Give back the memory of large runs once the runs need less than half of it."""
        self.peak_bytes = max(self.peak_bytes, needed)
        is_small = self.peak_bytes > 2 * needed + SMALL_BYTES
        self._small_runs = self._small_runs + 1 if is_small else 0
        if self._small_runs > self._patience:
            self.recordings.clear()
            self._arena = None
            self.pool.trim(everything=True)
            self.peak_bytes = 0
            self._patience = PATIENCE

    def take_recording(self, key: object) -> Recording | None:
        """One with that key whose last results nobody holds. It becomes that of this run."""
        for position, (recorded_key, recording) in enumerate(self.recordings):
            if recorded_key == key and recording.loan not in self.pool.loans:
                del self.recordings[position]
                self.recording = recording
                return recording
        return None

    def step_through(self, context: Context, observer: Observer | None) -> None:
        """Wait for each kernel of this run, so that the one that is running is known."""
        self._context = context
        self._observer = observer
        self.recording.commands = None

    def finish(self) -> None:
        """Wait for the GPU, and raise the first error that a kernel has met."""
        code = self._error_copy
        if self._can_fail:
            call("cuMemcpyDtoHAsync", ctypes.addressof(code), self._error.address, 8, self.handle)
        call("cuStreamSynchronize", self.handle)
        if code.value:
            call("cuMemsetD8Async", self._error.address, 0, 8, self.handle)
            number, status = divmod(code.value, LAUNCH_CODE)
            raise RunError(self._launches[number].errors[status - 1].format())

    def _do(self, command: Command) -> None:
        command.run(self.handle)
        self.recording.add(command)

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
        if self._arena is None:
            return 0
        self.recording.bytes += size
        return self._arena.address

    def allocate(self, size: int) -> int:
        if not 0 <= size < MAX_BYTES:
            return 0
        if spares := self._released.get(self.pool.size_for(size)):
            block = spares.pop()
        elif block := self._with_room(lambda: self.pool.take(size)):
            self.recording.bytes += block.size
        else:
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
        if size < 0:
            return 0
        if longer := self.allocate(max(size, 2 * old)):
            self._do(Copy(longer, address, old))
            self.release(address)
        return longer

    def enqueue(self, arguments: int, blocks: int, number: int) -> int:
        launch = self._launches[number]
        if blocks >= 2**31:
            raise RunError(f"{launch.subject} is too large for the GPU: it needs {blocks} blocks")
        if blocks <= 0 or (self._context and self._context.call.stopped):
            return 0
        given = (c_int64 * launch.arguments).from_address(arguments)[:]
        words = given
        argument_block = None
        if launch.arguments > MAX_KERNEL_ARGUMENTS:
            argument_block = self._upload_arguments(launch, arguments)
            words = [argument_block.address]
        words = [*words, self._error.address, number * LAUNCH_CODE]
        command = KernelLaunch(self._functions[number], launch, blocks, words, argument_block)
        if self._context is None:
            self._do(command)
            return 0

        def run() -> None:
            command.run(self.handle)
            self.finish()

        self._context.call.launch = number
        if self._observer:
            self._observer(launch, given, run)
        else:
            run()
        self._context.call.stopped = self._context.watch.poll()
        return 0

    def _upload_arguments(self, launch: Launch, arguments: int) -> Block:
        """Into a block that no other command of the run has used, so that replays find them."""
        size = 8 * launch.arguments
        block = self._with_room(lambda: self.pool.take(size))
        if block is None:
            raise RunError(f"{launch.subject} needs {size} bytes of memory, which the GPU lacks")
        self.upload(arguments, block.address, size)
        return block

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
        """Queue a copy to the GPU. The driver has read the source by the time that it returns."""
        if size:
            call("cuMemcpyHtoDAsync", address, source, size, self.handle)
        return 0

    def live_blocks(self) -> list[Block]:
        return [block for block in self.live.values() if isinstance(block, Block)]

    def all_blocks(self) -> list[Block]:
        released = [block for spares in self._released.values() for block in spares]
        return self.live_blocks() + released
