"""What an op says of itself, so that passes need no lists of classes."""

from __future__ import annotations

from xdsl.dialects import arith
from xdsl.ir import Operation
from xdsl.traits import Commutative, IsTerminator, OpTrait, Pure

# xDSL marks only some of the ops of `arith` as `Commutative`.
_COMMUTATIVE = (
    *(arith.AddfOp, arith.MulfOp, arith.MaximumfOp, arith.MinimumfOp),
    *(arith.MaxSIOp, arith.MinSIOp, arith.MaxUIOp, arith.MinUIOp),
)


class IsCheck(OpTrait):
    """The op may stop the run, and does nothing else."""


class Removable(OpTrait):
    """The op matters only through its results and the symbols that it binds.

    It may hold checks of what it computes. Unlike `Pure`, it tells xDSL's passes nothing: they do
    not know that a symbol is a use.
    """

    def applies_to(self, op: Operation) -> bool:
        return True


class RemovableOnTensors(Removable):
    """On buffers the op has no results, and writes instead."""

    def applies_to(self, op: Operation) -> bool:
        return bool(op.results)


class RemovableWithItsRegions(Removable):
    """The op does what the ops in its regions do."""

    def applies_to(self, op: Operation) -> bool:
        inner_ops = (inner for region in op.regions for inner in region.ops)
        return all(is_removable(inner) or _is_passive(inner) for inner in inner_ops)


def _is_passive(op: Operation) -> bool:
    return op.has_trait(IsTerminator) or op.has_trait(IsCheck)


def is_removable(op: Operation) -> bool:
    """Whether an op may go once nothing uses its results or the symbols that it binds."""
    if op.has_trait(Pure):
        return not op.has_trait(IsTerminator)
    trait = op.get_trait(Removable)
    return trait is not None and trait.applies_to(op)


def is_commutative(op: Operation) -> bool:
    return op.has_trait(Commutative) or isinstance(op, _COMMUTATIVE)
