"""Replaces each `ctrl.repeat` with a copy of its region for each layer.

Needs nothing. In a compile it comes when the region holds little but launches. Each copy gets its
own weights, and its own nodes in locations and messages.

    %y = ctrl.repeat 2 (%in = %x) each () ... {       kern.launch @k [] reads(%x, %w0) writes(%a)
      %w = sym.constant [computed 0, computed 1] ->   kern.launch @k [] reads(%a, %w1) writes(%y)
      kern.launch @k [] reads(%in, %w) writes(%out)
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from xdsl.dialects.builtin import ArrayAttr, StringAttr
from xdsl.ir import Block, Operation, SSAValue

from ..analysis.generics import unused_names
from ..dialects.ctrl import BinderOp, RepeatOp, host_ops
from ..dialects.kern import LaunchLikeOp
from ..dialects.lin.ops import AssertOp
from ..dialects.locations import locate, nodes_of
from ..dialects.module import argument_symbols, strings
from ..dialects.rewriting import clone, erase, insert_before, substitution
from ..dialects.sym.constants import of_each_layer
from ..dialects.sym.ops import BindsSymbols, CheckOp, ConstantOp, escape_message
from ..dialects.sym.size import symbol
from ..processors import Processor
from .base import FunctionPass

_SUBJECT = "node '"


@dataclass(frozen=True)
class UnrollLayers(FunctionPass):
    """Replace each ctrl.repeat with a copy of its region for each layer."""

    name = "unroll-layers"

    def rewrite(self, block: Block, processor: Processor) -> None:
        repeats = [op for op in block.walk() if isinstance(op, RepeatOp)]
        if not repeats:
            return
        binders = (op for op in block.walk() if isinstance(op, BindsSymbols))
        taken = {name for op in binders for name in (*op.symbols_inside(), *op.symbols_after())}
        fresh = unused_names("v", taken.union(argument_symbols(block.arg_types)))
        for repeat in repeats:
            _unroll(repeat, fresh)


def _unroll(repeat: RepeatOp, fresh_symbols: Iterator[str]) -> None:
    *ops, terminator = repeat.body.ops
    binders = (op for op in host_ops(repeat.body) if isinstance(op, BinderOp))
    bound = [name for op in binders for name in op.symbols_after()]
    inputs = repeat.inputs_of_each()
    results = repeat.results_of_each()
    node_names = repeat.node_names
    passed = list(repeat.operands[: repeat.passed])
    for layer in range(repeat.count):
        given = [*passed, *(column[layer] for column in inputs)]
        values: dict[SSAValue, SSAValue] = dict(zip(repeat.body.args, given, strict=True))
        symbols = {name: next(fresh_symbols) for name in bound}
        change = substitution({old: symbol(new) for old, new in symbols.items()})
        renamer = _Renamer({like[0]: like[layer] for like in node_names}, symbols, layer)
        for op in ops:
            for inner in insert_before(repeat, clone(op, values, change)).walk():
                renamer.adapt(inner)
        yielded = [values.get(value, value) for value in terminator.operands]
        passed = yielded[: repeat.passed]
        for column, value in zip(results, yielded[repeat.passed :], strict=True):
            _replace(column[layer], value)
    for result, value in zip(repeat.results, passed, strict=False):
        _replace(result, value)
    erase(repeat)


def _replace(result: SSAValue, value: SSAValue) -> None:
    value.name_hint = value.name_hint or result.name_hint
    result.replace_all_uses_with(value)


class _Renamer:
    """Turns a copy of the first layer's op into another layer's."""

    def __init__(self, nodes: Mapping[str, str], symbols: Mapping[str, str], layer: int) -> None:
        self._nodes = nodes
        self._in_messages = {escape_message(old): escape_message(new) for old, new in nodes.items()}
        self._symbols = symbols
        self._layer = layer

    def adapt(self, op: Operation) -> None:
        if names := nodes_of(op):
            op.location = locate(self._nodes.get(name, name) for name in names)
        if isinstance(op, ConstantOp) and (values := of_each_layer(op.value)):
            op.properties["value"] = values[self._layer]
        elif isinstance(op, BinderOp):
            op.properties["binds"] = strings(self._symbols[name] for name in op.symbols_after())
        elif isinstance(op, CheckOp | AssertOp) and isinstance(op.message, StringAttr):
            op.properties["message"] = self._message(op.message)
        elif isinstance(op, LaunchLikeOp):
            op.properties["errors"] = ArrayAttr(map(self._message, op.errors))

    def _message(self, message: StringAttr) -> StringAttr:
        """One about a node starts with `node 'name'`, and the name may hold quotes too."""
        text = message.data.removeprefix(_SUBJECT)
        ends = [match.start() for match in re.finditer("'", text)]
        for end in reversed(ends if text != message.data else ()):
            if (name := self._in_messages.get(text[:end])) is not None:
                return StringAttr(_SUBJECT + name + text[end:])
        return message
