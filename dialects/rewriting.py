"""Cloning, erasing and tidying that know about symbols."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping

from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.rewriter import Rewriter
from xdsl.traits import IsolatedFromAbove, Pure

from .attributes import inherit_attributes
from .locations import locate, nodes_of
from .sym.ops import BindsSymbols, mentioned_symbols
from .sym.ranges import Ranges
from .sym.size import Size, substitute
from .sym.types import HoldsSizes
from .traits import is_removable

Change = Callable[[Size], Size]


def substitution(values: Mapping[str, Size], ranges: Ranges | None = None) -> Change:
    """Replace symbols, and then simplify with `ranges`."""
    if ranges is None:
        return lambda size: substitute(size, values)
    return lambda size: ranges.simplify(substitute(size, values))


def map_sizes(attribute: Attribute, change: Change) -> Attribute:
    return attribute.map_sizes(change) if isinstance(attribute, HoldsSizes) else attribute


def clone(op: Operation, values: dict[SSAValue, SSAValue], change: Change) -> Operation:
    """Copy an op, mapping sizes by `change`, and operands by `values`, which gains its results."""
    regions: list[Region] = []
    for region in op.regions:
        block = Block(arg_types=[map_sizes(type, change) for type in region.block.arg_types])
        values.update(zip(region.block.args, block.args, strict=True))
        for inner in region.ops:
            block.add_op(clone(inner, values, change))
        regions.append(Region(block))
    copy = type(op).create(
        operands=[values.get(operand, operand) for operand in op.operands],
        result_types=[map_sizes(type, change) for type in op.result_types],
        properties={name: map_sizes(value, change) for name, value in op.properties.items()},
        attributes=op.attributes,
        location=op.location,
        regions=regions,
    )
    values.update(zip(op.results, copy.results, strict=True))
    return copy


def erase(op: Operation) -> None:
    op.detach()
    op.erase()


def insert_before(anchor: Operation, op: Operation) -> Operation:
    assert anchor.parent is not None
    anchor.parent.insert_op_before(op, anchor)
    return op


def insert_after(anchor: Operation, op: Operation) -> Operation:
    assert anchor.parent is not None
    anchor.parent.insert_op_after(op, anchor)
    return op


def retype(value: SSAValue, type: Attribute) -> SSAValue:
    """Change a value's type. The value that is returned takes its place."""
    return value if value.type == type else Rewriter.replace_value_with_new_type(value, type)


def remove_dead_ops(block: Block, may_go: Callable[[Operation], bool] = is_removable) -> set[str]:
    """Erase unused ops, at any depth. Returns the symbols that the remaining ops mention."""
    mentioned: set[str] = set()
    for op in list(reversed(block.ops)):
        unused = all(result.first_use is None for result in op.results)
        if isinstance(op, BindsSymbols):
            unused = unused and mentioned.isdisjoint(op.symbols_after())
        if unused and may_go(op):
            erase(op)
            continue
        mentioned |= mentioned_symbols(op)
        for region in op.regions:
            for inner in region.blocks:
                mentioned |= remove_dead_ops(inner, may_go)
    return mentioned


def _key_of_pure_op(op: Operation) -> Hashable | None:
    if op.regions or not op.results or not op.has_trait(Pure):
        return None
    return type(op), *op.operands, *op.result_types, *op.properties.items()


def merge_repeated_ops(
    block: Block,
    key_of: Callable[[Operation], Hashable | None] = _key_of_pure_op,
    outer: Mapping[Hashable, Operation] | None = None,
) -> None:
    """Replace each op that has the key of an earlier one, which gains its nodes and attributes."""
    seen = dict(outer or {})
    for op in list(block.ops):
        for region in op.regions:
            for inner in region.blocks:
                merge_repeated_ops(inner, key_of, None if op.has_trait(IsolatedFromAbove) else seen)
        key = key_of(op)
        if key is not None and seen.setdefault(key, op) is not op:
            _merge_into(seen[key], op)


def _merge_into(first: Operation, repeat: Operation) -> None:
    for kept, dropped in zip(first.walk(), repeat.walk(), strict=True):
        inherit_attributes(kept, dropped)
        if kept.location != dropped.location:
            kept.location = locate(nodes_of(kept, dropped))
    for old, new in zip(repeat.results, first.results, strict=True):
        old.replace_all_uses_with(new)
    erase(repeat)
