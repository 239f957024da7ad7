"""Replaces elementary functions with polynomials, which vectorise and need no library.

Needs unscheduled kernels. `builder/elementary.py` has the formulas. Of float64,
`elementary64.py` has the common ones, and the others stay the C library's.

    %y = math.exp %x : f32      ->      ... math.fma ... arith.shli ... %y = arith.mulf ...
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from xdsl.dialects import math
from xdsl.ir import Operation

from ...builder import elementary, elementary64
from ...builder.scalars import Scalar, building_before
from ...dialects.kern import KernelOp
from ...dialects.lin.float_ops import LogisticOp
from ...dialects.rewriting import erase
from ...dialects.sym.types import scalar_type
from ...dtypes import DType, f32, f64
from ...processors import Processor
from ..base import KernelPass

Formula = Callable[..., Scalar]

APPROXIMATIONS: dict[type[Operation], Formula] = {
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
FLOAT64_APPROXIMATIONS: dict[type[Operation], Formula] = {
    math.ExpOp: elementary64.exp,
    math.ExpM1Op: elementary64.expm1,
    math.LogOp: elementary64.log,
    math.Log1pOp: elementary64.log1p,
    math.TanhOp: elementary64.tanh,
}


@dataclass(frozen=True)
class ApproximateMath(KernelPass):
    """Replace elementary functions with polynomials."""

    name = "approximate-math"

    def rewrite(self, kernel: KernelOp, processor: Processor) -> None:
        replace_functions(kernel, APPROXIMATIONS)
        replace_functions(kernel, FLOAT64_APPROXIMATIONS, f64)


def replace_functions(
    kernel: KernelOp, formulas: Mapping[type[Operation], Formula], dtype: DType = f32
) -> None:
    """Build the formula in place of each op of that type that has one."""
    for op in list(kernel.walk()):
        if type(op) in formulas and op.results[0].type == scalar_type(dtype):
            with building_before(op):
                value = formulas[type(op)](*(Scalar(dtype, x) for x in op.operands)).value
            op.results[0].replace_all_uses_with(value)
            erase(op)
