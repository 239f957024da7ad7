"""What generated code needs to know of the runtime. `c/abi.h` defines and explains the records."""

import ctypes

from .layout import GIVE_MEMORY, Scratch, Table

# The table's functions in order, with the LLVM types that they return.
TABLE = {field[0]: "ptr" if field[0] in GIVE_MEMORY else "i64" for field in Table._fields_}
# A GPU's kernel takes 4096 bytes of parameters, of which two words are the runtime's. One with more
# arguments than this takes, in their place, the address of an array of them on the device.
MAX_KERNEL_ARGUMENTS = 4096 // 8 - 2
# From a thread's `Scratch` to its memory, which is what a kernel is given.
SCRATCH_HEADER = ctypes.sizeof(Scratch)
# Where a kernel finds the fields of `Scratch`, in bytes from that memory.
FUEL_OFFSET = Scratch.fuel.offset - SCRATCH_HEADER
CHECKPOINT_OFFSET = Scratch.checkpoint.offset - SCRATCH_HEADER
CALL_OFFSET = Scratch.call.offset - SCRATCH_HEADER
ARRIVALS_OFFSET = Scratch.arrivals.offset - SCRATCH_HEADER


def entry_point(function: str) -> str:
    return f"stepwell_{function}"
