"""Chooses each token's experts, and the share that each of them has in the token's result."""

from __future__ import annotations

from ...builder.builder import Builder
from ...builder.scalars import Scalar
from ...builder.tensor import Tensor
from ...dialects.sym.size import Size
from ...dtypes import f32, i32
from ...errors import ModelError
from ..tensor.keys import is_less

# Twice the jitter of SparseMixer, which onnxruntime fixes at 0.01.
_RIVALS_MARGIN = 0.02


def best_experts(b: Builder, logits: Tensor, k: int) -> Tensor:
    """`[tokens, k]`, the best first. Unlike in TopK, the later of two equal experts wins.

    An expert's rank is the number of better ones. Counting them stays on a GPU, unlike a sort.
    """
    tokens, experts = logits.shape
    if k < 1:
        raise ModelError(f"k is {k}, but must be at least 1")
    b.require_at_most(k, experts, "k is {}, but there are only {} experts")

    def rank(token: Size, expert: Size) -> Scalar:
        def is_better(rival: Size) -> Scalar:
            is_later = b.scalar(rival) > b.scalar(expert)
            own = logits[token, expert]
            other = logits[token, rival]
            return b.where(is_later, ~is_less(other, own), is_less(own, other)).cast(i32)

        return b.fold("add", [experts], is_better, i32)

    ranks = b.map(logits.shape, i32, rank)

    def with_rank(token: Size, slot: Size) -> Scalar:
        def term(expert: Size) -> Scalar:
            is_it = b.equal(ranks[token, expert], b.scalar(slot, i32))
            return b.where(is_it, b.scalar(expert, i32), 0)

        return b.fold("add", [experts], term, i32)

    return b.map([tokens, k], i32, with_rank)


def of_chosen(b: Builder, scores: Tensor, chosen: Tensor) -> Tensor:
    """The scores of each token's chosen experts, in float32."""
    return b.map(chosen.shape, f32, lambda token, slot: scores[token, chosen[token, slot]])


def softmax_shares(b: Builder, logits: Tensor, chosen: Tensor, among_chosen: bool) -> Tensor:
    """The chosen experts' part of a softmax, which is over all experts or over just them."""
    picked = of_chosen(b, logits, chosen)
    best = b.slice(picked, 1, 0, 1)
    rivals = picked if among_chosen else logits.cast(f32)
    return b.exp(picked - best) / b.reduce("add", b.exp(rivals - best), [1])


def given_shares(b: Builder, weights: Tensor, chosen: Tensor, normalize: bool) -> Tensor:
    """The chosen experts' weights. Those that sum to 0 are normalized to 0."""
    picked = of_chosen(b, weights, chosen)
    if not normalize:
        return picked
    total = b.reduce("add", picked, [1])
    return b.elementwise(lambda x, total: b.where(b.equal(total, 0), 0, x / total), picked, total)


def sparse_mixer_shares(b: Builder, logits: Tensor, chosen: Tensor) -> Tensor:
    """Each of two experts' part of a softmax over the experts that come close to it.

    The first is no rival of the second.
    """
    picked = of_chosen(b, logits, chosen)

    def share(token: Size, slot: Size) -> Scalar:
        own = picked[token, slot]

        def term(expert: Size) -> Scalar:
            rival = logits[token, expert].cast(f32)
            is_far = own - rival > _RIVALS_MARGIN * b.maximum(abs(rival), own)
            is_taken = (b.scalar(slot) > 0) & b.equal(chosen[token, 0], b.scalar(expert, i32))
            return b.where(is_far | is_taken, 0, b.exp(rival - own))

        return 1 / b.fold("add", [logits.shape[1]], term, f32)

    return b.map(chosen.shape, f32, share)
