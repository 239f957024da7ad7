"""Keeps one of each set of identical kernels, so that it is compiled once.

Needs outlined kernels, whose sizes are numbered and which hold no names.

    kern.launch @map0 [n] reads(%a) writes(%b)            kern.launch @map0 [n] reads(%a) writes(%b)
    kern.launch @map1 [m] reads(%c) writes(%d)      ->    kern.launch @map0 [m] reads(%c) writes(%d)
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Operation, SSAValue

from ...dialects.levels import Level
from ...dialects.module import kernels, rename_kernels
from ...dialects.rewriting import erase
from ..base import Machine, Pass


@dataclass(frozen=True)
class MergeKernels(Pass):
    """Merge identical kernels."""

    name = "merge-kernels"
    level = Level.KERNELS
    optional = True

    def run(self, module: ModuleOp, target: Machine) -> None:
        first_names: dict[Hashable, str] = {}
        names: dict[str, str] = {}
        for kernel in kernels(module):
            name = kernel.sym_name.data
            if kernel.body.first_op is not None:
                names[name] = first_names.setdefault(structure_of(kernel), name)
                if names[name] != name:
                    erase(kernel)
        rename_kernels(module, names)


def structure_of(
    kernel: Operation, key_of: Callable[[Attribute], Hashable] = lambda attribute: attribute
) -> Hashable:
    """A key that is equal for kernels that differ only in names, and in what `key_of` hides."""
    numbers: dict[SSAValue, int] = {}

    def structure(op: Operation) -> Hashable:
        own = (item for item in op.properties.items() if item[0] != "sym_name")
        properties = frozenset((name, key_of(value)) for name, value in own)
        attributes = frozenset(op.attributes.items())
        operands = tuple(numbers[operand] for operand in op.operands)
        blocks: list[Hashable] = []
        for block in (block for region in op.regions for block in region.blocks):
            numbers.update({argument: len(numbers) + argument.index for argument in block.args})
            blocks.append((*map(key_of, block.arg_types), *map(structure, block.ops)))
        numbers.update({result: len(numbers) + result.index for result in op.results})
        return op.name, properties, attributes, operands, op.result_types, *blocks

    return structure(kernel)
