"""Scalars with operators, which build the ops of a body and fold what is already known.

Operations add to the body that is being built, which `building()` sets. They also accept tensors,
and then apply to each element, so that one formula serves both.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any, Self, TypeAlias

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Attribute, Operation, SSAValue

from .. import dtypes
from ..dialects.lin.float_ops import RoundOp
from ..dialects.sym.constants import Element
from ..dialects.sym.ops import SizeOp
from ..dialects.sym.size import Expr
from ..dialects.sym.types import SizesAttr, scalar_type
from ..dtypes import DType, boolean
from ..errors import ModelError
from .blocks import BlockBuilder, Properties, predicate
from .primitives import PRIMITIVES
from .ratios import Ratio, fold_ratios

Operand: TypeAlias = "Value | Expr | float"


class NotConstant(Exception):
    """Raised when an op would have to be built while no body is."""


_body: ContextVar[BlockBuilder | None] = ContextVar("body", default=None)


@contextmanager
def building(body: BlockBuilder | None) -> Iterator[None]:
    """Direct scalar operations to `body`. With None they fold, or raise `NotConstant`."""
    token = _body.set(body)
    try:
        yield
    finally:
        _body.reset(token)


def building_before(op: Operation) -> AbstractContextManager[None]:
    """Direct scalar operations to just before an op."""
    assert op.parent is not None
    return building(BlockBuilder(op.parent, op))


def is_folding() -> bool:
    return _body.get() is None


def current_body() -> BlockBuilder:
    if (body := _body.get()) is None:
        raise NotConstant
    return body


def _forward(name: str) -> Callable[[Any, Operand], Any]:
    return lambda self, other: apply(name, self, other)


def _reflected(name: str) -> Callable[[Any, Operand], Any]:
    return lambda self, other: apply(name, other, self)


class Value:
    """A scalar or a tensor. As in ONNX, `/` on integers rounds towards zero."""

    dtype: DType
    __array_ufunc__ = None  # makes NumPy scalars defer to the reflected operators

    __add__ = _forward("add")
    __radd__ = _reflected("add")
    __sub__ = _forward("sub")
    __rsub__ = _reflected("sub")
    __mul__ = _forward("mul")
    __rmul__ = _reflected("mul")
    __truediv__ = _forward("div")
    __rtruediv__ = _reflected("div")
    __and__ = _forward("and")
    __rand__ = _reflected("and")
    __or__ = _forward("or")
    __ror__ = _reflected("or")
    __xor__ = _forward("xor")
    __rxor__ = _reflected("xor")
    __lshift__ = _forward("shl")
    __rlshift__ = _reflected("shl")
    __rshift__ = _forward("shr")
    __rrshift__ = _reflected("shr")
    __lt__ = _forward("lt")
    __gt__ = _reflected("lt")
    __le__ = _forward("le")
    __ge__ = _reflected("le")

    def __neg__(self) -> Self:
        return apply("neg", self) if self.dtype.is_float else 0 - self

    def __abs__(self) -> Self:
        return apply("abs", self) if self.dtype.kind in ("float", "signed") else self

    def __invert__(self) -> Self:
        all_ones = -1 if self.dtype.kind == "signed" else int(self.dtype.limits[1])
        return self ^ all_ones

    def __bool__(self) -> bool:
        raise TypeError("a value is not known while compiling; choose with b.where")

    def cast(self, dtype: DType) -> Self:
        raise NotImplementedError

    def lift(self, function: Callable[..., Scalar], operands: Sequence[Any], dtype: DType) -> Self:
        """Apply a function of scalars to each element. Only tensors implement this."""
        raise NotImplementedError


class Scalar(Value):
    """One element: a value in the IR, or a number or size that is `known`."""

    def __init__(self, dtype: DType, content: SSAValue | Element | Ratio) -> None:
        self.dtype = dtype.compute
        self._content = content
        self.known = None if isinstance(content, SSAValue | Ratio) else content
        self.ratio = None if isinstance(content, SSAValue) else Ratio.of(content)

    @property
    def value(self) -> SSAValue:
        content = self._content
        type = scalar_type(self.dtype)
        if isinstance(content, SSAValue):
            return content
        body = current_body()
        if isinstance(content, Ratio):
            return (scalar(content.numerator, self.dtype) / content.denominator).value
        if not isinstance(content, Expr):
            return body.constant(content, type)
        size = body.pure(
            SizeOp, (), scalar_type(dtypes.i64), {"value": SizesAttr((content,))}, body.depth
        )
        return Scalar(dtypes.i64, size).cast(self.dtype).value

    def cast(self, dtype: DType) -> Scalar:
        """The nearest value of `dtype`. Floats become integers by rounding towards zero."""
        source = self.dtype
        target = dtype.compute
        known = self.known
        if dtype is source:
            return self
        if dtype is boolean:
            return apply("ne", self, 0)
        if isinstance(known, Expr) and dtype in (dtypes.i64, dtypes.i32):
            return Scalar(dtype, known)
        if is_folding() and dtype in (dtypes.f32, dtypes.f64) and isinstance(known, Expr):
            return Scalar(dtype, Ratio(known))
        if self.ratio and known is None and dtype in (dtypes.i64, dtypes.i32):
            if (whole := self.ratio.truncated()) is not None:
                return Scalar(dtype, whole)
        if dtype.is_integer and target is not dtype:
            return self._cast_below_a_byte(dtype)
        if isinstance(known, int | float):
            with np.errstate(all="ignore"):
                return _known(dtype, source.numpy.type(known).astype(dtype.numpy))
        if target is not dtype:
            to = {"to": StringAttr(dtype.name)}
            return emit(RoundOp, [self.cast(target)], target, to)
        if source.is_float and not target.is_float and target.bits < 32:
            return self.cast(dtypes.i32).cast(target)
        op_type = _conversion(source, target)
        return emit(op_type, [self], target) if op_type else Scalar(target, self.value)

    def _cast_below_a_byte(self, dtype: DType) -> Scalar:
        """Integers wrap around. As in `ml_dtypes`, floats that are out of range give 0."""
        if not self.dtype.is_float:
            return wrap_integer(self.cast(dtype.compute), dtype)
        least, greatest = dtype.limits
        return where((self > least - 1) & (self < greatest + 1), self, 0).cast(dtype.compute)

    def bitcast(self, dtype: DType) -> Scalar:
        """The same bits as another type of the same width."""
        if scalar_type(dtype) == scalar_type(self.dtype):
            return Scalar(dtype, self.value)
        return emit(arith.BitcastOp, [self], dtype)


def wrap_integer(value: Scalar, dtype: DType) -> Scalar:
    """Keep the bits of `value` that `dtype` has, and extend their sign if it is signed."""
    unused = value.dtype.bits - dtype.bits
    return (value << unused) >> unused if unused else value


def _conversion(source: DType, target: DType) -> type[Operation] | None:
    if source.is_float and target.is_float:
        return arith.ExtFOp if target.bits > source.bits else arith.TruncFOp
    if source.is_float:
        return arith.FPToSIOp if target.kind == "signed" else arith.FPToUIOp
    if target.is_float:
        return arith.SIToFPOp if source.kind == "signed" else arith.UIToFPOp
    if target.bits > source.bits:
        return arith.ExtSIOp if source.kind == "signed" else arith.ExtUIOp
    return arith.TruncIOp if target.bits < source.bits else None


def _known(dtype: DType, number: Any) -> Scalar:
    rounded = dtype.compute.numpy.type(number)
    return Scalar(dtype, float(rounded) if dtype.is_float else int(rounded))


def scalar(operand: Operand, dtype: DType = dtypes.i64) -> Scalar:
    """A number or a size as a scalar of `dtype`. Scalars pass unchanged."""
    if isinstance(operand, Value):
        assert isinstance(operand, Scalar)
        return operand
    if isinstance(operand, Expr):
        return Scalar(dtypes.i64, operand).cast(dtype.compute)
    least, greatest = dtype.compute.limits
    if not dtype.is_float and not (least <= operand <= greatest and operand == int(operand)):
        raise ModelError(f"{operand} is not a value of {dtype.numpy_name}")
    with np.errstate(over="ignore"):
        return _known(dtype, operand)


def emit(
    op_type: type[Operation],
    operands: Sequence[Scalar],
    dtype: DType,
    properties: Properties | None = None,
) -> Scalar:
    values = [operand.value for operand in operands]
    type: Attribute = scalar_type(dtype)
    return Scalar(dtype, current_body().pure(op_type, values, type, properties))


def lifted(function: Callable[..., Scalar], operands: Sequence[Operand], dtype: DType) -> Any:
    """`function` of the operands if they are scalars, else of each of their elements."""
    for operand in operands:
        if isinstance(operand, Value) and not isinstance(operand, Scalar):
            return operand.lift(function, operands, dtype)
    return function(*operands)


def common_type(operands: Sequence[Operand]) -> DType:
    """The type of the values among `operands`. Numbers and sizes adapt to it."""
    types = [operand.dtype for operand in operands if isinstance(operand, Value)]
    if other := next((dtype for dtype in types if dtype.compute is not types[0].compute), None):
        raise ModelError(f"cannot combine {types[0].numpy_name} with {other.numpy_name}")
    if types:
        return max(types, key=lambda dtype: dtype.bits)
    return dtypes.f32 if any(isinstance(operand, float) for operand in operands) else dtypes.i64


def apply(name: str, *operands: Operand) -> Any:
    """Apply one of the `PRIMITIVES`."""
    dtype = common_type(operands)
    result = boolean if PRIMITIVES[name].predicates else dtype
    return lifted(
        lambda *xs: _apply(name, [scalar(x, dtype) for x in xs], result), operands, result
    )


def _apply(name: str, operands: list[Scalar], result: DType) -> Scalar:
    primitive = PRIMITIVES[name]
    dtype = operands[0].dtype
    op_type = primitive.op_for(dtype)
    if op_type is None:
        raise ModelError(f"'{name}' is not defined for {dtype.numpy_name}")
    known = [operand.known for operand in operands]
    if all(isinstance(value, int | float) for value in known):
        with np.errstate(all="ignore"):
            return _known(result, primitive.on_numbers(*map(dtype.numpy.type, known)))
    ratios = [operand.ratio for operand in operands if operand.ratio]
    if is_folding() and len(ratios) == len(operands) and (ratio := fold_ratios(name, ratios)):
        return Scalar(result, ratio)
    if None not in known and primitive.on_sizes:
        if (size := primitive.on_sizes(*known)) is not None:
            return Scalar(result, size)
    if name in ("mul", "div") and known[1] == 1:
        return operands[0]
    if name == "mul" and known[0] == 1:
        return operands[1]
    if name in ("div", "rem") and not dtype.is_float:
        return _divide_integers(op_type, *operands)
    if comparison := primitive.predicate_for(dtype):
        return emit(op_type, operands, result, predicate(comparison, dtype.is_float))
    return emit(op_type, operands, result)


def _divide_integers(op_type: type[Operation], dividend: Scalar, divisor: Scalar) -> Scalar:
    """Divide, but by 1 in place of 0 and -1, on which processors may trap."""
    dtype = divisor.dtype
    minus_one = apply("eq", divisor, -1) if dtype.kind == "signed" else scalar(0, boolean)
    safe = where(apply("eq", divisor, 0) | minus_one, 1, divisor)
    result = emit(op_type, [dividend, safe], dtype)
    return where(minus_one, -result, result) if op_type is arith.DivSIOp else result


def where(condition: Operand, if_true: Operand, if_false: Operand) -> Any:
    """Choose between two values. Both are computed."""
    dtype = common_type([if_true, if_false])

    def choose(condition: Operand, first: Operand, second: Operand) -> Scalar:
        test = scalar(condition, boolean)
        choices = [scalar(first, dtype), scalar(second, dtype)]
        if test.known is not None:
            return choices[0 if test.known else 1]
        return emit(arith.SelectOp, [test, *choices], dtype)

    return lifted(choose, [condition, if_true, if_false], dtype)
