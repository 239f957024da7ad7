"""Chooses channel-blocked layouts, so that vectors run along the channels of convolutions.

Needs fused generics. A contraction whose vectors run along an axis other than the last blocks its
result along that axis, and the layout spreads to the generics and concats that follow. Outputs
stay row-major, through a copy if need be.

    %y = lin.generic ... : !sym.tensor<[n, 64, h, w], f32>
    %y = lin.generic ... : !sym.tensor<[n, 64, h, w], f32, block d1 by 16>
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.ir import Block, Operation, SSAValue

from ..dialects.flow import host_ops
from ..dialects.lin.analysis import constant_tensors
from ..dialects.lin.concat import ConcatOp
from ..dialects.lin.layouts import has_fixed_layout, insert_copy, uses_layout
from ..dialects.lin.ops import GenericOp
from ..dialects.rewriting import retype
from ..dialects.sym.size import Size, estimate, stride
from ..dialects.sym.types import Layout, TensorType, tensor_type
from ..target import Target
from .base import FunctionPass
from .tiling import MIN_WIDTH, choose_tiling


@dataclass(frozen=True)
class BlockChannels(FunctionPass):
    """Give the results of convolutions, and what follows them, a channel-blocked layout."""

    name = "block-channels"

    def rewrite(self, block: Block, target: Target) -> None:
        constants = constant_tensors(host_ops(block))
        for op in list(host_ops(block)):
            if isinstance(op, GenericOp) and (tiling := choose_tiling(op, constants, target)):
                if target.gpu and has_fixed_layout(op.results[0]):
                    continue  # its tiles write either layout equally well
                blocked = _block(op.results[0], tiling.axis, [], target)
                if tensor_type(blocked).layout.block and has_fixed_layout(blocked):
                    plain = insert_copy(blocked, TensorType.of(op.type.shape, op.type.dtype), op)
                    blocked.replace_uses_with_if(plain, lambda use: not uses_layout(use.operation))
            elif isinstance(op, GenericOp | ConcatOp) and not has_fixed_layout(op.results[0]):
                if (axis := _inherited_axis(op)) is not None:
                    _spread(op, axis, target)


def _spread(op: Operation, axis: int, target: Target) -> None:
    """Block a result, and the parts of a concat with it, so that they can be written in place."""
    offsets = op.offsets() if isinstance(op, ConcatOp) and op.axis == axis else []
    result = _block(op.results[0], axis, offsets, target)
    if isinstance(op, ConcatOp) and tensor_type(result).layout.block:
        for position in range(len(op.operands)):
            part = op.operands[position]
            if not has_fixed_layout(part) and not tensor_type(part).layout.block:
                assert isinstance(part.owner, Operation)
                _spread(part.owner, axis, target)


def _block(value: SSAValue, axis: int, offsets: Sequence[Size], target: Target) -> SSAValue:
    """Blocks of one vector where they fit exactly. Else, and on a GPU, channels last."""
    type = tensor_type(value)
    size = type.shape[axis]
    if (
        not isinstance(size, int)
        or size == 0
        or all(later == 1 for later in type.shape[axis + 1 :])
    ):
        return value
    runs = [target.vector_bytes // min(type.dtype.compute.bytes, 4), target.lanes]
    fitting = (run for run in runs if all(offset % run == 0 for offset in (size, *offsets)))
    run = size if target.gpu else next(fitting, size)
    return retype(value, type.with_layout(Layout((axis, run))))


def _inherited_axis(op: GenericOp | ConcatOp) -> int | None:
    """The axis of the result that runs along the blocks of its largest blocked source."""
    if isinstance(op, ConcatOp):
        blocks = (tensor_type(part).layout.block for part in op.parts)
        return next((block[0] for block in blocks if block), None)
    for read in sorted(op.reads(), key=lambda read: -estimate(tensor_type(read.source).count)):
        if block := tensor_type(read.source).layout.block:
            for axis, (name, extent) in enumerate(op.loops):
                if stride(read.indices[block[0]], name) == 1 and estimate(extent) >= MIN_WIDTH:
                    return axis
    return None
