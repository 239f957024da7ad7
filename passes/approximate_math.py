"""Replaces float32 elementary functions with polynomials, which vectorise and need no library.

Needs unscheduled kernels. `elementary.py` has the formulas. Float64 keeps the C library's
functions. A GPU computes the logistic function with its own `exp2`.

    %y = math.exp %x : f32      ->      ... math.fma ... arith.shli ... %y = arith.mulf ...
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from xdsl.dialects import builtin, math
from xdsl.ir import Operation

from ..dialects.kern import KernelOp
from ..dialects.lin.float_ops import LogisticOp
from ..dialects.lin.scalars import Scalar, building_before, emit
from ..dialects.rewriting import erase
from ..dtypes import f32
from ..target import Target
from . import elementary
from .base import KernelPass

APPROXIMATIONS: dict[type[Operation], Callable[..., Scalar]] = {
    math.ExpOp: elementary.exp,
    math.ExpM1Op: elementary.expm1,
    math.LogOp: elementary.log,
    math.Log1pOp: elementary.log1p,
    math.PowFOp: elementary.power,
    LogisticOp: elementary.logistic,
    math.ErfOp: elementary.erf,
    math.SinOp: elementary.sin,
    math.CosOp: elementary.cos,
    math.TanOp: elementary.tan,
    math.AsinOp: elementary.asin,
    math.AcosOp: elementary.acos,
    math.AtanOp: elementary.atan,
    math.SinhOp: elementary.sinh,
    math.TanhOp: elementary.tanh,
    math.AsinhOp: elementary.asinh,
    math.AcoshOp: elementary.acosh,
    math.AtanhOp: elementary.atanh,
}


def gpu_exp(x: Scalar) -> Scalar:
    """One instruction and a product, whose rounding costs about `|x|` units in the last place."""
    return emit(math.Exp2Op, [x * (1 / elementary.LN2)], f32)


_FOR_GPU = APPROXIMATIONS | {LogisticOp: lambda x: 1 / (1 + gpu_exp(-x))}


@dataclass(frozen=True)
class ApproximateMath(KernelPass):
    """Replace float32 elementary functions with polynomials."""

    name = "approximate-math"

    def rewrite(self, kernel: KernelOp, target: Target) -> None:
        formulas = _FOR_GPU if target.gpu else APPROXIMATIONS
        for op in list(kernel.walk()):
            if type(op) in formulas and op.results[0].type == builtin.f32:
                with building_before(op):
                    value = formulas[type(op)](*(Scalar(f32, x) for x in op.operands)).value
                op.results[0].replace_all_uses_with(value)
                erase(op)
