"""Ops that read an image at places given by data: grids and regions of interest."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from operator import add

from ...builder.builder import Builder
from ...builder.registry import built_in
from ...builder.routines import Buffer
from ...builder.scalars import Scalar
from ...builder.tensor import Tensor
from ...dialects.sym.size import Size, maximum, minimum
from ...dtypes import f64
from ...errors import ModelError
from ..attributes import one_of
from .interpolation import (
    blend,
    cubic_taps,
    linear_taps,
    nearest_taps,
    weighted,
    whole,
    working_type,
    zero_outside,
)
from .window import per_axis, spatial_shape

_TAPS = {"linear": linear_taps, "nearest": nearest_taps, "cubic": cubic_taps}
# The most samples that RoiAlign takes along one side of a bin.
MAX_SAMPLES = 4096


def _reflect(b: Builder, place: Scalar, size: Size, align_corners: int) -> Scalar:
    """Mirror a place into an axis, at the centres of its outer elements or at their far edges."""
    margin = 0 if align_corners else 0.5
    span = b.scalar(size - 1 if align_corners else size, place.dtype)
    period = b.maximum(2 * span, 1.0)
    distance = abs(place + margin)
    distance -= b.floor(distance / period) * period
    return b.minimum(b.minimum(distance, period - distance), span) - margin


@built_in("", "GridSample")
def grid_sample(
    b: Builder,
    x: Tensor,
    grid: Tensor,
    *,
    mode: str = "linear",
    padding_mode: str = "zeros",
    align_corners: int = 0,
) -> Tensor:
    one_of("mode", mode, _TAPS)
    one_of("padding_mode", padding_mode, ["zeros", "border", "reflection"])
    sizes = spatial_shape(x)
    dtype = working_type(x.dtype)
    b.require_rank(grid, x.rank, "the grid")
    b.require_shape(grid, [x.shape[0], *grid.shape[1:-1], len(sizes)], "the grid")

    def taps(unit: Scalar, size: Size) -> list[tuple[Size, Scalar]]:
        place = (unit + 1) / 2 * (size - 1) if align_corners else ((unit + 1) * size - 1) / 2
        if padding_mode == "reflection":
            place = _reflect(b, place, size, align_corners)
        if padding_mode != "zeros" and mode != "cubic":
            place = b.clip(place, 0.0, size - 1)
        nearby = [(at, weight.cast(dtype)) for at, weight in _TAPS[mode](b, place)]
        if padding_mode == "zeros":
            return zero_outside(b, nearby, size)
        if padding_mode == "reflection" and mode == "cubic":
            nearby = [(_reflect(b, at, size, align_corners), weight) for at, weight in nearby]
        return [(b.index(whole(b, at), maximum(size, 1)), weight) for at, weight in nearby]

    def element(n: Size, c: Size, *at: Size) -> Scalar:
        axes = [taps(grid[n, *at, len(sizes) - 1 - a], size) for a, size in enumerate(sizes)]
        if mode == "nearest":
            return x.read([n, c, *(axis[0][0] for axis in axes)], 0)
        value = blend(b, axes, lambda *source: x.read([n, c, *source], 0).cast(dtype))
        return value if x.dtype.is_float else value.cast(x.dtype)

    return b.map([*x.shape[:2], *grid.shape[1:-1]], x.dtype, element)


@built_in("", "AffineGrid")
def affine_grid(b: Builder, theta: Tensor, size: Tensor, *, align_corners: int = 0) -> Tensor:
    shape = size.sizes("the size")
    if len(shape) not in (4, 5):
        raise ModelError(f"the size has {len(shape)} entries, but needs 4 or 5")
    sizes = shape[2:]
    rank = len(shape) - 2
    b.require_shape(theta, [shape[0], rank, rank + 1], "theta")
    for extent in sizes:
        b.require_at_most(0, extent, "a size cannot be {}", extent)

    def unit(index: Size, extent: Size) -> Scalar:
        if align_corners:
            return b.scalar(2 * index, f64) / maximum(extent - 1, 1) - 1
        return b.scalar(2 * index + 1, f64) / extent - 1

    def element(n: Size, *at: Size) -> Scalar:
        point = [*map(unit, at, sizes)][::-1]
        terms = (theta[n, at[-1], a].cast(f64) * value for a, value in enumerate([*point, 1]))
        return reduce(add, terms)

    return b.map([theta.shape[0], *sizes, rank], theta.dtype, element)


def _check_regions(b: Builder, x: Tensor, regions: Tensor, columns: int) -> None:
    b.require_rank(x, 4, "the input")
    b.require_rank(regions, 2, "the regions")
    b.require_equal(regions.shape[1], columns, "a region has {} numbers, but needs {}")
    for size in x.shape[0], *x.shape[2:]:
        b.require_at_most(
            minimum(regions.shape[0], 1), size, "there is no image to take regions of"
        )


def _image(b: Builder, x: Tensor, number: Scalar) -> Size:
    b.check((number >= 0) & (number < x.shape[0]), "a batch index is out of range")
    return b.index(number, x.shape[0])


@built_in("", "RoiAlign")
def roi_align(
    b: Builder,
    x: Tensor,
    regions: Tensor,
    images: Tensor,
    *,
    coordinate_transformation_mode: str = "half_pixel",
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Tensor:
    """As in the standard's tests, "max" takes the greatest weighted corner, not sample."""
    one_of("mode", mode, ["avg", "max"])
    one_of(
        "coordinate_transformation_mode",
        coordinate_transformation_mode,
        ["half_pixel", "output_half_pixel"],
    )
    _check_regions(b, x, regions, 4)
    b.require_shape(images, regions.shape[:1], "the batch indices")
    bins = per_axis("the output's height and width", [output_height, output_width], 2, 1)
    centred = coordinate_transformation_mode == "half_pixel"
    pixels = b.transpose(x, [0, 2, 3, 1])
    dtype = x.dtype.compute

    def side(region: Size, axis: int) -> tuple[Scalar, Scalar, Scalar]:
        """Where the region starts, the length of a bin, and the samples in a bin."""
        shift = 0.5 if centred else 0.0
        start = regions[region, 1 - axis] * spatial_scale - shift
        end = regions[region, 3 - axis] * spatial_scale - shift
        extent = end - start if centred else b.maximum(end - start, 1.0)
        length = extent / bins[axis]
        count = b.scalar(sampling_ratio) if sampling_ratio > 0 else whole(b, b.ceil(length))
        b.check(count <= MAX_SAMPLES, f"a bin would need more than {MAX_SAMPLES} samples a side")
        return start, length, b.where(count > MAX_SAMPLES, 0, b.maximum(count, 0))

    def taps(region: Size, axis: int, bin: Size, sample: Size) -> list[tuple[Size, Scalar]]:
        start, length, count = side(region, axis)
        size = x.shape[axis + 2]
        place = start + length * bin + (b.scalar(sample, dtype) + 0.5) * length / count.cast(dtype)
        inside = (place >= -1) & (place <= size)
        nearby = linear_taps(b, b.clip(place, 0.0, size - 1))
        return [(b.index(whole(b, at), size), b.where(inside, w, 0)) for at, w in nearby]

    def accumulate(region: Size, row: Size, column: Size, y: Buffer) -> None:
        n = _image(b, x, images[region])
        _, _, high = side(region, 0)
        _, _, wide = side(region, 1)
        share = 1 / (high * wide).cast(dtype)
        with (
            b.repeat(b.index(high, MAX_SAMPLES + 1)) as i,
            b.repeat(b.index(wide, MAX_SAMPLES + 1)) as j,
        ):
            rows = taps(region, 0, row, i)
            columns = taps(region, 1, column, j)
            corners = [(r, c, u * v) for r, u in rows for c, v in columns]
            with b.each(x.shape[1]) as channel:
                terms = [weighted(b, pixels[n, r, c, channel], weight) for r, c, weight in corners]
                at = region, row, column, channel
                if mode == "avg":
                    y[at] += reduce(add, terms) * share
                else:
                    peak = reduce(b.maximum, terms)
                    y[at] = b.where(b.equal(i + j, 0), peak, b.maximum(y[at], peak))

    shape = [regions.shape[0], *bins]
    [y] = b.routine([b.full([*shape, x.shape[1]], 0, dtype)], accumulate, parallel=shape)
    return b.transpose(y, [0, 3, 1, 2]).cast(x.dtype)


