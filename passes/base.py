"""What a pass is."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, ClassVar, Protocol, Self

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block
from xdsl.passes import ModulePass

from ..dialects.kern import KernelOp
from ..dialects.levels import Level
from ..dialects.module import functions, kernels, update_function_type
from ..processors import Processor


class Machine(Protocol):
    """All that a shared pass knows of a target. The rest, it gets as options from the target."""

    @property
    def processor(self) -> Processor: ...

    def for_kernel(self, kernel: KernelOp) -> Machine: ...


class Compilation(Context):
    """The context that the pass manager gives to passes."""

    def __init__(self, target: Machine) -> None:
        super().__init__()
        self.target = target


class Pass(ModulePass):
    """A frozen dataclass whose fields are its options. Its docstring is its summary in `opt`."""

    # IR of another level is refused. A pass without a level takes any.
    level: ClassVar[Level | None] = None
    # The level that a lowering leaves.
    leaves: ClassVar[Level | None] = None
    # Whether a model computes the same without it, so that `--disable` takes its name.
    optional: ClassVar[bool] = False
    # What is for another kind of processor is left alone.
    runs_on: ClassVar[type[Processor]] = Processor

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        assert isinstance(ctx, Compilation)
        if isinstance(ctx.target.processor, self.runs_on):
            self.run(op, ctx.target)

    def run(self, module: ModuleOp, target: Any) -> None:
        raise NotImplementedError

    def without(self, disabled: Collection[str]) -> Self | None:
        """What is left of this pass when the optional passes of these names are disabled."""
        return None if self.name in disabled else self


class FunctionPass(Pass):
    """Rewrites the body of each function by itself."""

    def run(self, module: ModuleOp, target: Machine) -> None:
        for function in functions(module):
            self.rewrite(function.body.block, target.processor)
            update_function_type(function)

    def rewrite(self, block: Block, processor: Any, /) -> None:
        raise NotImplementedError


class KernelPass(Pass):
    """Rewrites each kernel for the processor that it runs on, which may be a GPU's host."""

    level: ClassVar[Level | None] = Level.KERNELS

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        assert isinstance(ctx, Compilation)
        for kernel in kernels(op):
            processor = ctx.target.for_kernel(kernel).processor
            # Kernels that come from the cache are at the loops level before the others.
            level = Level.KERNELS if kernel.tasks is None else Level.LOOPS
            if isinstance(processor, self.runs_on) and level is self.level:
                self.rewrite(kernel, processor)

    def rewrite(self, kernel: KernelOp, processor: Any, /) -> None:
        raise NotImplementedError
