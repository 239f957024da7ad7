"""The one rule for where a sliding window lies, for convolutions and pooling."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ..dialects.sym.ranges import Ranges
from ..dialects.sym.size import Shape, Size, ceil_div, maximum, minimum
from ..errors import ModelError
from .builder import Builder
from .tensor import Tensor

Ints = Sequence[int] | None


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
    return (half, total - half) if auto_pad == "SAME_UPPER" else (total - half, half)


def slide(
    b: Builder,
    x: Tensor,
    taps: Sequence[Size],
    *,
    auto_pad: str = "NOTSET",
    pads: Ints = None,
    strides: Ints = None,
    dilations: Ints = None,
    ceil_mode: int = 0,
) -> Window:
    sizes = spatial_shape(x)
    rank = len(sizes)
    if len(taps) != rank:
        raise ModelError(f"the kernel has {len(taps)} spatial axes, but the input has {rank}")
    if auto_pad not in ("NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER"):
        raise ModelError(f"auto_pad is {auto_pad!r}, not NOTSET, VALID, SAME_UPPER or SAME_LOWER")
    strides, dilations = (
        per_axis("strides", strides, rank, 1),
        per_axis("dilations", dilations, rank, 1),
    )
    pads = per_axis("pads", None if auto_pad == "VALID" else pads, 2 * rank, 0)
    axes: list[tuple[Size, Size, Size]] = []
    for axis, (size, stride) in enumerate(zip(sizes, strides, strict=True)):
        b.require_at_most(1, taps[axis], "a kernel needs at least one tap")
        reach = (taps[axis] - 1) * dilations[axis] + 1
        if auto_pad.startswith("SAME"):
            positions = ceil_div(size, stride)
            total = Ranges().simplify(maximum((positions - 1) * stride + reach - size, 0))
            axes.append((*split_padding(total, auto_pad), positions))
            continue
        before, after = pads[axis], pads[axis + rank]
        room = size + before + after + (stride - 1 if ceil_mode else 0)
        message = (
            f"a window of {{}} does not fit axis {axis + 2}, which is {{}} long with its padding"
        )
        b.require_at_most(reach, room, message, reach, size + before + after)
        positions = (room - reach) // stride + 1
        if ceil_mode:  # a window may not start in the padding at the end
            positions = Ranges().simplify(minimum(positions, ceil_div(size + before, stride)))
        axes.append((before, after, positions))
    return Window(tuple(taps), strides, dilations, *zip(*axes, strict=True))
