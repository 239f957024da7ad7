"""The tensors that definitions work with."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, Protocol, TypeAlias

import numpy as np
from xdsl.ir import Operation, SSAValue

from ..dialects.sym.constants import MAX_INLINE_ELEMENTS, Element, Elements, ElementsAttr
from ..dialects.sym.indexing import delinearize, linearize
from ..dialects.sym.ops import ConstantOp
from ..dialects.sym.ranges import Ranges
from ..dialects.sym.size import (
    MAX_SIZE_LENGTH,
    Expr,
    Shape,
    Size,
    as_int,
    maximum,
    minimum,
    product,
    symbols_of,
)
from ..dialects.sym.types import TensorType
from ..dialects.syntax import format_list
from ..dtypes import DType, i64
from ..errors import ModelError
from .body import body, build_generic
from .functions import Functions
from .scalars import NotConstant, Operand, Scalar, Value, apply, building, scalar, where
from .scopes import Scope

Index: TypeAlias = "Size | Scalar"

MAX_ELEMENTS = 2**48
MAX_RANK = 32
MAX_SHAPE_LENGTH = 8


class StructureError(ModelError):
    """A tensor decides an op's structure, but is not known while compiling."""

    def __init__(self, message: str, tensor: Tensor | None = None) -> None:
        super().__init__(message)
        self.tensor = tensor


class TensorMaker(Protocol):
    """What a tensor needs of the builder that has made it."""

    location: Any

    @property
    def scope(self) -> Scope: ...

    def named(self, size: Size) -> Size: ...

    def require_equal(self, left: Size, right: Size, message: str, *values: Size) -> Size: ...

    def sizes_from(self, *formulas: Callable[[], Operand]) -> list[Size]: ...

    def map(
        self, shape: Sequence[Size], dtype: DType, element: Callable[..., Operand]
    ) -> Tensor: ...

    def elementwise(
        self, function: Callable[..., Operand], *operands: Any, dtype: DType | None = None
    ) -> Tensor: ...


def as_indices(subscript: Any) -> Sequence[Index]:
    """What is written between `[]`, which may be a single index."""
    return subscript if isinstance(subscript, tuple | list) else [subscript]


def clamped_index(position: Index, extent: Size) -> Size:
    """A scalar as an index, clamped to `0 .. extent - 1`. Sizes pass unchanged."""
    if not isinstance(position, Scalar):
        return position
    known = position.cast(i64).known
    if known is None or isinstance(known, float):
        return body().index(position, extent)
    return maximum(minimum(known, extent - 1), 0)


