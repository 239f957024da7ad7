"""Every number that is tuned for speed on a GPU, with its reason, and the formulas that use them.

Only selection and the passes read these. What they decide stands in the IR.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from ...analysis.declined import Declined
from ...analysis.generics import contraction_in
from ...analysis.products import Product, count_of, split_nest
from ...dialects.lin.ops import GenericOp, LoopNestOp, Loops, ReduceOp
from ...dialects.simt import SQUARE, WARP
from ...dialects.sym.size import Size, estimate, substitute, symbol_name
from ...processors import KIB, Gpu

# Fusion

# A reader of a reduction with up to so many elements for each block does not repay its own launch.
MAX_SERIAL_ELEMENTS = 8192

# Attention

# A head's queries and results must fit the registers and shared memory.
MAX_HEAD_SIZE = 128
# With fewer queries, most of a warp's 16 rows would be idle.
MIN_QUERIES = 4
# The keys of one step. Their scores stay in registers.
KEYS = 32
# More warps would share the keys further, but leave fewer blocks.
MAX_ATTENTION_WARPS = 4

# The general schedule

# Enough for a processor to hold several blocks, and few enough for long reductions to share.
THREADS = 256
# Memory moves in sectors of this many bytes.
SECTOR = 32
# A thread with more elements would leave too few threads.
MAX_LANES = 8
# A processor needs about this many threads to hide the latency of memory.
BUSY_THREADS = 512
# Shorter reductions, such as a pooling window, are left to one thread.
MIN_SHARED_TERMS = 32
# Each thread of a group has at least so many terms, to repay the shuffles.
MIN_TERMS_PER_THREAD = 4
# Reductions may be repeated this often, if that gives more rows.
MAX_REPETITION = 4
# The inner loops of one thread's reduction are unrolled while that stays under this many ops.
UNROLLED_OPS = 128

# Operands, and splitting

# Fewer channels are not worth padding to a whole chunk.
MIN_CHANNELS = 3
# The least number of terms in a part that is worth a block: of a tile, and of a plain reduction.
MIN_TILED_TERMS = 512
MIN_TERMS = 4096
# A block of a plain reduction makes about this many results.
RESULTS_PER_BLOCK = 4
# Parts start at multiples of this, which keeps their loads aligned.
PART_ALIGNMENT = 32

# Tiles

# With fewer rows or columns, most of a tile would be idle, and a reduction by warps is faster.
MIN_SIDE = 8
# Loading a row or a column of a tile takes about as long as computing this many of its elements.
LOAD_COST = 32
# The panels of each factor that are in flight with asynchronous copies.
ASYNCHRONOUS_STAGES = 3
# Larger results take turns, so that several blocks fit a processor.
MAX_RESULT_BYTES = 40 * KIB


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
# The smallest tile that still spends most of its time on arithmetic.
SMALL_TILE = Tile((2, 2), (1, 2))


def typical(size: Size, generic: LoopNestOp) -> int:
    """An estimate for filling a GPU. An open size of the first of several axes is a batch of 1."""
    values: dict[str, Size] = dict.fromkeys(generic.symbols_inside(), 0)
    if len(generic.loops) > 2 and (batch := symbol_name(generic.loops[0][1])):
        values[batch] = 1
    return max(estimate(substitute(size, values)), 1)


def typical_count(loops: Loops, generic: LoopNestOp) -> int:
    return typical(count_of(loops), generic)


def why_not_tiled(product: Product) -> Declined | None:
    side = min(estimate(count_of(loops)) for loops in (product.rows, product.columns))
    if side < MIN_SIDE:
        return Declined(f"it has only {side} rows or columns, and a tile needs {MIN_SIDE}")
    if getattr(product.reduce.result.type, "bitwidth", 0) < 32:
        return Declined("it sums in under 32 bits")
    return None


def is_tiled(product: Product) -> bool:
    return why_not_tiled(product) is None


def count_blocks(product: Product, generic: LoopNestOp, tile: Tile) -> int:
    batch, rows, columns = (
        typical_count(loops, generic) for loops in (product.batch, product.rows, product.columns)
    )
    return batch * math.ceil(rows / tile.rows) * math.ceil(columns / tile.columns)


def tiled_product(generic: GenericOp, reduce: ReduceOp) -> Product | None:
    if not contraction_in(generic):
        return None
    product = Product.of(generic, reduce, split_nest(generic))
    return product if is_tiled(product) else None


def count_parts(generic: GenericOp, reduce: ReduceOp, gpu: Gpu) -> int:
    """Into how many parts to split a reduction: enough to give each processor two blocks."""
    if product := tiled_product(generic, reduce):
        blocks = count_blocks(product, generic, SMALL_TILE)
        least_terms = MIN_TILED_TERMS
    else:
        blocks = math.ceil(typical_count(generic.loops, generic) / RESULTS_PER_BLOCK)
        least_terms = MIN_TERMS
    if 2 * blocks > gpu.multiprocessors:
        return 1
    terms = count_of(reduce.loops)
    parts = estimate(terms) // least_terms
    if isinstance(count_of(generic.loops), int) and not isinstance(terms, int):
        parts = gpu.multiprocessors  # a total over an open size may have any number of terms
    parts = min(parts, 2 * gpu.multiprocessors // blocks)
    _, outer_extent = reduce.loops[0]
    return min(parts, outer_extent) if isinstance(outer_extent, int) else parts


def choose_tile(product: Product, generic: LoopNestOp, gpu: Gpu) -> Tile:
    """The tile with which the busiest processor finishes first."""
    is_open = not isinstance(count_of(product.batch + product.rows + product.columns), int)
    is_wide = getattr(product.reduce.result.type, "bitwidth", 0) > 32

    def time(tile: Tile) -> float:
        rounds = count_blocks(product, generic, tile) / gpu.multiprocessors
        rounds = rounds if is_open else math.ceil(rounds)  # open sizes may turn out far larger
        return rounds * (tile.rows * tile.columns + LOAD_COST * (tile.rows + tile.columns))

    return min((t for t in _TILES if t.squares[0] <= 2 or not (is_wide or is_open)), key=time)
