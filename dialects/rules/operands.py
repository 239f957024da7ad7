"""What LLVM requires of operands and results, where the ops' own verifiers let more through."""

from __future__ import annotations

from collections.abc import Callable

from xdsl.dialects import arith, scf, vector
from xdsl.dialects.builtin import (
    FixedBitwidthType,
    IndexType,
    IntegerAttr,
    IntegerType,
    MemRefType,
    Signedness,
    VectorType,
    f16,
    f32,
    f64,
    i1,
)
from xdsl.ir import Attribute, Operation

from .. import loop
from ..locations import invalid
from ..loop import element_of, lanes_of


def _is_float(type: Attribute) -> bool:
    return type in (f16, f32, f64)


def _is_integer(type: Attribute) -> bool:
    return isinstance(type, IntegerType) and type.signedness.data is Signedness.SIGNLESS


def _is_whole(type: Attribute) -> bool:
    return _is_integer(type) or isinstance(type, IndexType)


def _bits(type: Attribute) -> int:
    return type.bitwidth if isinstance(type, FixedBitwidthType) else 64


def _widens(is_of_kind: Callable[[Attribute], bool]) -> Callable[..., bool]:
    return lambda x, y: is_of_kind(x) and is_of_kind(y) and _bits(x) < _bits(y)


def _narrows(is_of_kind: Callable[[Attribute], bool]) -> Callable[..., bool]:
    return lambda x, y: _widens(is_of_kind)(y, x)


_TO_FLOAT = "an integer and gives a float", lambda x, y: _is_integer(x) and _is_float(y)
_TO_INTEGER = "a float and gives an integer", lambda x, y: _is_float(x) and _is_integer(y)
_EXTENSION = "an integer and gives a wider one", _widens(_is_integer)
# For an op of `arith` and its twin in `loop`: what it takes, and a test of the element types of its
# operands and its result.
_LANEWISE: dict[str, tuple[str, Callable[..., bool]]] = {
    "cmpf": (
        "two floats of one type and gives i1",
        lambda x, y, z: _is_float(x) and (y, z) == (x, i1),
    ),
    "cmpi": (
        "two integers of one type and gives i1",
        lambda x, y, z: _is_whole(x) and (y, z) == (x, i1),
    ),
    "select": (
        "a mask of i1 and two values of its result's type",
        lambda m, x, y, z: m == i1 and x == y == z,
    ),
    "sitofp": _TO_FLOAT,
    "uitofp": _TO_FLOAT,
    "fptosi": _TO_INTEGER,
    "fptoui": _TO_INTEGER,
    "extsi": _EXTENSION,
    "extui": _EXTENSION,
    "trunci": ("an integer and gives a narrower one", _narrows(_is_integer)),
    "extf": ("a float and gives a wider one", _widens(_is_float)),
    "truncf": ("a float and gives a narrower one", _narrows(_is_float)),
    "bitcast": ("a number and gives one of as many bits", lambda x, y: _bits(x) == _bits(y)),
    "index_cast": (
        "an integer and gives an index, or the reverse",
        lambda x, y: _is_whole(x) and _is_whole(y) and _is_integer(x) != _is_integer(y),
    ),
}
_MASKED = loop.GatherOp | loop.ScatterOp | vector.MaskedLoadOp | vector.MaskedStoreOp
_FLOAT_REDUCTIONS = ("add", "mul", "maximumf", "minimumf")
_INTEGER_REDUCTIONS = ("add", "mul", "maxsi", "minsi", "maxui", "minui", "and", "or", "xor")


def verify_operands(op: Operation) -> None:
    for type in op.result_types:
        if isinstance(type, VectorType | MemRefType | IntegerType) and not _is_for_llvm(type):
            reason = "a vector or a memref has one axis, and integers have no sign"
            raise invalid(op, f"{type} has no LLVM type: {reason}")
    if expected := _unmet_need(op):
        given = ", ".join(map(str, op.operand_types))
        results = "".join(f" -> {type}" for type in op.result_types)
        raise invalid(op, f"it takes {expected}, but has ({given}){results}")


def _is_for_llvm(type: Attribute) -> bool:
    if isinstance(type, VectorType | MemRefType) and type.get_num_dims() != 1:
        return False
    return lanes_of(type) != 0 and (_is_float(element_of(type)) or _is_whole(element_of(type)))


def _unmet_need(op: Operation) -> str | None:
    types = [*op.operand_types, *op.result_types]
    dialect, _, name = op.name.partition(".")
    if dialect in ("arith", "loop") and name in _LANEWISE:
        expected, fits = _LANEWISE[name]
        if not fits(*map(element_of, types)):
            return expected
        return "as many lanes as it gives" if len(set(map(lanes_of, types))) > 1 else None
    if isinstance(op, _MASKED):
        return _need_of_masked_access(op)
    if dialect == "vector":
        return _need_of_vector_op(op)
    if dialect == "scf":
        return _need_of_control_flow(op)
    return None


def _need_of_masked_access(op: Operation) -> str | None:
    memory, *_, mask, value = op.operand_types
    if element_of(memory) != element_of(value) or any(type != value for type in op.result_types):
        return "vectors of one type, which have the memory's elements"
    return "a mask with the lanes of its values" if lanes_of(mask) != lanes_of(value) else None


def _need_of_vector_op(op: Operation) -> str | None:
    if isinstance(op, vector.BroadcastOp) and op.source.type != element_of(op.vector.type):
        return "one element of its result"
    if isinstance(op, vector.ShuffleOp):
        first, second = op.operand_types
        if first != second or any(lane < 0 for lane in op.mask.get_values()):
            return "two vectors of one type, and no negative lane"
    if isinstance(op, vector.ExtractOp | vector.InsertOp):
        whole = op.vector if isinstance(op, vector.ExtractOp) else op.dest
        lanes = range(lanes_of(whole.type) or 0)
        if not op.dynamic_position and any(n not in lanes for n in op.static_position.get_values()):
            return f"a lane below {len(lanes)}"
    if isinstance(op, vector.ReductionOp):
        kinds = _FLOAT_REDUCTIONS if _is_float(op.dest.type) else _INTEGER_REDUCTIONS
        if op.kind.data.value not in kinds:
            return f"one of the kinds {', '.join(kinds)}"
    return None


def _need_of_control_flow(op: Operation) -> str | None:
    parent = op.parent_op()
    if isinstance(op, scf.ForOp) and isinstance(step := op.step.owner, arith.ConstantOp):
        if isinstance(step.value, IntegerAttr) and step.value.value.data < 1:
            return "a step of at least 1"
    if isinstance(op, scf.IfOp) and op.results and not op.false_region.blocks:
        return "an else region if it has results"
    if isinstance(op, scf.YieldOp) and parent is not None:
        wanted = parent.operand_types if isinstance(parent, scf.WhileOp) else parent.result_types
        if tuple(op.operand_types) != tuple(wanted):
            return f"({', '.join(map(str, wanted))})"
    if isinstance(op, scf.ConditionOp) and parent is not None:
        if tuple(op.operand_types[1:]) != tuple(parent.result_types):
            return f"a condition and ({', '.join(map(str, parent.result_types))})"
    return None
