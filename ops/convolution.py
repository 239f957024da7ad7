"""Convolutions, in any number of spatial axes."""

from __future__ import annotations

from typing import Any

from ..dialects.lin.scalars import Scalar
from ..dialects.sym.size import Size
from ..errors import ModelError
from .builder import Builder
from .registry import op
from .tensor import Tensor
from .window import Ints, slide


def per_channel(b: Builder, values: Tensor, like: Tensor) -> Tensor:
    """A vector with a value for each channel of `like`, shaped to broadcast against it."""
    channels = b.require_equal(values.count, like.shape[1], "there are {} values for {} channels")
    return b.reshape(values, [channels] + [1] * (like.rank - 2))


@op("", "Conv")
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
    window = slide(b, x, w.shape[2:], **geometry)
    filters, depth = w.shape[:2]
    if group < 1:
        raise ModelError(f"group is {group}, but must be at least 1")
    b.require_equal(x.shape[1], depth * group, "the input has {} channels, but the weights take {}")
    b.require_equal(filters % group, 0, f"{{}} filters do not make {group} equal groups", filters)

    def element(n: Size, m: Size, *position: Size) -> Scalar:
        first = m // (filters // group) * depth if group > 1 else 0

        def term(c: Size, *tap: Size) -> Scalar:
            return x.read([n, first + c, *window.source(position, tap)], 0) * w[m, c, *tap]

        return b.fold("add", [depth, *window.taps], term, x.dtype)

    y = b.map([x.shape[0], filters, *window.positions], x.dtype, element)
    return y if bias is None else y + per_channel(b, bias, y)
