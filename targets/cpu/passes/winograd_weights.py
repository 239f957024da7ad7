"""Builds the tensors that a `lin.winograd` reads in place of a convolution's weights.

They depend only on the weights, so `hoist-constants` computes them at compile time.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence

from xdsl.ir import Operation, SSAValue

from ....builder.body import body, build_generic
from ....builder.functions import Functions as f
from ....builder.scalars import Scalar
from ....dialects.lin.winograd import Filtering
from ....dialects.sym.constants import Elements, ElementsAttr
from ....dialects.sym.indexing import delinearize
from ....dialects.sym.ops import ConstantOp
from ....dialects.sym.size import Size, as_int
from ....dialects.sym.types import TensorType, tensor_type
from ....dtypes import boolean, f32, f64, i32
from ....passes.linalg.layouts import insert_for

# What tells learned weights from designed ones. In trained ResNets and Whisper, no filter gives a
# channel less than 1/170 of its usual share, or a tap less than 1/9 of an even one.
LEAST_CHANNEL_SHARE = 1 / 1024
LEAST_TAP_SHARE = 1 / 32
DEAD_CHANNEL = 2.0**-20  # of the mean usage; what training has left of such weights is noise
MOST_ZEROS = 1 / 8
AS_GOOD_AS_ZERO = 2.0**-12  # of the sum over the same channel's taps
MOST_TIES = 1 / 32  # of the weights that are as large as the largest
LEAST_BITS = 12  # from the largest weight's first bit to the last bit of any
# Outside this range a filter is as good as zero, or its transform may overflow.
NEGLIGIBLE = 2.0**-100
HUGE = 2.0**40

_EXPONENT_BITS = 0x7F800000


def transformed(user: Operation, packed: SSAValue, filterings: Sequence[Filtering]) -> SSAValue:
    """From `[panel, *taps, ...]` to `[panel, *points, ...]`. Floats sum in float64."""
    type = tensor_type(packed)
    axes = len(filterings)
    wide = f64 if type.dtype is f32 else i32
    # For each axis, the share of each tap in each point.
    tables = [filtering.weights.astype(wide.numpy) for filtering in filterings]
    matrices: list[SSAValue] = []
    for table in tables:
        elements = ElementsAttr(Elements.of(table, wide))
        matrices.append(insert_for(user, ConstantOp.of(elements, TensorType.of(table.shape, wide))))

    def transform(panel: Size, *at: Size) -> Scalar:
        points = at[:axes]

        def term(taps: tuple[int, ...]) -> Scalar:
            weight = body().read(packed, [panel, *taps, *at[axes:]], None).cast(wide)
            places = zip(matrices, points, taps, strict=True)
            shares = (body().read(matrix, [point, tap], None) for matrix, point, tap in places)
            return weight * math.prod(shares)

        all_taps = itertools.product(*(range(table.shape[1]) for table in tables))
        first, *rest = map(term, all_taps)
        return sum(rest, first).cast(type.dtype)

    shape = [type.shape[0], *(len(table) for table in tables), *type.shape[1 + axes :]]
    return insert_for(user, build_generic(TensorType.of(shape, type.dtype), transform))


def usage_of_channels(user: Operation, packed: SSAValue) -> SSAValue:
    """For each input channel, the sum of the magnitudes of its weights."""
    *outer, channels, width = tensor_type(packed).shape

    def usage(channel: Size) -> Scalar:
        def magnitude(*at: Size) -> Scalar:
            return abs(body().read(packed, [*at[:-1], channel, at[-1]], None))

        return body().reduce("add", [*outer, width], magnitude)

    return insert_for(user, build_generic(TensorType.of([channels], f32), usage))


def learned_filters(user: Operation, packed: SSAValue, usage: SSAValue) -> SSAValue:
    """For each filter, as `[panel, lane]`, whether its terms may be mixed.

    They may not if plain sums would often be exact, or if an output may rest on a few small terms,
    which the rounding errors of its neighbours' terms would swamp.
    """
    panels, *window, channels, width = map(as_int, tensor_type(packed).shape)
    taps = math.prod(window)

    def is_learned(panel: Size, lane: Size) -> Scalar:
        reduce = body().reduce

        def weight(tap: Size, channel: Size) -> Scalar:
            return abs(body().read(packed, [panel, *delinearize(tap, window), channel, lane], None))

        def count(test: Callable[[Scalar], Scalar]) -> Scalar:
            return reduce("add", [taps, channels], lambda *at: test(weight(*at)).cast(i32))

        def of_channel(channel: Size) -> Scalar:
            return body().read(usage, [channel], None)

        largest = reduce("max", [taps, channels], weight)
        mass = reduce("add", [taps, channels], weight)
        all_usage = reduce("add", [channels], of_channel)
        least_share = mass / all_usage * LEAST_CHANNEL_SHARE
        dead_usage = all_usage * (DEAD_CHANNEL / channels)

        def channel_mass(channel: Size) -> Scalar:
            return reduce("add", [taps], lambda tap: weight(tap, channel))

        def channel_surplus(channel: Size) -> Scalar:
            return channel_mass(channel) - (of_channel(channel) - dead_usage) * least_share

        def channel_zeros(channel: Size) -> Scalar:
            limit = channel_mass(channel) * AS_GOOD_AS_ZERO
            return reduce("add", [taps], lambda tap: (weight(tap, channel) <= limit).cast(i32))

        def tap_mass(tap: Size) -> Scalar:
            return reduce("add", [channels], lambda channel: weight(tap, channel))

        first_bit = (largest.bitcast(i32) & _EXPONENT_BITS).bitcast(f32)
        step = f.minimum(first_bit * 2.0**-LEAST_BITS, 1.0)
        uses_each_channel = reduce("min", [channels], channel_surplus) >= 0
        uses_each_tap = reduce("min", [taps], tap_mass) >= mass * (LEAST_TAP_SHARE / taps)
        is_dense = reduce("add", [channels], channel_zeros) <= int(taps * channels * MOST_ZEROS)
        is_varied = count(lambda w: f.equal(w, largest)) <= 1 + int(taps * channels * MOST_TIES)
        is_fine = count(lambda w: f.floor(w / step) < w / step) > 0
        is_even = uses_each_channel & uses_each_tap & (largest < HUGE)
        return (largest < NEGLIGIBLE) | (is_even & is_dense & is_varied & is_fine)

    return insert_for(user, build_generic(TensorType.of([panels, width], boolean), is_learned))
