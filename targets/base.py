"""What a target is: a processor, the passes that prepare for it, its schedules and its code."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, Generic, Self, TypeVar

from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Dialect, Operation

from ..analysis.kernel_info import KernelInfo
from ..dialects.kern import KernelOp
from ..dialects.levels import Level
from ..dialects.locations import OpError
from ..dialects.loop import ReturnOp
from ..dialects.module import SIGNATURE_KEY
from ..lowering.kernels_to_loops.loop_builder import LoopBuilder
from ..lowering.loops_to_llvm.module import Definition, host_function, llvm_module
from ..lowering.loops_to_llvm.writer import Emitter, Writer
from ..passes.base import Pass
from ..processors import Cpu, Processor
from ..runtime.artifact import Program
from .schedule import Schedule

P = TypeVar("P", bound=Processor)


class Target(ABC, Generic[P]):
    # The part of a target's name before the colon.
    name: ClassVar[str]
    # Its schedules as attributes, and its own ops.
    dialects: ClassVar[Sequence[Dialect]]
    # For a kernel without a schedule, the first that applies is taken.
    schedules: ClassVar[Sequence[type[Schedule]]]
    # What writes its own ops as LLVM IR.
    intrinsics: ClassVar[Mapping[str, Emitter]]
    # Whether the artifact holds LLVM's assembly, which a driver compiles, and not object code.
    emits_assembly: ClassVar[bool] = False

    def __init__(self, processor: P) -> None:
        self.processor = processor

    @classmethod
    @abstractmethod
    def create(cls, processor: str, find: Callable[[str], Target[Any]]) -> Self | None:
        """`processor` follows the colon, and may be empty. `find` gives other targets by name."""

    @property
    def full_name(self) -> str:
        """A name that means the same on every machine."""
        return f"{self.name}:{self.processor.name}"

    @abstractmethod
    def pipeline(self, level: Level) -> list[Pass]:
        """The passes of one stage, in order, with their options.

        The stage of the onnx level ends with the conversion to linalg, and that of linalg stays
        there. The other two start one level higher, and lead to theirs.
        """

    def algorithms(self, schedule: Schedule, kernel: KernelInfo) -> Iterable[Schedule]:
        """For `tune`: starts of schedules that need other layouts. They need not fit."""
        return ()

    # Where code runs

    @property
    @abstractmethod
    def host(self) -> Target[Cpu]:
        """What the kernels that are not on a device are scheduled for. A CPU is its own host."""

    def host_processors(self) -> list[Cpu]:
        """An artifact has the host's code for each of these."""
        return [self.host.processor]

    def for_kernel(self, kernel: KernelOp) -> Target[Any]:
        return self if kernel.on_device else self.host

    def on(self, processor: P) -> Self:
        """To translate for another processor what is scheduled already."""
        return type(self)(processor)

    # Code

    def kernel_builder(self, kernel: KernelOp, block: Block) -> LoopBuilder:
        """What a schedule builds the kernel's loops with, in `block`."""
        return LoopBuilder(block)

    def translate(self, *ops: Operation) -> str:
        """One LLVM module of these kernels and host functions."""
        return llvm_module([self._define(op) for op in ops], self.processor)

    def _define(self, op: Operation) -> Definition:
        if isinstance(op, FuncOp) and SIGNATURE_KEY in op.attributes:
            return host_function(op, self.processor)
        if not isinstance(op, KernelOp):
            raise OpError(op, f"cannot translate this '{op.name}'; run kernels-to-loops first")
        if op.tasks is None or not isinstance(op.body.last_op, ReturnOp):
            raise OpError(op, "cannot translate this kernel; run kernels-to-loops first")
        if bool(op.on_device) == (self.host is self):
            raise OpError(op, f"this kernel is not scheduled for {self.processor.cpu}")
        writer = Writer(op.sym_name.data, self.processor, self.intrinsics)
        return Definition(self.define_kernel(writer, op), writer)

    @abstractmethod
    def define_kernel(self, writer: Writer, kernel: KernelOp) -> str:
        """The LLVM function of a scheduled kernel, in the form in which the runtime calls it."""

    def with_device_code(self, program: Program, code: Sequence[bytes]) -> Program:
        """Add the code of the kernels that are on a device."""
        return program
