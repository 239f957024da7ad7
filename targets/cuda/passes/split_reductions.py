"""Splits a long reduction with few results into parts, so that it keeps all of a GPU busy.

Needs aligned operands. A second generic combines the parts in a fixed order, and does the rest.

    %y = lin.generic [i0 < 2] { lin.yield f(lin.reduce add [k0 < 65536] { %x[i0, k0] }) }

    %p = lin.generic [i0 < 16, i1 < 2] { lin.reduce add [k0 < 4096] { %x[i1, 4096*i0 + k0] } }
    %y = lin.generic [i0 < 2] { lin.yield f(lin.reduce add [k0 < 16] { %p[k0, i0] }) }
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from xdsl.dialects.builtin import IntegerType
from xdsl.ir import Block, SSAValue

from .... import dtypes
from ....analysis.generics import (
    Dependencies,
    constant_tensors,
    contraction_in,
    generics,
    ops_behind,
    reductions,
)
from ....analysis.products import Product, count_of, split_nest
from ....builder.body import indices_of, loops_over
from ....dialects.flow import host_ops
from ....dialects.levels import Level
from ....dialects.lin.ops import GenericOp, LoopsAttr, ReadOp, ReduceOp, YieldOp
from ....dialects.rewriting import clone, erase, insert_before, remove_dead_ops, substitution
from ....dialects.sym.size import Size, ceil_div, estimate, maximum, minimum, symbol, symbols_of
from ....dialects.sym.types import Layout, SizesAttr, TensorType
from ....passes.base import FunctionPass
from ....processors import Gpu
from ..cost_model import (
    MIN_TERMS,
    MIN_TILED_TERMS,
    PART_ALIGNMENT,
    RESULTS_PER_BLOCK,
    SMALL_TILE,
    count_blocks,
    is_tiled,
    typical_count,
)


@dataclass(frozen=True)
class SplitReductions(FunctionPass):
    """Split long reductions that would leave most processors idle."""

    name = "split-reductions"
    level = Level.LINALG
    optional = True
    runs_on = Gpu

    def rewrite(self, block: Block, gpu: Gpu) -> None:
        constants = constant_tensors(host_ops(block))
        for generic in generics(block):
            found = reductions(generic)
            if len(found) == 1 and generic.results[0] not in constants:
                if (parts := _count_parts(generic, found[0], gpu)) > 1:
                    _split(generic, found[0], parts)
        remove_dead_ops(block)


def _count_parts(generic: GenericOp, reduce: ReduceOp, gpu: Gpu) -> int:
    moving = {name for name, extent in generic.loops if extent != 1}
    terms = count_of(reduce.loops)
    if not moving <= Dependencies(generic).of(reduce) or symbols_of(terms) & moving:
        return 1
    product = contraction_in(generic) and Product.of(generic, reduce, split_nest(generic))
    if product and is_tiled(product):
        blocks = count_blocks(product, generic, SMALL_TILE)
        least = MIN_TILED_TERMS
        if symbols_of(count_of(generic.loops)):
            return 1
    else:
        blocks = math.ceil(typical_count(generic.loops, generic) / RESULTS_PER_BLOCK)
        least = MIN_TERMS
    if 2 * blocks > gpu.multiprocessors:
        return 1
    is_total = isinstance(count_of(generic.loops), int) and not isinstance(terms, int)
    most = (
        gpu.multiprocessors if is_total else estimate(terms) // least
    )  # a total may be of anything
    outer = reduce.loops[0][1]
    return min(most, 2 * gpu.multiprocessors // blocks, outer if isinstance(outer, int) else most)


def _split(generic: GenericOp, reduce: ReduceOp, parts: int) -> None:
    (name, extent), *inner = reduce.loops
    step = 1 if inner else PART_ALIGNMENT
    length = ceil_div(extent, parts * step) * step
    if isinstance(extent, int) and isinstance(length, int):
        parts = math.ceil(extent / length)
    loops = loops_over([parts, *generic.type.shape])
    part, *indices = indices_of(loops)
    renamed: dict[str, Size] = dict(zip(generic.symbols_inside(), indices, strict=True))
    body, values = Block(), dict[SSAValue, SSAValue]()
    needed = set(ops_behind(reduce.result, generic))
    change = substitution(renamed | {name: part * length + symbol(name)})
    for op in generic.body.ops:
        if op in needed:
            body.add_op(clone(op, values, change))
    copy = values[reduce.result].owner
    assert isinstance(copy, ReduceOp)
    own = (name, _length_of(part, parts, length, extent))
    copy.properties["nest"] = LoopsAttr((own, *copy.loops[1:]))
    body.add_op(YieldOp.create(operands=copy.results))

    block, scalar = generic.type.layout.block, reduce.result.type
    is_flag = isinstance(scalar, IntegerType) and scalar.bitwidth == 1
    type = TensorType.of(
        [parts, *generic.type.shape], dtypes.BY_NAME["bool" if is_flag else str(scalar)]
    )
    type = type.with_layout(Layout(block and (block[0] + 1, block[1])))
    partial = GenericOp.of(loops, body, type)
    partial.take_over(generic)
    generic.set_schedule(None)
    insert_before(generic, partial)

    at = SizesAttr((symbol(name), *generic.indices))
    read = ReadOp.create(operands=partial.results, properties={"at": at}, result_types=[scalar])
    terms = Block([read, YieldOp.create(operands=read.results)])
    total = insert_before(reduce, ReduceOp.of(reduce.kind.data, ((name, parts),), terms, scalar))
    reduce.result.replace_all_uses_with(total.results[0])
    erase(reduce)


def _length_of(part: Size, parts: int, length: Size, extent: Size) -> Size:
    """The last parts may be short. A common factor stays in sight, for aligned loads."""
    if length * parts == extent:
        return length
    unit = next(unit for unit in (8, 4, 1) if extent % unit == 0 and length % unit == 0)
    return unit * maximum(minimum(length // unit, (extent - part * length) // unit), 0)
