"""Resize."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction

from ..dialects.lin.scalars import Scalar
from ..dialects.sym.size import Size
from ..errors import ModelError
from .builder import Builder
from .registry import op
from .tensor import Tensor


@op("", "Resize")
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
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
) -> Tensor:
    if (mode, coordinate_transformation_mode, nearest_mode) != ("nearest", "asymmetric", "floor"):
        raise ModelError("only mode nearest, with asymmetric coordinates and floor, is supported")
    along = x.axes(range(x.rank) if axes is None else axes)
    ratios: list[tuple[Size, Size]]
    if sizes is not None and sizes.count != 0:
        ratios = list(zip(sizes.sizes("the sizes"), (x.shape[a] for a in along), strict=False))
    elif scales is not None:
        ratios = [Fraction(scale).as_integer_ratio() for scale in scales.numbers("the scales")]
    else:
        raise ModelError("either scales or sizes is needed")
    if len(ratios) != len(along):
        raise ModelError(f"there are {len(ratios)} scales or sizes for {len(along)} axes")
    by_axis = dict.fromkeys(range(x.rank), (1, 1)) | dict(zip(along, ratios, strict=True))
    shape = [size * by_axis[axis][0] // by_axis[axis][1] for axis, size in enumerate(x.shape)]
    for size in shape:
        b.require_at_most(0, size, "a size cannot be {}", size)

    def element(*at: Size) -> Scalar:
        return x[[i * by_axis[axis][1] // by_axis[axis][0] for axis, i in enumerate(at)]]

    return b.map(shape, x.dtype, element)
