"""Decides for each contraction all that the layouts depend on, and writes it as its schedule.

Needs fused generics without layouts. Leaves a register tile with its columns and its width, or,
where the cost model says that it pays, Winograd's filtering with its tile too. A convolution
with too few filters for a vector gets vectors along its rows. The passes that follow lay out the
tensors to suit. What a schedule says already is kept.

    lin.generic [i0 < 128, i1 < 192] : ... {

    lin.generic [i0 < 128, i1 < 192] : ... schedule #cpu.register_tile<columns = i1, width = 16> {
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from itertools import product
from typing import Self

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from ....analysis.columns import Columns, is_shared, possible_columns
from ....analysis.declined import Declined
from ....analysis.generics import constant_tensors, contraction_in, generics
from ....dialects.ctrl import host_ops
from ....dialects.levels import Level
from ....dialects.lin.ops import GenericOp
from ....dialects.lin.schedules import ScheduleAttr
from ....dialects.module import functions
from ....passes.base import Pass
from ....passes.linalg.layouts import has_fixed_layout
from ....passes.remarks import remark
from ....processors import SCRATCH_BYTES, Cpu
from ...base import Target
from ...schedule import IllegalScheduleError, require, require_loop
from ...select_schedules import blaming_the_schedule
from .. import cost_model
from ..convolutions import Convolution, as_convolution, has_a_window
from ..schedules.register_tile import RegisterTile
from ..schedules.tiles import require_width
from ..schedules.vector import Vector
from ..schedules.winograd import Winograd


@dataclass(frozen=True)
class SelectTiles(Pass):
    """Choose each contraction's algorithm and panels. `tile` forces Winograd's filtering."""

    name = "select-tiles"
    level = Level.LINALG
    runs_on = Cpu

    tile: int = 0
    # Which schedules it may choose, since the passes that they need will run.
    winograd: bool = True
    registers: bool = True

    def without(self, disabled: Collection[str]) -> Self:
        winograd = "winograd" not in disabled
        registers = "pack-operands" not in disabled
        return replace(self, winograd=winograd, registers=registers)

    def run(self, module: ModuleOp, target: Target[Cpu]) -> None:
        self.select_where(lambda _: True, module, target)

    def select_where(
        self, is_wanted: Callable[[GenericOp], bool], module: ModuleOp, target: Target[Cpu]
    ) -> None:
        """Select for some contractions. Passes that need the decisions call it, to run alone."""
        for function in functions(module):
            constants = constant_tensors(host_ops(function.body.block))
            for generic in generics(function.body.block):
                if is_wanted(generic) and contraction_in(generic):
                    with blaming_the_schedule(generic):
                        self._select(generic, constants, target)

    def _select(self, generic: GenericOp, constants: set[SSAValue], target: Target[Cpu]) -> None:
        given = generic.schedule
        if not self._may_complete(given):
            return
        is_weight = generic.results[0] in constants  # whose speed is of no interest
        cpu = target.processor
        possible = _possible_columns(generic, constants, cpu)
        if isinstance(possible, Declined):
            require(given is None, possible.reason)
            if not is_weight:
                remark(generic, "not tiled", possible)
            return

        if given is None and self.registers and cost_model.prefers_rows(possible[0], cpu):
            generic.set_schedule(Vector.of(along=generic.loops[-1][0]))
            return
        if isinstance(given, Winograd) or (given is None and self.winograd):
            columns = next((each for each in possible if not each.packs_padding), possible[0])
            schedule = self._winograd(columns, given or Winograd.of(), constants, target)
            if not isinstance(schedule, Declined):
                generic.set_schedule(schedule)
                return
            require(given is None, schedule.reason)
            if has_a_window(columns) and not is_weight:
                remark(generic, "no Winograd filtering", schedule)
        if self.registers:
            start = given if isinstance(given, RegisterTile) else RegisterTile.of()
            generic.set_schedule(_register_tile(_best_of(possible, generic), start, target))

    def _may_complete(self, given: ScheduleAttr | None) -> bool:
        if isinstance(given, RegisterTile):
            return self.registers
        return given is None or isinstance(given, Winograd)

    def _winograd(
        self, columns: Columns, given: Winograd, constants: set[SSAValue], target: Target[Cpu]
    ) -> Winograd | Declined:
        cpu = target.processor
        direct = as_convolution(columns, constants, cpu)
        if isinstance(direct, Declined):
            return direct
        width = cost_model.winograd_width(direct, cost_model.panel_width(columns, cpu), cpu)
        schedule = given.filled(columns=columns.name, width=width)
        require_width(schedule.width, cpu.lanes, target)
        options = [direct.with_tile(tile) for tile in self._tiles(direct, schedule)]
        legal: list[Convolution] = []
        objections: list[Declined] = []
        for option in options:
            if objection := _objection(option, schedule.width, cpu):
                objections.append(objection)
            else:
                legal.append(option)
        if not legal:
            return objections[0]
        best = min(legal, key=lambda option: cost_model.convolution_cycles(option, cpu))
        cycles = cost_model.convolution_cycles(best, cpu)
        direct_cycles = cost_model.convolution_cycles(direct, cpu)
        is_forced = self.tile or columns.generic.schedule
        least_gain = 1 if cpu.multiplies_bfloat16 else cost_model.MIN_GAIN
        if not is_forced and cycles * least_gain >= direct_cycles:
            share = cycles / max(direct_cycles, 1)
            return Declined(f"it would take about {share:.0%} of the direct convolution's time")
        return schedule.changed(tile=best.tile)

    def _tiles(self, direct: Convolution, schedule: Winograd) -> list[tuple[int, ...]]:
        axes = len(direct.axes)
        if "tile" not in schedule.values:
            sizes = [self.tile] if self.tile else cost_model.WINOGRAD_TILES
            return list(product(sizes, repeat=axes))
        if len(schedule.tile) != axes:
            raise IllegalScheduleError(f"tile needs a size for each of the {axes} axes")
        is_kept = direct.with_tile(schedule.tile).tile == schedule.tile
        require(is_kept, "along a causal axis, the tile must be 1")
        return [schedule.tile]


def _possible_columns(
    generic: GenericOp, constants: set[SSAValue], cpu: Cpu
) -> list[Columns] | Declined:
    """The best comes first. If the generic's schedule names its columns, only those."""
    possible = possible_columns(generic, constants, cpu.vector_bytes, cost_model.MAX_VECTORS)
    name = generic.schedule.values.get("columns") if generic.schedule else None
    if isinstance(possible, Declined) or not name:
        return possible
    require_loop("columns", name, generic.loops)
    named = [columns for columns in possible if columns.name == name]
    others = " or ".join(sorted({columns.name for columns in possible}))
    require(named, f"its vectors can run along {others}, but not along {name}")
    return named


def _best_of(possible: list[Columns], generic: GenericOp) -> Columns:
    """A short sum takes less time than copying its result out of blocks would."""
    last = next((each for each in possible if each.axis == len(generic.loops) - 1), None)
    if last and has_fixed_layout(generic.results[0]) and cost_model.is_short_sum(last):
        return last
    return possible[0]


def _objection(convolution: Convolution, width: int, cpu: Cpu) -> Declined | None:
    rows = cost_model.tile_rows(cpu, width // cpu.lanes)
    tile_bytes = 4 * rows * convolution.points * (convolution.channel[1] + width)
    if tile_bytes > SCRATCH_BYTES // 2:
        return Declined("its channels would not fit a thread's scratch memory")
    return convolution.objection()


def _register_tile(columns: Columns, given: RegisterTile, target: Target[Cpu]) -> RegisterTile:
    width = cost_model.panel_width(columns, target.processor)
    schedule = given.filled(columns=columns.name, width=width)
    schedule.with_lanes(columns.reduce, target)  # which refuses a width that fills no vectors
    fits = is_shared(columns.generic, columns.streamed, columns.name, schedule.width)
    require(fits, f"a panel of {schedule.width} would span several groups")
    return schedule