@built_in("", "MaxRoiPool")
def max_roi_pool(
    b: Builder,
    x: Tensor,
    regions: Tensor,
    *,
    pooled_shape: Sequence[int],
    spatial_scale: float = 1.0,
) -> Tensor:
    _check_regions(b, x, regions, 5)
    bins = per_axis("pooled_shape", pooled_shape, 2, 1)

    def side(region: Size, axis: int, bin: Size) -> tuple[Scalar, Size]:
        """The first index of a bin, and how many it has."""
        ends = (regions[region, k - axis] * spatial_scale for k in (2, 4))
        start, end = (b.trunc(place + b.copysign(0.5, place)) for place in ends)
        length = b.maximum(end - start + 1, 1.0) / bins[axis]
        size = x.shape[axis + 2]
        edges = b.floor(length * bin), b.ceil(length * (bin + 1))
        first, stop = (b.clip(whole(b, start + edge), 0, size) for edge in edges)
        return first, b.index(stop - first, size + 1)

    def search(region: Size, c: Size, row: Size, column: Size, y: Buffer) -> None:
        n = _image(b, x, whole(b, regions[region, 0]))
        at = (region, c, row, column)
        top, high = side(region, 0, row)
        left, wide = side(region, 1, column)
        with b.repeat(high) as i, b.repeat(wide) as j:
            value = x[n, c, top + i, left + j]
            y[at] = b.where(b.equal(i + j, 0), value, b.maximum(y[at], value))

    shape = [regions.shape[0], x.shape[1], *bins]
    return b.routine([b.full(shape, 0, x.dtype)], search, parallel=shape)[0]
