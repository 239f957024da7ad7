"""Questions that passes ask about generics."""

from __future__ import annotations

from collections.abc import Iterable

from xdsl.dialects import arith
from xdsl.dialects.builtin import FloatAttr, IntegerAttr, IntegerType, i8, i16, i32
from xdsl.ir import Block, Operation, SSAValue

from ..dialects.flow import ControlOp, host_ops
from ..dialects.lin.concat import ConcatOp
from ..dialects.lin.ops import AssertOp, GenericOp, IndexOp, LoopNestOp, ReadOp, ReduceOp, YieldOp
from ..dialects.lin.routines import RoutineOp
from ..dialects.sym.constants import ElementsAttr
from ..dialects.sym.ops import ConstantOp, mentioned_symbols
from ..dialects.sym.ranges import Ranges
from ..dialects.sym.size import estimate
from ..dialects.sym.types import ShapedType, shaped_type
from ..dtypes import BY_NAME, DType


class Dependencies:
    """For each op in a generic, the loop indices around it that its outcome varies with."""

    def __init__(self, generic: LoopNestOp) -> None:
        self._of_op: dict[Operation, frozenset[str]] = {}
        self._of_symbol: dict[str, frozenset[str]] = {}
        self._visit(generic)

    def of(self, item: Operation | SSAValue) -> frozenset[str]:
        op = item.owner if isinstance(item, SSAValue) else item
        return self._of_op.get(op, frozenset()) if isinstance(op, Operation) else frozenset()

    def of_symbol(self, name: str) -> frozenset[str]:
        return self._of_symbol.get(name, frozenset())

    def _visit(self, op: Operation) -> frozenset[str]:
        found: set[str] = set()
        if isinstance(op, LoopNestOp):
            self._of_symbol.update((name, frozenset([name])) for name, _ in op.loops)
            found = found.union(*map(self._visit, op.body.ops)).difference(op.symbols_inside())
        found = found.union(*map(self.of, op.operands))
        for name in mentioned_symbols(op):
            found |= self.of_symbol(name)
        self._of_op[op] = frozenset(found)
        if isinstance(op, IndexOp):
            self._of_symbol[op.loop[0]] = self._of_op[op]
        return self._of_op[op]


def ops_behind(value: SSAValue, generic: LoopNestOp) -> list[Operation]:
    """The ops of a generic that a value is computed by, in order, with those nested in them."""
    needed: list[Operation] = []
    values, symbols = {value}, set[str]()

    def visit(block: Block, all_of_them: bool) -> None:
        for op in reversed(block.ops):
            binds = isinstance(op, IndexOp) and op.loop[0] in symbols
            wanted = all_of_them or binds or not values.isdisjoint(op.results)
            if wanted:
                needed.append(op)
                values.update(op.operands)
                symbols.update(mentioned_symbols(op))
            for region in op.regions:
                visit(region.block, wanted)

    visit(generic.body, False)
    return needed[::-1]


def generics(block: Block) -> list[GenericOp]:
    return [op for op in host_ops(block) if isinstance(op, GenericOp)]


def reductions(generic: LoopNestOp) -> list[ReduceOp]:
    return [op for op in generic.body.ops if isinstance(op, ReduceOp)]


def enclosing_generic(op: Operation) -> GenericOp | None:
    """None inside a routine."""
    parent = op.parent_op()
    if not isinstance(parent, LoopNestOp):
        return None
    return parent if isinstance(parent, GenericOp) else enclosing_generic(parent)


def ranges_in(generic: LoopNestOp) -> Ranges:
    """The ranges of all symbols that are bound in a generic. No two of them share a name."""
    binders = (op for op in generic.walk() if isinstance(op, LoopNestOp | IndexOp))
    return Ranges(loop for op in binders for loop in op.nest.data)


def arithmetic(generic: GenericOp) -> list[Operation]:
    """The ops that do more than move a value."""
    moves = GenericOp | ReadOp | YieldOp | arith.ConstantOp
    return [op for op in generic.walk() if not isinstance(op, moves)]


def is_view(generic: GenericOp) -> bool:
    """Whether it only rearranges, pads or fills."""
    return not arithmetic(generic)


def factors(reduce: ReduceOp) -> tuple[SSAValue, SSAValue] | None:
    """The two factors of a sum of products."""
    product = reduce.yielded.owner
    if reduce.kind.data == "add" and isinstance(product, arith.MulfOp | arith.MuliOp):
        return product.operands[0], product.operands[1]
    return None


