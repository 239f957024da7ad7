"""Computes the logistic function with the GPU's own `exp2`, which is one instruction.

Needs unscheduled kernels, before `approximate-math` gives the function its polynomial.

    %y = lin.logistic %x      ->      ... math.exp2 ... %y = arith.divf ...
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.math import Exp2Op

from ....builder.elementary import LN2
from ....builder.scalars import Scalar, emit
from ....dialects.kern import KernelOp
from ....dialects.lin.float_ops import LogisticOp
from ....dtypes import f32
from ....passes.base import KernelPass
from ....passes.kernels.approximate_math import replace_functions
from ....processors import Gpu


def fast_exp(x: Scalar) -> Scalar:
    """One instruction and a product, whose rounding costs about `|x|` units in the last place."""
    return emit(Exp2Op, [x * (1 / LN2)], f32)


@dataclass(frozen=True)
class UseExp2(KernelPass):
    """Compute the logistic function with the GPU's exp2."""

    name = "use-exp2"
    runs_on = Gpu

    def rewrite(self, kernel: KernelOp, gpu: Gpu) -> None:
        replace_functions(kernel, {LogisticOp: lambda x: 1 / (1 + fast_exp(-x))})
