"""The other ways to compute a product, which `tune` tries. Each needs its own layouts."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product

from ...analysis.generics import reductions
from ...analysis.kernel_info import KernelInfo
from ...dialects.lin.ops import ReadOp
from ...dialects.sym.size import symbols_of
from ...processors import Cpu
from ..schedule import Schedule
from . import cost_model
from .schedules.register_tile import RegisterTile
from .schedules.winograd import Winograd


def other_algorithms(schedule: Schedule, kernel: KernelInfo, cpu: Cpu) -> Iterator[Schedule]:
    """The likelier winners come first. Selection fills in the fields that they leave out."""
    if not isinstance(schedule, RegisterTile | Winograd):
        return
    widths = (vectors * cpu.lanes for vectors in range(cost_model.MAX_VECTORS, 1, -1))
    widths = [width for width in widths if width != schedule.width]
    if isinstance(schedule, Winograd):
        tiles = product(reversed(cost_model.WINOGRAD_TILES), repeat=len(schedule.tile))
        yield RegisterTile.of()
        yield from (Winograd.of(width=width) for width in widths)
        yield from (Winograd.of(tile=tile) for tile in tiles if tile != schedule.tile)
        return
    if cpu.has_spare_adders:
        yield RegisterTile.of(pairs=0 if schedule.pairs else cost_model.pairs_in(cpu.lanes))
    if _has_a_window(kernel):
        yield Winograd.of()
    yield from (RegisterTile.of(width=width) for width in widths)


def _has_a_window(kernel: KernelInfo) -> bool:
    parallel = set(kernel.generic.symbols_inside())
    for reduce in reductions(kernel.generic):
        reads = (op for op in reduce.body.ops if isinstance(op, ReadOp))
        used = (symbols_of(index) for read in reads for index in read.indices)
        if any(names & parallel and names - parallel for names in used):
            return True
    return False
