"""The scalar operations: which op each is for each kind of element, and how to fold it."""

from __future__ import annotations

import math as python_math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from xdsl.dialects import arith, math
from xdsl.ir import Operation

from ..dialects.lin.float_ops import LogisticOp, RemainderOp
from ..dialects.sym.ranges import Ranges
from ..dialects.sym.size import Size, maximum, minimum
from ..dtypes import DType

OpType = type[Operation]


@dataclass(frozen=True)
class Primitive:
    """`on_numbers` folds NumPy scalars. `on_sizes` folds size expressions, or returns None."""

    on_numbers: Callable[..., Any]
    float_op: OpType | None = None
    signed_op: OpType | None = None
    unsigned_op: OpType | None = None
    on_sizes: Callable[..., Size | None] | None = None
    predicates: tuple[str, str, str] | None = None

    def op_for(self, dtype: DType) -> OpType | None:
        if dtype.is_float:
            return self.float_op
        if dtype.kind == "signed":
            return self.signed_op
        return self.unsigned_op or self.signed_op

    def predicate_for(self, dtype: DType) -> str | None:
        if self.predicates is None:
            return None
        for_floats, for_signed, for_unsigned = self.predicates
        if dtype.is_float:
            return for_floats
        return for_signed if dtype.kind == "signed" else for_unsigned


def _is_less(left: Size, right: Size) -> int | None:
    """1 or 0, or None if it depends on the symbols."""
    ranges = Ranges()
    if ranges.is_nonnegative(right - left - 1):
        return 1
    return 0 if ranges.is_nonnegative(left - right) else None


def _is_equal(left: Size, right: Size) -> int | None:
    if left == right:
        return 1
    if _is_less(left, right) or _is_less(right, left):
        return 0
    return None


def _is_unequal(left: Size, right: Size) -> int | None:
    equal = _is_equal(left, right)
    return None if equal is None else 1 - equal


def _truncating_quotient(size: Size, divisor: Size) -> Size | None:
    ranges = Ranges()
    if not ranges.is_nonnegative(divisor):
        return None
    if ranges.is_nonnegative(size):
        return size // divisor
    return maximum(size, 0) // divisor - maximum(-size, 0) // divisor


def _truncating_remainder(size: Size, divisor: Size) -> Size | None:
    quotient = _truncating_quotient(size, divisor)
    return None if quotient is None else size - quotient * divisor


def _divide(a: Any, b: Any) -> Any:
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


def _comparison(fold: Any, on_sizes: Callable[..., Size | None], *predicates: str) -> Primitive:
    first, second, third = predicates
    return Primitive(fold, arith.CmpfOp, arith.CmpiOp, None, on_sizes, (first, second, third))


PRIMITIVES: dict[str, Primitive] = {
    "add": Primitive(np.add, arith.AddfOp, arith.AddiOp, on_sizes=operator.add),
    "sub": Primitive(np.subtract, arith.SubfOp, arith.SubiOp, on_sizes=operator.sub),
    "mul": Primitive(np.multiply, arith.MulfOp, arith.MuliOp, on_sizes=operator.mul),
    "div": Primitive(_divide, arith.DivfOp, arith.DivSIOp, arith.DivUIOp, _truncating_quotient),
    "rem": Primitive(np.fmod, RemainderOp, arith.RemSIOp, arith.RemUIOp, _truncating_remainder),
    "max": Primitive(np.maximum, arith.MaximumfOp, arith.MaxSIOp, arith.MaxUIOp, maximum),
    "min": Primitive(np.minimum, arith.MinimumfOp, arith.MinSIOp, arith.MinUIOp, minimum),
    "and": Primitive(np.bitwise_and, signed_op=arith.AndIOp),
    "or": Primitive(np.bitwise_or, signed_op=arith.OrIOp),
    "xor": Primitive(np.bitwise_xor, signed_op=arith.XOrIOp),
    "shl": Primitive(np.left_shift, signed_op=arith.ShLIOp),
    "shr": Primitive(np.right_shift, None, arith.ShRSIOp, arith.ShRUIOp),
    "eq": _comparison(np.equal, _is_equal, "oeq", "eq", "eq"),
    "ne": _comparison(np.not_equal, _is_unequal, "une", "ne", "ne"),
    "lt": _comparison(np.less, _is_less, "olt", "slt", "ult"),
    "le": _comparison(np.less_equal, lambda a, b: _is_less(a, b + 1), "ole", "sle", "ule"),
    "neg": Primitive(np.negative, arith.NegfOp),
    "abs": Primitive(np.abs, math.AbsFOp, math.AbsIOp, on_sizes=lambda a: maximum(a, -a)),
    "fma": Primitive(lambda a, b, c: a * b + c, math.FmaOp),
    "pow": Primitive(np.power, math.PowFOp),
    "copysign": Primitive(np.copysign, math.CopySignOp),
    "floor": Primitive(np.floor, math.FloorOp),
    "ceil": Primitive(np.ceil, math.CeilOp),
    "trunc": Primitive(np.trunc, math.TruncOp),
    "round": Primitive(np.rint, math.RoundEvenOp),
    "sqrt": Primitive(np.sqrt, math.SqrtOp),
    "exp": Primitive(np.exp, math.ExpOp),
    "expm1": Primitive(np.expm1, math.ExpM1Op),
    "log": Primitive(np.log, math.LogOp),
    "log1p": Primitive(np.log1p, math.Log1pOp),
    "logistic": Primitive(lambda a: 1 / (1 + np.exp(-a)), LogisticOp),
    "erf": Primitive(python_math.erf, math.ErfOp),
    "sin": Primitive(np.sin, math.SinOp),
    "cos": Primitive(np.cos, math.CosOp),
    "tan": Primitive(np.tan, math.TanOp),
    "asin": Primitive(np.arcsin, math.AsinOp),
    "acos": Primitive(np.arccos, math.AcosOp),
    "atan": Primitive(np.arctan, math.AtanOp),
    "sinh": Primitive(np.sinh, math.SinhOp),
    "tanh": Primitive(np.tanh, math.TanhOp),
    "asinh": Primitive(np.arcsinh, math.AsinhOp),
    "acosh": Primitive(np.arccosh, math.AcoshOp),
    "atanh": Primitive(np.arctanh, math.AtanhOp),
}


def reduction_kind(name: str, dtype: DType) -> str:
    """The kind of `lin.reduce` for one of "add", "mul", "max" and "min"."""
    if dtype.kind == "bool":
        return "or" if name in ("add", "max") else "and"
    if name in ("add", "mul"):
        return name
    if dtype.is_float:
        return f"{name}imumf"
    return f"{name}si" if dtype.kind == "signed" else f"{name}ui"


def reduction_identity(name: str, dtype: DType) -> float:
    least, greatest = dtype.limits
    return {"add": 0, "mul": 1, "max": least, "min": greatest}[name]
