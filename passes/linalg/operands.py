"""Helpers for the passes that lay out the factors of a contraction."""

from __future__ import annotations

from xdsl.ir import SSAValue

from ...analysis.generics import ranges_in, read_of, unused_names
from ...analysis.nests import Nest
from ...analysis.products import attend_in
from ...dialects.lin.ops import GenericOp, LoopsAttr, ReadOp, ReduceOp
from ...dialects.lin.winograd import WinogradOp
from ...dialects.rewriting import map_sizes, substitution
from ...dialects.sym.size import Size, as_int, estimate, stride, substitute, symbol, symbol_name
from ...dialects.sym.types import Layout, TensorType, tensor_type
from .layouts import insert_copy


def order_reduction(generic: GenericOp, reduce: ReduceOp, factor: SSAValue) -> None:
    """Make the reduction walk through the memory of a factor."""
    if (read := read_of(factor)) is None:
        return
    ranges = ranges_in(generic)
    nest = Nest.of(reduce.loops, [read.address], ranges).split()
    nest = nest.ordered_by(nest.sizes[0])
    taken = set(ranges.extents).difference(reduce.symbols_inside())
    fresh = unused_names("k", taken)
    names = {old: next(fresh) for old, _ in nest.loops}
    renamed: dict[str, Size] = {old: symbol(new) for old, new in names.items()}
    loops = tuple((names[old], extent) for old, extent in nest.loops)
    indices = {name: substitute(index, renamed) for name, index in nest.indices.items()}
    change = substitution(indices, ranges.within(loops))
    reduce.properties["nest"] = LoopsAttr(loops)
    for op in reduce.body.ops:
        op.properties = {name: map_sizes(value, change) for name, value in op.properties.items()}


def block_weights(generic: GenericOp, constants: set[SSAValue]) -> None:
    """Copy the weights that a generic reads along its blocked axis into that layout."""
    if not generic.type.layout.block:
        return
    axis, run = generic.type.layout.block
    name = generic.loops[axis][0]
    for read in generic.reads():
        type = tensor_type(read.source)
        is_laid_out = type.layout != Layout() or isinstance(read.parent_op(), WinogradOp)
        if read.source not in constants or is_laid_out or symbol(name) not in read.indices:
            continue
        if stride(read.address, name) not in (0, 1):
            layout = Layout((read.indices.index(symbol(name)), run))
            wide = TensorType.of(type.shape, type.dtype.compute).with_layout(layout)
            read.operands[0] = insert_copy(read.source, wide, generic)


def transpose_biases(generic: GenericOp, constants: set[SSAValue], most_keys: int) -> None:
    """Copy attention's weights of each query and key so that the queries lie side by side."""
    attend = attend_in(generic)
    if attend is None:
        return
    key, keys = attend.loops[0]
    for read in (op for op in attend.body.ops if isinstance(op, ReadOp)):
        type = tensor_type(read.source)
        if read.source not in constants or type.layout != Layout() or len(type.shape) < 2:
            continue
        *_, query, last = map(symbol_name, read.indices)
        if last == key and query in generic.symbols_inside() and estimate(keys) <= most_keys:
            layout = Layout((len(type.shape) - 2, as_int(type.shape[-2])))
            read.operands[0] = insert_copy(read.source, type.with_layout(layout), generic)
