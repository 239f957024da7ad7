"""NonMaxSuppression."""

from __future__ import annotations

from itertools import product

from ...builder.builder import Builder
from ...builder.registry import built_in
from ...builder.routines import Buffer
from ...builder.scalars import Scalar
from ...builder.tensor import Tensor
from ...dialects.sym.size import Size, ceil_div, minimum
from ...dtypes import boolean, f32, i32, i64
from ...errors import ModelError
from ..tensor.heaps import Heap
from ..tensor.keys import order_key
from ..tensor.sorting import packed, position_in

# The least and the greatest coordinate along each of the two axes.
Box = list[tuple[Scalar, Scalar]]
# A candidate is compared with so many kept boxes at once.
CHUNK = 16


@built_in("", "NonMaxSuppression")
def non_max_suppression(
    b: Builder,
    boxes: Tensor,
    scores: Tensor,
    most: Tensor | None = None,
    iou_threshold: Tensor | None = None,
    score_threshold: Tensor | None = None,
    *,
    center_point_box: int = 0,
) -> Tensor:
    """Each class pops its candidates from a heap, so it sorts no more of them than it looks at."""
    if center_point_box not in (0, 1):
        raise ModelError(f"center_point_box must be 0 or 1, not {center_point_box}")
    if (boxes.rank, scores.rank) != (3, 3):
        raise ModelError(
            "expected boxes of [batch, boxes, 4] and scores of [batch, classes, boxes]"
        )
    batch, classes, length = scores.shape
    b.require_equal(boxes.shape[0], batch, "the boxes have a batch of {}, but the scores of {}")
    b.require_equal(boxes.shape[1], length, "there are {} boxes, but {} scores for each class")
    b.require_equal(boxes.shape[2], 4, "a box has {} coordinates instead of {}")
    b.require_at_most(length, 2**31 - 1, "there are {} boxes, but at most {} are supported")
    limit = _as_scalar(b, most)
    overlap = _as_scalar(b, iou_threshold)
    floor = _as_scalar(b, score_threshold)

    def box(image: Size, n: Scalar) -> Box:
        pairs = [(boxes[image, n, axis], boxes[image, n, axis + 2]) for axis in (0, 1)]
        if center_point_box:
            return [(center - size / 2, center + size / 2) for center, size in pairs]
        return [(b.where(p < q, p, q), b.where(p < q, q, p)) for p, q in pairs]

    def select(image: Size, kind: Size, slots: Buffer, corners: Buffer, counts: Buffer) -> None:
        threshold = b.scalar(0, f32) if overlap is None else overlap.item()
        b.check((threshold >= 0) & (threshold <= 1), "iou_threshold must be from 0 to 1")
        heap = Heap(b, slots, (image, kind), Scalar.__lt__)
        passing = b.variable(0, i64)
        with b.repeat(length) as n:
            score = scores[image, kind, n]
            heap[passing.value] = packed(b, ~order_key(score), n)
            passing.value += 1 if floor is None else (score > floor.item()).cast(i64)
        candidates = b.index(passing.value, length + 1)
        heap.arrange(candidates)
        kept = b.variable(0, i64)
        with b.repeat(candidates) as n:
            b.exit_if(kept.value >= room)
            best = position_in(heap.pop(candidates - n))
            candidate = box(image, best)
            count = b.index(kept.value, room)
            with b.when(~is_suppressed(candidate, corners, (image, kind), count, threshold)):
                heap[length - 1 - count] = best  # Kept boxes fill the freed slots, from the end.
                for axis, side in product((0, 1), repeat=2):
                    corners[image, kind, axis, side, count] = candidate[axis][side]
                kept.value += 1
        counts[image, kind] = kept.value

    def is_suppressed(
        candidate: Box, corners: Buffer, row: tuple[Size, Size], count: Size, threshold: Scalar
    ) -> Scalar:
        """By one of the `count` boxes that are kept."""
        suppressed = b.variable(0, boolean)
        with b.repeat(ceil_div(count, CHUNK)) as chunk:

            def suppresses(n: Size) -> Scalar:
                at = chunk * CHUNK + n
                other = [
                    (corners[*row, axis, 0, at], corners[*row, axis, 1, at]) for axis in (0, 1)
                ]
                is_kept = b.scalar(n, i32) < b.scalar(count - chunk * CHUNK, i32)
                return (is_kept & _overlap_exceeds(b, candidate, other, threshold)).cast(i32)

            suppressed.value = b.fold("max", [CHUNK], suppresses, i32) > 0
            b.exit_if(suppressed.value)
        return suppressed.value

    room = minimum(
        b.size_from(lambda: 0 if limit is None else b.minimum(limit.item(), length)), length
    )
    corners = b.blank([batch, classes, 2, 2, ceil_div(room, CHUNK) * CHUNK], f32)
    initial = [b.blank(scores.shape, i64), corners, b.blank([batch, classes], i64)]
    slots, _, counts = b.routine(initial, select, [batch, classes])

    def collect(selected: Buffer) -> None:
        row = b.variable(0, i64)
        with b.repeat(batch) as image, b.repeat(classes) as kind:
            kept = b.index(counts[image, kind], length + 1)
            with b.repeat(kept) as n:
                for column, value in enumerate([image, kind, slots[image, kind, length - 1 - n]]):
                    selected[row.value, column] = value
                row.value += 1

    total = b.size_from(b.reduce("add", counts).item)
    return b.routine([b.blank([total, 3], i64)], collect)[0]


def _as_scalar(b: Builder, x: Tensor | None) -> Tensor | None:
    return None if x is None else b.reshape(x, [])


def _overlap_exceeds(b: Builder, first: Box, second: Box, threshold: Scalar) -> Scalar:
    def area(box: Box) -> Scalar:
        return (box[0][1] - box[0][0]) * (box[1][1] - box[1][0])

    common = [
        (b.where(p < q, q, p), b.where(r < s, r, s))
        for (p, r), (q, s) in zip(first, second, strict=True)
    ]
    meet = (common[0][0] < common[0][1]) & (common[1][0] < common[1][1])
    return meet & (area(common) / (area(first) + area(second) - area(common)) > threshold)
