"""Only a state that is carried in place is updated, once, and the result takes its place."""

from __future__ import annotations

from xdsl.dialects.builtin import FunctionType
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from ...errors import InputError
from ...runtime.signature import require_carried_names
from .. import host, kern
from ..carry import carried_by
from ..ctrl import RepeatOp
from ..lin import update as lin
from ..locations import invalid
from ..module import INTERFACE_KEY, SIGNATURE_KEY, port_names, return_op
from ..sym.ranges import Ranges
from ..sym.types import ShapedType, shaped_type

_UPDATES = lin.UpdateOp | kern.UpdateOp | host.UpdateOp


def verify_states(function: FuncOp) -> None:
    in_place = _ports_in_place(function)
    for op in function.walk():
        if not isinstance(op, _UPDATES):
            continue
        if not all(pair in in_place for pair in _outermost(op.operands[0], op.results[0], op)):
            raise invalid(op, "it takes an input that 'carry' gives an axis, and gives its output")
        if not isinstance(op, host.UpdateOp):
            _verify_rows(op)


def _ports_in_place(function: FuncOp) -> list[tuple[SSAValue, SSAValue]]:
    """The argument and the returned value of each state that has an axis."""
    states = carried_by(function)
    if not states:
        return []
    signature = function.attributes.get(SIGNATURE_KEY, function.function_type)
    declared = function.attributes.get(INTERFACE_KEY, signature)
    assert isinstance(signature, FunctionType) and isinstance(declared, FunctionType)
    inputs = port_names(function, "inputs", len(declared.inputs))
    outputs = port_names(function, "outputs", len(declared.outputs))
    try:
        require_carried_names([(state.output, state.input) for state in states], inputs, outputs)
    except InputError as error:
        raise invalid(function, str(error)) from None

    returned = return_op(function).operands
    if SIGNATURE_KEY in function.attributes:  # where each is followed by its sizes
        returned = [value for value in returned if value.type.name == "memref"]
    pairs: list[tuple[SSAValue, SSAValue]] = []
    for state in states:
        if state.axis is None:
            continue
        if declared != signature:
            raise invalid(function, f"with an '{INTERFACE_KEY}', no state has an axis")
        input = inputs.index(state.input)
        output = outputs.index(state.output)
        for type in signature.inputs.data[input], signature.outputs.data[output]:
            if not isinstance(type, ShapedType) or state.axis not in range(len(type.shape)):
                raise invalid(function, f"state '{state.input}' has no axis {state.axis}")
        pairs.append((function.args[input], returned[output]))
    return pairs


def _outermost(
    state: SSAValue, result: SSAValue, update: Operation
) -> list[tuple[SSAValue, SSAValue]]:
    """What the two stand for in the function: in a `ctrl.repeat`, a pair for each layer."""
    repeat = update.parent_op()
    if not isinstance(repeat, RepeatOp):
        return [(state, result)]
    arguments = repeat.body.args[repeat.passed :]
    yielded = repeat.yields()[0].operands[repeat.passed :]
    if state not in arguments or result not in yielded:
        return [(state, result)]
    inputs = repeat.inputs_of_each()[arguments.index(state)]
    results = repeat.results_of_each()[yielded.index(result)]
    return list(zip(inputs, results, strict=True))


def _verify_rows(op: lin.UpdateOp | kern.UpdateOp) -> None:
    """Refuses what is provably wrong."""
    state = shaped_type(op.state)
    whole = shaped_type(op.result)
    gaps = (a - b for a, b in zip(state.shape[1:], whole.shape[1:], strict=False))
    is_alike = (len(state.shape), state.dtype) == (len(whole.shape), whole.dtype)
    if not is_alike or any(isinstance(gap, int) and gap for gap in gaps):
        raise invalid(op, "the rows of the state must be like those of the result")
    in_order = [(0, op.first), (op.first, state.shape[0]), (op.end, whole.shape[0])]
    if any(Ranges().is_nonnegative(earlier - later - 1) for earlier, later in in_order):
        raise invalid(op, "the new rows must start within the state, and end within the result")
