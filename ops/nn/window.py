"""The one rule for where a sliding window lies, for convolutions and pooling."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ...builder.builder import Builder
from ...builder.tensor import Tensor
from ...dialects.sym.ranges import Ranges
from ...dialects.sym.size import Shape, Size, ceil_div, estimate, maximum, minimum
from ...errors import ModelError
from ..attributes import one_of

Ints = Sequence[int] | None

# Along an open size, a shorter window keeps its fixed number of taps, which is faster.
LONG_WINDOW = 32


@dataclass(frozen=True)
class Window:
    """For each spatial axis: the taps, their spacing, the padding and the number of positions."""

    taps: Shape
    strides: Sequence[int]
    dilations: Sequence[int]
    before: Shape
    after: Shape
    positions: Shape

    def source(self, position: Sequence[Size], tap: Sequence[Size]) -> Shape:
        """The input index under a tap. It is out of range in the padding."""
        axes = zip(position, tap, self.strides, self.dilations, self.before, strict=True)
        return tuple(p * stride + t * dilation - pad for p, t, stride, dilation, pad in axes)

    def reaching(self, sizes: Shape) -> Shape:
        """The taps without those at the end that lie past the image at every position."""
        counts: list[Size] = []
        axes = zip(self.taps, sizes, self.before, self.dilations, strict=True)
        for taps, size, pad, step in axes:
            fitting = maximum(ceil_div(size + pad, step), 1)
            is_worth_it = isinstance(fitting, int) or estimate(taps) >= LONG_WINDOW
            counts.append(minimum(taps, fitting) if is_worth_it else taps)
        return tuple(counts)

    def phases(self) -> list[Phases]:
        axes = zip(self.taps, self.strides, self.dilations, self.before, strict=True)
        return [Phases.of(*axis) for axis in axes]


@dataclass(frozen=True)
class PhaseRun:
    """`count` neighbouring phases, from `first` on, that have the same number of taps."""

    first: Size
    count: Size
    taps: Size


@dataclass(frozen=True)
class Phases:
    """Inverts a window along one axis: which taps, at which positions, lie over an index.

    Only every `gap`th index is under any tap. For such an index, `locate` gives a phase and a last
    position. Tap `phase + j*count` lies over it at position `last - j*step`, for each `j < taps`
    for which both exist.
    """

    count: int
    taps: Size
    step: int
    gap: int
    before: Size

    @staticmethod
    def of(taps: Size, stride: int, dilation: int, before: Size) -> Phases:
        gap = math.gcd(stride, dilation)
        return Phases(stride // gap, ceil_div(taps, stride // gap), dilation // gap, gap, before)

    def runs(self, kernel: Size) -> list[PhaseRun]:
        """The phases with all `taps`, then those whose last would lie beyond the kernel."""
        full = (kernel - 1) % self.count + 1
        runs = [PhaseRun(0, full, self.taps), PhaseRun(full, self.count - full, self.taps - 1)]
        return [run for run in runs if run.count != 0 and run.taps != 0]

    def locate(self, index: Size) -> tuple[Size, Size]:
        reduced = (index + self.before) // self.gap
        phase = reduced * pow(self.step, -1, self.count) % self.count
        lag = phase * self.step // self.count if self.step > 1 else 0
        return phase, reduced // self.count - lag

    def span(self, size: Size) -> tuple[Size, Size]:
        """The least of the last positions of `size` indices, and how many positions they span."""
        stride = self.gap * self.count
        first = self.before // stride - (self.count - 1) * self.step // self.count
        return first, ceil_div(size + self.before, stride) - first

    def miss(self, index: Size) -> Size:
        """Not 0 if no tap ever lies over the index."""
        return (index + self.before) % self.gap


def spatial_shape(x: Tensor) -> Shape:
    if x.rank < 3:
        raise ModelError("the input needs a batch axis, a channel axis and a spatial axis")
    return x.shape[2:]


def per_axis(name: str, values: Ints, count: int, least: int) -> Sequence[int]:
    """An attribute with `count` entries of at least `least`, which is also their default."""
    if not values:
        return [least] * count
    if len(values) != count or min(values) < least:
        raise ModelError(f"{name} must be {count} numbers of at least {least}, not {list(values)}")
    return values


def split_padding(total: Size, auto_pad: str) -> tuple[Size, Size]:
    half = total // 2
    if auto_pad == "SAME_UPPER":
        return half, total - half
    return total - half, half


def _checked(
    b: Builder,
    rank: int,
    taps: Sequence[Size],
    auto_pad: str,
    pads: Ints,
    strides: Ints,
    dilations: Ints,
) -> tuple[Sequence[int], Sequence[int], Sequence[int]]:
    """The pads, strides and dilations, with their defaults."""
    if len(taps) != rank:
        raise ModelError(f"the kernel has {len(taps)} spatial axes, but the input has {rank}")
    one_of("auto_pad", auto_pad or "NOTSET", ["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"])
    for count in taps:
        b.require_at_most(1, count, "a kernel needs at least one tap")
    return (
        per_axis("pads", None if auto_pad == "VALID" else pads, 2 * rank, 0),
        per_axis("strides", strides, rank, 1),
        per_axis("dilations", dilations, rank, 1),
    )


def slide(
    b: Builder,
    sizes: Sequence[Size],
    taps: Sequence[Size],
    *,
    auto_pad: str = "NOTSET",
    pads: Ints = None,
    strides: Ints = None,
    dilations: Ints = None,
    ceil_mode: int = 0,
) -> Window:
    rank = len(sizes)
    pads, strides, dilations = _checked(b, rank, taps, auto_pad, pads, strides, dilations)
    axes: list[tuple[Size, Size, Size]] = []
    for axis, (size, stride) in enumerate(zip(sizes, strides, strict=True)):
        reach = (taps[axis] - 1) * dilations[axis] + 1
        if auto_pad.startswith("SAME"):
            positions = ceil_div(size, stride)
            total = Ranges().simplify(maximum((positions - 1) * stride + reach - size, 0))
            axes.append((*split_padding(total, auto_pad), positions))
            continue
        before = pads[axis]
        after = pads[axis + rank]
        room = size + before + after
        if ceil_mode:
            room += stride - 1
        message = (
            f"a window of {{}} does not fit axis {axis + 2}, which is {{}} long with its padding"
        )
        b.require_at_most(reach, room, message, reach, size + before + after)
        positions = (room - reach) // stride + 1
        if ceil_mode:  # a window may not start in the padding at the end
            positions = Ranges().simplify(minimum(positions, ceil_div(size + before, stride)))
        axes.append((before, after, positions))
    return Window(tuple(taps), strides, dilations, *zip(*axes, strict=True))


def spread(
    b: Builder,
    positions: Sequence[Size],
    taps: Sequence[Size],
    *,
    auto_pad: str = "NOTSET",
    pads: Ints = None,
    strides: Ints = None,
    dilations: Ints = None,
    output_padding: Ints = None,
    output_shape: Ints = None,
) -> tuple[Window, Shape]:
    """The converse of `slide`: a window with these positions, and the sizes that it slides over."""
    rank = len(positions)
    pads, strides, dilations = _checked(b, rank, taps, auto_pad, pads, strides, dilations)
    extra = per_axis("output_padding", output_padding, rank, 0)
    if output_shape and len(output_shape) == rank + 2:
        output_shape = output_shape[2:]
    wanted = output_shape and per_axis("output_shape", output_shape, rank, 0)
    axes: list[tuple[Size, Size, Size]] = []
    for axis, (count, stride) in enumerate(zip(positions, strides, strict=True)):
        whole = (count - 1) * stride + (taps[axis] - 1) * dilations[axis] + 1 + extra[axis]
        if wanted or auto_pad.startswith("SAME"):
            size = wanted[axis] if wanted else count * stride
            axes.append((*split_padding(maximum(whole - size, 0), auto_pad), size))
        else:
            size = whole - pads[axis] - pads[axis + rank]
            b.require_at_most(0, size, f"axis {axis + 2} would have size {{}}", size)
            axes.append((pads[axis], pads[axis + rank], size))
    before, after, sizes = zip(*axes, strict=True)
    return Window(tuple(taps), strides, dilations, before, after, tuple(positions)), sizes
