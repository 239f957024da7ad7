"""What generated code and the runtime agree on. The runtime's LLVM text takes it from here."""

import ctypes
from string import Template
from typing import Any

from ..processors import SCRATCH_BYTES

# The functions through which a host function reaches its device, and the LLVM types they return.
# Each takes the `Call` first. New ones go at the end, so that older artifacts keep working.
TABLE = {
    "arena": "ptr",  # (bytes): the call's scratch memory, or null
    "allocate": "ptr",  # (bytes): a new block, or null
    "release": "i64",  # (block): frees it
    "launch": "i64",  # (kernel, arguments, tasks, number): the greatest status of any task
    "fail": "i64",  # (message, values, count): records an error, and returns 1
    "extend": "ptr",  # (block, bytes): the block or a longer copy that replaces it, or null
    "draw": "i64",  # (repeatable): the next number for the model's random ops
    "poll": "i64",  # (): whether the run must stop
    # Only a GPU's table has the next three. Its arena and its blocks are on the device.
    "enqueue": "i64",  # (arguments, blocks, number): queues a launch, and returns 0 on success
    "download": "ptr",  # (memory, bytes): a copy in a new block on the host, or null
    "upload": "i64",  # (source, memory, bytes): returns 0 on success
    # (block, held, first, end, bytes): a state's block, once what it holds of the bytes from
    # `first` to `end` is in the journal. If `bytes` do not fit, a new block with a copy, or null.
    "update": "ptr",
    # (words, number): calls a library, and returns 0 on success. Only Python's table has it.
    "call": "i64",
}
# A GPU's kernel takes 4096 bytes of parameters, of which two words are the runtime's. One with more
# arguments than this takes, in their place, the address of an array of them on the device.
MAX_KERNEL_ARGUMENTS = 4096 // 8 - 2
# Where a kernel finds two words, in bytes from its scratch memory. A long task subtracts its work
# from the fuel. Below zero it calls `i64 checkpoint(scratch)`, and ends unless that returns 0.
FUEL_OFFSET = -8
CHECKPOINT_OFFSET = -16
# The same for the `Call`, and in its own thread's memory for the count of `loop.arrive`.
CALL_OFFSET = -56
ARRIVALS_OFFSET = -40
# From where `Call.scratch` points to that memory.
SCRATCH_HEADER = 64
# An arena of at most this size is kept for good.
SMALL_BYTES = 8 << 20


class Call(ctypes.Structure):
    """The state of one run. Concurrent runs each have their own.

    New fields go at the end, since stored artifacts find the others by their offsets.
    """

    _fields_ = (
        ("table", ctypes.c_void_p),
        ("constants", ctypes.c_void_p),
        ("pool", ctypes.c_void_p),
        ("arena", ctypes.c_void_p),
        ("arena_bytes", ctypes.c_int64),
        ("blocks", ctypes.c_void_p),
        ("message", ctypes.c_char_p),
        ("value_count", ctypes.c_int64),
        ("values", ctypes.c_int64 * 8),
        ("draws", ctypes.c_void_p),  # the model's count of draws, and its random offset
        ("scratch", ctypes.c_void_p),  # the calling thread's, allocated at the first run
        ("poll", ctypes.c_void_p),  # i64 (): whether to stop
        ("poll_interval", ctypes.c_int64),  # in nanoseconds, or 0 for never
        ("next_poll", ctypes.c_int64),
        ("stopped", ctypes.c_int64),
        ("launch", ctypes.c_int64),  # the number of the last launch that began, or -1
        ("arena_needed", ctypes.c_int64),  # the bytes that this run has asked for
        ("patience", ctypes.c_int64),  # the runs for which too large an arena is still kept
        ("stopped_in_loop", ctypes.c_int64),  # if so, `message` says in which node
        ("journal", ctypes.c_void_p),  # where a stream keeps its latest %Saved, or null
    )


def call_type() -> str:
    """The definition of `Call` in LLVM."""
    fields = ", ".join(_llvm_type(field[1]) for field in Call._fields_)
    return f"%Call = type {{ {fields} }}"


def with_layout(source: str) -> str:
    """Fill in LLVM text: `$pool` is the number of that field of `Call`, and `$SMALL_BYTES` and
    `$SCRATCH_BYTES` are those constants."""
    numbers = {field[0]: number for number, field in enumerate(Call._fields_)}
    template = Template(source)
    return template.substitute(numbers, SMALL_BYTES=SMALL_BYTES, SCRATCH_BYTES=SCRATCH_BYTES)


def _llvm_type(type: Any) -> str:
    if issubclass(type, ctypes.Array):
        return f"[{type._length_} x {_llvm_type(type._type_)}]"
    return {ctypes.c_int64: "i64", ctypes.c_void_p: "ptr", ctypes.c_char_p: "ptr"}[type]


def entry_point(function: str) -> str:
    return f"stepwell_{function}"