class Tensor(Value):
    """A shape, an element type, and a recipe for the elements.

    Nothing is built until `value` is asked for. So shape inference runs a definition just for its
    shapes, and folding runs `element` on known numbers.
    """

    def __init__(
        self,
        builder: TensorMaker,
        shape: Sequence[Size],
        dtype: DType,
        element: Callable[..., Operand] | None = None,
        build: Callable[[], SSAValue | Operation] | None = None,
    ) -> None:
        self.builder = builder
        self._scope = builder.scope
        self.shape: Shape = tuple(shape)
        self.dtype = dtype
        self.name: str | None = None  # for the value in the text
        self.read_array: Callable[[], np.ndarray] | None = None  # set for a node's attribute
        self._element = element
        self._build = build
        if len(self.shape) > MAX_RANK:
            raise ModelError(f"a tensor has at most {MAX_RANK} axes, not {len(self.shape)}")
        if not symbols_of(*self.shape) and as_int(self.count) > MAX_ELEMENTS:
            raise ModelError(f"{self} is too large; a tensor has at most 2**48 elements")

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def count(self) -> Size:
        return product(self.shape)

    @property
    def type(self) -> TensorType:
        return TensorType.of(self.shape, self.dtype)

    def __repr__(self) -> str:
        return f"{self.dtype.numpy_name}{format_list(self.shape)}"

    def axis(self, axis: int, extra: int = 0) -> int:
        """Check an axis, and count it from the front. `extra` widens the rank."""
        rank = self.rank + extra
        if not -rank <= axis < rank:
            allowed = f"{-rank} to {rank - 1}" if rank else "none, for a scalar"
            raise ModelError(f"axis {axis} is out of range ({allowed})")
        return axis % rank

    def axes(self, axes: Sequence[int], extra: int = 0) -> list[int]:
        counted = [self.axis(axis, extra) for axis in axes]
        if len(set(counted)) != len(counted):
            raise ModelError(f"an axis appears twice in {list(axes)}")
        return counted

    def __getitem__(self, indices: Index | Sequence[Index]) -> Scalar:
        """An element. An index that is a scalar is clamped into range; a size must be in range."""
        return self.read(as_indices(indices))

    def read(self, indices: Sequence[Index], padding: Operand | None = None) -> Scalar:
        """An element, or `padding` where a size among the indices is out of range."""
        if len(indices) != self.rank:
            raise ModelError(f"{len(indices)} indices do not fit {self}")
        at = [clamped_index(index, size) for index, size in zip(indices, self.shape, strict=True)]
        outside = None if padding is None else scalar(padding, self.dtype)
        if all(isinstance(index, int) for index in at):
            if not all(map(Ranges().is_within, at, self.shape)):
                if outside is not None and not symbols_of(*self.shape):
                    return outside
            elif (element := self._folded_at(at)) is not None:
                return element
        return body().read(self.value, at, outside)

    def _folded_at(self, at: Sequence[Size]) -> Scalar | None:
        """An element at constant indices, if it is known while compiling."""
        if self.known is not None:
            return Scalar(self.dtype, self.known[as_int(linearize(at, self.shape))])
        if self.folded:
            return self.folded[as_int(linearize(at, self.shape))]
        return None

    def item(self) -> Scalar:
        """The element of a tensor that has just one."""
        self.builder.require_equal(self.count, 1, "expected one value, but got {}", self.count)
        return self.read([0] * self.rank)

    @cached_property
    def folded(self) -> tuple[Scalar | None, ...] | None:
        """What is known of each element while compiling, if there are few.

        A shape may be known in part. For a longer tensor it is all or nothing.
        """
        shape = [size for size in self.shape if isinstance(size, int)]
        if len(shape) != self.rank or math.prod(shape) > MAX_INLINE_ELEMENTS:
            return None
        if 0 in shape:
            return ()
        elements: list[Scalar | None] = []
        with building(None):
            for indices in itertools.product(*map(range, shape)):
                try:
                    elements.append(self._fold(*indices))
                except NotConstant:
                    if math.prod(shape) > MAX_SHAPE_LENGTH:
                        return None
                    elements.append(None)
        return tuple(elements)

    @cached_property
    def known(self) -> tuple[Element, ...] | None:
        """The elements in row-major order, if they are few, and all numbers or sizes."""
        if self.folded is None:
            return None
        values: list[Element] = []
        for element in self.folded:
            if element is None or element.known is None:
                return None
            values.append(element.known)
        return tuple(values)

    def known_at(self, *indices: int) -> Element | None:
        """One element if it is known while compiling, even though others may not be."""
        if self.known is not None:
            return self.read(indices).known
        try:
            with building(None):
                return self._fold(*indices).known
        except NotConstant:
            return None

    def sizes(self, what: str) -> list[Size]:
        """The elements of a short integer tensor, as sizes that may be negative."""
        if self.known is not None and not self.dtype.is_float:
            return [value for value in self.known if not isinstance(value, float)]
        elements = self.elements(what)
        for n in range(len(elements)):
            known = self.known_at(n) if self.rank == 1 else None
            if isinstance(known, int | Expr):
                elements[n] = partial(scalar, known)
        # A size from data is never negative, so each element is the difference of two.
        negated = [partial(_negated, element) for element in elements]
        parts = self.builder.sizes_from(*elements, *negated)
        positive = parts[: len(elements)]
        negative = parts[len(elements) :]
        return [above - below for above, below in zip(positive, negative, strict=True)]

    def elements(self, what: str) -> list[Callable[[], Scalar]]:
        """A formula for each element of a short integer tensor, as `sizes_from` takes them."""
        count = self.count
        if not isinstance(count, int):
            raise StructureError(f"the length of {what} must be fixed", self)
        if count > MAX_INLINE_ELEMENTS * 16:
            raise ModelError(f"{what} cannot have {count} elements")
        return [lambda n=n: self[delinearize(n, self.shape)].cast(i64) for n in range(count)]

    def numbers(self, what: str) -> list[Any]:
        """The elements of a tensor that decides an op's structure, such as its axes."""
        if self.known is None or any(isinstance(value, Expr) for value in self.known):
            raise StructureError(f"{what} must be constant", self)
        return list(self.known)

    @cached_property
    def value(self) -> SSAValue:
        """The tensor in the IR. Asking for it builds it, and whatever it reads."""
        if self.known is not None and not any(isinstance(v, Expr) for v in self.known):
            built = ConstantOp.of(ElementsAttr(Elements(self.known, self.dtype)), self.type)
        elif self.known is not None:
            built = build_generic(self.type, self._choose_known)
        elif self._build:
            built = self._build()
        else:
            built = build_generic(self.type, self._compute)
        if isinstance(built, SSAValue):
            return built
        if not isinstance(built, ConstantOp):
            built.location = self.builder.location
        built.results[0].name_hint = self.name
        return self._scope.add(built).results[0]

    def cast(self, dtype: DType) -> Tensor:
        return self if dtype is self.dtype else self.lift(lambda x: x.cast(dtype), [self], dtype)

    def lift(
        self, function: Callable[..., Scalar], operands: Sequence[Any], dtype: DType
    ) -> Tensor:
        return self.builder.elementwise(function, *operands, dtype=dtype)

    def _compute(self, *indices: Size) -> Scalar:
        if self._element is None:
            raise NotConstant
        return scalar(self._element(*indices), self.dtype).cast(self.dtype.compute)

    def _fold(self, *indices: Size) -> Scalar:
        """Work out one element while compiling. A formula that grows long is left to a kernel."""
        element = self._compute(*indices).cast(self.dtype)
        formula = element.ratio.numerator if element.ratio else element.known
        if isinstance(formula, Expr) and formula.length > MAX_SIZE_LENGTH:
            raise NotConstant
        return element

    def _choose_known(self, *indices: Size) -> Scalar:
        assert self.known
        position = linearize(indices, self.shape)
        chosen = Scalar(self.dtype, self.known[0])
        for number, value in enumerate(self.known[1:], 1):
            chosen = where(apply("eq", position, number), Scalar(self.dtype, value), chosen)
        return chosen


def _negated(element: Callable[[], Scalar]) -> Scalar:
    """`-element()`, which cannot overflow."""
    return -Functions.maximum(element(), -(2**62))
