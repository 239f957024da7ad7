"""Every number that is tuned for speed on a CPU, with its reason, and the formulas that use them.

Only selection reads these. What it decides stands in the schedules.
"""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass

from xdsl.dialects.builtin import f32, i8

from ...analysis.columns import Columns, lanes_of_sum, outermost
from ...analysis.generics import Dependencies, read_of, reads_behind
from ...analysis.kernel_info import KernelInfo
from ...analysis.products import count_of
from ...dialects.lin.ops import AccessOp, ReadOp
from ...dialects.sym.size import Size, ceil_div, estimate, product, stride, substitute, symbols_of
from ...dialects.sym.types import shaped_type
from ...processors import KIB, L1_BYTES, SCRATCH_BYTES, Cpu
from .convolutions import Convolution, has_a_window

# Fusion

# A reduction with fewer results than this would run its readers on one thread.
LEAST_TASKS = 2
# Up to so many elements, such a reader is too short to repay a kernel of its own.
MAX_SERIAL_ELEMENTS = 8192
# A group's queries, and then its results, must fit the L1 cache.
MAX_HEAD_SIZE = 256

# Tasks

# Operations in a task: a few microseconds, which is long against claiming it.
TASK_WORK = 16384
# Scalar ops in a task that multiplies in registers: about five microseconds.
MIN_PRODUCT_WORK = 1 << 20
# Tiles or lines from which on an image is shared in four bands, and not in two.
MANY_LINES = 40


