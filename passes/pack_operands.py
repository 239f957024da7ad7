"""Copies one factor of each contraction into panels, in the order in which the tile reads it.

Needs final layouts: the reduction is reordered to walk through the other factor's memory. Leaves
the reduction marked with its panel. Other weights that a blocked generic reads along its blocked
axis, such as a depthwise filter, are copied into that layout. `hoist-constants` then moves the
copies of weights to compile time.

A factor may also be computed from several weights, which are then all packed. Where one instruction
sums two or four products of integers, so many steps of the sum lie side by side in a panel.

    lin.reduce add [k0 < 384] { ... lin.read %w[k0, i1] ... }

    %p = lin.generic [i0 < 24, i1 < 384, i2 < 64] { lin.yield %w[i1, 64*i0 + i2] }
    lin.reduce add [k0 < 384] panel i1 by 64 { ... lin.read %p[i1/64, k0, i1 mod 64] ... }
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import count

from xdsl.ir import Block, SSAValue

from ..dialects.flow import host_ops
from ..dialects.lin.analysis import constant_tensors, generics, ranges_in, read_of, reads_behind
from ..dialects.lin.body import body, build_generic, indices_of
from ..dialects.lin.layouts import insert_copy
from ..dialects.lin.nests import Nest
from ..dialects.lin.ops import GenericOp, LoopsAttr, ReadOp, ReduceOp
from ..dialects.lin.scalars import Scalar, scalar
from ..dialects.lin.winograd import WinogradOp
from ..dialects.rewriting import insert_before, map_sizes, remove_dead_ops, substitution
from ..dialects.sym.size import Size, ceil_div, stride, substitute, symbol, symbols_of
from ..dialects.sym.types import Layout, SizesAttr, TensorType, tensor_type
from ..target import Target
from .base import FunctionPass
from .tiling import Tiling, choose_tiling, terms_per_step


@dataclass(frozen=True)
class PackOperands(FunctionPass):
    """On a CPU, pack one factor of each contraction into panels for the register tile."""

    name = "pack-operands"

    def rewrite(self, block: Block, target: Target) -> None:
        if target.gpu:
            return
        constants = constant_tensors(host_ops(block))
        for generic in generics(block):
            tiling = choose_tiling(generic, constants, target)
            if tiling is None:
                block_weights(generic, constants)
            elif tiling.reduce.panel is None:
                order_reduction(generic, tiling.reduce, tiling.streamed)
                _pack(generic, tiling, target)
        remove_dead_ops(block)


def order_reduction(generic: GenericOp, reduce: ReduceOp, factor: SSAValue) -> None:
    """Make the reduction walk through the memory of a factor."""
    if (read := read_of(factor)) is None:
        return
    ranges = ranges_in(generic)
    nest = Nest.of(reduce.loops, [read.address], ranges).split()
    nest = nest.ordered_by(nest.sizes[0])
    taken = set(ranges.extents).difference(reduce.symbols_inside())
    free = (f"k{n}" for n in count() if f"k{n}" not in taken)
    names = {old: new for (old, _), new in zip(nest.loops, free, strict=False)}
    renamed: dict[str, Size] = {old: symbol(new) for old, new in names.items()}
    loops = tuple((names[old], extent) for old, extent in nest.loops)
    indices = {name: substitute(index, renamed) for name, index in nest.indices.items()}
    change = substitution(indices, ranges.within(loops))
    reduce.properties["nest"] = LoopsAttr(loops)
    for op in reduce.body.ops:
        op.properties = {name: map_sizes(value, change) for name, value in op.properties.items()}


def _pack(generic: GenericOp, tiling: Tiling, target: Target) -> None:
    reduce, name = tiling.reduce, generic.loops[tiling.axis][0]
    terms = _terms_side_by_side(generic, tiling, target)
    for read in reads_behind(tiling.packed, generic):
        if name in symbols_of(*read.indices):
            fresh = insert_before(read, _read_from_panels(generic, tiling, read, terms))
            read.result.replace_all_uses_with(fresh.results[0])
    product = reduce.yielded.owner
    assert not isinstance(product, Block)
    streamed_first = product.operands[0] is tiling.streamed
    product.operands = list(product.operands)[:: 1 if streamed_first else -1]
    reduce.properties["panel"] = SizesAttr((symbol(name), tiling.width))


def _terms_side_by_side(generic: GenericOp, tiling: Tiling, target: Target) -> int:
    """As many as one instruction takes, if they lie so in the streamed factor. Else 1."""
    streamed, packed = read_of(tiling.streamed), read_of(tiling.packed)
    if not (streamed and packed and tiling.reduce.loops):
        return 1
    (name, extent), terms = tiling.reduce.loops[-1], terms_per_step(tiling, target)
    adjacent = stride(ranges_in(generic).simplify(streamed.address), name) == 1
    return terms if adjacent and name in symbols_of(*packed.indices) and extent % terms == 0 else 1


def _read_from_panels(generic: GenericOp, tiling: Tiling, read: ReadOp, terms: int) -> ReadOp:
    (name, extent), width = generic.loops[tiling.axis], tiling.width
    used, dtype = symbols_of(*read.indices), tensor_type(read.source).dtype.compute
    batch = tuple(loop for loop in generic.loops if loop[0] in used and loop[0] != name)
    steps = tuple(loop for loop in tiling.reduce.loops if loop[0] in used)

    def element(*at: Size) -> Scalar:
        *outer, lane = at[:-1] if terms > 1 else at
        if terms > 1:
            outer[-1] = terms * outer[-1] + at[-1]
        panel = outer.pop(len(batch))
        values = dict(zip((n for n, _ in batch + steps), outer, strict=True))
        indices = [substitute(i, values | {name: panel * width + lane}) for i in read.indices]
        return body().read(read.source, indices, scalar(0, dtype) if extent % width != 0 else None)

    index, simplify = symbol(name), ranges_in(generic).simplify
    shape = [*(e for _, e in batch), ceil_div(extent, width), *(e for _, e in steps), width]
    at = [*indices_of(batch), index // width, *indices_of(steps), index % width]
    if terms > 1:
        shape[-2:] = shape[-2] // terms, width, terms
        at[-2:] = at[-2] // terms, at[-1], at[-2] % terms
    packed = insert_before(generic, build_generic(TensorType.of(shape, dtype), element))
    packed.location = generic.location
    return ReadOp.create(
        operands=packed.results,
        properties={"at": SizesAttr(tuple(map(simplify, at)))},
        result_types=read.result_types,
    )


def block_weights(generic: GenericOp, constants: set[SSAValue]) -> None:
    """Copy the weights that a generic reads along its blocked axis into that layout."""
    if not (block := generic.type.layout.block):
        return
    name = generic.loops[block[0]][0]
    for read in generic.reads():
        type, is_packed = tensor_type(read.source), isinstance(read.parent_op(), WinogradOp)
        if read.source in constants and not is_packed and stride(read.address, name) not in (0, 1):
            if symbol(name) in read.indices and type.layout == Layout():
                layout = Layout((read.indices.index(symbol(name)), block[1]))
                wide = TensorType.of(type.shape, type.dtype.compute).with_layout(layout)
                read.operands[0] = insert_copy(read.source, wide, generic)
