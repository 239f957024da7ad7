"""Turns a module at the kernels level into object code and PTX, through the cache.

A kernel that is in the cache is replaced by a declaration before `kernels-to-loops`, which is the
slowest pipeline. The others are lowered one by one, so that LLVM works on one while the next is
lowered.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.dialects.func import FuncOp
from xdsl.parser import Parser
from xdsl.passes import ModulePass

from ..dialects.kern import KernelOp, LaunchLikeOp
from ..dialects.module import INIT, functions, kernels, rename_kernels, target_of
from ..dialects.rewriting import erase, insert_before
from ..dialects.syntax import format_list, parse_sizes
from ..dialects.text import print_ir
from ..lowering.llvm.module import emit_llvm
from ..lowering.schedule import scheduled_block
from ..target import Target, host_target, hosts_of
from .cache import cache_key, read_entry, write_entry
from .llvm import CodeGenerator
from .pipelines import run_passes
from .settings import Progress

# By a function's name and a processor, the code that the function needs there.
Objects = dict[tuple[str, Target], list[bytes]]


@dataclass
class _Object:
    """Code that is in the cache or on its way there. An entry is a grid, then the code."""

    key: str
    grid: str = ""
    code: bytes | Future[bytes] | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        if entry := read_entry(self.key):
            grid, _, self.code = entry.partition(b"\n")
            self.grid = grid.decode()

    def result(self) -> bytes:
        if isinstance(self.code, Future):
            self.code = self.code.result()
            write_entry(self.key, self.grid.encode() + b"\n" + self.code)
        assert self.code is not None
        return self.code


def compile_functions(
    module: ModuleOp, passes: Sequence[ModulePass], progress: Progress, only_init: bool = False
) -> Objects:
    """Lower the module to loops, and generate its code. Kernels must be named by content.

    With `only_init`, every kernel keeps its body, and the caller generates the rest of the code.
    """
    target, recipe = target_of(module), [one.name for one in passes]

    def machines(function: FuncOp) -> list[Target]:
        if function.sym_name.data == INIT:
            return [host_target()]
        return [] if only_init else hosts_of(target)

    on_gpu = {kernel.sym_name.data: bool(kernel.gpu) for kernel in kernels(module)}
    needs: dict[str, dict[Target, _Object]] = {name: {} for name in on_gpu}
    objects: defaultdict[tuple[str, Target], list[_Object]] = defaultdict(list)
    for function in functions(module):
        for name in _launched_by(function):
            for machine in [target] if on_gpu[name] else machines(function):
                if machine not in needs[name]:
                    needs[name][machine] = _Object(cache_key(name, target, machine, recipe))
                objects[function.sym_name.data, machine].append(needs[name][machine])

    with CodeGenerator() as generator:
        for done, kernel in enumerate(kernels(module)):
            progress("lowering kernels", done, len(needs))
            wanted = needs[kernel.sym_name.data]
            if wanted and not only_init and all(item.code for item in wanted.values()):
                _declare(kernel, next(iter(wanted.values())).grid)
                continue
            kernel.detach()
            run_passes(alone := ModuleOp([kernel], module.attributes), passes)
            [kernel] = kernels(alone)
            for machine, item in wanted.items():
                item.grid = format_list(kernel.tasks.data if kernel.tasks else ())
                item.code = generator.submit(emit_llvm([kernel], machine), machine)
            kernel.detach()
            module.body.block.add_op(kernel)

        run_passes(module, passes)
        for function in functions(module):
            for machine in machines(function):
                text = emit_llvm([function], machine)
                item = _Object(cache_key(text, machine))
                # Unoptimised: it only prepares launches, and the time to optimise grows too fast.
                item.code = item.code or generator.submit(text, machine, optimize=False)
                objects[function.sym_name.data, machine].append(item)
        every = [item for items in objects.values() for item in items]
        for done, item in enumerate(every):
            progress("generating code", done, len(every))
            item.result()
    return {key: [item.result() for item in items] for key, items in objects.items()}


def _launched_by(function: FuncOp) -> list[str]:
    launches = (op for op in function.walk() if isinstance(op, LaunchLikeOp))
    return list(dict.fromkeys(op.kernel.data for op in launches))


def name_kernels_by_content(module: ModuleOp) -> None:
    """A kernel's name is its symbol in the object code, so it must mean the same in every model."""
    names: dict[str, str] = {}
    for kernel in kernels(module):
        name = kernel.sym_name.data
        kernel.properties["sym_name"] = StringAttr("kernel")
        digest = cache_key(print_ir(kernel))[:24]
        kernel.properties["sym_name"] = StringAttr(name)
        kind = re.sub("[^a-z]", "", name.partition("_")[0]) or "kernel"
        if f"{kind}_{digest}" in names.values():
            erase(kernel)
        names[name] = f"{kind}_{digest}"
    rename_kernels(module, names)


def _declare(kernel: KernelOp, grid: str) -> None:
    if kernel.tasks is None:
        sizes = parse_sizes(Parser(Context(), grid))
        insert_before(kernel, kernel.scheduled(scheduled_block(kernel), sizes))
        erase(kernel)
