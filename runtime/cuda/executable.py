"""A program on a GPU. Its weights are uploaded once, and each concurrent call has a stream."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ...errors import Error, InputError, ModelError, RunError
from ..artifact import Artifact
from ..control import PLAIN_RUN, RunOptions
from ..executable import Context, Executable
from ..idle import Shelf
from ..signature import ValueInfo, bind_inputs, check_type, to_array
from .arrays import DeviceArray, borrow, download
from .driver import Device, DeviceError, api, call
from .memory import Allocation, is_out_of_memory
from .recording import Recording
from .stream import Stream

# For each stream, the runs that are kept for replay as CUDA graphs.
MAX_RECORDINGS = 8
# Kernels take their buffers to start at multiples of this.
ALIGNMENT = 16
DEFAULT_SHARED_BYTES = 48 * 1024


class CudaExecutable(Executable):
    def __init__(self, artifact: Artifact, threads: int, device: Device) -> None:
        program = artifact.program
        weights = artifact.weights
        self._device = device
        if device.chip < program.chip:
            raise ModelError(
                f"the model was compiled for sm_{program.chip}, but {device.name} is "
                f"sm_{device.chip}; compile it with the target 'cuda' on this machine"
            )
        with device.current():
            try:
                self._weights = Allocation(device, max(len(weights), 1))
            except DeviceError as error:
                if not is_out_of_memory(error):
                    raise
                raise RunError(
                    f"the model's weights need {len(weights)} bytes, which {device.name} lacks"
                ) from None
            if len(weights):
                copy = self._weights.address, weights.ctypes.data, len(weights)
                call("cuMemcpyHtoDAsync", *copy, device.copy_stream)
                call("cuStreamSynchronize", device.copy_stream)
            self._functions = self._load_kernels(artifact)
        self._host_weights = weights
        super().__init__(
            program, [self._weights.address + at for at in artifact.constants], threads
        )
        self._streams = Shelf[tuple[Stream, Context]]()

    def _load_kernels(self, artifact: Artifact) -> list[Any]:
        program = artifact.program
        functions = dict[str, Any]()
        module = None
        if program.ptx:
            module = call("cuModuleLoadData", program.ptx + b"\0")
            self._device.release_with(self, "cuModuleUnload", module)
        limit = api().CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        for launch in program.launches:
            if launch.threads and launch.kernel not in functions:
                functions[launch.kernel] = call(
                    "cuModuleGetFunction", module, launch.kernel.encode()
                )
                if launch.shared_bytes > DEFAULT_SHARED_BYTES:
                    call("cuFuncSetAttribute", functions[launch.kernel], limit, launch.shared_bytes)
        return [functions.get(launch.kernel) for launch in program.launches]

    def run(self, feeds: Mapping[str, Any], options: RunOptions = PLAIN_RUN) -> list[Any]:
        interface = self._program.interface
        if interface and options.keep_on_device and not interface.has_only_tensors:
            raise InputError("a model with sequences or optionals cannot keep results on the GPU")
        with self._device.current():
            stream, context = self._streams.take() or (self._new_stream(), self._new_context())
            try:
                packed = interface.pack(feeds) if interface else feeds
                results = self._run_on(stream, context, packed, options)
            except BaseException as error:
                # What is queued must not outlive the inputs, or leave its error to the next run.
                with suppress(Error):
                    stream.finish()
                # A signal handler raises at any line, after which the stream cannot be trusted.
                if isinstance(error, Error) and not context.call.stopped:
                    self._keep(stream, context)
                raise
            self._keep(stream, context)
        return interface.unpack(results) if interface else results

    def _new_stream(self) -> Stream:
        weights = self._weights.address, self._host_weights
        return Stream(self._device, self._program.launches, self._functions, weights)

    def _keep(self, stream: Stream, context: Context) -> None:
        held = stream.peak_bytes
        stream.end_run()
        size = stream.peak_bytes
        self._streams.put((stream, context), size, has_shrunk=size < held)

    def _run_on(
        self, stream: Stream, context: Context, feeds: Mapping[str, Any], options: RunOptions
    ) -> list[Any]:
        def convert(info: ValueInfo, value: Any) -> Any:
            array = borrow(info.name, value, self._device, stream.handle)
            return check_type(info, array) if array else to_array(info, value)

        arrays, sizes = bind_inputs(self._program.inputs, feeds, convert)
        stream.pool.reclaim()
        key = tuple(sizes.values()), tuple(map(_address_in_place, arrays))
        is_watched = options.timeout or options.observer
        recording = None if is_watched else stream.take_recording(key)
        if recording is None:
            recording = self._record(stream, context, arrays, sizes, options)
        else:
            _copy_inputs(stream, arrays, recording.inputs)
            recording.replay(self._device, stream.handle)
        stream.finish()

        borrower = stream.pool.lend(recording.blocks)
        if recording.commands:
            recording.loan = borrower.loan
            stream.recordings = [*stream.recordings[1 - MAX_RECORDINGS :], (key, recording)]
        words = iter(recording.results)
        results = list[DeviceArray]()
        for info in self._program.outputs:
            address, *shape = (next(words) for _ in range(1 + len(info.shape)))
            results.append(DeviceArray(self._device, address, info.dtype, tuple(shape), borrower))
        if options.keep_on_device:
            return list(results)
        return [download(result, stream.handle) for result in results]

    def _record(
        self,
        stream: Stream,
        context: Context,
        arrays: Sequence[Any],
        sizes: Mapping[str, int],
        options: RunOptions,
    ) -> Recording:
        """Run the host function, which queues the work."""
        recording = stream.recording
        if options.timeout or options.observer:
            stream.step_through(context, options.observer)
        for info, array in zip(self._program.inputs, arrays, strict=True):
            recording.inputs.append(_address_in_place(array) or stream.allocate(array.nbytes))
            if not recording.inputs[-1]:
                raise RunError(
                    f"input '{info.name}' needs {array.nbytes} bytes, which the GPU lacks"
                )
        _copy_inputs(stream, arrays, recording.inputs)
        draws = self._draws[0]
        try:
            recording.results = self._call(
                context, recording.inputs, sizes, options, stream.table()
            )
        except RunError:
            stream.finish()  # an earlier kernel's error is the cause
            raise
        if self._draws[0] != draws:
            recording.commands = None
        recording.blocks = stream.all_blocks() if recording.commands else stream.live_blocks()
        stream.pool.trim()
        return recording


def _address_in_place(array: DeviceArray | np.ndarray) -> int:
    """Where kernels can read an input as it lies, or 0 if it must be copied."""
    return array.address if isinstance(array, DeviceArray) and not array.address % ALIGNMENT else 0


def _copy_inputs(stream: Stream, arrays: Sequence[Any], addresses: Sequence[int]) -> None:
    for array, address in zip(arrays, addresses, strict=True):
        if isinstance(array, np.ndarray):
            stream.upload(array.ctypes.data, address, array.nbytes)
        elif array.address != address and array.nbytes:
            call("cuMemcpyDtoDAsync", address, array.address, array.nbytes, stream.handle)
