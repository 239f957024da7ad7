"""Decides which contractions a GPU tiles, and in which tiles."""

from __future__ import annotations

from dataclasses import dataclass

from ...dialects.lin.ops import LoopNestOp, Loops
from ...dialects.lin.products import Product, count_of
from ...dialects.simt import WARP
from ...dialects.sym.size import Size, estimate, substitute, symbol_name
from ...target import Gpu

# With fewer rows or columns, most of a tile would be idle, and a reduction by warps is faster.
MIN_SIDE = 8
# A warp's tile is made of squares of this side.
SQUARE = 16
# Loading a row or a column of a tile takes about as long as computing this many of its elements.
LOAD_COST = 32


@dataclass(frozen=True)
class Tile:
    """A block has `warps` down and across, and each of them `squares` down and across."""

    warps: tuple[int, int]
    squares: tuple[int, int]

    @property
    def rows(self) -> int:
        return self.warps[0] * self.squares[0] * SQUARE

    @property
    def columns(self) -> int:
        return self.warps[1] * self.squares[1] * SQUARE

    @property
    def threads(self) -> int:
        return self.warps[0] * self.warps[1] * WARP


_TILES = [
    *(Tile(warps, (4, 2)) for warps in ((2, 4), (2, 2), (1, 4))),
    *(Tile(warps, (2, 2)) for warps in ((2, 2), (4, 1), (1, 4))),
    *(Tile(warps, (1, 2)) for warps in ((2, 2), (4, 1))),
    *(Tile(warps, (1, 1)) for warps in ((2, 2), (4, 1), (1, 4))),
]


def typical(size: Size, generic: LoopNestOp) -> int:
    """An estimate for filling a GPU. An open size of the first of several axes is a batch of 1."""
    values: dict[str, Size] = dict.fromkeys(generic.symbols_inside(), 0)
    if len(generic.loops) > 2 and (batch := symbol_name(generic.loops[0][1])):
        values[batch] = 1
    return max(estimate(substitute(size, values)), 1)


def typical_count(loops: Loops, generic: LoopNestOp) -> int:
    return typical(count_of(loops), generic)


def is_tiled(product: Product) -> bool:
    """Sums of integers under 32 bits are rare, and take the general schedule."""
    sides = (estimate(count_of(loops)) for loops in (product.rows, product.columns))
    return min(sides) >= MIN_SIDE and getattr(product.reduce.result.type, "bitwidth", 0) >= 32


def count_blocks(product: Product, generic: LoopNestOp, tile: Tile) -> int:
    batch, rows, columns = (
        typical_count(loops, generic) for loops in (product.batch, product.rows, product.columns)
    )
    return batch * -(-rows // tile.rows) * -(-columns // tile.columns)


def choose_tile(product: Product, generic: LoopNestOp, gpu: Gpu) -> Tile:
    """The tile with which the busiest processor finishes first."""
    is_open = not isinstance(count_of(product.batch + product.rows + product.columns), int)
    is_wide = getattr(product.reduce.result.type, "bitwidth", 0) > 32

    def time(tile: Tile) -> float:
        rounds = count_blocks(product, generic, tile) / gpu.processors
        rounds = rounds if is_open else -(-rounds // 1)  # open sizes may turn out far larger
        return rounds * (tile.rows * tile.columns + LOAD_COST * (tile.rows + tile.columns))

    return min((t for t in _TILES if t.squares[0] <= 2 or not (is_wide or is_open)), key=time)
