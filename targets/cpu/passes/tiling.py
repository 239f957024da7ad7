"""Reads a register tile's panels off a generic at the linalg level, for the passes that pack."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from ....analysis.columns import can_be_packed, packed_reads, plain_contraction, streamed_and_packed
from ....analysis.declined import Declined
from ....dialects.lin.ops import GenericOp, Loop, ReadOp, ReduceOp
from ....processors import Cpu
from ...base import Target
from ..schedules.register_tile import RegisterTile
from .select_tiles import SelectTiles


@dataclass(frozen=True)
class Tiling:
    """What the `reads` read goes into panels, `width` wide along the loop `columns`."""

    reduce: ReduceOp
    streamed: SSAValue
    packed: SSAValue
    columns: Loop
    width: int
    reads: list[ReadOp]  # the factor's, and those that scale its blocks


def select_missing_tiles(module: ModuleOp, target: Target[Cpu]) -> None:
    """Does what is left to do if `select-tiles` has not run."""

    def lacks_panels(generic: GenericOp) -> bool:
        return not _has_panels(generic)

    SelectTiles(winograd=False).select_where(lacks_panels, module, target)


def tiling_of(generic: GenericOp) -> Tiling | None:
    """None unless its schedule is a register tile with panels that can be packed."""
    schedule = generic.schedule
    if not isinstance(schedule, RegisterTile) or not _has_panels(generic):
        return None
    reduce = plain_contraction(generic)
    loops = dict(generic.loops)
    if isinstance(reduce, Declined) or schedule.columns not in loops:
        return None
    pair = streamed_and_packed(generic, reduce, schedule.columns, schedule.width)
    if isinstance(pair, Declined):
        return None
    streamed, packed = pair
    reads = packed_reads(generic, reduce, packed)
    if not can_be_packed(generic, reads):
        return None
    columns = schedule.columns, loops[schedule.columns]
    return Tiling(reduce, streamed, packed, columns, schedule.width, reads)


def _has_panels(generic: GenericOp) -> bool:
    """Whether its schedule has the fields that decide them."""
    return generic.schedule is not None and {"columns", "width"} <= generic.schedule.values.keys()
