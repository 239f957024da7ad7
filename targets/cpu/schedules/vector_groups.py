"""Chooses the loop of which the general schedule takes several iterations together."""

from __future__ import annotations

from ....analysis.generics import count_ops, reductions
from ....analysis.kernel_info import KernelInfo
from ....analysis.nests import typical_stride
from ....analysis.products import count_of
from ....dialects.lin.ops import ReadOp, ReduceOp
from ....dialects.sym.size import estimate
from ....dialects.sym.types import shaped_type
from ....lowering.kernels_to_loops.lanes import lanes_for
from .. import cost_model
from .general import vector_loops
from .transposes import transposed_reads

# The loop, and how many iterations or vectors go together.
Group = tuple[str | None, int]


def choose_group(kernel: KernelInfo, along: str | None, lanes: int) -> Group:
    for choose in _across_rows, _sharing_loads, _strip:
        name, size = choose(kernel, along, lanes)
        if size > 1 and name in vector_loops(kernel, kernel.generic):
            return name, size
    return None, 1


def _across_rows(kernel: KernelInfo, along: str | None, lanes: int) -> Group:
    """The rows that are transposed."""
    reads = transposed_reads(kernel, along) if along else {}
    if not along or not reads:
        return None, 1
    extents = dict(kernel.nest(kernel.generic).loops)
    across = reads[max(reads, key=lambda read: estimate(shaped_type(read.source).bytes))]
    most = min(lanes_for(extents[along], lanes), estimate(extents[across]), cost_model.MAX_STRIP)
    return across, 1 << (most.bit_length() - 1)


def _sharing_loads(kernel: KernelInfo, along: str | None, lanes: int) -> Group:
    """Results of a sum that have a factor in common: the pixels of a filter, or a few rows."""
    nest = kernel.nest(kernel.generic)
    sums = reductions(kernel.generic)
    if len(sums) != 1 or estimate(count_of(sums[0].loops)) < cost_model.MIN_GROUPED_TERMS:
        return None, 1
    varying = kernel.varies_with(nest, sums[0])
    of_reads = [kernel.varies_with(nest, read) for read in _reads_in(sums[0])]
    loops = nest.ordered_by(kernel.address_in(nest, kernel.write)).loops
    shared = [
        (name, extent)
        for name, extent in loops
        if name in varying and name != along and any(name not in of_read for of_read in of_reads)
    ]
    if not shared:
        return None, 1
    most = min(cost_model.WINDOW_GROUP, _most_places(kernel))
    name, extent = max(reversed(shared), key=lambda loop: _saved_loads(kernel, loop[0], along))
    if not isinstance(extent, int) and _strip(kernel, along, lanes)[1] > 1:
        return None, 1  # there may be too few for a group
    return name, cost_model.group_size(extent, most)


def _saved_loads(kernel: KernelInfo, name: str, along: str | None) -> int:
    """A vector counts for more than a broadcast."""
    nest = kernel.nest(kernel.generic)
    of_reads = (kernel.varies_with(nest, read) for read in _reads_in(reductions(kernel.generic)[0]))
    return sum(1 + (along in varying) for varying in of_reads if name not in varying)


def _strip(kernel: KernelInfo, along: str | None, lanes: int) -> Group:
    """More vectors of each row, for a reduction that goes across the rows of a large tensor."""
    nest = kernel.nest(kernel.generic)
    sums = [op for op in reductions(kernel.generic) if along in kernel.varies_with(nest, op)]
    if not along or not any(_goes_across_rows(kernel, op, lanes) for op in sums):
        return None, 1
    vectors = estimate(dict(nest.loops)[along]) // lanes
    most = min(cost_model.MAX_STRIP, _most_places(kernel), vectors)
    return along, 1 << (max(most, 1).bit_length() - 1)


def _goes_across_rows(kernel: KernelInfo, reduce: ReduceOp, lanes: int) -> bool:
    nest = kernel.nest(reduce)
    if not nest.loops or estimate(count_of(nest.loops)) < cost_model.MIN_GROUPED_TERMS:
        return False
    for read in _reads_in(reduce):
        is_large = estimate(shaped_type(read.source).bytes) >= cost_model.MIN_STRIPPED_BYTES
        if is_large and typical_stride(kernel.address_in(nest, read), nest.loops[-1][0]) > lanes:
            return True
    return False


def _reads_in(reduce: ReduceOp) -> list[ReadOp]:
    return [op for op in reduce.walk() if isinstance(op, ReadOp)]


def _most_places(kernel: KernelInfo) -> int:
    return max(cost_model.MAX_GROUPED_OPS // count_ops(kernel.generic), 1)
