"""Scales the columns of a product's weights to one size, so that its terms can be paired.

Needs the float32 panels of `pack-operands`, not yet hoisted. Pairs add a weight to an input, so
both must be of one size. The scales are powers of two, and every weight keeps its value. A panel
whose weights look designed stays as it is, and takes plain sums. Where a schedule has no `pairs`,
the cost model decides, unless the tile's rows are given.

    ... { %w = lin.read %p[i1/64, k0, i1 mod 64] ... }

    %scales, %usage, %flags, %q = lin.generic ... %p ...
    ... { %w = lin.balanced %q[i1/64, k0, i1 mod 64] by %scales[..] usage %usage[k0] if %flags[..] }
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from xdsl.dialects import builtin
from xdsl.ir import Block, SSAValue

from ....analysis.declined import Declined
from ....analysis.generics import constant_tensors, generics, read_of
from ....analysis.kernel_info import KernelInfo
from ....analysis.products import count_of
from ....builder.body import body, build_generic
from ....builder.functions import Functions as f
from ....builder.scalars import Scalar, scalar
from ....dialects.ctrl import host_ops
from ....dialects.levels import Level
from ....dialects.lin.float_ops import BALANCED_SIZE, FULL_USAGE, BalancedOp
from ....dialects.lin.ops import GenericOp, ReadOp
from ....dialects.rewriting import erase, insert_before, remove_dead_ops
from ....dialects.sym.size import Size, as_int, estimate, stride
from ....dialects.sym.types import SizesAttr, TensorType, scalar_type, tensor_type
from ....dtypes import DType, boolean, f32, f64, i32
from ....passes.base import FunctionPass
from ....passes.linalg.layouts import insert_for
from ....passes.remarks import remark
from ....processors import Cpu
from .. import cost_model
from ..schedules.packed_product import PackedProduct
from ..schedules.paired_terms import objection_to_pairs
from ..schedules.staged_rows import most_small_weights
from .tiling import Tiling, tiling_of

# A weight is small if it is under this share of its channel's usual size.
SMALL_SHARE = 2.0**-9
MOST_TIES = 1 / 32  # of a column's weights that are as large as the largest
LEAST_BITS = 12  # from a column's root mean square to the last bit of any weight
# A column that this scale leaves smaller than the others is as good as zero.
LEAST_SCALE = 2.0**-126
# The mean magnitude of normal numbers, over their root mean square.
_MEAN_SIZE = math.sqrt(2 / math.pi)
_EXPONENT_BITS = 0x7F800000


@dataclass(frozen=True)
class BalanceWeights(FunctionPass):
    """Scale weights to one size, for products that pair their terms."""

    name = "balance-weights"
    level = Level.LINALG
    optional = True
    runs_on = Cpu

    def rewrite(self, block: Block, cpu: Cpu) -> None:
        constants = constant_tensors(host_ops(block))
        for generic in generics(block):
            tiling = tiling_of(generic)
            if not tiling or generic.results[0] in constants or not _may_pair(generic, tiling, cpu):
                continue
            read = tiling.packed.owner
            if not isinstance(read, ReadOp) or not _are_float32_panels(read, tiling, constants):
                continue
            if declined := _objection(generic, tiling, cpu):
                remark(generic, "terms not paired", declined)
            else:
                _balance(read.source, as_int(tiling.columns[1]))
        remove_dead_ops(block)


def _may_pair(generic: GenericOp, tiling: Tiling, cpu: Cpu) -> bool:
    assert generic.schedule is not None
    fields = generic.schedule.values
    if "pairs" in fields or "rows" in fields:
        return bool(fields.get("pairs"))
    products = count_of(generic.loops + tiling.reduce.loops)
    return cost_model.likes_pairs(cpu) and estimate(products) >= cost_model.MIN_PAIRED_PRODUCTS


def _are_float32_panels(read: ReadOp, tiling: Tiling, constants: set[SSAValue]) -> bool:
    """Whether it reads a copy of weights, which nothing uses but to read it without padding."""
    type = tensor_type(read.source)
    users = (use.operation for use in read.source.uses)
    is_only_read = all(isinstance(user, ReadOp) and user.padding is None for user in users)
    is_a_copy = read.source in constants and isinstance(read.source.owner, GenericOp)
    has_all_axes = len(type.shape) == len(tiling.reduce.loops) + 2
    return is_a_copy and is_only_read and has_all_axes and type == TensorType.of(type.shape, f32)


def _objection(generic: GenericOp, tiling: Tiling, cpu: Cpu) -> Declined | None:
    kernel = KernelInfo(generic, cpu)
    product = PackedProduct(kernel, tiling.reduce, tiling.columns[0], tiling.width)
    if reason := objection_to_pairs(product, kernel, cpu.lanes):
        return Declined(reason)
    if generic.schedule and "pairs" in generic.schedule.values:
        return None
    streamed = read_of(tiling.streamed)
    inner = product.steps[-1][0]
    if streamed and stride(kernel.address_in(kernel.nest(tiling.reduce), streamed), inner) != 1:
        return Declined("the terms of a row are no neighbours in memory")
    if cost_model.is_mostly_halo(streamed):
        return Declined("skipping the taps in its padding gains more")
    sizes = cost_model.ProductSizes(product.row_count, product.depth, product.columns, 4)
    gain = cost_model.paired_gain(sizes, tiling.width, cpu)
    if gain < cost_model.MIN_PAIRED_GAIN:
        return Declined(f"it would take about {1 / gain:.0%} of the time of plain sums")
    return None


def _balance(packed: SSAValue, columns: int) -> None:
    """Make every read of the panels a `lin.balanced`."""
    reads = [use.operation for use in packed.uses]
    panels = _Panels(packed, columns)
    for read in reads:
        assert isinstance(read, ReadOp)
        panel, *term, lane = read.indices
        operands = [
            _read_before(read, panels.weights, read.indices),
            _read_before(read, panels.scales, (panel, lane)),
            _read_before(read, panels.usage, term),
            _read_before(read, panels.are_balanced, (panel,)),
        ]
        balanced = BalancedOp.create(operands=operands, result_types=[builtin.f32])
        read.result.replace_all_uses_with(insert_before(read, balanced).results[0])
        erase(read)


def _read_before(op: ReadOp, tensor: SSAValue, indices: Sequence[Size]) -> SSAValue:
    read = ReadOp.create(
        operands=[tensor],
        result_types=[scalar_type(tensor_type(tensor).dtype)],
        properties={"at": SizesAttr(tuple(indices))},
    )
    return insert_before(op, read).results[0]


class _Panels:
    """The tensors that stand for `packed[panel, *term, lane]`."""

    def __init__(self, packed: SSAValue, columns: int) -> None:
        assert isinstance(packed.owner, GenericOp) and packed.owner.next_op is not None
        self._packed = packed
        self._columns = columns
        self._next = packed.owner.next_op
        self._location = packed.owner.location
        self._count, *self._terms, self._width = map(as_int, tensor_type(packed).shape)
        self._depth = math.prod(self._terms)
        self.scales = self._add([self._count, self._width], f32, self._scale)
        self.usage = self._add(self._terms, f32, self._usage)
        self.are_balanced = self._add([self._count], boolean, self._is_balanced)
        self.weights = self._add(tensor_type(packed).shape, f32, self._weight)

    def _add(self, shape: Sequence[Size], dtype: DType, element: Callable[..., Scalar]) -> SSAValue:
        generic = build_generic(TensorType.of(shape, dtype), element)
        insert_for(self._next, generic)
        generic.location = self._location
        return generic.results[0]

    def _read(self, panel: Size, term: Sequence[Size], lane: Size) -> Scalar:
        return body().read(self._packed, [panel, *term, lane], None)

    def _scaled(self, panel: Size, term: Sequence[Size], lane: Size) -> Scalar:
        """No scale is over 1, so no bit is lost."""
        scale = body().read(self.scales, [panel, lane], None)
        return self._read(panel, term, lane) * (1 / f.maximum(scale, LEAST_SCALE))

    def _scale(self, panel: Size, lane: Size) -> Scalar:
        def square(*term: Size) -> Scalar:
            weight = self._read(panel, term, lane).cast(f64)
            return weight * weight

        squares = body().reduce("add", self._terms, square)
        ratio = f.sqrt(squares * (2 / (self._depth * BALANCED_SIZE**2))).cast(f32)
        power_of_two = (ratio.bitcast(i32) & _EXPONENT_BITS).bitcast(f32)
        scale = f.minimum(f.maximum(power_of_two, LEAST_SCALE), 1.0)
        return f.where(f.equal(squares, 0), scalar(0, f32), scale)

    def _usage(self, *term: Size) -> Scalar:
        def size(panel: Size, lane: Size) -> Scalar:
            return abs(self._scaled(panel, term, lane))

        total = body().reduce("add", [self._count, self._width], size)
        share = total * (1 / (self._columns * BALANCED_SIZE * _MEAN_SIZE))
        return f.maximum(f.minimum(share, 1.0) * FULL_USAGE, 1.0)

    def _is_balanced(self, panel: Size) -> Scalar:
        """Not if plain sums would often be exact, or if a result may rest on small weights."""
        reduce = body().reduce

        def is_fit(lane: Size) -> Scalar:
            def size(*term: Size) -> Scalar:
                return abs(self._scaled(panel, term, lane))

            def count(test: Callable[..., Scalar]) -> Scalar:
                return reduce("add", self._terms, lambda *term: test(*term).cast(i32))

            def is_small(*term: Size) -> Scalar:
                limit = (body().read(self.usage, term, None) - 1) * (BALANCED_SIZE / FULL_USAGE)
                return ~(size(*term) >= limit * SMALL_SHARE)

            def has_low_bits(*term: Size) -> Scalar:
                steps = size(*term) * (2**LEAST_BITS / BALANCED_SIZE)
                return f.floor(steps) < steps

            largest = reduce("max", self._terms, size)
            ties = count(lambda *term: f.equal(size(*term), largest))
            scale = body().read(self.scales, [panel, lane], None)
            is_dense = count(is_small) <= most_small_weights(self._depth)
            is_varied = (ties <= 1 + int(self._depth * MOST_TIES)) & (count(has_low_bits) > 0)
            is_learned = is_dense & is_varied & (scale < 1)
            return (is_learned | (scale <= LEAST_SCALE)).cast(i32)

        return reduce("min", [self._width], is_fit) > 0

    def _weight(self, panel: Size, *rest: Size) -> Scalar:
        *term, lane = rest
        is_balanced = body().read(self.are_balanced, [panel], None)
        return f.where(is_balanced, self._scaled(panel, term, lane), self._read(panel, term, lane))