def read_of(factor: SSAValue) -> ReadOp | None:
    """The read that a factor is, or that it widens."""
    op = factor.owner
    op = op.operands[0].owner if isinstance(op, arith.ExtSIOp | arith.ExtUIOp) else op
    return op if isinstance(op, ReadOp) else None


def integer_factors(reduce: ReduceOp) -> tuple[DType, ...] | None:
    """The types of the factors of a sum in 32 bits, if both are widened reads."""
    types: list[DType] = []
    for factor in (reduce.result.type == i32 and factors(reduce)) or ():
        read, sign = read_of(factor), "i" if isinstance(factor.owner, arith.ExtSIOp) else "u"
        if read and read is not factor.owner and read.result.type in (i8, i16):
            types.append(BY_NAME[f"{sign}{8 if read.result.type == i8 else 16}"])
    return tuple(types) if len(types) == 2 else None


def reads_behind(factor: SSAValue, generic: LoopNestOp) -> list[ReadOp]:
    """The reads that a factor is computed from, the largest tensor's first."""
    reads = (op for op in ops_behind(factor, generic) if isinstance(op, ReadOp))
    return sorted(reads, key=lambda read: -estimate(shaped_type(read.source).count))


def contraction_in(generic: GenericOp) -> ReduceOp | None:
    """The generic's one reduction, if it is a sum of products that reuses some of its factors."""
    found = reductions(generic)
    if len(found) != 1 or (pair := factors(found[0])) is None:
        return None
    dependencies, parallel = Dependencies(generic), set(generic.symbols_inside())
    left, right = (dependencies.of(factor) & parallel for factor in pair)
    return found[0] if left != right else None


def constant_number(value: SSAValue) -> float | None:
    owner = value.owner
    if isinstance(owner, arith.ConstantOp) and isinstance(owner.value, FloatAttr | IntegerAttr):
        return owner.value.value.data
    return None


def integer_range(value: SSAValue) -> tuple[int, int]:
    """Bounds on a signed integer, from the types that it was widened from."""
    op = value.owner
    assert isinstance(value.type, IntegerType)
    half = 2 ** (value.type.bitwidth - 1)
    low, high = -half, half - 1
    if (number := constant_number(value)) is not None:
        return int(number), int(number)
    if isinstance(op, arith.ExtSIOp | arith.ExtUIOp) and isinstance(op.input.type, IntegerType):
        count = 2**op.input.type.bitwidth
        least = -count // 2 if isinstance(op, arith.ExtSIOp) else 0
        return least, least + count - 1
    if isinstance(op, arith.SubiOp):
        (a, b), (c, d) = map(integer_range, op.operands)
        low, high = a - d, b - c
    elif isinstance(op, ReadOp) and isinstance(op.source.owner, GenericOp):
        if shaped_type(op.source).dtype.kind == "signed" and shaped_type(op.source).dtype.bits > 8:
            sources = [op.source.owner.yielded, *op.operands[1:]]
            ends = [0, *(end for source in sources for end in integer_range(source))]
            low, high = min(ends), max(ends)
    return (low, high) if -half <= low and high < half else (-half, half - 1)


def tensors_used(op: Operation) -> list[SSAValue]:
    """The tensors and buffers that an op takes from outside."""
    used = dict.fromkeys(operand for inner in op.walk() for operand in inner.operands)
    return [v for v in used if isinstance(v.type, ShapedType) and not op.is_ancestor(v.owner)]


def free_symbols(op: Operation) -> set[str]:
    """The symbols that are mentioned in an op and bound outside it."""
    names: set[str] = set().union(*map(mentioned_symbols, op.walk()))
    binders = (inner for inner in op.walk() if isinstance(inner, LoopNestOp | IndexOp))
    return names.difference(name for inner in binders for name, _ in inner.nest.data)


def _may_fail_in_vain(op: Operation) -> bool:
    """Whether it asserts something in a branch or a loop, which a run may never enter."""
    return isinstance(op.parent_op(), ControlOp) and any(isinstance(i, AssertOp) for i in op.walk())


def constant_tensors(ops: Iterable[Operation]) -> set[SSAValue]:
    """The tensors that depend on no input and on no size."""
    found: set[SSAValue] = set()
    for op in ops:
        if isinstance(op, ConstantOp):
            if not (isinstance(op.value, ElementsAttr) and mentioned_symbols(op)):
                found.add(op.result)
        elif isinstance(op, GenericOp | ConcatOp | RoutineOp) and not _may_fail_in_vain(op):
            if found.issuperset(tensors_used(op)) and not free_symbols(op):
                found.update(op.results)
    return found
