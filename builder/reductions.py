"""The builder's layer that combines elements: sums, products, extremes and contractions."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any

from ..dialects.sym import size as sizes
from ..dialects.sym.constants import MAX_INLINE_ELEMENTS
from ..dialects.sym.size import Size
from ..dtypes import DType
from .body import body
from .primitives import reduction_identity
from .requirements import broadcast_index
from .scalars import NotConstant, Scalar, apply, is_folding, scalar
from .sources import Sources
from .tensor import Tensor


class Reductions(Sources):
    def reduce(
        self, name: str, x: Tensor, axes: Iterable[int] | None = None, keepdims: bool = True
    ) -> Tensor:
        """Combine along axes, or along all, by "add", "mul", "max" or "min"."""
        reduced = range(x.rank) if axes is None else sorted(x.axes(list(axes)))
        kept = [axis for axis in range(x.rank) if keepdims or axis not in reduced]

        def element(*indices: Size) -> Scalar:
            def term(*along: Size) -> Scalar:
                at = dict(zip(kept, indices, strict=True)) | dict(zip(reduced, along, strict=True))
                return x[[at[axis] for axis in range(x.rank)]]

            return self.fold(name, [x.shape[axis] for axis in reduced], term, x.dtype)

        shape = [1 if axis in reduced else x.shape[axis] for axis in kept]
        return self.map(shape, x.dtype, element)

    def mean(self, x: Tensor, axes: Iterable[int] | None = None, keepdims: bool = True) -> Tensor:
        axes = range(x.rank) if axes is None else x.axes(list(axes))
        total = self.reduce("add", x.cast(x.dtype.compute), axes, keepdims)
        count = sizes.product(x.shape[axis] for axis in axes)
        return self.elementwise(lambda value: value / count, total, dtype=x.dtype)

    def contract(
        self,
        operands: Sequence[tuple[Tensor, Sequence[Any]]],
        result: Sequence[Any],
        dtype: DType | None = None,
    ) -> Tensor:
        """Multiply tensors whose axes carry labels, and sum over the labels that `result` lacks.

        Axes with a label in `result` broadcast. With a `dtype`, the factors are widened to it.
        """
        extents: dict[Any, Size] = {}
        for tensor, labels in operands:
            for label, size in zip(labels, tensor.shape, strict=True):
                other = extents.setdefault(label, size)
                if label in result:
                    extents[label] = self.broadcast_sizes(other, size)
                else:
                    message = "cannot sum over sizes {} and {}"
                    extents[label] = self.require_equal(other, size, message)
        summed = [label for label in extents if label not in result]
        wide = dtype
        dtype = dtype or operands[0][0].dtype

        def element(*indices: Size) -> Scalar:
            def term(*along: Size) -> Scalar:
                at = dict(zip((*result, *summed), indices + along, strict=True))

                def factor(tensor: Tensor, labels: Sequence[Any]) -> Scalar:
                    axes = zip(labels, tensor.shape, strict=True)
                    whole = [extents[label] if label in result else size for label, size in axes]
                    value = tensor[broadcast_index([at[n] for n in labels], whole, tensor.shape)]
                    return value.cast(wide) if wide else value

                return reduce(lambda a, b: a * b, itertools.starmap(factor, operands))

            return self.fold("add", [extents[label] for label in summed], term, dtype)

        return self.map([extents[label] for label in result], dtype, element)

    # Inside the function of a `map`

    def fold(
        self, name: str, extents: Sequence[Size], term: Callable[..., Scalar], dtype: DType
    ) -> Scalar:
        """Combine `term(*indices)`, a scalar of `dtype`, by "add", "mul", "max" or "min"."""
        identity = scalar(reduction_identity(name, dtype), dtype)
        if 0 in extents:
            return identity
        if not is_folding():
            return body().reduce(name, extents, term)
        count = sizes.product(extents)
        if not isinstance(count, int) or count > MAX_INLINE_ELEMENTS:
            raise NotConstant
        positions = itertools.product(*(range(sizes.as_int(size)) for size in extents))
        return reduce(lambda a, b: apply(name, a, b), itertools.starmap(term, positions))
