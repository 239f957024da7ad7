"""Copies one factor of each contraction into panels, in the order in which the tile reads it.

Needs the schedules of `select-tiles`, and final layouts: the reduction is reordered to walk through
the other factor's memory. Other weights that a blocked generic reads along its blocked axis, such
as a depthwise filter, are copied into that layout, and a short attention's bias is transposed.
`hoist-constants` then moves the copies of weights to compile time.

A factor may also be computed from several weights, which are then all packed. Where one instruction
sums two or four narrow products, so many steps of the sum lie side by side in a panel.

    ... schedule #cpu.register_tile<columns = i1, width = 64> { ... lin.read %w[k0, i1] ... }

    %p = lin.generic [i0 < 24, i1 < 384, i2 < 64] { lin.yield %w[i1, 64*i0 + i2] }
    ... { ... lin.read %p[i1/64, k0, i1 mod 64] ... }
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block

from ....analysis.code_blocks import CodeBlocks
from ....analysis.columns import loops_of_sum, outermost
from ....analysis.generics import constant_tensors, generics, ranges_in, read_of
from ....builder.body import body, build_generic, indices_of
from ....builder.scalars import Scalar, scalar
from ....dialects.ctrl import host_ops
from ....dialects.levels import Level
from ....dialects.lin.ops import GenericOp, ReadOp
from ....dialects.rewriting import remove_dead_ops
from ....dialects.sym.size import Size, ceil_div, stride, substitute, symbol, symbols_of
from ....dialects.sym.types import SizesAttr, TensorType, tensor_type
from ....dtypes import i8, u8
from ....passes.base import FunctionPass
from ....passes.linalg.layouts import copy_of, insert_for
from ....passes.linalg.operands import block_weights, order_reduction, transpose_biases
from ....processors import Cpu
from .. import cost_model
from ..dots import DOT_TERMS, dot_factors, terms_per_step
from .tiling import Tiling, select_missing_tiles, tiling_of


@dataclass(frozen=True)
class PackOperands(FunctionPass):
    """Pack one factor of each contraction into panels for the register tile."""

    name = "pack-operands"
    level = Level.LINALG
    optional = True
    runs_on = Cpu

    def run(self, module: ModuleOp, target: Any) -> None:
        select_missing_tiles(module, target)
        super().run(module, target)

    def rewrite(self, block: Block, cpu: Cpu) -> None:
        constants = constant_tensors(host_ops(block))
        for generic in generics(block):
            if tiling := tiling_of(generic):
                _pack(generic, tiling, cpu)
            else:
                block_weights(generic, constants)
                transpose_biases(generic, constants, cost_model.MAX_TRANSPOSED_KEYS)
        remove_dead_ops(block)


def _pack(generic: GenericOp, tiling: Tiling, cpu: Cpu) -> None:
    if blocks := CodeBlocks.of(outermost(tiling.reduce), generic):
        terms = {blocks.code_read: DOT_TERMS[i8, u8]}
    else:
        order_reduction(generic, tiling.reduce, tiling.streamed)
        if not dot_factors(tiling.reduce, cpu):
            _widen_streamed(generic, tiling)
        terms = dict.fromkeys(tiling.reads, _terms_side_by_side(generic, tiling, cpu))
    for read in tiling.reads:
        if tiling.columns[0] in symbols_of(*read.indices):
            _read_from_panels(generic, tiling, read, terms.get(read, 1))


def _widen_streamed(generic: GenericOp, tiling: Tiling) -> None:
    """A tile would convert a narrow float by itself, each time that it takes one."""
    read = read_of(tiling.streamed)
    if read is None:
        return
    type = tensor_type(read.source)
    if type.dtype.is_float and type.dtype is not type.dtype.compute and not type.halo:
        wide = TensorType.of(type.shape, type.dtype.compute).with_layout(type.layout)
        read.operands[0] = insert_for(generic, copy_of(read.source, wide))


def _terms_side_by_side(generic: GenericOp, tiling: Tiling, cpu: Cpu) -> int:
    """As many as one instruction takes, if they lie so in the streamed factor. Else 1."""
    streamed = read_of(tiling.streamed)
    packed = read_of(tiling.packed)
    if not (streamed and packed and tiling.reduce.loops):
        return 1
    name, extent = tiling.reduce.loops[-1]
    terms = terms_per_step(tiling.reduce, cpu)
    is_adjacent = stride(ranges_in(generic).simplify(streamed.address), name) == 1
    if is_adjacent and name in symbols_of(*packed.indices) and extent % terms == 0:
        return terms
    return 1


def _read_from_panels(generic: GenericOp, tiling: Tiling, read: ReadOp, terms: int) -> None:
    """Copy what a read reads as `[*batch, panel, *steps, lane]`, and read that.

    With several terms side by side, the last step counts groups, and an axis of terms follows.
    """
    name, extent = tiling.columns
    width = tiling.width
    used = symbols_of(*read.indices)
    dtype = tensor_type(read.source).dtype
    if terms == 1 or not dtype.is_float:
        dtype = dtype.compute
    batch = tuple(loop for loop in generic.loops if loop[0] in used and loop[0] != name)
    steps = tuple(loop for loop in loops_of_sum(tiling.reduce) if loop[0] in used)
    needs_zeros = extent % width != 0 or read.padding is not None

    def element(*at: Size) -> Scalar:
        if terms > 1:
            *outer, group, lane, term = at
            outer.append(terms * group + term)
        else:
            *outer, lane = at
        panel = outer.pop(len(batch))
        values = dict(zip(dict(batch + steps), outer, strict=True))
        values[name] = panel * width + lane
        indices = [substitute(index, values) for index in read.indices]
        padding = scalar(0, dtype) if needs_zeros else None
        return body().read(read.source, indices, padding)

    def with_lanes(outer: list[Size], lane: Size, term: Size) -> list[Size]:
        if terms == 1:
            return [*outer, lane]
        return [*outer[:-1], outer[-1] // terms, lane, term]

    column = symbol(name)
    outer_shape = [*dict(batch).values(), ceil_div(extent, width), *dict(steps).values()]
    outer_indices = [*indices_of(batch), column // width, *indices_of(steps)]
    type = TensorType.of(with_lanes(outer_shape, width, terms), dtype)
    at = with_lanes(outer_indices, column % width, outer_indices[-1] % terms)
    indices = tuple(map(ranges_in(generic).simplify, at))
    if type == read.source.type and indices == read.indices:  # it is packed already
        return
    read.operands = [insert_for(generic, build_generic(type, element))]
    read.properties["at"] = SizesAttr(indices)
