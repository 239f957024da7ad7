"""Arithmetic, comparisons, logic and activations."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

from .. import dtypes
from ..dialects.lin.scalars import Scalar
from ..dtypes import DType, boolean
from ..errors import ModelError
from .builder import Builder
from .registry import op
from .tensor import Tensor

_f = Builder  # its functions are static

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
    "Floor": _f.floor,
    "HardSwish": lambda x: x * _f.clip(x / 6 + 0.5, 0, 1),
    "Log": _f.log,
    "Max": lambda *xs: reduce(_f.maximum, xs),
    "Mean": lambda *xs: reduce(operator.add, xs) / len(xs),
    "Min": lambda *xs: reduce(_f.minimum, xs),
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
    "Sum": lambda *xs: reduce(operator.add, xs),
    "Tan": _f.tan,
    "Tanh": _f.tanh,
    "Xor": operator.xor,
}

PREDICATES: dict[str, Callable[..., Any]] = {
    "Equal": _f.equal,
    "Greater": operator.gt,
    "GreaterOrEqual": operator.ge,
    "IsNaN": lambda x: _f.not_equal(x, x),
    "Less": operator.lt,
    "LessOrEqual": operator.le,
}


def _define(name: str, formula: Callable[..., Any], dtype: DType | None) -> None:
    op("", name)(lambda b, *inputs: b.elementwise(formula, *inputs, dtype=dtype))


for _name, _formula in FORMULAS.items():
    _define(_name, _formula, None)
for _name, _formula in PREDICATES.items():
    _define(_name, _formula, boolean)


def softplus(x: Any) -> Any:
    return _f.maximum(x, 0) + _f.log1p(_f.exp(-abs(x)))


def element_type(code: int) -> DType:
    """The type that an attribute such as `to` names."""
    if code not in dtypes.BY_ONNX_CODE:
        names = ", ".join(dtype.numpy_name for dtype in dtypes.ALL)
        raise ModelError(f"ONNX element type {code} is not supported; these are: {names}")
    return dtypes.BY_ONNX_CODE[code]


@op("", "Div")
def div(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    def quotient(dividend: Scalar, divisor: Scalar) -> Scalar:
        if x.dtype.is_integer:
            b.check(b.not_equal(divisor, 0), "integer division by zero")
        return dividend / divisor

    return b.elementwise(quotient, x, y)


@op("", "Pow")
def power(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    def raise_to(base: Scalar, exponent: Scalar) -> Scalar:
        if exponent.known in (1, 2, 3, 4):
            return reduce(operator.mul, [base] * int(exponent.known))  # type: ignore[arg-type]
        real = base.dtype if base.dtype.is_float else dtypes.f64
        return b.pow(base.cast(real), exponent.cast(real))

    return b.elementwise(raise_to, x, y)


@op("", "Where")
def where(b: Builder, condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return b.where(condition, x, y)


@op("", "Clip")
def clip(b: Builder, x: Tensor, low: Tensor | None = None, high: Tensor | None = None) -> Tensor:
    if low is not None:
        x = b.maximum(x, b.reshape(low, []))
    return x if high is None else b.minimum(x, b.reshape(high, []))


@op("", "Cast")
def cast(b: Builder, x: Tensor, *, to: int, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return x.cast(element_type(to))


@op("", "CastLike")
def cast_like(
    b: Builder, x: Tensor, like: Tensor, *, saturate: int = 1, round_mode: str = "up"
) -> Tensor:
    return x.cast(like.dtype)


@op("", "Gelu")
def gelu(b: Builder, x: Tensor, *, approximate: str = "none") -> Tensor:
    def formula(x: Scalar) -> Scalar:
        if approximate == "tanh":
            return 0.5 * x * (1 + b.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
        return 0.5 * x * (1 + b.erf(x * math.sqrt(0.5)))

    return b.elementwise(formula, x)


@op("", "LeakyRelu")
def leaky_relu(b: Builder, x: Tensor, *, alpha: float = 0.01) -> Tensor:
    return b.elementwise(lambda x: b.where(x < 0, alpha * x, x), x)


@op("", "HardSigmoid")
def hard_sigmoid(b: Builder, x: Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    return b.elementwise(lambda x: b.clip(alpha * x + beta, 0, 1), x)


@op("", "Elu")
def elu(b: Builder, x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return b.elementwise(lambda x: b.where(x < 0, alpha * b.expm1(x), x), x)
