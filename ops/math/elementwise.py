"""Arithmetic, comparisons, logic and activations."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

from ... import dtypes
from ...builder.builder import Builder
from ...builder.registry import built_in, taking_strings_and_maps
from ...builder.scalars import Scalar
from ...builder.strings import Strings, equal_strings, require_strings
from ...builder.tensor import Tensor
from ...dtypes import DType, boolean
from ..attributes import one_of

_f = Builder  # its functions are static
# An op with more inputs takes them in groups. One kernel for all would run out of registers.
MAX_OPERANDS = 32

FORMULAS: dict[str, Callable[..., Any]] = {
    "Abs": abs,
    "Acos": _f.acos,
    "Acosh": _f.acosh,
    "Add": operator.add,
    "And": operator.and_,
    "Asin": _f.asin,
    "Asinh": _f.asinh,
    "Atan": _f.atan,
    "Atanh": _f.atanh,
    "BitwiseAnd": operator.and_,
    "BitwiseNot": operator.invert,
    "BitwiseOr": operator.or_,
    "BitwiseXor": operator.xor,
    "Ceil": _f.ceil,
    "Cos": _f.cos,
    "Cosh": _f.cosh,
    "Erf": _f.erf,
    "Exp": _f.exp,
    "Expm1": _f.expm1,
    "Floor": _f.floor,
    "HardSwish": lambda x: x * _f.clip(x / 6 + 0.5, 0, 1),
    "Log": _f.log,
    "Log1p": _f.log1p,
    "Mish": lambda x: x * _f.tanh(softplus(x)),
    "Mul": operator.mul,
    "Neg": operator.neg,
    "Not": operator.invert,
    "Or": operator.or_,
    "PRelu": lambda x, slope: _f.where(x < 0, x * slope, x),
    "Reciprocal": lambda x: 1 / x,
    "Relu": lambda x: _f.maximum(x, 0),
    "Round": _f.round,
    "Sigmoid": _f.sigmoid,
    "Sign": lambda x: _f.where(x > 0, 1, _f.where(x < 0, -_f.scalar(1, x.dtype), x)),
    "Sin": _f.sin,
    "Sinh": _f.sinh,
    "Softplus": lambda x: softplus(x),
    "Softsign": lambda x: x / (1 + abs(x)),
    "Sqrt": _f.sqrt,
    "Sub": operator.sub,
    "Tan": _f.tan,
    "Tanh": _f.tanh,
    "Xor": operator.xor,
}

PREDICATES: dict[str, Callable[..., Any]] = {
    "Greater": operator.gt,
    "GreaterOrEqual": operator.ge,
    "IsNaN": lambda x: _f.not_equal(x, x),
    "Less": operator.lt,
    "LessOrEqual": operator.le,
}


@built_in("", "Equal")
@taking_strings_and_maps
def equal(b: Builder, x: Tensor | Strings, y: Tensor | Strings) -> Tensor:
    if isinstance(x, Tensor) and isinstance(y, Tensor):
        return b.elementwise(_f.equal, x, y, dtype=boolean)
    return equal_strings(b, require_strings(x), require_strings(y))


def _define(name: str, formula: Callable[..., Any], dtype: DType | None) -> None:
    built_in("", name)(lambda b, *inputs: b.elementwise(formula, *inputs, dtype=dtype))


for _name, _formula in FORMULAS.items():
    _define(_name, _formula, None)
for _name, _formula in PREDICATES.items():
    _define(_name, _formula, boolean)


def _combine_all(
    b: Builder,
    combine: Callable[..., Any],
    inputs: Sequence[Tensor],
    finish: Callable[[Scalar], Scalar] = lambda x: x,
) -> Tensor:
    dtype = inputs[0].dtype
    while len(inputs) > MAX_OPERANDS:
        groups = (inputs[at : at + MAX_OPERANDS] for at in range(0, len(inputs), MAX_OPERANDS))
        inputs = [
            b.elementwise(lambda *xs: reduce(combine, xs), *group, dtype=dtype.compute)
            for group in groups
        ]
    return b.elementwise(lambda *xs: finish(reduce(combine, xs)), *inputs, dtype=dtype)


@built_in("", "Max")
def greatest(b: Builder, *inputs: Tensor) -> Tensor:
    return _combine_all(b, b.maximum, inputs)


@built_in("", "Min")
def least(b: Builder, *inputs: Tensor) -> Tensor:
    return _combine_all(b, b.minimum, inputs)


@built_in("", "Sum")
def total(b: Builder, *inputs: Tensor) -> Tensor:
    return _combine_all(b, operator.add, inputs)


@built_in("", "Mean")
def mean(b: Builder, *inputs: Tensor) -> Tensor:
    return _combine_all(b, operator.add, inputs, lambda x: x / len(inputs))


def softplus(x: Any) -> Any:
    return _f.maximum(x, 0) + _f.log1p(_f.exp(-abs(x)))


@built_in("", "Div")
def div(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    def quotient(dividend: Scalar, divisor: Scalar) -> Scalar:
        if x.dtype.is_integer:
            b.check(b.not_equal(divisor, 0), "integer division by zero")
        return dividend / divisor

    return b.elementwise(quotient, x, y)


@built_in("", "Mod")
def mod(b: Builder, x: Tensor, y: Tensor, *, fmod: int = 0) -> Tensor:
    one_of("fmod", fmod, (0, 1))

    def rest(dividend: Scalar, divisor: Scalar) -> Scalar:
        if x.dtype.is_integer:
            b.check(b.not_equal(divisor, 0), "integer division by zero")
        return b.remainder(dividend, divisor) if fmod else b.modulo(dividend, divisor)

    return b.elementwise(rest, x, y)


@built_in("", "BitShift")
def bit_shift(b: Builder, x: Tensor, y: Tensor, *, direction: str) -> Tensor:
    one_of("direction", direction, ("LEFT", "RIGHT"))
    last = x.dtype.bits - 1

    def shift(value: Scalar, count: Scalar) -> Scalar:
        fits = (count >= 0) & (count <= last)
        count = b.where(fits, count, last)
        shifted = value << count if direction == "LEFT" else value >> count
        keeps_sign = direction == "RIGHT" and x.dtype.kind == "signed"
        return shifted if keeps_sign else b.where(fits, shifted, 0)

    return b.elementwise(shift, x, y)


@built_in("", "Pow")
def power(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    def raise_to(base: Scalar, exponent: Scalar) -> Scalar:
        if exponent.known in (1, 2, 3, 4):
            return reduce(operator.mul, [base] * int(exponent.known))  # type: ignore[arg-type]
        if base.dtype.is_integer and exponent.dtype.is_integer:
            return _integer_power(base, exponent)
        if not base.dtype.is_float:
            base = base.cast(dtypes.f64)
        if exponent.known == 0.5:
            return abs(b.sqrt(b.where(b.equal(base, -math.inf), math.inf, base)))
        if exponent.dtype.is_integer:  # as a float, a large one would lose its last bit
            size = b.pow(abs(base), exponent.cast(base.dtype))
            return b.where(b.equal(exponent & 1, 0), size, b.copysign(size, base))
        return b.pow(base, exponent.cast(base.dtype))

    return b.elementwise(raise_to, x, y)


def _integer_power(base: Scalar, exponent: Scalar) -> Scalar:
    """By squaring. From 64 on, only 0, 1 and -1 have powers that fit, so parity is enough."""
    bits = _f.where((exponent < 0) | (exponent > 64), (exponent & 1) + 64, exponent)
    result = _f.scalar(1, base.dtype)
    square = base
    for bit in range(7):
        result = result * _f.where(_f.not_equal(bits & (1 << bit), 0), square, 1)
        square = square * square
    return _f.where((exponent < 0) & _f.not_equal(abs(base), 1), 0, result)


@built_in("", "IsInf")
def is_inf(b: Builder, x: Tensor, *, detect_negative: int = 1, detect_positive: int = 1) -> Tensor:
    def test(x: Scalar) -> Scalar:
        below = b.equal(x, -math.inf)
        above = b.equal(x, math.inf)
        return (below & bool(detect_negative)) | (above & bool(detect_positive))

    return b.elementwise(test, x, dtype=boolean)


@built_in("", "Where")
def where(b: Builder, condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return b.where(condition, x, y)


@built_in("", "Clip")
def clip(b: Builder, x: Tensor, low: Tensor | None = None, high: Tensor | None = None) -> Tensor:
    if low is not None:
        x = b.maximum(x, b.reshape(low, []))
    return x if high is None else b.minimum(x, b.reshape(high, []))


@built_in("", "Gelu")
def gelu(b: Builder, x: Tensor, *, approximate: str = "none") -> Tensor:
    one_of("approximate", approximate, ("none", "tanh"))

    def formula(x: Scalar) -> Scalar:
        if approximate == "tanh":  # as a sigmoid, since 1 + tanh cancels for negative x
            return x * b.sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x * x * x))
        return 0.5 * x * (1 + b.erf(x * math.sqrt(0.5)))

    return b.elementwise(formula, x)


@built_in("", "LeakyRelu")
def leaky_relu(b: Builder, x: Tensor, *, alpha: float = 0.01) -> Tensor:
    return b.elementwise(lambda x: b.where(x < 0, alpha * x, x), x)


@built_in("", "HardSigmoid")
def hard_sigmoid(b: Builder, x: Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    return b.elementwise(lambda x: b.clip(alpha * x + beta, 0, 1), x)


@built_in("", "Elu")
def elu(b: Builder, x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return b.elementwise(lambda x: b.where(x < 0, alpha * b.expm1(x), x), x)


@built_in("", "Selu")
def selu(
    b: Builder, x: Tensor, *, alpha: float = 1.6732631921768188, gamma: float = 1.0507010221481323
) -> Tensor:
    return elu(b, x, alpha=alpha) * gamma


@built_in("", "Celu")
def celu(b: Builder, x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return b.elementwise(lambda x: b.where(x < 0, alpha * b.expm1(x / alpha), x), x)


@built_in("", "ThresholdedRelu")
def thresholded_relu(b: Builder, x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return b.elementwise(lambda x: b.where(x > alpha, x, 0), x)


@built_in("", "Swish")
def swish(b: Builder, x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return b.elementwise(lambda x: x * b.sigmoid(alpha * x), x)


@built_in("", "Shrink")
def shrink(b: Builder, x: Tensor, *, bias: float = 0.0, lambd: float = 0.5) -> Tensor:
    def formula(x: Scalar) -> Scalar:
        if not x.dtype.is_float:
            x = x.cast(dtypes.f64)
        return b.where(x < -lambd, x + bias, b.where(x > lambd, x - bias, 0))

    return b.elementwise(formula, x)
