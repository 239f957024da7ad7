"""What passes have in common."""

from __future__ import annotations

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block
from xdsl.passes import ModulePass

from ..dialects.kern import KernelOp
from ..dialects.module import functions, kernels, target_of, update_function_type
from ..target import Target


class Pass(ModulePass):
    """A frozen dataclass whose fields are its options. Its docstring is its summary in `opt`."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        self.run(op)

    def run(self, module: ModuleOp) -> None:
        raise NotImplementedError


class FunctionPass(Pass):
    """Rewrites the body of each function by itself."""

    def run(self, module: ModuleOp) -> None:
        for function in functions(module):
            self.rewrite(function.body.block, target_of(module))
            update_function_type(function)

    def rewrite(self, block: Block, target: Target) -> None:
        raise NotImplementedError


class KernelPass(Pass):
    """Rewrites each kernel that is not scheduled yet, for the processor that it runs on."""

    def run(self, module: ModuleOp) -> None:
        target = target_of(module)
        for kernel in kernels(module):
            if kernel.tasks is None:
                self.rewrite(kernel, target if kernel.gpu else target.host)

    def rewrite(self, kernel: KernelOp, target: Target) -> None:
        raise NotImplementedError