def grain(kernel: KernelInfo) -> int:
    """The results that repay waking another core."""
    work = estimate(sum(map(kernel.work, kernel.generic.body.ops)))
    return max(MIN_PRODUCT_WORK // max(work, 1), 1)


def bands_for(lines: Size) -> int:
    """Into how many parts threads should divide this many lines or tiles of an image."""
    if not isinstance(lines, int):
        return 2
    if lines >= MANY_LINES:
        return 4
    return 2 if lines >= 2 else 1


# Polls for a time limit or Ctrl-C. Work is counted in ops.

# A loop with at most this much work takes milliseconds, and needs no poll.
SHORT_WORK = 1 << 22
# The work between two polls, against which a poll costs nothing.
CHUNK_WORK = 1 << 14
# What a call of the C library counts as, for each lane.
CALL_WORK = 32

# The general schedule. Costs are in units of one load.

ARITHMETIC_COST = 0.5
# Of combining the lanes of a vector into one result.
HORIZONTAL_COST = 6.0
# Of a scatter, for each lane. A gather costs one load for each.
SCATTER_COST = 1.5
# Of a vector that is read across the rows and transposed in registers.
TRANSPOSE_COST = 4.0
# The vectors that a long reduction sums side by side, so that none waits for the last addition.
ACCUMULATORS = 4
# Inner loops of a reduction are unrolled while that stays under this many ops.
UNROLLED_OPS = 128
# Shorter rows do not repay the shuffles that interleave them.
MIN_INTERLEAVED_LENGTH = 8


# So many results of a window share their loads, and their sums hide each other's latency.
WINDOW_GROUP = 8
# A reduction across rows reads up to so many vectors of each, since short pieces defeat the caches.
MAX_STRIP = 16
# A smaller tensor is in a near cache, where that does not matter.
MIN_STRIPPED_BYTES = 256 * KIB
# Bounds the ops of a body, times the places at which it is emitted together.
MAX_GROUPED_OPS = 256
# Processors do not follow a strip from row to row, so it is asked for so many rows early.
ROWS_AHEAD = 2
# A shorter reduction is unrolled, and the processor overlaps one result's with the next's.
MIN_GROUPED_TERMS = 12


def group_size(extent: Size, most: int) -> int:
    """The last group overlaps the one before it, so the best size divides the extent, or nearly."""
    if not isinstance(extent, int):
        return most
    sizes = range(min(most, extent), 0, -1)
    return min(sizes, key=lambda size: ceil_div(extent, size) * (size + 2), default=1)


def general_lanes(kernel: KernelInfo) -> int:
    """A body that has only bytes fills a vector with them."""
    types = {type for op in kernel.generic.walk() for type in op.result_types}
    return kernel.processor.vector_bytes if types == {i8} else kernel.processor.lanes


# The register tile

# The vectors side by side in a panel. More would leave no registers for rows.
MAX_VECTORS = 4
# Each row needs an address register.
MAX_ROWS = 8
# Two FMAs start per cycle and take four cycles each, so fewer accumulators leave the units idle.
BUSY_ACCUMULATORS = 8
# With no more rows than this, waiting for weights from memory takes a good part of the time.
FEW_ROWS = 256
# What a load adds to the time of a step, in FMA slots. Loads mostly overlap with arithmetic.
LOAD_COST = 0.1
# A vector of the panel comes from further away, and so counts as this many more loads. While the
# panel streams from memory, it also holds up the prefetch.
PANEL_LOADS = 3
STREAMED_PANEL_LOADS = 8
# The speed of a convolution with vectors along its rows, against a tile with as many useful lanes.
ROW_VECTOR_SPEED = 0.6
# So many rows for each term repay copying a convolution's windows.
MIN_ROWS_PER_TERM = 8
# A narrower halo seldom holds a tap for all rows of a tile.
MIN_SKIPPED_MARGIN = 4
# With more of the taps in the image, skipping the others gains less than pairs do.
MAX_SHARE_INSIDE = 0.75
# A last panel that is not full has a masked epilogue.
RAGGED_PANEL_COST = 1.03
# The tiles that share a panel. Fewer do not repay loading it, and more leave too few tasks.
MIN_BLOCK_TILES = 4
MAX_BLOCK_TILES = 40
# A band has at least so many tiles.
MIN_BAND_TILES = 4
# An innermost loop up to this long is unrolled whole, and a longer one by the first that divides.
MAX_UNROLLED_STEPS = 8
UNROLL_FACTORS = (4, 3, 2, 1)
# A longer epilogue stays a loop, to keep the code small.
MAX_UNROLLED_EPILOGUE_OPS = 64
# Storing a panel's floats costs about as much as computing them for one more tile.
MIN_STAGED_TILES = 3
# For the codes of a step, their mask and a broadcast.
UNPACKING_REGISTERS = 4
# Fewer rows do not repay unpacking the codes.
MIN_BLOCK_TILE_ROWS = 4
# The first tiles of a block share the prefetching of the next panel.
PREFETCHING_TILES = 8
# Panels of codes or of 16-bit floats are for few rows, and have few lines. One tile asks for all.
PREFETCHING_TILES_OF_NARROW_PANELS = 1
# An image that is in no near cache is a stream for each block of channels, which is more than
# processors follow by themselves. Its rows are asked for this many tiles early.
PREFETCH_TILES_AHEAD = 3


def prefers_rows(columns: Columns, cpu: Cpu) -> bool:
    """Whether a convolution's filters would fill less of a vector than a row of its image does."""
    name, row = columns.generic.loops[-1]
    read = read_of(columns.streamed)
    if name == columns.name or not read or not has_a_window(columns) or not read.indices:
        return False
    if stride(read.indices[-1], name) not in (1, 2) or columns.reduce.result.type != f32:
        return False
    filters = min(estimate(columns.extent), max(columns.widths))
    pixels = estimate(row) / max(math.ceil(estimate(row) / cpu.lanes), 1)
    return filters < pixels * ROW_VECTOR_SPEED and 2 * filters < cpu.lanes


def is_short_sum(columns: Columns) -> bool:
    """Whether packing its windows is little work, against writing the result."""
    terms = count_of(columns.reduce.loops)
    loops = columns.generic.loops
    of_packed = Dependencies(columns.generic).of(columns.packed)
    rows = estimate(product(extent for name, extent in loops if name not in of_packed))
    return columns.packs_windows and estimate(terms) * MIN_ROWS_PER_TERM <= rows


def is_mostly_halo(streamed: ReadOp | None) -> bool:
    """Whether so many taps meet only padding that a test pays, as with large dilations."""
    if streamed is None:
        return False
    type = shaped_type(streamed.source)
    inside = 1.0
    for size, margins in zip(type.shape, type.halo, strict=False):
        if max(margins) >= MIN_SKIPPED_MARGIN:
            inside *= max(1 - sum(margins) / (3 * max(estimate(size), 1)), 0)
    return inside < MAX_SHARE_INSIDE


def unrolls_epilogue(kernel: KernelInfo) -> bool:
    return len(kernel.generic.body.ops) <= MAX_UNROLLED_EPILOGUE_OPS


def fewest(rows: Size) -> int:
    """When each open size is 1."""
    return estimate(substitute(rows, dict.fromkeys(symbols_of(rows), 1)))


def waits_for_weights(rows: Size, weight_bytes: Size) -> bool:
    """Whether a product may have so few rows that reading its weights takes most of its time."""
    return fewest(rows) <= MAX_ROWS and estimate(weight_bytes) > L1_BYTES


def is_large_table(table_bytes: Size, cpu: Cpu) -> bool:
    """A smaller one stays in a cache, so storing it in fewer bytes would gain nothing."""
    return estimate(table_bytes) > cpu.l2_bytes


def tile_rows(cpu: Cpu, vectors: int) -> int:
    """As many rows as leave registers for a step's vectors and one broadcast."""
    fitting = (cpu.registers - vectors - 1) // vectors
    return max(min(fitting, MAX_ROWS), 1)


def block_tile_rows(cpu: Cpu, vectors: int) -> int:
    """Blocks of codes have two sums for each result, and need a few registers to unpack."""
    return max(min((cpu.registers - UNPACKING_REGISTERS) // (2 * vectors), MAX_ROWS), 1)


def block_unroll(steps: int, most: int) -> int:
    return next(n for n in range(min(most, MAX_UNROLLED_STEPS), 0, -1) if steps % n == 0)


def staging_tiles(sizes: ProductSizes, height: int, panel_bytes: Size) -> int:
    """From how many tiles on a panel that takes arithmetic is computed once, or 0 for never."""
    has_few_rows = isinstance(sizes.rows, int) and sizes.rows <= (MIN_STAGED_TILES - 1) * height
    return 0 if has_few_rows or estimate(panel_bytes) > SCRATCH_BYTES // 2 else MIN_STAGED_TILES


def panel_width(columns: Columns, cpu: Cpu) -> int:
    generic = columns.generic
    dependencies = Dependencies(generic)
    only_streamed = dependencies.of(columns.streamed) - dependencies.of(columns.packed)
    rows = estimate(product(extent for name, extent in generic.loops if name in only_streamed))
    element_bytes = shaped_type(reads_behind(columns.packed, generic)[0].source).dtype.bytes
    panel_bytes = estimate(count_of(columns.reduce.loops)) * element_bytes * max(columns.widths)
    streams = MAX_ROWS < rows <= FEW_ROWS and panel_bytes >= L1_BYTES
    widths = columns.widths
    if outermost(columns.reduce) is not columns.reduce:
        tall = (
            w
            for w in widths
            if block_tile_rows(cpu, math.ceil(w / cpu.lanes)) >= MIN_BLOCK_TILE_ROWS
        )
        widths = tuple(tall) or widths
    return min(widths, key=lambda width: _time_of_a_row(columns, width, streams, cpu))


def _time_of_a_row(columns: Columns, width: int, streams: bool, cpu: Cpu) -> float:
    """For one step of the sum, in FMA slots."""
    vectors = math.ceil(width / lanes_of_sum(columns.reduce, cpu.vector_bytes))
    rows = tile_rows(cpu, vectors)
    loads = rows + vectors
    panel_loads = vectors * (STREAMED_PANEL_LOADS if streams else PANEL_LOADS)
    step = max(rows * vectors, loads, BUSY_ACCUMULATORS) + LOAD_COST * (loads + panel_loads)
    whole_panels, rest = divmod(estimate(columns.extent), width)
    panels = whole_panels + RAGGED_PANEL_COST if rest else whole_panels
    return panels * step / rows


def unroll_factor(steps: Size) -> int:
    if isinstance(steps, int) and 0 < steps <= MAX_UNROLLED_STEPS:
        return steps
    return next(factor for factor in UNROLL_FACTORS if steps % factor == 0)


@dataclass(frozen=True)
class ProductSizes:
    """A product of `rows` by `depth` and `depth` by `columns`. `bytes` are those of an element."""

    rows: Size
    depth: Size
    columns: Size
    bytes: int

    @property
    def panel_bytes(self) -> int:
        """Of all panels."""
        return estimate(self.depth * self.columns) * self.bytes


def tile_bands(sizes: ProductSizes, height: int, cpu: Cpu) -> int:
    """Threads share the rows rather than the panels, if that leaves less for both to read."""
    inputs_and_outputs = estimate(sizes.rows * (sizes.depth + sizes.columns)) * sizes.bytes
    if sizes.panel_bytes > cpu.l2_bytes or sizes.panel_bytes >= inputs_and_outputs:
        return 1
    return bands_for(ceil_div(sizes.rows, height) // MIN_BAND_TILES)


def tiles_per_block(sizes: ProductSizes, streamed: ReadOp | None, height: int, cpu: Cpu) -> int:
    """As many as keep the streamed factor in L2, next to two panels.

    Panels that L2 cannot hold come from afar for each block, which costs more than rows do.
    """
    if sizes.panel_bytes > cpu.l2_bytes:
        return MAX_BLOCK_TILES
    depth = estimate(sizes.depth)
    if streamed:  # the windows of a convolution overlap
        elements = estimate(shaped_type(streamed.source).count)
        depth = min(depth, elements // max(estimate(sizes.rows), 1))
    tile_bytes = max(depth, 1) * sizes.bytes * height
    return min(max(cpu.l2_bytes // 3 // tile_bytes, MIN_BLOCK_TILES), MAX_BLOCK_TILES)


def prefetching_tiles(tiles: Size, blocks: Size, rows: Size) -> int:
    """Sizes that are open may be small, and then each tile must prefetch more."""
    if not isinstance(rows, int):
        return 2
    return max(min(PREFETCHING_TILES, estimate(tiles) // max(estimate(blocks), 1)), 1)


def tiles_ahead(streamed: ReadOp | None, cpu: Cpu) -> int:
    is_far = streamed and estimate(shaped_type(streamed.source).bytes) > cpu.l2_bytes
    return PREFETCH_TILES_AHEAD if is_far else 0


# Paired terms. Times are in FMA slots.

# The time of a paired tile against a plain one, by its vectors side by side.
PAIRED_TIME = {2: 0.79, 3: 0.76, 4: 0.77}
# To measure, scale and store a vector of a row, and to finish the row.
STAGING_TIME = 8
ROW_TIME = 60
# To take the squares out of a vector of sums, and to scale it.
UNPAIRING_TIME = 4
# The estimates are rough, and plain sums are more exact and quicker to compile.
MIN_PAIRED_GAIN = 1.07
MIN_PAIRED_PRODUCTS = 1 << 21
# The part of a panel that all tiles of a block take from the L1 cache.
STRETCH_BYTES = 32 * KIB
# From so many blocks of rows on, only the first would gain from prefetching the weights.
MANY_BLOCKS = 12


def likes_pairs(cpu: Cpu) -> bool:
    """With 16 registers a tile is so small that pairs wait for their loads."""
    return cpu.has_spare_adders and cpu.registers >= 32


def pairs_in(lanes: int) -> int:
    """A pair and a plain term keep two adders and two multipliers busy."""
    return lanes // 3


def paired_tile_rows(cpu: Cpu, vectors: int) -> int:
    """A pair holds two steps' vectors. Its broadcasts and sums get a quarter of the registers."""
    return max(min((cpu.registers * 3 // 4 - 2 * vectors) // vectors, MAX_ROWS), 1)


def paired_gain(sizes: ProductSizes, width: int, cpu: Cpu) -> float:
    """The time of plain sums over that of paired ones."""
    vectors = ceil_div(width, cpu.lanes)
    depth = estimate(sizes.depth)
    columns = math.ceil(estimate(sizes.columns) / width) * vectors
    rows = max(estimate(sizes.rows), 1)
    height = paired_tile_rows(cpu, vectors)
    computed_rows = math.ceil((rows + 1) / height) * height
    products = depth * columns * PAIRED_TIME.get(vectors, 1) * computed_rows / rows
    staging = depth / cpu.lanes * STAGING_TIME + ROW_TIME
    return depth * columns / (products + staging + columns * UNPAIRING_TIME)


def paired_stretch(vectors: int, width: int) -> int:
    most = max(STRETCH_BYTES // (4 * 16 * width), 1)
    return max(ceil_div(vectors, max(ceil_div(vectors, most), 1)), 1)


def paired_prefetchers(tiles: Size, blocks: Size) -> int:
    if not isinstance(tiles, int):
        return PREFETCHING_TILES
    return 0 if estimate(blocks) >= MANY_BLOCKS else min(tiles, 2 * PREFETCHING_TILES)


def paired_block(sizes: ProductSizes, height: int, width: int, cpu: Cpu) -> int:
    """As many tiles as leave half of L2 to others, unless the panels come from afar."""
    tile_bytes = 4 * height * (estimate(sizes.depth) + width)
    room = SCRATCH_BYTES * 3 // 4 if sizes.panel_bytes > cpu.l2_bytes // 2 else cpu.l2_bytes // 3
    return max(min(room // tile_bytes, MAX_BLOCK_TILES), 2)


# Winograd's filtering

# The outputs of a tile along an axis. Larger tiles lose too many digits.
WINOGRAD_TILES = (2, 3, 4)
# Cycles to transform one vector of a tile's samples or sums, for each of its products.
TRANSFORM_CYCLES = 4.5
# The rate at which weights that are in no cache arrive.
BYTES_PER_CYCLE = 5
# What an open size along a window is taken to be. Late layers have small images.
TYPICAL_EXTENT = 24
# The estimates are rough, and the direct convolution is more exact.
MIN_GAIN = 1.1
# The columns of a task. With more, the samples are read less often, but the sums outgrow the cache.
WINOGRAD_COLUMNS = 64
# The register tiles of a block, which share each load of the weights from beyond the L1 cache.
MIN_WINOGRAD_TILES = 4
MAX_WINOGRAD_TILES = 8
# Weights of more than so many L2 caches stream from memory, and get the most tiles.
STREAMING_WEIGHTS = 12
# Keeps the same place of different points out of the same cache set, in elements.
SKEW = 16
# Processors do not follow as many streams as a tile has, so they are asked for this far ahead.
WINOGRAD_TILES_AHEAD = 2
# A smaller tensor is in a cache anyway.
MIN_STREAM_BYTES = 256 * KIB


def winograd_width(convolution: Convolution, width: int, cpu: Cpu) -> int:
    """A narrower panel than the direct convolution's, if one point's weights then fit L1."""
    narrow = 2 * cpu.lanes
    panel_bytes = convolution.channel[1] * width * convolution.dtype.bytes
    return narrow if panel_bytes > L1_BYTES and convolution.column[1] % narrow == 0 else width


def convolution_cycles(convolution: Convolution, cpu: Cpu) -> float:
    """With tiles of 1 this is the direct convolution."""
    tiles = convolution.images
    for axis in convolution.axes:
        extent = axis.position[1]
        tiles *= math.ceil((extent if isinstance(extent, int) else TYPICAL_EXTENT) / axis.tile)
    channels = convolution.channel[1]
    filters = convolution.column[1]
    weights = convolution.points * channels * filters
    element_bytes = convolution.dtype.bytes
    if convolution.is_direct and cpu.multiplies_bfloat16:
        element_bytes = 2
    terms = 4 // element_bytes
    arithmetic = tiles * weights / (2 * cpu.lanes * terms)  # two FMAs start per cycle
    if convolution.is_direct and terms == 1 and likes_pairs(cpu):
        arithmetic *= max(PAIRED_TIME.values())
    memory = element_bytes * weights / BYTES_PER_CYCLE
    cycles = max(arithmetic, memory) + min(arithmetic, memory) / 4  # they mostly overlap
    if convolution.is_direct:
        return cycles
    vectors = tiles * convolution.points * (channels / terms + filters) / cpu.lanes
    return cycles + vectors * TRANSFORM_CYCLES


def winograd_block(tile_bytes: int, weights: ReadOp, cpu: Cpu) -> int:
    """The register tiles of a block: those whose samples and sums fill half of L2."""
    if estimate(shaped_type(weights.source).bytes) > STREAMING_WEIGHTS * cpu.l2_bytes:
        return MAX_WINOGRAD_TILES
    return min(max(cpu.l2_bytes // 2 // tile_bytes, MIN_WINOGRAD_TILES), MAX_WINOGRAD_TILES)


def streams(accesses: Collection[AccessOp]) -> tuple[bool, ...]:
    """For each access, whether it is worth prefetching."""
    return tuple(estimate(shaped_type(op.source).bytes) > MIN_STREAM_BYTES for op in accesses)


# Attention

# The queries of a group, in vectors. More would leave too few rows of keys in the register tile.
ATTENTION_VECTORS = 2
# A block's keys and values are copied once for this many groups of queries.
MIN_GROUPS = 8
MAX_GROUPS = 16
# The register tiles in a block of keys, whose weights stay in the L1 cache.
TILES_OF_KEYS = 16
# With more keys, a bias is mostly searched along them, for blocks that it hides.
MAX_TRANSPOSED_KEYS = 160
# Hides the cost of the loop around the products.
ATTENTION_UNROLL = 4
# Up to so many queries for each lane, running them one by one beats a group with idle lanes.
FEW_QUERIES_PER_LANE = 1
# The floats of keys and values that repay a task, and joining its sums with the others'.
MIN_PART_FLOATS = 16384
# Enough tasks for the cores that can read at the same time.
ATTENTION_SLOTS = 48


def few_queries(queries: Size, keys: Size, cpu: Cpu) -> int:
    """None get code of their own if the keys are few whenever the queries are, as in an encoder."""
    few = FEW_QUERIES_PER_LANE * cpu.lanes
    ones = dict.fromkeys(symbols_of(queries), 1)
    keys_then = substitute(keys, ones)
    has_few_keys = bool(ones) and isinstance(keys_then, int) and keys_then <= few
    return 0 if has_few_keys or fewest(queries) > few else few


def queries_together(queries: Size, cpu: Cpu) -> int:
    """Four sums of each must fit the registers, beside a vector of each and one of a key."""
    most = min((cpu.registers - 1) // 5, 4)
    return next(count for count in range(most, 0, -1) if queries % count == 0)


def least_keys(floats_of_a_key: int) -> int:
    return max(MIN_PART_FLOATS // floats_of_a_key, 1)


def attention_groups(group_bytes: int, cpu: Cpu) -> int:
    """As many as keep their queries and sums in a quarter of L2."""
    return min(max(cpu.l2_bytes // 4 // group_bytes, MIN_GROUPS), MAX_GROUPS)
