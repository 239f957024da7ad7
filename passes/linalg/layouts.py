"""Helpers for the passes that change how tensors are stored."""

from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Operation, SSAValue

from ...analysis.declined import Declined
from ...builder.body import body, build_generic
from ...dialects.lin.concat import ConcatOp
from ...dialects.lin.ops import GenericOp, ReadOp
from ...dialects.rewriting import insert_before
from ...dialects.sym.ops import ConstantOp
from ...dialects.sym.types import TensorType


def uses_layout(op: Operation) -> bool:
    """Whether an op takes tensors in any layout."""
    return isinstance(op, ReadOp | ConcatOp)


def why_layout_is_fixed(value: SSAValue) -> Declined | None:
    """Inputs, outputs and weights are row-major. Passes may choose how other tensors are stored."""
    owner = value.owner
    if isinstance(owner, Block) and isinstance(owner.parent_op(), FuncOp):
        return Declined("it is an input")
    if isinstance(owner, ConstantOp):
        return Declined("it is a weight")
    if not isinstance(owner, GenericOp | ConcatOp):
        return Declined("it comes from control flow or sequential code")
    for use in value.uses:
        if isinstance(use.operation, ReturnOp):
            return Declined("it is an output")
        if not uses_layout(use.operation):
            return Declined("it goes into control flow or sequential code")
    return None


def has_fixed_layout(value: SSAValue) -> bool:
    return why_layout_is_fixed(value) is not None


def insert_for(user: Operation, op: Operation) -> SSAValue:
    """Insert an op before the one that needs it, as part of the same nodes. Returns its result."""
    op.location = user.location
    return insert_before(user, op).results[0]


def copy_of(value: SSAValue, type: TensorType) -> GenericOp:
    """A generic that copies a tensor or a buffer."""
    return build_generic(type, lambda *indices: body().read(value, indices, None))


def insert_copy(value: SSAValue, type: TensorType, on_behalf_of: Operation) -> SSAValue:
    """Copy a tensor into another layout or a wider element type, right after it is defined."""
    copy = copy_of(value, type)
    copy.location = on_behalf_of.location
    owner = value.owner
    if isinstance(owner, Block):
        assert owner.first_op is not None
        owner.insert_op_before(copy, owner.first_op)
    else:
        assert owner.parent is not None
        owner.parent.insert_op_after(copy, owner)
    return copy.results[0]
