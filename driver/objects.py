"""Turns a module at the kernels level into object code and PTX, through the cache.

A kernel that is in the cache is replaced by a declaration before `kernels-to-loops`, which is the
slowest pipeline. The others are lowered one by one, so that LLVM works on one while the next is
lowered.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.dialects.func import FuncOp
from xdsl.parser import Parser
from xdsl.passes import ModulePass

from ..dialects.kern import Grid, KernelOp
from ..dialects.locations import locate, nodes_of
from ..dialects.module import INIT, functions, kernels, launches, rename_kernels
from ..dialects.rewriting import erase, insert_before
from ..dialects.text import print_ir
from ..processors import Processor, host_cpu
from ..targets.base import Target
from ..targets.schedule_kernels import scheduled_block
from .cache import cache_key, read_entry, write_entry
from .garbage import free_young_garbage
from .llvm import CodeGenerator
from .machines import hosts_of
from .options import Progress
from .pass_manager import run_passes
from .registry import target_of

# By a function's name and a processor, the code that the function needs there.
Objects = dict[tuple[str, Processor], list[bytes]]


@dataclass
class _Object:
    """Code that is in the cache or on its way there. An entry is a grid, then the code."""

    key: str
    machine: Target[Any]
    grid: str = ""
    code: bytes | Future[bytes] | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        if entry := read_entry(self.key):
            grid, _, self.code = entry.partition(b"\n")
            self.grid = grid.decode()

    def submit(self, text: str, generator: CodeGenerator, optimize: bool = True) -> None:
        processor = self.machine.processor
        as_assembly = self.machine.emits_assembly
        self.code = generator.submit(text, processor, optimize=optimize, as_assembly=as_assembly)

    def result(self) -> bytes:
        if isinstance(self.code, Future):
            self.code = self.code.result()
            write_entry(self.key, self.grid.encode() + b"\n" + self.code)
        assert self.code is not None
        return self.code


def compile_functions(
    module: ModuleOp,
    passes: Sequence[ModulePass],
    recipe: object,
    progress: Progress,
    only_init: bool = False,
) -> Objects:
    """Lower the module to loops, and generate its code. Kernels must be named by content.

    The `recipe` says all that has happened to them since, and will. With `only_init`, every kernel
    keeps its body, and the caller generates the rest of the code.
    """
    target = target_of(module)

    def machines(function: FuncOp) -> list[Target[Any]]:
        if function.sym_name.data == INIT:
            return [target.host.on(host_cpu())]
        return [] if only_init else hosts_of(target)

    by_name = {kernel.sym_name.data: kernel for kernel in kernels(module)}
    needs: dict[str, dict[Processor, _Object]] = {name: {} for name in by_name}
    objects: defaultdict[tuple[str, Processor], list[_Object]] = defaultdict(list)
    nodes: dict[str, list[str]] = {}
    for function in functions(module):
        launched = {launch.kernel.data: nodes_of(launch) for launch in launches(function)}
        nodes |= launched
        for name in launched:
            for machine in [target] if by_name[name].on_device else machines(function):
                processor = machine.processor
                if processor not in needs[name]:
                    key = cache_key(name, target.full_name, target.processor, processor, recipe)
                    needs[name][processor] = _Object(key, machine)
                objects[function.sym_name.data, processor].append(needs[name][processor])

    with CodeGenerator() as generator:
        for done, (name, kernel) in enumerate(by_name.items()):
            progress("lowering kernels", done, len(needs))
            wanted = list(needs[name].values())
            if wanted and not only_init and all(item.code for item in wanted):
                _declare(kernel, wanted[0].grid)
                continue
            kernel.location = locate(nodes.get(name, []))  # for errors, while it has no launch
            kernel = _lower_alone(kernel, module, passes)
            for item in wanted:
                item.grid = str(kernel.grid)
                item.submit(item.machine.translate(kernel), generator)
            if passes and not only_init:
                _drop_body(kernel)

        run_passes(module, passes)
        for function in functions(module):
            for machine in machines(function):
                text = machine.translate(function)
                item = _Object(cache_key(text, machine.processor), machine)
                if not item.code:
                    # It only prepares launches, and the time to optimise it grows too fast.
                    item.submit(text, generator, optimize=False)
                objects[function.sym_name.data, machine.processor].append(item)
        every = [item for items in objects.values() for item in items]
        for done, item in enumerate(every):
            progress("generating code", done, len(every))
            item.result()
    return {key: [item.result() for item in items] for key, items in objects.items()}


def _lower_alone(kernel: KernelOp, module: ModuleOp, passes: Sequence[ModulePass]) -> KernelOp:
    """Returns the kernel at the loops level, which is at the end of the module."""
    kernel.detach()
    alone = ModuleOp([kernel], dict(module.attributes))
    run_passes(alone, passes)
    [lowered] = kernels(alone)
    lowered.detach()
    module.body.block.add_op(lowered)
    return lowered


def _drop_body(kernel: KernelOp) -> None:
    """The loops of all kernels together would take more memory than most models' weights."""
    for op in reversed(list(kernel.body.ops)):
        op.detach()
        op.drop_all_references()
    free_young_garbage()


def names_by_content(module: ModuleOp) -> dict[str, str]:
    """A kernel's name is its symbol in the object code, so it must mean the same in every model.

    It starts with the first word of its name in the text, for those who read a debugger's output.
    """
    names: dict[str, str] = {}
    for kernel in kernels(module):
        name = kernel.sym_name.data
        kernel.properties["sym_name"] = StringAttr("kernel")
        digest = cache_key(print_ir(kernel))[:24]
        kernel.properties["sym_name"] = StringAttr(name)
        [word] = re.findall("^[a-z]*", name)
        names[name] = f"{word or 'kernel'}_{digest}"
    return names


def merge_and_rename(module: ModuleOp, names: Mapping[str, str]) -> None:
    """Of the kernels that get the same name, only the first stays."""
    taken: set[str] = set()
    for kernel in kernels(module):
        name = names.get(kernel.sym_name.data, kernel.sym_name.data)
        if name in taken:
            erase(kernel)
        taken.add(name)
    rename_kernels(module, names)


def _declare(kernel: KernelOp, text: str) -> None:
    grid = Grid.parse(Parser(Context(), text))
    if grid and kernel.tasks is None:
        insert_before(kernel, kernel.scheduled(scheduled_block(kernel), grid))
        erase(kernel)
