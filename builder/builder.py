"""The tensor builder: the `b` that every definition is given."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from xdsl.ir import Operation, SSAValue

from ..dialects.lin.concat import ConcatOp
from ..dialects.sym import size as sizes
from ..dialects.sym.constants import MAX_INLINE_ELEMENTS, ConstantValue, Elements, ElementsAttr
from ..dialects.sym.indexing import reshape_indices
from ..dialects.sym.ops import ConstantOp, escape_message
from ..dialects.sym.ranges import Ranges
from ..dialects.sym.size import Size
from ..dialects.sym.types import TensorType, tensor_type
from ..dtypes import HALVES, DType, i64
from ..errors import ModelError
from .body import body
from .control import Control
from .functions import Functions
from .primitives import reduction_identity
from .registry import DEFINITIONS
from .requirements import Requirements, broadcast_index
from .routines import Routines
from .scalars import NotConstant, Operand, Scalar, apply, is_folding, scalar
from .tensor import Tensor, clamped_index

# Each part's place mentions the sizes of all the others, so more are joined in groups.
MAX_OPEN_PARTS = 16


class Builder(Functions, Requirements, Control, Routines):
    """Makes tensors. Each method checks its operands and infers its result's shape."""

    # Sources

    def wrap(self, value: SSAValue) -> Tensor:
        """A tensor that is already in the IR."""
        type = tensor_type(value)
        return Tensor(self, type.shape, type.dtype, build=lambda: value)

    def from_attribute(self, value: ConstantValue, type: TensorType) -> Tensor:
        if isinstance(value, ElementsAttr):
            return self.constant(value.data.values, type.dtype, type.shape)
        return Tensor(self, type.shape, type.dtype, build=lambda: ConstantOp.of(value, type))

    def constant(
        self, values: Sequence[Any], dtype: DType = i64, shape: Sequence[Size] | None = None
    ) -> Tensor:
        """A tensor of these numbers or sizes, in row-major order; a vector unless `shape` says."""
        shape = (len(values),) if shape is None else shape
        if dtype.is_float and any(isinstance(value, sizes.Expr) for value in values):
            raise ModelError("a constant that holds sizes must have an integer type")
        tensor = Tensor(self, shape, dtype)
        known = (scalar(value, dtype).cast(dtype).known for value in values)
        tensor.known = tuple(value for value in known if value is not None)
        return tensor

    def table(self, values: ArrayLike, dtype: DType) -> Tensor:
        """A constant of any size, for the long lists of numbers in some ops' attributes."""
        array = np.asarray(values)
        type = TensorType.of(array.shape, dtype)

        def elements() -> ElementsAttr:
            return ElementsAttr(Elements.of(array, dtype))

        if array.size <= MAX_INLINE_ELEMENTS:
            return self.from_attribute(elements(), type)
        return Tensor(self, array.shape, dtype, build=lambda: ConstantOp.of(elements(), type))

    def full(self, shape: Sequence[Size], value: Tensor | float, dtype: DType) -> Tensor:
        if isinstance(value, Tensor):
            self.require_equal(value.count, 1, "expected one value, but got {}", value.count)
            return self.map(shape, dtype, lambda *_: value.item())
        return self.map(shape, dtype, lambda *_: value)

    # The general forms

    def map(self, shape: Sequence[Size], dtype: DType, element: Callable[..., Operand]) -> Tensor:
        """The tensor whose elements are `element(*indices)`."""
        return Tensor(self, shape, dtype, element)

    def elementwise(
        self, function: Callable[..., Operand], *operands: Any, dtype: DType | None = None
    ) -> Tensor:
        """Apply `function` to scalars of the operands, which broadcast as in NumPy."""
        tensors = [operand for operand in operands if isinstance(operand, Tensor)]
        shape = self.broadcast_shapes(*(tensor.shape for tensor in tensors))

        def element(*indices: Size) -> Operand:
            def pick(operand: Any) -> Any:
                if not isinstance(operand, Tensor):
                    return operand
                return operand[broadcast_index(indices, shape, operand.shape)]

            return function(*map(pick, operands))

        return self.map(shape, dtype or tensors[0].dtype, element)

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

        return self.map([1 if a in reduced else x.shape[a] for a in kept], x.dtype, element)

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
                extents[label] = (
                    self.broadcast_sizes(other, size)
                    if label in result
                    else self.require_equal(other, size, "cannot sum over sizes {} and {}")
                )
        summed = [label for label in extents if label not in result]
        wide = dtype
        dtype = dtype or operands[0][0].dtype

        def element(*indices: Size) -> Scalar:
            def term(*along: Size) -> Scalar:
                at = dict(zip((*result, *summed), indices + along, strict=True))

                def factor(tensor: Tensor, labels: Sequence[Any]) -> Scalar:
                    own = zip(labels, tensor.shape, strict=True)
                    whole = [extents[label] if label in result else size for label, size in own]
                    value = tensor[broadcast_index([at[n] for n in labels], whole, tensor.shape)]
                    return value.cast(wide) if wide else value

                return reduce(lambda a, b: a * b, itertools.starmap(factor, operands))

            return self.fold("add", [extents[label] for label in summed], term, dtype)

        return self.map([extents[label] for label in result], dtype, element)

    def narrow(self, x: Tensor, dtype: DType) -> Tensor:
        """A result that was computed in a wider type. Unlike `cast`, this leaves it to
        `round-halves` whether a float16 or bfloat16 value is rounded."""
        if x.dtype is dtype.compute and dtype in HALVES:
            return self.map(x.shape, dtype, lambda *at: x[at])
        return x.cast(dtype)

    def standard(self, op_type: str, *inputs: Any, **attributes: Any) -> Any:
        """Apply the definition of a standard op, in its newest form."""
        if ("", op_type) not in DEFINITIONS:
            raise ModelError(f"the standard op {op_type} has no definition to call")
        return DEFINITIONS["", op_type](self, *inputs, **attributes)

    def require_rank(self, x: Tensor, rank: int, what: str) -> None:
        if x.rank != rank:
            raise ModelError(f"{what} must have rank {rank}, not {x.rank}")

    def require_shape(self, x: Tensor, shape: Sequence[Size], what: str) -> Tensor:
        """Returns `x` with its sizes written as in `shape`."""
        if x.rank != len(shape):
            raise ModelError(f"{what} has rank {x.rank}, but must have rank {len(shape)}")
        for axis, pair in enumerate(zip(x.shape, shape, strict=True)):
            self.require_equal(*pair, f"axis {axis} of {what} has size {{}}, but must have {{}}")
        return x if x.shape == tuple(shape) else self.map(shape, x.dtype, lambda *at: x[at])

    # Moving elements

    def reshape(self, x: Tensor, shape: Sequence[Size]) -> Tensor:
        shape = tuple(shape)
        if shape == x.shape:
            return x
        self.require_equal(x.count, sizes.product(shape), "cannot reshape {} elements into {}")
        return self.map(shape, x.dtype, lambda *at: x[reshape_indices(at, shape, x.shape)])

    def transpose(self, x: Tensor, order: Sequence[int]) -> Tensor:
        """Axis `n` of the result is axis `order[n]` of `x`."""
        order = x.axes(order)
        if len(order) != x.rank:
            raise ModelError(f"{order} is no permutation of {x.rank} axes")
        shape = [x.shape[axis] for axis in order]
        return self.map(shape, x.dtype, lambda *at: x[[at[order.index(a)] for a in range(x.rank)]])

    def expand(self, x: Tensor, shape: Sequence[Size]) -> Tensor:
        """Broadcast `x` and `shape` against each other."""
        shape = self.broadcast_shapes(x.shape, shape)
        if shape == x.shape:
            return x
        return self.map(shape, x.dtype, lambda *at: x[broadcast_index(at, shape, x.shape)])

    def slice(self, x: Tensor, axis: int, start: Size, count: Size, step: Size = 1) -> Tensor:
        """`count` elements along an axis, which must all be in range."""
        if (start, count, step) == (0, x.shape[axis], 1):
            return x
        shape = replaced(x.shape, axis, count)
        return self.map(shape, x.dtype, lambda *at: x[replaced(at, axis, start + at[axis] * step)])

    def concat(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        first = parts[0]
        axis = first.axis(axis)
        shape = list(first.shape)
        for number, part in enumerate(parts):
            if part.rank != first.rank:
                raise ModelError(
                    f"input {number} has rank {part.rank}, but input 0 has {first.rank}"
                )
            for other in range(first.rank):
                if other != axis:
                    message = f"axis {other} has size {{}} in input 0, but {{}} in input {number}"
                    shape[other] = self.require_equal(shape[other], part.shape[other], message)
        shape[axis] = sum(part.shape[axis] for part in parts)
        parts = [part for part in parts if part.shape[axis] != 0] or [first]
        if len(parts) == 1:
            return parts[0]
        if len(parts) > MAX_OPEN_PARTS and sizes.length_of(shape[axis]) > sizes.MAX_SIZE_LENGTH:
            starts = range(0, len(parts), MAX_OPEN_PARTS)
            groups = [self.concat(parts[at : at + MAX_OPEN_PARTS], axis) for at in starts]
            return self.concat([self.with_named_axis(group, axis) for group in groups], axis)

        def known_element(*indices: Size) -> Scalar:
            position = indices[axis]
            for part in parts:
                if Ranges().is_within(position, part.shape[axis]):
                    return part[replaced(indices, axis, position)]
                position -= part.shape[axis]
            raise NotConstant

        def build() -> Operation:
            values = [part.value for part in parts]
            return ConcatOp.of(values, axis, TensorType.of(shape, first.dtype))

        return Tensor(self, shape, first.dtype, known_element, build)

    # Inside the function of a `map`

    scalar = staticmethod(scalar)
    index = staticmethod(clamped_index)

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
        positions = itertools.product(*(range(sizes.estimate(size)) for size in extents))
        return reduce(lambda a, b: apply(name, a, b), itertools.starmap(term, positions))

    def check(self, condition: Scalar, message: str) -> None:
        """Fail the run with `message` if the condition is false for any element."""
        if condition.known != 1:
            body().check(condition, escape_message(f"{self.subject}: {message}"))


def replaced(items: Sequence[Any], position: int, item: Any) -> tuple[Any, ...]:
    """A shape or an index with one entry changed."""
    return (*items[:position], item, *items[position + 1 :])
