"""The builder's layer that makes tensors: from numbers, from the IR, or from a formula."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from xdsl.ir import SSAValue

from ..dialects import ctrl
from ..dialects.sym import size as sizes
from ..dialects.sym.constants import MAX_INLINE_ELEMENTS, ConstantValue, Elements, ElementsAttr
from ..dialects.sym.ops import ConstantOp, escape_message
from ..dialects.sym.ranges import Ranges
from ..dialects.sym.size import Size, maximum
from ..dialects.sym.types import TensorType, tensor_type
from ..dtypes import HALVES, DType, i64
from ..errors import ModelError
from ..runtime.libraries.functions import FUNCTIONS, prepared
from .body import body
from .requirements import Requirements, broadcast_index
from .scalars import NotConstant, Operand, Scalar, apply, building, scalar, where
from .tensor import Tensor, clamped_index

# Bounds the terms of a tensor's count, which multiply from axis to axis.
MAX_COUNT_TERMS = 64


class Sources(Requirements):
    """All that a `Tensor` needs of its builder. The other layers make their tensors with it."""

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

    def narrow(self, x: Tensor, dtype: DType) -> Tensor:
        """A result that was computed in a wider type. Unlike `cast`, this leaves it to
        `round-halves` whether a float16 or bfloat16 value is rounded."""
        if x.dtype is dtype.compute and dtype in HALVES:
            return self.map(x.shape, dtype, lambda *at: x[at])
        return x.cast(dtype)

    # Shapes

    def require_rank(self, x: Tensor, rank: int, what: str) -> None:
        if x.rank != rank:
            raise ModelError(f"{what} must have rank {rank}, not {x.rank}")

    def require_shape(self, x: Tensor, shape: Sequence[Size], what: str) -> Tensor:
        """Returns `x` with its sizes written as in `shape`."""
        if x.rank != len(shape):
            raise ModelError(f"{what} has rank {x.rank}, but must have rank {len(shape)}")
        for axis, pair in enumerate(zip(x.shape, shape, strict=True)):
            self.require_equal(*pair, f"axis {axis} of {what} has size {{}}, but must have {{}}")
        return self._with_shape(x, shape)

    def with_short_sizes(self, x: Tensor) -> Tensor:
        """`x` with names for its long sizes, so that sizes do not grow from node to node."""
        shape = tuple(map(self.shortened, x.shape))
        if math.prod(len(sizes.terms_of(size)) for size in shape) > MAX_COUNT_TERMS:
            shape = tuple(map(self.named, shape))
        return self._with_shape(x, shape)

    def with_named_axis(self, x: Tensor, axis: int) -> Tensor:
        return self._with_shape(x, replaced(x.shape, axis, self.named(x.shape[axis])))

    def _with_shape(self, x: Tensor, shape: Sequence[Size]) -> Tensor:
        """`x` with other expressions for the same sizes."""
        if x.shape == tuple(shape):
            return x
        return self.map(shape, x.dtype, lambda *at: x[at])

    # Sizes that are known only at run time

    def sizes_from(self, *formulas: Callable[[], Operand]) -> list[Size]:
        """Sizes that may depend on data. Each formula gives an integer; less than 0 counts as 0."""
        folded = [_folded(formula) for formula in formulas]
        unknown = [f for f, size in zip(formulas, folded, strict=True) if size is None]
        symbols = [self.new_symbol() for _ in unknown]

        def element(position: Size) -> Operand:
            chosen, *others = (scalar(formula()).cast(i64) for formula in unknown)
            for number, other in enumerate(others, 1):
                chosen = where(apply("eq", position, number), other, chosen)
            return chosen

        if unknown and self.emits:
            values = self.map([len(unknown)], i64, element)
            self._add(ctrl.BindOp.of(list(map(str, symbols)), values.value))
        return [symbols.pop(0) if size is None else size for size in folded]

    def size_from(self, formula: Callable[[], Operand]) -> Size:
        return self.sizes_from(formula)[0]

    def draw(self, repeatable: bool) -> Size:
        """A number that differs each time that this point of the model is reached."""
        number = self.new_symbol()
        self._add(ctrl.DrawOp.of(str(number), repeatable))
        return number

    def call(self, function: str, settings: Sequence[str], *operands: Tensor) -> list[Tensor]:
        """The vectors that a library computes. `runtime/libraries/` has the functions."""
        prepared(function, *settings)
        dtypes = FUNCTIONS[function].results
        lengths = [self.new_symbol() for _ in dtypes]
        types = [TensorType.of([n], dtype) for n, dtype in zip(lengths, dtypes, strict=True)]
        if not self.emits:
            return [Tensor(self, type.shape, type.dtype) for type in types]
        values = [operand.value for operand in operands]
        call = ctrl.CallOp.of(list(map(str, lengths)), function, settings, values, types)
        return list(map(self.wrap, self._add(call).results))

    # Inside the function of a `map`

    scalar = staticmethod(scalar)
    index = staticmethod(clamped_index)

    def check(self, condition: Scalar, message: str) -> None:
        """Fail the run with `message` if the condition is false for any element."""
        if condition.known != 1:
            body().check(condition, escape_message(f"{self.subject}: {message}"))


def replaced(items: Sequence[Any], position: int, item: Any) -> tuple[Any, ...]:
    """A shape or an index with one entry changed."""
    return (*items[:position], item, *items[position + 1 :])


def _folded(formula: Callable[[], Operand]) -> Size | None:
    """The size that a formula gives, if that is known while compiling."""
    try:
        with building(None):
            known = scalar(formula()).cast(i64).known
    except NotConstant:
        return None
    if known is None or isinstance(known, float):
        return None
    if isinstance(known, int):
        return max(0, min(known, ctrl.BindOp.LIMIT))
    return Ranges().simplify(maximum(known, 0))
