"""What every target's schedule for attention requires of a kernel."""

from __future__ import annotations

from ..analysis.declined import Declined
from ..analysis.kernel_info import KernelInfo
from ..analysis.products import Attention, attend_in, count_of
from ..dialects.lin.ops import AssertOp
from ..dialects.sym.size import symbols_of
from .schedule import IllegalScheduleError

NO_ATTENTION = Declined("it holds no lin.attend")


def attention_in(kernel: KernelInfo) -> Attention:
    attend = attend_in(kernel.generic)
    if attend is None:
        raise IllegalScheduleError(NO_ATTENTION.reason)
    attention = Attention.of(kernel.generic, attend, kernel.nest(kernel.generic))
    has_checks = any(isinstance(op, AssertOp) for op in attend.walk())
    is_uneven = any(map(kernel.dependencies.of_symbol, symbols_of(count_of(attend.loops))))
    if not (attention and attention.queries and attention.features) or has_checks or is_uneven:
        raise IllegalScheduleError("only the forms that fuse-attention makes can be scheduled")
    return attention
