"""Updates a carried state in its own memory, if its next value keeps some rows where they are.

Needs generics that are not fused yet, and the attribute `carry`. The next value must be a concat
of such rows and of one run of others. The axis along which they are joined becomes the first, so
that the state grows at its end, and what a step writes or reads of it is contiguous. Readers see
the old order of axes through views.

    @main(%past: !sym.tensor<[3, n, 64], f32>) ... carry = [{output = "present", input = "past"}]
      %present = lin.concat(%past, %new) axis 1

    @main(%past: !sym.tensor<[n, 3, 64], f32>) ... carry = [{..., axis = 1}]
      %rows = lin.generic [i0 < 1, i1 < 3, i2 < 64] { lin.yield %new[i1, i0, i2] }
      %present = lin.update %past from n with %rows : !sym.tensor<[n + 1, 3, 64], f32>
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue

from ...analysis.declined import Declined
from ...analysis.generics import is_view
from ...builder.body import body, build_generic
from ...dialects.attributes import inherit_attributes
from ...dialects.carry import carried_by, set_carried
from ...dialects.ctrl import RepeatOp
from ...dialects.kern import axis_indices
from ...dialects.levels import Level
from ...dialects.lin.concat import ConcatOp
from ...dialects.lin.ops import GenericOp, ReadOp
from ...dialects.lin.update import UpdateOp
from ...dialects.module import (
    INTERFACE_KEY,
    functions,
    port_names,
    return_op,
    update_function_type,
)
from ...dialects.rewriting import erase, insert_after, remove_dead_ops, retype
from ...dialects.sym.ops import CheckOp
from ...dialects.sym.size import Shape, Size, substitute
from ...dialects.sym.types import TensorType, tensor_type
from ...runtime.signature import with_axis_first, with_axis_restored
from ..base import Machine, Pass
from ..remarks import remark
from .layouts import insert_for


@dataclass(frozen=True)
class UpdateStates(Pass):
    """Update carried states in place, where they only grow or are written in part."""

    name = "update-states"
    level = Level.LINALG
    optional = True

    def run(self, module: ModuleOp, target: Machine) -> None:
        for function in functions(module):
            if carried_by(function):
                _update_states_of(function)


@dataclass(frozen=True)
class _Port:
    """A block's argument, and the operand of its terminator that is that state's next value."""

    block: Block
    input: int
    output: int

    @property
    def state(self) -> SSAValue:
        return self.block.args[self.input]

    @property
    def terminator(self) -> Operation:
        assert self.block.last_op is not None
        return self.block.last_op

    @property
    def next_value(self) -> SSAValue:
        return self.terminator.operands[self.output]


@dataclass(frozen=True)
class _Change:
    """Of the parts of `concat`, only those at the positions `new` are not in place already."""

    concat: ConcatOp
    new: range


def _update_states_of(function: FuncOp) -> None:
    block = function.body.block
    states = carried_by(function)
    if INTERFACE_KEY in function.attributes:
        reason = "the model also takes or gives a sequence, an optional or an open rank"
        remark(function, "no state is updated in place", Declined(reason))
        return
    inputs = port_names(function, "inputs", len(block.args))
    outputs = port_names(function, "outputs", len(return_op(function).operands))
    ports = {
        _Port(block, inputs.index(state.input), outputs.index(state.output)): state
        for state in states
        if state.axis is None
    }
    equal_sizes = {
        frozenset(op.sides.data)
        for inner in _layers_of(block)
        for op in inner.ops
        if isinstance(op, CheckOp) and op.relation.data == "=="
    }
    axes: dict[str, int] = {}
    for inner, outer in _places_of_change(list(ports)).items():
        change = _change_of(inner, equal_sizes)
        if isinstance(change, Declined):
            if isinstance(producer := inner.next_value.owner, Operation):
                remark(producer, "not updated in place", change)
            continue
        axis = change.concat.axis
        _update_in_place(inner, change)
        for port in outer:
            if port != inner:
                _pass_through_layers(port, axis)
            axes[ports[port].input] = axis
    set_carried(function, (replace(s, axis=axes.get(s.input, s.axis)) for s in states))
    remove_dead_ops(block)
    update_function_type(function)


def _layers_of(block: Block) -> list[Block]:
    """The block, and the regions in it that always run."""
    return [block, *(op.body for op in block.ops if isinstance(op, RepeatOp))]


def _places_of_change(ports: Sequence[_Port]) -> dict[_Port, list[_Port]]:
    """By the port where they change, the states. Those of repeated layers share one."""
    places: dict[_Port, list[_Port]] = {}
    for port in ports:
        places.setdefault(_port_in_layer(port) or port, []).append(port)

    def is_whole(inner: _Port) -> bool:
        repeat = inner.block.parent_op()
        return not isinstance(repeat, RepeatOp) or len(places[inner]) == repeat.count

    return {inner: outer for inner, outer in places.items() if is_whole(inner)}


def _port_in_layer(port: _Port) -> _Port | None:
    """If only one layer of a `ctrl.repeat` sees the state, and that layer gives its next value."""
    repeat = port.next_value.owner
    use = port.state.get_unique_use()
    if not isinstance(repeat, RepeatOp) or use is None or use.operation is not repeat:
        return None
    input, layer = divmod(use.index - repeat.passed, repeat.count)
    position = repeat.results.index(port.next_value)
    output, layer_of_output = divmod(position - repeat.passed, repeat.count)
    if min(input, output) < 0 or layer != layer_of_output:
        return None
    return _Port(repeat.body, repeat.passed + input, repeat.passed + output)


def _change_of(port: _Port, equal_sizes: set[frozenset[Size]]) -> _Change | Declined:
    whole = tensor_type(port.next_value)
    joined, at = _behind_views(port.next_value)
    concat = joined.owner
    if not isinstance(concat, ConcatOp) or concat.parent is not port.block:
        return Declined("its next value is not joined from its old one and new rows")
    if joined.type != whole or at != axis_indices(whole.shape):
        return Declined("its next value is cut or rearranged after it is joined")

    def is_in_place(part: SSAValue, offset: Size) -> bool:
        source, at = _behind_views(part)
        shape = tensor_type(part).shape
        expected = list(axis_indices(shape))
        expected[concat.axis] += offset
        if source is not port.state or at != tuple(expected):
            return False
        sizes = enumerate(zip(shape, tensor_type(source).shape, strict=True))
        across = (frozenset(pair) for axis, pair in sizes if axis != concat.axis)
        return all(len(pair) == 1 or pair in equal_sizes for pair in across)

    kept = list(map(is_in_place, concat.parts, concat.offsets()))
    new = [position for position, is_kept in enumerate(kept) if not is_kept]
    if not new or not any(kept[: new[0]] + kept[new[-1] :]):
        return Declined("it does not keep its first or its last rows where they are")
    return _Change(concat, range(new[0], new[-1] + 1))


def _behind_views(value: SSAValue) -> tuple[SSAValue, Shape]:
    """The tensor that a value only rearranges, and where its element `[d0, d1, ...]` lies there."""
    at = axis_indices(tensor_type(value).shape)
    while isinstance(view := value.owner, GenericOp) and is_view(view):
        read = view.yielded.owner
        if not isinstance(read, ReadOp) or read.padding is not None:
            break
        if tensor_type(read.source).dtype is not view.type.dtype:
            break
        indices = dict(zip(view.symbols_inside(), at, strict=True))
        at = tuple(substitute(index, indices) for index in read.indices)
        value = read.source
    return value, at


def _update_in_place(port: _Port, change: _Change) -> None:
    concat = change.concat
    axis = concat.axis
    offsets = concat.offsets()
    first = offsets[change.new.start]
    _store_argument(port, axis)
    rows, *further = (concat.parts[position] for position in change.new)
    if further:
        shape = list(tensor_type(concat.result).shape)
        shape[axis] = offsets[change.new.stop] - first
        type = TensorType.of(shape, tensor_type(rows).dtype)
        rows = insert_for(concat, ConcatOp.of([rows, *further], axis, type))
    whole = _stored_type(concat.result, axis)
    count = tensor_type(rows).shape[axis]
    moved = build_generic(
        TensorType.of([count, *whole.shape[1:]], whole.dtype),
        lambda *at: body().read(rows, with_axis_restored(at, axis), None),
    )
    update = UpdateOp.of(port.state, first, insert_for(concat, moved), whole)
    insert_for(concat, update).name_hint = concat.result.name_hint
    inherit_attributes(update, concat)
    concat.result.replace_all_uses_with(insert_for(concat, _restored(update.result, axis)))
    port.terminator.operands[port.output] = update.result
    erase(concat)


def _store_argument(port: _Port, axis: int) -> None:
    """Move an axis of the argument first. Its users get a view with the old order."""
    uses = list(port.state.uses)
    stored = retype(port.state, _stored_type(port.state, axis))
    view = _restored(stored, axis)
    assert port.block.first_op is not None
    port.block.insert_op_before(view, port.block.first_op)
    for use in uses:
        use.operation.operands[use.index] = view.results[0]


def _pass_through_layers(port: _Port, axis: int) -> None:
    """Give a function's state the type that it has inside the `ctrl.repeat`."""
    retype(port.state, _stored_type(port.state, axis))
    uses = list(port.next_value.uses)
    stored = retype(port.next_value, _stored_type(port.next_value, axis))
    assert isinstance(stored.owner, RepeatOp)
    view = insert_after(stored.owner, _restored(stored, axis))
    for use in uses:
        use.operation.operands[use.index] = view.results[0]
    port.terminator.operands[port.output] = stored


def _stored_type(value: SSAValue, axis: int) -> TensorType:
    type = tensor_type(value)
    return TensorType.of(with_axis_first(type.shape, axis), type.dtype)


def _restored(stored: SSAValue, axis: int) -> GenericOp:
    """A view in which the first axis is back in its place."""
    type = tensor_type(stored)
    return build_generic(
        TensorType.of(with_axis_restored(type.shape, axis), type.dtype),
        lambda *at: body().read(stored, with_axis_first(at, axis), None),
    )
