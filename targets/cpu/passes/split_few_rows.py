"""Lets a product of two inputs skip its packing in the runs that have only a few rows.

Needs the schedules of `select-tiles`. Packing a large factor takes several times as long as
multiplying one row by it, as a search does. Where the rows are open, the run decides.

    %y = lin.generic [i0 < n, i1 < 4096] ... schedule #cpu.register_tile<...> { ... }

    %y = ctrl.if max(n - 4, 0) { ... #cpu.register_tile<...> ... } else { ... #cpu.vector<> ... }
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import Block, Region, SSAValue

from ....analysis.columns import MIN_USES
from ....analysis.generics import constant_tensors, generics
from ....dialects.ctrl import IfOp, YieldOp, host_ops
from ....dialects.levels import Level
from ....dialects.lin.ops import GenericOp
from ....dialects.rewriting import clone, erase, insert_before
from ....dialects.sym.size import Size, maximum, product, symbols_of
from ....dialects.sym.types import tensor_type
from ....passes.base import FunctionPass
from ....processors import Cpu
from .. import cost_model
from ..schedules.vector import Vector
from .tiling import tiling_of


@dataclass(frozen=True)
class SplitFewRows(FunctionPass):
    """Branch around the packing of an input, for runs with few rows."""

    name = "split-few-rows"
    level = Level.LINALG
    optional = True
    runs_on = Cpu

    def rewrite(self, block: Block, cpu: Cpu) -> None:
        constants = constant_tensors(host_ops(block))
        for generic in generics(block):
            rows = _open_rows(generic, constants, cpu)
            if rows is not None and not isinstance(generic.parent_op(), IfOp):
                _split(generic, maximum(rows - (MIN_USES - 1), 0))


def _open_rows(generic: GenericOp, constants: set[SSAValue], cpu: Cpu) -> Size | None:
    """Those of a product with a large input, if they may be few whatever its size is."""
    tiling = tiling_of(generic)
    if tiling is None or tiling.columns != generic.loops[-1]:
        return None
    [read, *_] = tiling.reads
    type = tensor_type(read.source)
    is_small = isinstance(type.bytes, int) and not cost_model.is_large_table(type.bytes, cpu)
    if read.source in constants or is_small:
        return None
    rows = product(size for name, size in generic.loops if name not in symbols_of(*read.indices))
    is_apart = symbols_of(rows).isdisjoint(symbols_of(*type.shape))
    may_be_few = cost_model.fewest(rows) < MIN_USES
    return rows if symbols_of(rows) and is_apart and may_be_few else None


def _split(generic: GenericOp, has_many_rows: Size) -> None:
    regions: list[Region] = []
    for schedule in generic.schedule, Vector.of():
        copy = clone(generic, {}, lambda size: size)
        assert isinstance(copy, GenericOp)
        copy.set_schedule(schedule)
        regions.append(Region(Block([copy, YieldOp.of(copy.results, ())])))
    branch = IfOp.of(has_many_rows, (), generic.result_types, regions)
    branch.location = generic.location
    generic.results[0].replace_all_uses_with(insert_before(generic, branch).results[0])
    erase(generic)
