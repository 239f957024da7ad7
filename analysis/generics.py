"""Questions that passes ask about generics."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator
from itertools import count

from xdsl.dialects import arith
from xdsl.dialects.builtin import FloatAttr, IntegerAttr, IntegerType, i8, i16, i32
from xdsl.ir import Block, Operation, SSAValue

from ..dialects.ctrl import ControlOp, RepeatOp, host_ops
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
        if not isinstance(op, Operation):
            return frozenset()
        return self._of_op.get(op, frozenset())

    def of_symbol(self, name: str) -> frozenset[str]:
        return self._of_symbol.get(name, frozenset())

    def _visit(self, op: Operation) -> frozenset[str]:
        indices: set[str] = set()
        if isinstance(op, LoopNestOp):
            for name in op.symbols_inside():
                self._of_symbol[name] = frozenset([name])
            for inner in op.body.ops:
                indices |= self._visit(inner)
            indices.difference_update(op.symbols_inside())
        for operand in op.operands:
            indices |= self.of(operand)
        for name in mentioned_symbols(op):
            indices |= self.of_symbol(name)
        self._of_op[op] = frozenset(indices)
        if isinstance(op, IndexOp):
            self._of_symbol[op.loop[0]] = self._of_op[op]
        return self._of_op[op]


def ops_behind(value: SSAValue, generic: LoopNestOp) -> list[Operation]:
    """The ops of a generic that a value is computed by, in order, with those nested in them."""
    needed: list[Operation] = []
    values = {value}
    symbols: set[str] = set()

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


def readers_of(tensor: SSAValue) -> set[GenericOp]:
    readers: set[GenericOp] = set()
    for use in tensor.uses:
        if isinstance(use.operation, ReadOp) and (reader := enclosing_generic(use.operation)):
            readers.add(reader)
    return readers


def count_ops(op: Operation) -> int:
    return sum(1 for _ in op.walk())


def unused_names(prefix: str, taken: Container[str]) -> Iterator[str]:
    """Names for new indices: the prefix and a number."""
    names = (f"{prefix}{number}" for number in count())
    return (name for name in names if name not in taken)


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
    if isinstance(op, arith.ExtSIOp | arith.ExtUIOp):
        op = op.input.owner
    return op if isinstance(op, ReadOp) else None


def integer_factors(reduce: ReduceOp) -> tuple[DType, ...] | None:
    """The types of the factors of a sum in 32 bits, if both are widened reads."""
    pair = factors(reduce)
    if pair is None or reduce.result.type != i32:
        return None
    first, second = map(_type_before_widening, pair)
    return (first, second) if first and second else None


def _type_before_widening(factor: SSAValue) -> DType | None:
    """Only if it is a read of 8 or 16 bits."""
    read = read_of(factor)
    if read is None or read is factor.owner or read.result.type not in (i8, i16):
        return None
    sign = "i" if isinstance(factor.owner, arith.ExtSIOp) else "u"
    bits = 8 if read.result.type == i8 else 16
    return BY_NAME[f"{sign}{bits}"]


def reads_behind(factor: SSAValue, generic: LoopNestOp) -> list[ReadOp]:
    """The reads that a factor is computed from, the largest tensor's first."""
    reads = (op for op in ops_behind(factor, generic) if isinstance(op, ReadOp))
    return sorted(reads, key=lambda read: -estimate(shaped_type(read.source).count))


def contraction_in(generic: GenericOp) -> ReduceOp | None:
    """The generic's one reduction, if it is a sum of products that reuses some of its factors."""
    candidates = reductions(generic)
    if len(candidates) != 1:
        return None
    [reduce] = candidates
    return reduce if is_contraction(reduce, generic) else None


def is_contraction(reduce: ReduceOp, generic: LoopNestOp) -> bool:
    """A sum of blocks is one if the sum within a block is."""
    if factors(reduce) is None:
        return False
    dependencies = Dependencies(generic)
    parallel = set(generic.symbols_inside())
    pairs = filter(None, map(factors, [reduce, *reductions(reduce)]))
    return any(dependencies.of(a) & parallel != dependencies.of(b) & parallel for a, b in pairs)


def constant_number(value: SSAValue) -> float | None:
    owner = value.owner
    if isinstance(owner, arith.ConstantOp) and isinstance(owner.value, FloatAttr | IntegerAttr):
        return owner.value.value.data
    return None


def integer_range(value: SSAValue) -> tuple[int, int]:
    """Bounds on a signed integer, from the types that it was widened from."""
    assert isinstance(value.type, IntegerType)
    if (number := constant_number(value)) is not None:
        return int(number), int(number)
    op = value.owner
    if isinstance(op, arith.ExtSIOp) and isinstance(op.input.type, IntegerType):
        return _signed_range(op.input.type)
    if isinstance(op, arith.ExtUIOp) and isinstance(op.input.type, IntegerType):
        low, high = integer_range(op.input)
        return (low, high) if low >= 0 else (0, 2**op.input.type.bitwidth - 1)
    least, greatest = _signed_range(value.type)
    low, high = _range_without_wrapping(op) or (least, greatest)
    may_wrap = low < least or high > greatest
    return (least, greatest) if may_wrap else (low, high)


def _signed_range(type: IntegerType) -> tuple[int, int]:
    half = 2 ** (type.bitwidth - 1)
    return -half, half - 1


def _range_without_wrapping(op: Operation | Block) -> tuple[int, int] | None:
    if isinstance(op, arith.SubiOp):
        left_low, left_high = integer_range(op.lhs)
        right_low, right_high = integer_range(op.rhs)
        return left_low - right_high, left_high - right_low
    if isinstance(op, arith.AndIOp):
        masks = [high for low, high in map(integer_range, op.operands) if low >= 0]
        return (0, min(masks)) if masks else None
    if isinstance(op, ReadOp) and isinstance(op.source.owner, GenericOp):
        dtype = shaped_type(op.source).dtype
        if dtype.kind == "signed" and dtype.bits > 8:
            ends = [0, *integer_range(op.source.owner.yielded)]  # a halo holds zeros
            if op.padding is not None:
                ends += integer_range(op.padding)
            return min(ends), max(ends)
    return None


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
    parent = op.parent_op()
    around = parent.parent_op() if isinstance(parent, RepeatOp) else parent
    return isinstance(around, ControlOp) and any(isinstance(i, AssertOp) for i in op.walk())


def constant_tensors(ops: Iterable[Operation]) -> set[SSAValue]:
    """The tensors that depend on no input and on no size."""
    constants: set[SSAValue] = set()
    for op in ops:
        if isinstance(op, ConstantOp):
            holds_sizes = isinstance(op.value, ElementsAttr) and mentioned_symbols(op)
            if not holds_sizes:
                constants.add(op.result)
        elif isinstance(op, GenericOp | ConcatOp | RoutineOp) and not _may_fail_in_vain(op):
            if constants.issuperset(tensors_used(op)) and not free_symbols(op):
                constants.update(op.results)
    return constants
