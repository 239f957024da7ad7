"""Einsum, as contractions of two operands at a time."""

from __future__ import annotations

import re
from collections import Counter
from functools import reduce
from itertools import combinations
from math import prod

from ...builder.builder import Builder
from ...builder.registry import built_in
from ...builder.tensor import Tensor
from ...dialects.sym.size import Size, estimate
from ...errors import ModelError

# A letter, or for an axis of the ellipsis its negative distance from the ellipsis' end.
Label = str | int
Term = tuple[Tensor, list[Label]]


@built_in("", "Einsum")
def einsum(b: Builder, *operands: Tensor, equation: str) -> Tensor:
    terms, result = _parse(equation, operands)
    terms = [_simplified(b, terms, position, result) for position in range(len(terms))]
    while len(terms) > 2:
        pair = min(combinations(range(len(terms)), 2), key=lambda p: _cost(terms, p, result))
        kept = _needed(terms, pair, result)
        product = b.contract([terms[position] for position in pair], kept)
        terms = [term for n, term in enumerate(terms) if n not in pair] + [(product, kept)]
    return b.contract(terms, result).cast(operands[0].dtype)


def _parse(equation: str, operands: tuple[Tensor, ...]) -> tuple[list[Term], list[Label]]:
    left, arrow, right = "".join(equation.split()).partition("->")
    texts = left.split(",")
    if len(texts) != len(operands):
        raise ModelError(f"the equation has {len(texts)} terms for {len(operands)} inputs")
    terms: list[Term] = []
    for x, text in zip(operands, texts, strict=True):
        labels = _labels(text, x.rank - len(text.replace("...", "")))
        if len(labels) != x.rank:
            raise ModelError(f"the term '{text}' does not fit {x}")
        terms.append((x.cast(x.dtype.compute), labels))
    uses = Counter(label for _, labels in terms for label in labels)
    once = sorted(label for label in uses if isinstance(label, str) and uses[label] == 1)
    spread = sum(isinstance(label, int) for label in uses)
    result = _labels(right if arrow else "..." + "".join(once), spread)
    if len(set(result)) != len(result) or not set(result) <= set(uses):
        raise ModelError(f"each letter of the output '{right}' must come from an input, and once")
    return terms, result


def _labels(text: str, spread: int) -> list[Label]:
    if not re.fullmatch(r"[A-Za-z]*(\.\.\.)?[A-Za-z]*", text):
        raise ModelError(f"the term '{text}' must be letters, with at most one '...'")
    head, ellipsis, tail = text.partition("...")
    return [*head, *range(-spread if ellipsis else 0, 0), *tail]


def _simplified(b: Builder, terms: list[Term], position: int, result: list[Label]) -> Term:
    """Take diagonals, sum over what only this term has, and broadcast what is summed later."""
    x, labels = terms[position]
    for label, size in zip(labels, x.shape, strict=True):
        b.require_equal(x.shape[labels.index(label)], size, "a diagonal has sizes {} and {}")
    kept = _needed(terms, (position,), result)
    if kept != labels:
        x = b.contract([(x, labels)], kept)
    shape = [
        size if label in result else _broadcast_size(b, terms, label)
        for label, size in zip(kept, x.shape, strict=True)
    ]
    return b.expand(x, shape), kept


def _broadcast_size(b: Builder, terms: list[Term], label: Label) -> Size:
    sizes = (x.shape[labels.index(label)] for x, labels in terms if label in labels)
    return reduce(b.broadcast_sizes, sizes)


def _needed(terms: list[Term], chosen: tuple[int, ...], result: list[Label]) -> list[Label]:
    """The labels of the chosen terms that the result or another term has too."""
    others = [labels for n, (_, labels) in enumerate(terms) if n not in chosen]
    candidates = dict.fromkeys(label for n in chosen for label in terms[n][1])
    return [label for label in candidates if any(label in labels for labels in (result, *others))]


def _cost(terms: list[Term], pair: tuple[int, ...], result: list[Label]) -> int:
    """About how many elements the product of two terms has."""
    sizes = {
        label: size
        for n in pair
        for label, size in zip(terms[n][1], terms[n][0].shape, strict=True)
    }
    return prod(estimate(sizes[label]) for label in _needed(terms, pair, result))
