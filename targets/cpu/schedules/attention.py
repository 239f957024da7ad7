"""The schedule of attention on a CPU. One kernel serves a prompt and a single token.

Many queries run in groups, with a lane for each; see `attention_groups`. A few would leave most
lanes idle, so they run one by one, on parts of the keys; see `attention_rows`.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import fields
from typing import Self, TypeVar

from xdsl.ir import Operation, SSAValue

from ....analysis.declined import Declined
from ....analysis.kernel_info import KernelInfo
from ....analysis.nests import typical_stride
from ....analysis.products import Attention, attend_in, count_of, only_read
from ....dialects.lin.ops import Loops
from ....dialects.lin.schedules import FieldValue, flag, number, one_of
from ....dialects.sym.size import (
    Size,
    as_int,
    estimate,
    maximum,
    minimum,
    product,
    substitute,
)
from ....lowering.kernels_to_loops.body import Body
from ....lowering.kernels_to_loops.loop_builder import Values
from ....processors import Cpu
from ...attention import NO_ATTENTION, attention_in, bias_of, masks_of
from ...base import Target
from ...schedule import require
from .. import cost_model
from .attention_groups import Groups, GroupsTask
from .attention_rows import Rows, RowsTask
from .tiles import MultiplyingSchedule, require_scratch

Form = TypeVar("Form", Groups, Rows)


class FlashAttention(MultiplyingSchedule):
    """Attention with a running maximum, by blocks of keys and groups of queries."""

    name = "cpu.attention"

    vectors = one_of((1, 2), "the vectors of queries in a group")
    groups = number(1, 64, "the most groups in a task")
    block = number(1, 32, "the register tiles in a block of keys")
    unroll = number(1, 16, "the steps of a product in one trip")
    transpose_keys = flag("whether vectors run from key to key as the keys are copied")
    transpose_values = flag("the same for the values")
    skip_hidden = flag("whether to pass over the blocks of keys that a mask hides from a group")
    few = number(0, 32, "up to so many queries run one by one, and not in groups")
    together = number(1, 8, "of those, how many share each load of a key or a value")
    least_keys = number(1, 2**30, "for those, the fewest keys that are worth a task")
    slots = number(1, 256, "for those, the most tasks among which the keys are split")

    @classmethod
    def select(cls, kernel: KernelInfo, target: Target[Cpu], given: Self | None) -> Self | Declined:
        if not attend_in(kernel.generic):
            return NO_ATTENTION
        cpu = target.processor
        attention = attention_in(kernel)
        head = kernel.nest(attention.reduce)
        query_vectors = math.ceil(estimate(count_of(attention.queries)) / cpu.lanes)
        schedule = (given or cls.of()).filled(
            vectors=max(min(cost_model.ATTENTION_VECTORS, query_vectors), 1)
        )
        sizes = as_int(count_of(head.loops)) + as_int(count_of(attention.features))
        queries = count_of(attention.queries)
        keys = count_of(attention.attend.loops)
        return schedule.filled(
            few=cost_model.few_queries(queries, keys, cpu),
            together=cost_model.queries_together(queries, cpu),
            least_keys=cost_model.least_keys(sizes),
            slots=cost_model.ATTENTION_SLOTS,
            rows=cost_model.tile_rows(cpu, schedule.vectors),
            groups=cost_model.attention_groups(4 * schedule.vectors * cpu.lanes * sizes, cpu),
            block=cost_model.TILES_OF_KEYS,
            unroll=cost_model.ATTENTION_UNROLL,
            transpose_keys=_lies_along_keys(kernel, attention, attention.key, head.loops),
            transpose_values=_lies_along_keys(
                kernel, attention, attention.attend.value, attention.features
            ),
            skip_hidden=bool(masks_of(attention, kernel) or _bias_of_each_query(kernel, attention)),
            grain=cost_model.grain(kernel),
        )

    def check(self, kernel: KernelInfo, target: Target[Cpu]) -> None:
        attention = attention_in(kernel)
        require(kernel.nest(attention.reduce).loops, "a query has only one element")
        counts = [
            *self._form(Rows).scratch_floats(kernel),
            *self._form(Groups).scratch_floats(kernel),
        ]
        require_scratch([4 * count for count in counts], "take fewer groups, slots or keys")

    def choices(self, kernel: KernelInfo) -> Mapping[str, Iterable[FieldValue]]:
        return {
            "vectors": (1, 2),
            "rows": range(1, 15),
            "groups": (1, 3, 8, 16),
            "block": (1, 4, 16, 32),
            "unroll": (1, 2, 3, 4, 8),
            "transpose_keys": (True, False),
            "transpose_values": (True, False),
            "skip_hidden": (True, False),
            "few": (0, 4, 12, 32),
            "together": (1, 2, 3, 4),
            "least_keys": (3, 64, 256),
            "slots": (1, 16, 64),
        }

    def tasks(self, kernel: KernelInfo) -> Size:
        return self._either(kernel, product(self._form(Groups).grid(kernel)))

    def launched_tasks(self, kernel: KernelInfo) -> Size:
        worthwhile = count_of(kernel.generic.loops) // self.grain + 1
        return self._either(kernel, minimum(product(self._form(Groups).grid(kernel)), worthwhile))

    def emit(self, body: Body, task: Size) -> None:
        def in_rows() -> Values:
            RowsTask(self._form(Rows), body, task).emit()
            return []

        def in_groups() -> Values:
            GroupsTask(self._form(Groups), body, task).emit()
            return []

        has_few = self._has_few(body.info)
        if isinstance(has_few, int):
            (in_rows if has_few else in_groups)()
        else:
            body.b.choose(body.b.compare("ne", has_few, 0), in_rows, in_groups)

    def _has_few(self, kernel: KernelInfo) -> Size:
        """1 or 0."""
        queries = count_of(attention_in(kernel).queries)
        return minimum(maximum(self.few + 1 - queries, 0), 1) if self.few else 0

    def _either(self, kernel: KernelInfo, tasks_of_groups: Size) -> Size:
        has_few = self._has_few(kernel)
        return has_few * product(self._form(Rows).grid(kernel)) + (1 - has_few) * tasks_of_groups

    def _form(self, kind: type[Form]) -> Form:
        return kind(**{field.name: getattr(self, field.name) for field in fields(kind)})


def _bias_of_each_query(kernel: KernelInfo, attention: Attention) -> bool:
    """One that is the same for all queries hides only padding, which is seldom a whole block."""
    bias = bias_of(attention, kernel)
    if bias is None or not isinstance(bias.owner, Operation):
        return False
    varying = kernel.varies_with(kernel.nest(kernel.generic), bias.owner)
    return not varying.isdisjoint(dict(attention.queries))


def _lies_along_keys(
    kernel: KernelInfo, attention: Attention, value: SSAValue, loops: Loops
) -> bool:
    """Whether a value is closer to that of the next key than to the next along these loops."""
    read = only_read(value, kernel.generic)
    if read is None or not loops:
        return False
    head = kernel.nest(attention.reduce)
    address = substitute(kernel.address_in(kernel.nest(kernel.generic), read), head.indices)
    address = kernel.nest(kernel.generic).ranges.within(head.loops).simplify(address)
    between_keys = typical_stride(address, attention.attend.loops[0][0])
    return 0 < between_keys < typical_stride(address, loops[-1][0])
