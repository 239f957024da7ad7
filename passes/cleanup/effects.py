"""What an op does besides giving its results, at any level. An unknown op may do anything."""

from __future__ import annotations

from xdsl.dialects import memref, vector
from xdsl.ir import Operation
from xdsl.traits import IsTerminator, NoMemoryEffect, RecursiveMemoryEffect

from ...dialects import kern, loop, simt
from ...dialects.ctrl import DrawOp
from ...dialects.lin.routines import LoadOp, VariableOp
from ...dialects.lin.winograd import GuardOp
from ...dialects.traits import IsCheck, Removable, is_removable

# xDSL gives no trait to these, nor to some ops of `arith`.
_COMPUTING = vector.CreateMaskOp | vector.ReductionOp | vector.BitcastOp
_READING = (
    LoadOp | memref.LoadOp | vector.LoadOp | vector.MaskedLoadOp | loop.GatherOp | simt.LoadOp
)
_ALLOCATING = VariableOp | loop.AllocaOp | kern.AllocOp
# A custom op may draw too, for all that is known here.
_NODES_THAT_DRAW = (
    *("onnx.RandomNormal", "onnx.RandomNormalLike", "onnx.RandomUniform", "onnx.RandomUniformLike"),
    *("onnx.Bernoulli", "onnx.Multinomial", "onnx.Dropout", "onnx.custom"),
)


def is_repeatable(op: Operation) -> bool:
    """Whether running it again on the same operands gives the same, and changes nothing more."""
    if op.has_trait(IsTerminator):
        return False
    return all(_computes(inner) or inner.has_trait(IsCheck) for inner in op.walk())


def is_needless_if_unused(op: Operation) -> bool:
    """Whether a run without it differs only in lacking its results. A check is never needless."""
    if op.has_trait(IsTerminator) or isinstance(op, GuardOp):
        return False
    if any(inner.has_trait(IsCheck) or _draws(inner) for inner in op.walk()):
        return False
    if is_removable(op):
        return True
    return all(_computes(inner) or isinstance(inner, _READING | _ALLOCATING) for inner in op.walk())


def _draws(op: Operation) -> bool:
    """Each draw moves on the model's count, and so changes what later ones give."""
    return isinstance(op, DrawOp) or op.name in _NODES_THAT_DRAW


def _computes(op: Operation) -> bool:
    """Whether the op itself, leaving aside its regions, only turns values into values."""
    if _draws(op):
        return False
    if op.dialect_name() in ("onnx", "arith", "math") or isinstance(op, _COMPUTING | GuardOp):
        return True
    return any(map(op.has_trait, (NoMemoryEffect, RecursiveMemoryEffect, Removable, IsTerminator)))
