"""Convolutions, in any number of spatial axes."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from ...builder.builder import Builder
from ...builder.registry import built_in
from ...builder.scalars import Scalar
from ...builder.tensor import Tensor
from ...dialects.sym.indexing import delinearize, linearize
from ...dialects.sym.size import Shape, Size, maximum, minimum, product
from ...dtypes import DType
from ...errors import ModelError
from .interpolation import blend, linear_taps, zero_outside
from .window import Ints, PhaseRun, Phases, Window, slide, spatial_shape, spread


def per_channel(b: Builder, values: Tensor, like: Tensor) -> Tensor:
    """A vector with a value for each channel of `like`, shaped to broadcast against it."""
    channels = b.require_equal(values.count, like.shape[1], "there are {} values for {} channels")
    return b.reshape(values, [channels] + [1] * (like.rank - 2))


def _biased(b: Builder, y: Tensor, bias: Tensor | None, dtype: DType) -> Tensor:
    if bias is not None:
        y = y + per_channel(b, bias, y)
    return b.narrow(y, dtype)


def _group_size(b: Builder, count: Size, what: str, groups: int) -> Size:
    if groups < 1:
        raise ModelError(f"there are {groups} groups, but there must be at least 1")
    b.require_equal(count % groups, 0, f"{{}} {what} do not make {groups} equal groups", count)
    return count // groups


def convolve(
    b: Builder,
    x: Tensor,
    w: Tensor,
    window: Window,
    group: int,
    sample: Callable[[Size, Size, Sequence[Size], Sequence[Size]], Scalar] | None = None,
    dtype: DType | None = None,
) -> Tensor:
    """The sums of a convolution, which are not narrowed.

    `sample(n, channel, position, tap)` may stand in for the element of `x` under a tap. With a
    `dtype`, the factors are widened to it.
    """
    filters, depth = w.shape[:2]
    per_group = _group_size(b, filters, "filters", group)
    b.require_equal(x.shape[1], depth * group, "the input has {} channels, but the weights take {}")
    read = sample or (lambda n, c, position, tap: x.read([n, c, *window.source(position, tap)], 0))

    def element(n: Size, m: Size, *position: Size) -> Scalar:
        first = m // per_group * depth if group > 1 else 0

        def term(c: Size, *tap: Size) -> Scalar:
            value = read(n, first + c, position, tap)
            weight = w[m, c, *tap]
            return value.cast(dtype) * weight.cast(dtype) if dtype else value * weight

        return b.fold("add", [depth, *window.taps], term, dtype or x.dtype)

    return b.map([x.shape[0], filters, *window.positions], dtype or x.dtype.compute, element)


@built_in("", "Conv")
def conv(
    b: Builder,
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    *,
    group: int = 1,
    kernel_shape: Ints = None,
    **geometry: Any,
) -> Tensor:
    window = slide(b, spatial_shape(x), w.shape[2:], **geometry)
    return _biased(b, convolve(b, x, w, window, group), bias, x.dtype)


@built_in("", "ConvTranspose")
def conv_transpose(
    b: Builder,
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    *,
    group: int = 1,
    kernel_shape: Ints = None,
    unchecked_weights: int = 0,
    **geometry: Any,
) -> Tensor:
    """The importer sets `unchecked_weights` unless it has seen that they are finite.

    The faster form pads the input with zeros, which an infinite weight would turn into NaN.
    """
    window, sizes = spread(b, spatial_shape(x), w.shape[2:], **geometry)
    if unchecked_weights:
        y = _overlap_add(b, _products_by_tap(b, x, w, group), window, sizes)
    else:
        y = _interleaved_phases(b, x, w, group, window, sizes)
    return _biased(b, y, bias, x.dtype)


def _products_by_tap(b: Builder, x: Tensor, w: Tensor, group: int) -> Tensor:
    """What each input position adds under each tap, as [batch, filters, *taps, *positions]."""
    filters = w.shape[1]
    depth = _group_size(b, w.shape[0], "channels", group)
    b.require_equal(x.shape[1], w.shape[0], "the input has {} channels, but the weights take {}")
    grouped_x = b.reshape(x, [x.shape[0], group, depth, product(x.shape[2:])])
    grouped_w = b.reshape(w, [group, depth, product(w.shape[1:])])
    products = b.contract([(grouped_x, "ngcp"), (grouped_w, "gct")], "ngtp", x.dtype.compute)
    return b.reshape(products, [x.shape[0], group * filters, *w.shape[2:], *x.shape[2:]])


def _interleaved_phases(
    b: Builder, x: Tensor, w: Tensor, group: int, window: Window, sizes: Shape
) -> Tensor:
    """Convolutions of stride 1 with a channel for each filter and phase, then interleaved.

    Where the stride does not divide the kernel, the later phases have one tap less. They get a
    convolution of their own, since a weight of zero would turn an infinity into NaN.
    """
    axes = window.phases()
    filters = w.shape[1]
    runs_by_axis = [axis.runs(taps) for axis, taps in zip(axes, window.taps, strict=True)]
    parts = [
        _convolve_phases(b, x, w, group, axes, runs, sizes)
        for runs in itertools.product(*runs_by_axis)
    ]

    def element(n: Size, m: Size, *at: Size) -> Scalar:
        value = b.scalar(0, x.dtype)
        for is_covered, part_value in (part(n, m, at) for part in parts):
            value = b.where(is_covered, part_value, value)
        return value

    return b.map([x.shape[0], filters * group, *sizes], x.dtype.compute, element)


def _convolve_phases(
    b: Builder,
    x: Tensor,
    w: Tensor,
    group: int,
    axes: Sequence[Phases],
    runs: Sequence[PhaseRun],
    sizes: Shape,
) -> Callable[[Size, Size, Shape], tuple[Scalar, Scalar]]:
    """The part of a ConvTranspose that lies in one run of phases along each axis.

    Returns a function of an output's indices: whether it is in this part, and its value if so.
    """
    filters = w.shape[1]
    depth = _group_size(b, w.shape[0], "channels", group)
    channels = [group, *(run.count for run in runs), filters]

    def weight(channel: Size, c: Size, *steps: Size) -> Scalar:
        g, *phases, m = delinearize(channel, channels)
        tap = [
            run.first + phase + (run.taps - 1 - step) * axis.count
            for axis, run, phase, step in zip(axes, runs, phases, steps, strict=True)
        ]
        return w[g * depth + c, m, *tap]

    taps = tuple(run.taps for run in runs)
    firsts, positions = zip(*map(Phases.span, axes, sizes), strict=True)
    before = tuple(
        (count - 1) * axis.step - first
        for axis, count, first in zip(axes, taps, firsts, strict=True)
    )
    dense = Window(taps, [1] * len(axes), [axis.step for axis in axes], before, before, positions)
    y = convolve(b, x, b.map([product(channels), depth, *taps], w.dtype, weight), dense, group)

    def read(n: Size, m: Size, at: Shape) -> tuple[Scalar, Scalar]:
        is_covered = b.equal(sum(map(Phases.miss, axes, at)), 0)
        phases: list[Size] = []
        position: list[Size] = []
        for axis, run, first, index in zip(axes, runs, firsts, at, strict=True):
            phase, last = axis.locate(index)
            if run.count != axis.count:
                phase -= run.first
                is_covered &= (b.scalar(phase) >= 0) & (b.scalar(phase) < run.count)
                phase = minimum(maximum(phase, 0), run.count - 1) if run.count != 1 else 0
            phases.append(phase)
            position.append(last - first)
        group_index = m // filters if group > 1 else 0
        filter_index = m % filters if group > 1 else m
        place = [n, linearize([group_index, *phases, filter_index], channels), *position]
        may_be_empty = not all(isinstance(run.count, int) for run in runs)
        return is_covered, y.read(place, 0 if may_be_empty else None)

    return read


@built_in("", "Col2Im")
def col2im(
    b: Builder, x: Tensor, image_shape: Tensor, block_shape: Tensor, **geometry: Any
) -> Tensor:
    sizes = image_shape.sizes("the image shape")
    block = block_shape.sizes("the block shape")
    if x.rank != 3 or not sizes:
        raise ModelError("the input needs 3 axes, and the image at least 1")
    for size in sizes:
        b.require_at_most(0, size, "a size cannot be {}", size)
    window = slide(b, sizes, block, **geometry)
    channels = x.shape[1] // product(block)
    b.require_equal(x.shape[1], channels * product(block), "{} rows are no whole blocks")
    b.require_equal(x.shape[2], product(window.positions), "there are {} blocks for {} positions")

    def element(n: Size, *at: Size) -> Scalar:
        row = linearize(at[: -len(sizes)], [channels, *block])
        column = linearize(at[-len(sizes) :], window.positions)
        return x[n, row, column]

    blocks = b.map([x.shape[0], channels, *block, *window.positions], x.dtype, element)
    return _overlap_add(b, blocks, window, sizes)


def _overlap_add(b: Builder, blocks: Tensor, window: Window, sizes: Sequence[Size]) -> Tensor:
    """Adds up [batch, channels, *taps, *positions] at the places that lie under the taps."""
    axes = window.phases()

    def total(n: Size, c: Size, places: Sequence[tuple[Size, Size]]) -> Scalar:
        def term(*steps: Size) -> Scalar:
            along = list(zip(axes, places, steps, strict=True))
            tap = (phase + j * axis.count for axis, (phase, _), j in along)
            position = (last - j * axis.step for axis, (_, last), j in along)
            return blocks.read([n, c, *tap, *position], 0)

        return b.fold("add", [axis.taps for axis in axes], term, blocks.dtype)

    # The sums of each phase of the last axis come from neighbouring positions, so they make a row.
    first, positions = axes[-1].span(sizes[-1])

    def in_rows(n: Size, c: Size, *at: Size) -> Scalar:
        *outer, phase, position = at
        return total(n, c, [*map(Phases.locate, axes, outer), (phase, first + position)])

    rows = b.map([*blocks.shape[:2], *sizes[:-1], axes[-1].count, positions], blocks.dtype, in_rows)

    def element(n: Size, c: Size, *at: Size) -> Scalar:
        phase, last = axes[-1].locate(at[-1])
        is_covered = b.equal(sum(map(Phases.miss, axes, at)), 0)
        return b.where(is_covered, rows[n, c, *at[:-1], phase, last - first], 0)

    return b.map([*blocks.shape[:2], *sizes], blocks.dtype, element)


@built_in("", "DeformConv")
def deform_conv(
    b: Builder,
    x: Tensor,
    w: Tensor,
    offsets: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    *,
    group: int = 1,
    offset_group: int = 1,
    kernel_shape: Ints = None,
    **geometry: Any,
) -> Tensor:
    """Samples the input under every tap first, so that the sum is a plain contraction."""
    window = slide(b, spatial_shape(x), w.shape[2:], **geometry)
    rank = x.rank - 2
    taps = product(window.taps)
    sharing = _group_size(b, x.shape[1], "channels", offset_group)
    for name, tensor, each in ("offsets", offsets, rank), ("mask", mask, 1):
        if tensor is not None:
            b.require_shape(
                tensor, [x.shape[0], offset_group * taps * each, *window.positions], name
            )

    def sample(n: Size, c: Size, tap: Size, *position: Size) -> Scalar:
        offset_index = c // sharing if offset_group > 1 else 0
        row = offset_index * taps + tap
        axes: list[list[tuple[Size, Scalar]]] = []
        for axis, index in enumerate(window.source(position, delinearize(tap, window.taps))):
            place = offsets[n, row * rank + axis, *position] + index
            axes.append(zero_outside(b, linear_taps(b, place), x.shape[axis + 2]))
        value = blend(b, axes, lambda *at: x.read([n, c, *at], 0))
        return value if mask is None else value * mask[n, row, *position]

    samples = b.map([*x.shape[:2], taps, *window.positions], x.dtype.compute, sample)

    def read(n: Size, c: Size, position: Sequence[Size], tap: Sequence[Size]) -> Scalar:
        return samples[n, c, linearize(tap, window.taps), *position]

    return _biased(b, convolve(b, x, w, window, group, read), bias, x.dtype)
