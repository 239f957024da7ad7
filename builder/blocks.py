"""Builds nested blocks in which no pure op appears twice or deeper than it has to."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from xdsl.dialects import arith
from xdsl.dialects.builtin import FloatAttr, IndexType, IntegerAttr, IntegerType, i64
from xdsl.ir import Attribute, Block, Operation, SSAValue

Properties = Mapping[str, Attribute]


@dataclass
class _Scope:
    """An open block. Only constants are hoisted further out than the depth `floor`."""

    block: Block
    before: Operation | None = None
    floor: int = 0
    values: dict[Hashable, SSAValue] = field(default_factory=dict)


class BlockBuilder:
    """Appends to a stack of open blocks, or inserts before an op of the outermost one.

    An op with a region is added after its block is closed, so whatever was hoisted out of that
    block comes before it.
    """

    def __init__(self, block: Block, before: Operation | None = None) -> None:
        self._scopes = [_Scope(block, before)]
        self._depths: dict[SSAValue, int] = {}

    @property
    def depth(self) -> int:
        return len(self._scopes) - 1

    def depth_of(self, value: SSAValue) -> int:
        return self._depths.get(value, 0)

    @contextmanager
    def inside(self, block: Block, conditional: bool = False) -> Iterator[None]:
        """Open a block. Only constants are hoisted out of a conditional one."""
        floor = self.depth + 1 if conditional else self._scopes[-1].floor
        self._scopes.append(_Scope(block, floor=floor))
        self._depths.update(dict.fromkeys(block.args, self.depth))
        yield
        self._scopes.pop()

    def add(self, op: Operation, depth: int | None = None) -> Operation:
        """Add an op to the innermost block, or to the one at `depth`."""
        depth = self.depth if depth is None else depth
        scope = self._scopes[depth]
        if scope.before is None:
            scope.block.add_op(op)
        else:
            scope.block.insert_op_before(op, scope.before)
        for result in op.results:
            self._depths[result] = depth
        return op

    def pure(
        self,
        op_type: type[Operation],
        operands: Sequence[SSAValue],
        type: Attribute,
        properties: Properties | None = None,
        least_depth: int = 0,
    ) -> SSAValue:
        """The result of an op without effects, in the outermost block that has its operands."""
        properties = properties or {}
        floor = self._scopes[-1].floor if operands else 0
        depth = max(least_depth, floor, *map(self.depth_of, operands))
        values = self._scopes[depth].values
        key = op_type, *operands, type, *properties.values()
        if (value := values.get(key)) is None:
            op = op_type.create(operands=operands, result_types=[type], properties=properties)
            value = self.add(op, depth).results[0]
            values[key] = value
        return value

    def constant(self, value: float, type: Attribute) -> SSAValue:
        values = self._scopes[0].values
        key = repr(value), type
        if key not in values:
            attribute = _number_attribute(repr(value), type)
            values[key] = self.pure(arith.ConstantOp, (), type, {"value": attribute})
        return values[key]


@lru_cache(maxsize=4096)
def _number_attribute(text: str, type: Any) -> Attribute:
    if isinstance(type, IntegerType):
        return IntegerAttr(int(text), type, truncate_bits=True)
    if isinstance(type, IndexType):
        return IntegerAttr(int(text), type)
    return FloatAttr(float(text), type)


@lru_cache(maxsize=64)
def predicate(name: str, is_float: bool) -> Properties:
    """The properties of an `arith.cmpf` or `arith.cmpi`."""
    names = arith.CMPF_COMPARISON_OPERATIONS if is_float else arith.CMPI_COMPARISON_OPERATIONS
    return {"predicate": IntegerAttr(names.index(name), i64)}
