"""Lets a time limit or Ctrl-C end a task that may be long, on a CPU.

Needs scheduled kernels. The runtime looks whether to stop between tasks, so a loop that is known to
be short stays as it is. Any other gets a `loop.poll` after each chunk of its iterations. The poll
stays outside the loop over a chunk, whose code is then what it was.

    scf.for %i = %c0 to %n step %c1 {...}   ->   scf.for %first = %c0 to %n step %c4096 {
                                                   %end = min(%first + %c4096, %n)
                                                   scf.for %i = %first to %end step %c1 {...}
                                                   loop.poll %work
                                                 }

An `scf.while` is scalar code, and tests its counter for the end of a chunk.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import IndexType, IntegerAttr, f64, i1
from xdsl.ir import Block, Operation, Region, SSAValue

from ....builder.blocks import BlockBuilder, predicate
from ....dialects import loop
from ....dialects.kern import KernelOp
from ....dialects.levels import Level
from ....dialects.lin.float_ops import RemainderOp
from ....dialects.rewriting import insert_before
from ....passes.base import KernelPass
from ....processors import Cpu
from ..cost_model import CALL_WORK, CHUNK_WORK, SHORT_WORK

INDEX = IndexType()


@dataclass(frozen=True)
class AddPolls(KernelPass):
    """Let the long loops of a task notice that the run must stop."""

    name = "add-polls"
    level = Level.LOOPS
    runs_on = Cpu

    def rewrite(self, kernel: KernelOp, cpu: Cpu) -> None:
        if not any(isinstance(op, loop.PollOp) for op in kernel.walk()):
            _add_polls(kernel.body)


def _add_polls(block: Block) -> int:
    """Returns the most work that the block does without polling."""
    total = 0
    for op in list(block.ops):
        work = _work_of_op(op)
        work += sum(_add_polls(inner) for region in op.regions for inner in region.blocks)
        if not isinstance(op, scf.ForOp | scf.WhileOp):
            total += work
        elif (whole := _most_iterations(op) * work) <= SHORT_WORK:
            total += int(whole)
        else:
            _poll_in(op, work)
            # A for loop polls after its last chunk too, however short that is.
            total += 1 if isinstance(op, scf.ForOp) else CHUNK_WORK
    return total


def _work_of_op(op: Operation) -> int:
    """Without that of the ops inside it."""
    if isinstance(op, loop.GatherOp | loop.ScatterOp):
        return loop.lanes_of(op.indices.type) or 1
    if op.dialect_name() == "math" or isinstance(op, RemainderOp):
        type = op.results[0].type
        if isinstance(op, RemainderOp) or loop.element_of(type) == f64:
            return CALL_WORK * (loop.lanes_of(type) or 1)
    return 1


def _poll_in(op: scf.ForOp | scf.WhileOp, work: int) -> None:
    """`work` is that of one iteration."""
    body = op.regions[-1].block
    iterations = max(CHUNK_WORK // work, 1)
    if iterations > 1 and isinstance(op, scf.ForOp):
        _divide_into_chunks(op, iterations, work)
    elif iterations > 1 and (counter := _counter(body)):
        power_of_two = 1 << (iterations.bit_length() - 1)
        _poll_on_count(body, counter, power_of_two, work)
    else:
        _poll(BlockBuilder(body, body.last_op), work)


def _divide_into_chunks(op: scf.ForOp, iterations: int, work: int) -> None:
    assert op.parent is not None
    outside = BlockBuilder(op.parent, op)
    stride = outside.pure(arith.MuliOp, [op.step, outside.constant(iterations, INDEX)], INDEX)
    chunk = Block(arg_types=op.body.block.arg_types)
    chunks = scf.ForOp.create(
        operands=[op.lb, op.ub, stride, *op.iter_args],
        result_types=op.result_types,
        regions=[Region(chunk)],
    )
    insert_before(op, chunks)
    for old, new in zip(op.results, chunks.results, strict=True):
        old.replace_all_uses_with(new)

    b = BlockBuilder(chunk)
    first, *carried = chunk.args
    end = b.pure(arith.MinSIOp, [b.pure(arith.AddiOp, [first, stride], INDEX), op.ub], INDEX)
    op.detach()
    op.operands = [first, end, op.step, *carried]
    b.add(op)
    _poll(b, iterations * work)
    b.add(scf.YieldOp.create(operands=op.results))


def _poll_on_count(body: Block, counter: SSAValue, iterations: int, work: int) -> None:
    """`iterations` is a power of two."""
    b = BlockBuilder(body, body.last_op)
    last = b.constant(iterations - 1, INDEX)
    position = b.pure(arith.AndIOp, [counter, last], INDEX)
    ends_chunk = b.pure(arith.CmpiOp, [position, last], i1, predicate("eq", False))
    then = Block()
    with b.inside(then, conditional=True):
        _poll(b, iterations * work)
        b.add(scf.YieldOp.create())
    b.add(scf.IfOp.create(operands=[ends_chunk], regions=[Region(then), Region()]))


def _poll(b: BlockBuilder, work: int) -> None:
    b.add(loop.PollOp.create(operands=[b.constant(work, INDEX)]))


def _counter(body: Block) -> SSAValue | None:
    """An argument of a while loop's body that it passes on with 1 added."""
    assert body.last_op is not None
    for passed in body.last_op.operands:
        step = passed.owner
        if isinstance(step, arith.AddiOp) and passed.type == INDEX:
            counter, increment = _constant_last(step)
            if counter in body.args and _constant(increment) == 1:
                return counter
    return None


def _most_iterations(op: scf.ForOp | scf.WhileOp) -> float:
    if isinstance(op, scf.WhileOp) or (start := _constant(op.lb)) is None:
        return math.inf
    return max(_upper_bound(op.ub) - start, 0)


def _upper_bound(size: SSAValue) -> float:
    """Knows the forms in which schedules cut work into pieces."""
    op = size.owner
    if (value := _constant(size)) is not None:
        return value
    if isinstance(op, arith.MinSIOp):
        return min(map(_upper_bound, op.operands))
    if isinstance(op, arith.MaxSIOp):
        return max(map(_upper_bound, op.operands))
    if isinstance(op, arith.RemUIOp):
        return _upper_bound(op.rhs)
    if isinstance(op, arith.AddiOp):
        term, offset = _constant_last(op)
        if (number := _constant(offset)) is not None:
            return _upper_bound(term) + number
    if isinstance(op, arith.DivUIOp | arith.FloorDivSIOp):
        divisor = _constant(op.rhs)
        if divisor is not None and divisor > 0:
            return _upper_bound(op.lhs) / divisor
    return math.inf


def _constant_last(op: arith.AddiOp) -> list[SSAValue]:
    return sorted(op.operands, key=lambda term: _constant(term) is not None)


def _constant(value: SSAValue) -> int | None:
    op = value.owner
    if isinstance(op, arith.ConstantOp) and isinstance(op.value, IntegerAttr):
        return op.value.value.data
    return None
