"""The attribute `carry` of `@main`, which says which outputs become inputs of the next run.

    carry = [{output = "present", input = "past", axis = 2}, {output = "hn", input = "h"}]

A state with an `axis` is updated in place. The argument and the result then have that axis first.
"""

from __future__ import annotations

from collections.abc import Iterable

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, IntegerAttr, StringAttr, i64
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute

from ..runtime.signature import Carried
from .locations import invalid

CARRY_KEY = "carry"
_FORM = """'carry' is a list like [{output = "present", input = "past", axis = 2}]"""


def carried_by(function: FuncOp) -> list[Carried]:
    entries = function.attributes.get(CARRY_KEY, ArrayAttr([]))
    if not isinstance(entries, ArrayAttr):
        raise invalid(function, _FORM)
    return [_parse(function, entry) for entry in entries.data]


def set_carried(function: FuncOp, states: Iterable[Carried]) -> None:
    function.attributes[CARRY_KEY] = ArrayAttr(map(_format, states))


def _parse(function: FuncOp, entry: Attribute) -> Carried:
    fields = dict(entry.data) if isinstance(entry, DictionaryAttr) else {}
    output = fields.pop("output", None)
    input = fields.pop("input", None)
    axis = fields.pop("axis", None)
    has_names = isinstance(output, StringAttr) and isinstance(input, StringAttr)
    if fields or not has_names or not isinstance(axis, IntegerAttr | None):
        raise invalid(function, _FORM)
    assert isinstance(output, StringAttr) and isinstance(input, StringAttr)
    return Carried(output.data, input.data, None if axis is None else axis.value.data)


def _format(state: Carried) -> DictionaryAttr:
    fields: dict[str, Attribute] = {
        "output": StringAttr(state.output),
        "input": StringAttr(state.input),
    }
    if state.axis is not None:
        fields["axis"] = IntegerAttr(state.axis, i64)
    return DictionaryAttr(fields)
