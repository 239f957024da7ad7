"""Makes each kernel zero the halos of the buffers that it writes.

Needs outlined kernels. Buffers share memory, so a halo is written again on every run.

    kern.kernel @k [] (..., %out: !kern.buffer<[4, 8], f32, at 10*d0 + d1, halo [0:0, 1:1]>) {
      lin.generic [i0 < 4, i1 < 8] { ... }
  +   lin.generic [i0 < 4, i1 < 2] { lin.write %zero, %out[i0, 9*i1 - 1] }
    }
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from xdsl.ir import Block, SSAValue

from ....builder.blocks import BlockBuilder
from ....builder.body import indices_of, loops_over
from ....dialects.kern import KernelOp, buffer_type
from ....dialects.lin.ops import GenericOp, WriteOp
from ....dialects.sym.ranges import Ranges
from ....dialects.sym.size import Size, minimum
from ....dialects.sym.types import scalar_type
from ....passes.base import KernelPass
from ....processors import Cpu


@dataclass(frozen=True)
class WriteHalos(KernelPass):
    """Add loops that zero the halos of each kernel's results."""

    name = "write-halos"
    runs_on = Cpu

    def rewrite(self, kernel: KernelOp, cpu: Cpu) -> None:
        writes = Counter(op.source for op in kernel.walk() if isinstance(op, WriteOp))
        for buffer, count in writes.items():
            for axis, sides in enumerate(buffer_type(buffer).halo):
                if any(sides) and count == 1:  # else this pass has run before
                    kernel.body.add_op(_zero_margins(buffer, axis))


def _zero_margins(buffer: SSAValue, axis: int) -> GenericOp:
    """Both margins of one axis. They include the corners that they share with later axes."""
    type = buffer_type(buffer)
    extents = [size + sum(sides) for size, sides in zip(type.shape, type.halo, strict=True)]
    loops = loops_over([*type.shape[:axis], sum(type.halo[axis]), *extents[axis + 1 :]])
    indices = list(indices_of(loops))
    before = type.halo[axis][0]
    is_after: Size = 1  # 0 in the margin before the elements, and 1 in that after them
    if before:
        is_after = Ranges(loops).simplify(minimum(1, indices[axis] // before))
    indices[axis] += type.shape[axis] * is_after
    for later in range(axis, len(indices)):
        indices[later] -= type.halo[later][0]
    body = Block()
    zero = BlockBuilder(body).constant(0.0 if type.dtype.is_float else 0, scalar_type(type.dtype))
    body.add_op(WriteOp.of(zero, buffer, tuple(indices)))
    return GenericOp.of(loops, body, None)
