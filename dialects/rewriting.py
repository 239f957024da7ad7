"""Cloning, erasing and tidying that know about symbols."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping

from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.rewriter import Rewriter
from xdsl.traits import Pure

from .attributes import inherit_attributes
from .flow import BinderOp
from .lin.concat import ConcatOp
from .lin.ops import IndexOp, LoopNestOp
from .sym.ops import BindsSymbols, mentioned_symbols
from .sym.ranges import Ranges
from .sym.size import Size, substitute
from .sym.types import HoldsSizes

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


def is_removable(op: Operation) -> bool:
    """Whether an op only matters through its results and the symbols that it binds."""
    computes = isinstance(op, LoopNestOp | ConcatOp) and bool(op.results)
    return computes or isinstance(op, IndexOp | BinderOp) or op.has_trait(Pure)


def remove_dead_ops(block: Block) -> set[str]:
    """Erase unused ops, at any depth. Returns the symbols that the remaining ops mention."""
    mentioned: set[str] = set()
    for op in list(reversed(block.ops)):
        unused = all(result.first_use is None for result in op.results)
        if isinstance(op, BindsSymbols):
            unused = unused and mentioned.isdisjoint(op.symbols_after())
        if unused and is_removable(op):
            erase(op)
            continue
        mentioned |= mentioned_symbols(op)
        for region in op.regions:
            for inner in region.blocks:
                mentioned |= remove_dead_ops(inner)
    return mentioned


def merge_repeated_ops(block: Block, outer: Mapping[Hashable, Operation] | None = None) -> None:
    """Replace each pure op that repeats an earlier one."""
    seen = dict(outer or {})
    for op in list(block.ops):
        for region in op.regions:
            merge_repeated_ops(region.block, seen)
        if not op.regions and op.has_trait(Pure):
            key = type(op), *op.operands, *op.result_types, *op.properties.items()
            if (first := seen.setdefault(key, op)) is not op:
                inherit_attributes(first, op)
                op.results[0].replace_all_uses_with(first.results[0])
                erase(op)
