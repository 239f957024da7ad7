"""Replaces each op that repeats an earlier one, be it a node, a generic, a reduction or a scalar.

Needs nothing. The op that stays has the nodes of both. Loads, draws and ops that bind a symbol for
later ops all stay, as do ops that differ in a schedule or an attribute.

    %a = onnx.Relu(%x) loc("first")             %a = onnx.Relu(%x) loc(fused["first", "second"])
    %b = onnx.Relu(%x) loc("second")      ->    %y = onnx.Add(%a, %a)
    %y = onnx.Add(%a, %b)
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from ...dialects.lin.ops import IndexOp, LoopNestOp
from ...dialects.rewriting import map_sizes, merge_repeated_ops, substitution
from ...dialects.sym.ops import BindsSymbols
from ...dialects.sym.size import symbol
from ..base import Machine, Pass
from .effects import is_repeatable


@dataclass(frozen=True)
class EliminateCommonSubexpressions(Pass):
    """Replace each op that repeats an earlier one."""

    name = "cse"

    def run(self, module: ModuleOp, target: Machine) -> None:
        merge_repeated_ops(module.body.block, _key_of)


def _key_of(op: Operation) -> Hashable | None:
    if isinstance(op, BindsSymbols) and op.symbols_after():
        return None
    return tuple(_describe(op)) if is_repeatable(op) else None


def _describe(whole: Operation) -> Iterator[Hashable]:
    """All that an op is, but for its location and the names of its own values and loops."""
    nests = (op for op in whole.walk() if isinstance(op, LoopNestOp | IndexOp))
    loops = dict.fromkeys(name for op in nests for name, _ in op.nest.data)
    rename = substitution({name: symbol(f"#{number}") for number, name in enumerate(loops)})
    numbers: dict[SSAValue, int] = {}
    for op in whole.walk():
        blocks = [block for region in op.regions for block in region.blocks]
        defined = [*op.results, *(argument for block in blocks for argument in block.args)]
        for value in defined:
            numbers[value] = len(numbers)
        yield op.name
        yield tuple(numbers.get(operand, operand) for operand in op.operands)
        yield tuple(map_sizes(value.type, rename) for value in defined)
        yield frozenset((name, map_sizes(value, rename)) for name, value in op.properties.items())
        yield frozenset(op.attributes.items())
        yield tuple(len(block.ops) for block in blocks)
