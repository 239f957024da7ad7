"""Resize, one axis at a time."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import partial, reduce
from operator import add

from ...builder.builder import Builder
from ...builder.registry import built_in
from ...builder.scalars import Scalar
from ...builder.sources import replaced
from ...builder.tensor import MAX_RANK, Tensor
from ...dialects.sym.size import Size, estimate, exact_quotient, maximum, minimum
from ...dtypes import DType, boolean, f32, i64
from ...errors import ModelError
from ..attributes import one_of
from .interpolation import cubic, stored, triangle, weighted, whole, working_type

_COORDINATES = [
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
]
# Each adds a shift to a place, and then rounds it up or down.
_ROUNDINGS = {
    "round_prefer_floor": (-0.5, True),
    "round_prefer_ceil": (0.5, False),
    "floor": (0.0, False),
    "ceil": (0.0, True),
}
# Opset 10 rounds up along the axes that shrink, and down along the others.
_LEGACY_ROUNDING = "ceil_if_shrinking"
# A scale with a larger denominator is taken to be a rounded one.
_MAX_DENOMINATOR = 256
_MAX_UNROLLED_TAPS = 4


@dataclass(frozen=True)
class _Axis:
    """How one axis changes. `ratio` is its scale if that is known, and exact as a float."""

    number: int
    old: Size
    new: Size
    scale: Callable[[], Scalar]
    ratio: Fraction | None


def _exact(scale: float | Fraction) -> Fraction | None:
    ratio = Fraction(scale)
    return ratio if 0 < ratio < 2**24 and _MAX_DENOMINATOR % ratio.denominator == 0 else None


def _by_scale(b: Builder, number: int, old: Size, scales: Tensor, position: int) -> _Axis:
    """An axis with a scale. Its length is a float32 product, so 0.7 times 10 is 7 as expected."""
    known = scales.known_at(position)
    if isinstance(known, float) and not 0 < known < math.inf:
        raise ModelError(f"a scale is {known}, but must be greater than 0")
    ratio = _exact(known) if isinstance(known, float) else None

    def scale() -> Scalar:
        return scales[position] if known is None else b.scalar(known, f32)

    def length() -> Scalar:
        b.check(scale() > 0, "a scale must be greater than 0")
        return whole(b, scale() * old)

    new = old * ratio.numerator // ratio.denominator if ratio else b.size_from(length)
    return _Axis(number, old, new, scale, ratio)


def _by_size(b: Builder, number: int, old: Size, new: Size) -> _Axis:
    b.require_at_most(0, new, "a size cannot be {}", new)
    steps = exact_quotient(new * _MAX_DENOMINATOR, old)
    ratio = _exact(Fraction(steps, _MAX_DENOMINATOR)) if isinstance(steps, int) else None

    def scale() -> Scalar:
        return b.scalar(float(ratio), f32) if ratio else b.scalar(new, f32) / maximum(old, 1)

    return _Axis(number, old, new, scale, ratio)


def _keep_aspect(b: Builder, axes: Sequence[_Axis], policy: str) -> list[_Axis]:
    def scale() -> Scalar:
        return reduce(b.minimum if policy == "not_larger" else b.maximum, (a.scale() for a in axes))

    sizes = b.sizes_from(*(lambda a=a: whole(b, scale() * a.old + 0.5) for a in axes))
    return [_Axis(a.number, a.old, new, scale, None) for a, new in zip(axes, sizes, strict=True)]


@dataclass(frozen=True)
class _Places:
    """Where in the input each index of the output lies, along one axis."""

    b: Builder
    axis: _Axis
    mode: str
    crop: Callable[[int], Scalar]  # the start and the end of the region of interest
    dtype: DType

    def __call__(self, index: Size) -> Scalar:
        b = self.b
        axis = self.axis
        mode = self.mode
        i = b.scalar(index, self.dtype)
        old = b.scalar(axis.old, self.dtype)
        new = b.scalar(axis.new, self.dtype)
        scale = axis.scale().cast(self.dtype)
        steps = maximum(axis.new - 1, 1)
        if mode == "asymmetric":
            return i / scale
        if mode == "align_corners":
            return i * (old - 1) / steps
        if mode == "tf_half_pixel_for_nn":
            return (i + 0.5) / scale
        if mode == "tf_crop_and_resize":
            start = self.crop(0).cast(self.dtype)
            end = self.crop(1).cast(self.dtype)
            spaced = start * (old - 1) + i * (end - start) * (old - 1) / steps
            return b.where(new > 1, spaced, (start + end) / 2 * (old - 1))
        place = (i + 0.5) / scale
        if mode == "half_pixel_symmetric":
            return old / 2 * (1 - new / (scale * old)) + place - 0.5
        if mode == "pytorch_half_pixel":
            return b.where(new > 1, place - 0.5, 0)
        return place - 0.5

    def origin(self) -> Fraction | None:
        """The place of index 0, if each further one lies exactly `1 / ratio` after the last."""
        ratio = self.axis.ratio
        new = self.axis.new
        mode = self.mode
        if ratio is None or mode in ("align_corners", "tf_crop_and_resize"):
            return None
        if mode == "half_pixel_symmetric" and ratio.denominator > 1:
            return None
        if mode == "pytorch_half_pixel" and ratio < 2 and not (isinstance(new, int) and new > 1):
            return None
        if mode == "asymmetric":
            return Fraction(0)
        if mode == "tf_half_pixel_for_nn":
            return 1 / ratio / 2
        return (1 / ratio - 1) / 2

    def is_inside(self, index: Size) -> Scalar:
        return (self(index) >= 0) & (self(index) <= self.axis.old - 1)


def _nearest(b: Builder, places: _Places, rounding: str) -> Callable[[Size], Size]:
    """The input index for an output index: an expression where that is exact, else a table."""
    axis = places.axis
    origin = places.origin()
    legacy = rounding == _LEGACY_ROUNDING
    if legacy:
        shrinks = axis.ratio is not None and axis.ratio < 1
        shift, up = _ROUNDINGS["ceil" if shrinks else "floor"]
    else:
        shift, up = _ROUNDINGS[rounding]
    if axis.ratio and origin is not None:
        unit = 2 * axis.ratio.numerator
        start = int((origin + Fraction(shift)) * unit)
        if up:
            start += unit - 1
        step = 2 * axis.ratio.denominator
        return lambda i: minimum(maximum((start + i * step) // unit, 0), axis.old - 1)

    def entry(index: Size) -> Scalar:
        place = places(index) + shift
        upwards = axis.scale() < 1 if legacy else int(up)
        return whole(b, b.where(upwards, b.ceil(place), b.floor(place)))

    table = b.map([axis.new], i64, entry)
    return lambda i: b.index(table[i], axis.old)


def _filter(
    b: Builder,
    x: Tensor,
    places: _Places,
    kernel: Callable[[Scalar], Scalar],
    radius: int,
    antialias: int,
    exclude_outside: int,
) -> Tensor:
    """Resize one axis by a weighted sum. Antialiasing stretches the kernel as the axis shrinks."""
    axis = places.axis
    dtype = x.dtype

    def density() -> Scalar:
        return b.clip(axis.scale(), 2.0**-30, 1.0).cast(dtype) if antialias else b.scalar(1, dtype)

    reach = b.size_from(lambda: whole(b, b.ceil(radius / density())))

    def weight(index: Size, tap: Size) -> Scalar:
        place = places(index)
        source = b.floor(place) + (tap + 1 - reach)
        value = kernel((source - place) * density())
        return b.where((source >= 0) & (source < axis.old), value, 0) if exclude_outside else value

    firsts = b.map([axis.new], i64, lambda i: whole(b, b.floor(places(i))) + (1 - reach))
    weights = b.map([2 * reach, axis.new], dtype, lambda tap, i: weight(i, tap))
    if antialias or exclude_outside:
        totals = b.reduce("add", weights, [0])
        weights /= b.where(b.equal(totals, 0), 1, totals)

    def element(*at: Size) -> Scalar:
        def term(tap: Size) -> Scalar:
            i = at[axis.number]
            return weighted(b, x[replaced(at, axis.number, firsts[i] + tap)], weights[tap, i])

        if isinstance(reach, int) and 2 * reach <= _MAX_UNROLLED_TAPS:
            return reduce(add, map(term, range(2 * reach)))
        return b.fold("add", [2 * reach], term, dtype)

    return b.map(replaced(x.shape, axis.number, axis.new), dtype, element)


def _changes(
    b: Builder,
    x: Tensor,
    along: Sequence[int],
    scales: Tensor | None,
    sizes: Tensor | None,
    policy: str,
) -> list[_Axis]:
    one_of("keep_aspect_ratio_policy", policy, ["stretch", "not_larger", "not_smaller"])
    message = f"there are {{}} scales or sizes for {len(along)} axes"
    if sizes is not None and sizes.count != 0:
        if scales is not None:
            b.require_equal(scales.count, 0, "only one of scales and sizes may be given")
        b.require_equal(sizes.count, len(along), message)
        wanted = zip(along, b.reshape(sizes, [len(along)]).sizes("the sizes"), strict=True)
        axes = [_by_size(b, axis, x.shape[axis], size) for axis, size in wanted]
        return axes if policy == "stretch" else _keep_aspect(b, axes, policy)
    if scales is None:
        raise ModelError("either scales or sizes is needed")
    b.require_equal(scales.count, len(along), message)
    scales = b.reshape(scales, [len(along)])
    return [_by_scale(b, axis, x.shape[axis], scales, n) for n, axis in enumerate(along)]


@built_in("", "Resize")
def resize(
    b: Builder,
    x: Tensor,
    roi: Tensor | None = None,
    scales: Tensor | None = None,
    sizes: Tensor | None = None,
    *,
    axes: Sequence[int] | None = None,
    mode: str = "nearest",
    coordinate_transformation_mode: str = "half_pixel",
    nearest_mode: str = "round_prefer_floor",
    keep_aspect_ratio_policy: str = "stretch",
    antialias: int = 0,
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
) -> Tensor:
    coordinates = coordinate_transformation_mode
    one_of("mode", mode, ["nearest", "linear", "cubic"])
    one_of("coordinate_transformation_mode", coordinates, _COORDINATES)
    if nearest_mode != _LEGACY_ROUNDING:
        one_of("nearest_mode", nearest_mode, _ROUNDINGS)
    along = x.axes(axes or range(x.rank))
    crops = coordinates == "tf_crop_and_resize"
    region = b.constant([0.0] * len(along) + [1.0] * len(along), f32)
    if crops and roi is not None and roi.count != 0:
        b.require_equal(roi.count, 2 * len(along), "the roi has {} numbers, but needs {}")
        region = b.reshape(roi, region.shape)

    def crop(position: int, side: int) -> Scalar:
        return region[position + side * len(along)]

    changed: list[_Places] = []
    dtype = f32 if mode == "nearest" else working_type(x.dtype)
    for n, axis in enumerate(_changes(b, x, along, scales, sizes, keep_aspect_ratio_policy)):
        if axis.ratio is None:
            b.require_at_most(minimum(axis.new, 1), axis.old, "cannot resize an axis of size 0")
        if axis.ratio != 1 or (region.known_at(n), region.known_at(n + len(along))) != (0, 1):
            changed.append(_Places(b, axis, coordinates, partial(crop, n), dtype))
    changed.sort(key=lambda places: _rank_of(places.axis))

    if mode == "nearest":
        y = _pick(b, x, changed, nearest_mode)
    else:
        kernel = partial(triangle, b) if mode == "linear" else partial(cubic, b, a=cubic_coeff_a)
        radius = 1 if mode == "linear" else 2
        y = x.cast(dtype)
        for places in changed:
            y = _filter(b, y, places, kernel, radius, antialias, exclude_outside)
        y = b.elementwise(lambda value: stored(b, value, x.dtype), y, dtype=x.dtype)
    return _extrapolate(b, y, changed, extrapolation_value) if crops else y


def _rank_of(axis: _Axis) -> int:
    """The last axis takes gathers, so it goes when there is the least data: after the others have
    shrunk, and before they grow."""
    shrinks = estimate(axis.new) < estimate(axis.old)
    return axis.number - MAX_RANK if shrinks else MAX_RANK - axis.number


def _pick(b: Builder, x: Tensor, changed: Sequence[_Places], rounding: str) -> Tensor:
    sources = {places.axis.number: _nearest(b, places, rounding) for places in changed}
    sizes = dict(enumerate(x.shape)) | {places.axis.number: places.axis.new for places in changed}

    def element(*at: Size) -> Scalar:
        return x[[sources[axis](i) if axis in sources else i for axis, i in enumerate(at)]]

    return b.map(list(sizes.values()), x.dtype, element)


def _extrapolate(b: Builder, y: Tensor, changed: Sequence[_Places], value: float) -> Tensor:
    def element(*at: Size) -> Scalar:
        inside = b.scalar(1, boolean)
        for places in changed:
            inside &= places.is_inside(at[places.axis.number])
        return b.where(inside, y[at], b.scalar(value, f32).cast(y.dtype))

    return b.map(y.shape, y.dtype, element)
