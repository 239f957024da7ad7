"""The names that a plugin with a pass, a schedule or a target needs. See docs/extending.md."""

from .analysis.declined import Declined
from .analysis.generics import generics
from .analysis.kernel_info import KernelInfo
from .analysis.products import Product, count_of
from .dialects.levels import Level
from .dialects.lin.schedules import flag, list_of, loop_name, number, one_of, optional
from .dialects.sym.size import Size, ceil_div, maximum, minimum
from .lowering.kernels_to_loops.body import Body
from .lowering.kernels_to_loops.loop_builder import LoopBuilder
from .lowering.loops_to_llvm.writer import Emitters, Writer
from .passes.base import FunctionPass, KernelPass, Pass
from .passes.remarks import remark
from .targets.base import Target
from .targets.cpu.target import CpuTarget
from .targets.products import product_in
from .targets.schedule import Schedule, require

__all__ = [
    "Body",
    "CpuTarget",
    "Declined",
    "Emitters",
    "FunctionPass",
    "KernelInfo",
    "KernelPass",
    "Level",
    "LoopBuilder",
    "Pass",
    "Product",
    "Schedule",
    "Size",
    "Target",
    "Writer",
    "ceil_div",
    "count_of",
    "flag",
    "generics",
    "list_of",
    "loop_name",
    "maximum",
    "minimum",
    "number",
    "one_of",
    "optional",
    "product_in",
    "remark",
    "require",
]
