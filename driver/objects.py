"""Turns a module at the kernels level into object code, through the cache.

A kernel that is in the cache is replaced by a declaration before `kernels-to-loops`, which is the
slowest pipeline. The others are lowered one by one, so that LLVM works on one while the next is
lowered.
"""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.dialects.func import FuncOp
from xdsl.parser import Parser

from ..dialects.kern import KernelOp, LaunchLikeOp
from ..dialects.module import INIT, functions, kernels, rename_kernels, target_of
from ..dialects.rewriting import erase, insert_before
from ..dialects.syntax import parse_size
from ..dialects.text import print_ir
from ..lowering.cpu.schedule import scheduled_block
from ..lowering.llvm.module import emit_llvm
from ..target import Target, host_target
from .cache import cache_key, read_entry, write_entry
from .llvm import CodeGenerator
from .pipelines import parse_passes, run_passes

# Called with what is being done, how many steps of it are finished, and how many there are.
Progress = Callable[[str, int, int], None]


def no_progress(activity: str, done: int, total: int) -> None:
    pass


@dataclass
class _Object:
    """Code that is in the cache or on its way there. An entry is the task count, then the code."""

    key: str
    tasks: str = ""
    code: bytes | Future[bytes] | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        if entry := read_entry(self.key):
            tasks, _, self.code = entry.partition(b"\n")
            self.tasks = tasks.decode()

    def result(self) -> bytes:
        if isinstance(self.code, Future):
            self.code = self.code.result()
            write_entry(self.key, self.tasks.encode() + b"\n" + self.code)
        assert self.code is not None
        return self.code


def compile_functions(module: ModuleOp, progress: Progress) -> dict[str, list[bytes]]:
    """Lower the module to loops. Returns the objects that each function needs."""
    _name_kernels_by_content(module)
    target, passes = target_of(module), parse_passes("kernels-to-loops")
    needs: dict[str, dict[Target, _Object]] = {k.sym_name.data: {} for k in kernels(module)}
    objects: dict[str, list[_Object]] = {}
    for function in functions(module):
        machine, launched = _machine(function, target), _launched_by(function)
        for name in launched:
            if machine not in needs[name]:
                needs[name][machine] = _Object(cache_key(name, target, machine))
        objects[function.sym_name.data] = [needs[name][machine] for name in launched]

    with CodeGenerator() as generator:
        for done, kernel in enumerate(kernels(module)):
            progress("lowering kernels", done, len(needs))
            wanted = needs[kernel.sym_name.data]
            if wanted and all(item.code for item in wanted.values()):
                _declare(kernel, next(iter(wanted.values())).tasks)
                continue
            kernel.detach()
            run_passes(alone := ModuleOp([kernel], module.attributes), passes)
            [kernel] = kernels(alone)
            for machine, item in wanted.items():
                item.tasks = str(kernel.tasks and kernel.tasks.data[0])
                item.code = generator.submit(emit_llvm([kernel], machine), machine)
            kernel.detach()
            module.body.block.add_op(kernel)

        run_passes(module, passes)
        for function in functions(module):
            machine = _machine(function, target)
            text = emit_llvm([function], machine)
            item = _Object(cache_key(text, machine))
            # Unoptimised, as it only prepares launches, and the time to optimise grows too fast.
            item.code = item.code or generator.submit(text, machine, optimize=False)
            objects[function.sym_name.data].append(item)
        every = [item for items in objects.values() for item in items]
        for done, item in enumerate(every):
            progress("generating code", done, len(every))
            item.result()
    return {name: [item.result() for item in items] for name, items in objects.items()}


def _machine(function: FuncOp, target: Target) -> Target:
    return host_target() if function.sym_name.data == INIT else target


def _launched_by(function: FuncOp) -> list[str]:
    launches = (op for op in function.walk() if isinstance(op, LaunchLikeOp))
    return list(dict.fromkeys(op.kernel.data for op in launches))


def _name_kernels_by_content(module: ModuleOp) -> None:
    """A kernel's name is its symbol in the object code, so it must mean the same in every model."""
    names: dict[str, str] = {}
    for kernel in kernels(module):
        name = kernel.sym_name.data
        kernel.properties["sym_name"] = StringAttr("kernel")
        new_name = f"kernel_{cache_key(print_ir(kernel))[:24]}"
        kernel.properties["sym_name"] = StringAttr(name)
        if new_name in names.values():
            erase(kernel)
        names[name] = new_name
    rename_kernels(module, names)


def _declare(kernel: KernelOp, tasks: str) -> None:
    if kernel.tasks is None:
        count = parse_size(Parser(Context(), tasks))
        name, sizes = kernel.sym_name.data, kernel.symbols_inside()
        insert_before(kernel, KernelOp.of(name, sizes, scheduled_block(kernel), count))
        erase(kernel)
