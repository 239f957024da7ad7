"""What the schedules share that run a body as it is written, and where vectors pay in one."""

from __future__ import annotations

import math
from typing import Self

from xdsl.ir import Operation

from ....analysis.kernel_info import KernelInfo
from ....analysis.nests import Nest, typical_stride
from ....analysis.products import count_of
from ....dialects.lin.ops import AccessOp, LoopNestOp, ReadOp, ReduceOp, WriteOp
from ....dialects.lin.schedules import list_of, loop_name, number, one_of, optional
from ....dialects.sym.size import estimate, stride, symbols_of
from ....lowering.kernels_to_loops.body import ReductionPlan
from ....lowering.kernels_to_loops.lanes import lanes_for
from ....lowering.kernels_to_loops.loop_builder import LoopBuilder
from ...schedule import Schedule, require, require_loop
from .. import cost_model
from ..cost_model import ARITHMETIC_COST, HORIZONTAL_COST, SCATTER_COST, TRANSPOSE_COST
from .transposes import transposed_reads

_LOADED_STRIDES = LoopBuilder.loaded_strides


class GeneralSchedule(Schedule):
    lanes = one_of((1, 2, 4, 8, 16, 32, 64), "the most lanes in a vector")
    reductions = list_of(optional(loop_name("for each reduction, the loop of its own vectors")))
    accumulators = one_of((1, 2, 4, 8), "the vectors that a long reduction sums side by side")
    unroll = number(0, 1024, "the most ops that a reduction's inner loops are unrolled to")

    @classmethod
    def without_vectors(cls) -> Self:
        return cls.of(lanes=1)

    def with_reductions(self, kernel: KernelInfo) -> Self:
        """Fill in the fields of this class."""
        schedule = self.filled(lanes=cost_model.general_lanes(kernel))
        costs = VectorCosts(kernel, schedule.lanes)
        return schedule.filled(
            reductions=tuple(map(costs.cheapest_loop, all_reductions(kernel))),
            accumulators=cost_model.ACCUMULATORS,
            unroll=cost_model.UNROLLED_OPS,
        )

    def check_reductions(self, kernel: KernelInfo) -> None:
        ops = all_reductions(kernel)
        reason = f"reductions has {len(self.reductions)} items, but the kernel has {len(ops)}"
        require(len(self.reductions) == len(ops), reason)
        for op, name in zip(ops, self.reductions, strict=True):
            self.require_vector_loop("reductions", name, kernel, op)

    def require_vector_loop(
        self, field: str, name: str | None, kernel: KernelInfo, op: LoopNestOp
    ) -> None:
        require_loop(field, name, kernel.nest(op).loops)
        if name is not None:
            require(self.lanes > 1, f"vectors along {name} need more than 1 lane")
            reason = f"along {name}, a reduction changes its length"
            require(name in vector_loops(kernel, op), reason)

    def plan(self, kernel: KernelInfo) -> ReductionPlan:
        loops = dict[Operation, str | None](
            zip(all_reductions(kernel), self.reductions, strict=True)
        )
        return ReductionPlan(loops, self.lanes, self.accumulators, self.unroll)


def all_reductions(kernel: KernelInfo) -> list[ReduceOp]:
    """In the order of the text."""
    return [op for op in kernel.generic.walk() if isinstance(op, ReduceOp)]


def vector_loops(kernel: KernelInfo, op: LoopNestOp) -> list[str]:
    """The loops of the op's nest that can run in vectors, the innermost first."""
    uneven = kernel.uneven_loops(op)
    return [name for name, _ in reversed(kernel.nest(op).loops) if name not in uneven]


class VectorCosts:
    def __init__(self, kernel: KernelInfo, lanes: int) -> None:
        self._kernel = kernel
        self._lanes = lanes

    def cheapest_loop(self, op: LoopNestOp) -> str | None:
        """The loop of the op's nest that is cheapest to run in vectors, if any beats scalars."""
        if self._lanes == 1:
            return None
        return min([None, *vector_loops(self._kernel, op)], key=lambda name: self._cost(op, name))

    def _cost(self, op: LoopNestOp, along: str | None) -> float:
        nest = self._kernel.nest(op)
        extents = {name: max(estimate(extent), 1) for name, extent in nest.loops}
        total = HORIZONTAL_COST if along and isinstance(op, ReduceOp) else 0.0
        for inner in op.body.ops:
            varying = self._kernel.varies_with(nest, inner)
            count = float(math.prod(extents[name] for name in varying))
            if along in varying:
                vectors = math.ceil(extents[along] / self._lanes)
                total += count * self._vector_cost(inner, nest, along) * vectors / extents[along]
            elif isinstance(inner, ReduceOp):
                total += count * self._cost(inner, self.cheapest_loop(inner))
            else:
                total += count * (1 if isinstance(inner, AccessOp) else ARITHMETIC_COST)
        return total

    def _vector_cost(self, op: Operation, nest: Nest, along: str) -> float:
        if isinstance(op, ReduceOp):
            step = sum(self._vector_cost(inner, nest, along) for inner in op.body.ops)
            return estimate(count_of(op.loops)) * step
        if not isinstance(op, AccessOp):
            return ARITHMETIC_COST
        address = self._kernel.address_in(nest, op)
        extent = dict(nest.loops)[along]
        lanes = lanes_for(extent, self._lanes)
        if not self._has_data_index(op, nest, along):
            if typical_stride(address, along) <= 1:
                return 1
            step = stride(address, along)
            if isinstance(op, ReadOp) and isinstance(step, int) and step in _LOADED_STRIDES:
                return abs(step) + 1
            if op in transposed_reads(self._kernel, along):
                return TRANSPOSE_COST
        return lanes * SCATTER_COST if isinstance(op, WriteOp) else lanes

    def _has_data_index(self, op: AccessOp, nest: Nest, along: str) -> bool:
        """Whether an index from data differs from lane to lane."""
        for name in symbols_of(*op.indices).difference(nest.indices):
            causes = self._kernel.dependencies.of_symbol(name)
            if along in symbols_of(*(nest.indices.get(cause, 0) for cause in causes)):
                return True
        return False
