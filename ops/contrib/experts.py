"""Mixtures of experts: each token goes through the few feed-forward networks that it is routed to.

    y[token] = sum(share * fc2[expert](activation(fc1[expert](x[token]))) for its k experts)

Where onnxruntime's providers differ, these follow its CPU kernels. The forms that those lack follow
the schema and the CUDA kernels.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ...builder.builder import Builder
from ...builder.registry import built_in
from ...builder.scalars import Scalar
from ...builder.tensor import Tensor
from ...dialects.sym.size import Size, as_int, product
from ...dtypes import HALVES, f32
from ...errors import ModelError
from ...evaluator.arguments import call_checked
from ..attributes import one_of
from .expert_layers import Layer, QuantizedLayer
from .expert_routing import best_experts, given_shares, softmax_shares, sparse_mixer_shares
from .fused import MICROSOFT

_ACTIVATIONS: dict[str, Callable[[Builder, Tensor], Tensor]] = {
    "relu": lambda b, x: b.maximum(x, 0),
    "relu2": lambda b, x: b.elementwise(lambda x: b.maximum(x, 0) * b.maximum(x, 0), x),
    "gelu": lambda b, x: b.standard("Gelu", x, approximate="tanh"),
    "geglu": lambda b, x: b.standard("Gelu", x, approximate="tanh"),
    "silu": lambda b, x: b.elementwise(lambda x: x * b.sigmoid(x), x),
    "identity": lambda b, x: x,
}

# The values of swiglu_fusion: where the linear half of a gated activation is.
_IN_FC3, _INTERLEAVED, _CONCATENATED = 0, 1, 2

# QMoE leaves out an expert whose share is no more than this, and MoE one whose share is 0.
_NEGLIGIBLE_SHARE = 1e-8


@dataclass(frozen=True)
class _Form:
    """The attributes that MoE and QMoE share."""

    k: int
    normalizes: bool
    is_sparse_mixer: bool
    activation: str
    fusion: int
    alpha: float
    beta: float
    limit: float
    limits_after: bool


def _form(
    b: Builder,
    has_fc3: bool,
    *,
    k: int = 1,
    normalize_routing_weights: int = 0,
    use_sparse_mixer: int = 0,
    activation_type: str = "relu",
    swiglu_fusion: int = _IN_FC3,
    activation_alpha: float = 1.0,
    activation_beta: float = 0.0,
    swiglu_limit: float = math.inf,
    swiglu_limit_after_activation: int = 0,
) -> _Form:
    one_of("normalize_routing_weights", normalize_routing_weights, (0, 1))
    one_of("use_sparse_mixer", use_sparse_mixer, (0, 1))
    one_of("activation_type", activation_type, [*_ACTIVATIONS, "swiglu"])
    one_of("swiglu_limit_after_activation", swiglu_limit_after_activation, (0, 1))
    _check_fusion(swiglu_fusion, activation_type, has_fc3)
    if use_sparse_mixer and (k != 2 or normalize_routing_weights):
        raise ModelError("use_sparse_mixer needs k to be 2, and normalize_routing_weights to be 0")
    if not swiglu_limit >= 0:
        raise ModelError(f"swiglu_limit is {swiglu_limit}, but must be at least 0")
    is_set = {
        "activation_alpha": activation_alpha != 1,
        "activation_beta": activation_beta != 0,
        "swiglu_limit": swiglu_limit != math.inf,
        "swiglu_limit_after_activation": swiglu_limit_after_activation != 0,
    }
    for name in is_set:
        if is_set[name] and activation_type != "swiglu":
            raise ModelError(f"{name} is only for swiglu, but activation_type is {activation_type}")
    return _Form(
        k=k,
        normalizes=bool(normalize_routing_weights),
        is_sparse_mixer=bool(use_sparse_mixer),
        activation=activation_type,
        fusion=swiglu_fusion,
        alpha=activation_alpha,
        beta=activation_beta,
        limit=swiglu_limit,
        limits_after=bool(swiglu_limit_after_activation),
    )


def _check_fusion(fusion: int, activation: str, has_fc3: bool) -> None:
    one_of("swiglu_fusion", fusion, (_IN_FC3, _INTERLEAVED, _CONCATENATED))
    if fusion != _IN_FC3:
        if activation not in ("swiglu", "geglu"):
            raise ModelError(f"swiglu_fusion is {fusion}, but must be 0 for {activation}")
        if has_fc3:
            raise ModelError(f"swiglu_fusion is {fusion}, but must be 0 with fc3_experts_weights")
    elif activation == "geglu":
        raise ModelError("swiglu_fusion is 0, but must be 1 or 2 for geglu")
    elif activation == "swiglu" and not has_fc3:
        raise ModelError("swiglu_fusion is 0, but must be 1 or 2 without fc3_experts_weights")


def _swiglu(b: Builder, form: _Form, gate: Scalar, linear: Scalar) -> Scalar:
    if not form.limits_after:
        gate = b.minimum(gate, form.limit)
    gate = gate * b.sigmoid(form.alpha * gate)
    if form.limits_after:
        gate = b.minimum(gate, form.limit)
    return gate * (b.clip(linear, -form.limit, form.limit) + form.beta)


def _activated(b: Builder, form: _Form, gate: Tensor, linear: Tensor | None) -> Tensor:
    if form.activation == "swiglu":
        return b.elementwise(lambda gate, linear: _swiglu(b, form, gate, linear), gate, linear)
    y = _ACTIVATIONS[form.activation](b, gate)
    return y if linear is None else y * linear


@dataclass(frozen=True)
class _Experts:
    fc1: Layer
    fc2: Layer
    fc3: Layer | None

    @property
    def count(self) -> Size:
        return self.fc1.weights.shape[0]

    def scores(self, b: Builder, x: Tensor, scores: Tensor, what: str) -> Tensor:
        """Requires a float for each token of `x` and each expert."""
        if x.rank not in (2, 3) or x.dtype not in (f32, *HALVES):
            raise ModelError(
                f"the input is {x}, but must be float32, float16 or bfloat16, of rank 2 or 3"
            )
        if scores.dtype not in (f32, *HALVES):
            raise ModelError(f"{what} is {scores}, but must be float32, float16 or bfloat16")
        return b.require_shape(scores, [product(x.shape[:-1]), self.count], what)

    def mix(
        self, b: Builder, form: _Form, x: Tensor, chosen: Tensor, shares: Tensor, negligible: float
    ) -> Tensor:
        """The sum of the chosen experts' results, each times its share."""
        tokens, slots = chosen.shape
        width = self._width(x)
        rows = b.reshape(
            b.require_shape(x, [*x.shape[:-1], width], "the input"), [tokens, 1, width]
        )
        inner = _activated(b, form, *self._halves(b, form, rows, chosen))
        results = self.fc2.apply(b, inner, chosen, self.count, width)

        def element(token: Size, column: Size) -> Scalar:
            def term(slot: Size) -> Scalar:
                share = shares[token, slot]
                return b.where(share <= negligible, 0, share * results[token, slot, column])

            return b.fold("add", [slots], term, f32)

        return b.reshape(b.map([tokens, width], x.dtype, element), [*x.shape[:-1], width])

    def _width(self, x: Tensor) -> int:
        """The features of a token. The weights tell them if the input's size is open."""
        width = x.shape[-1] if isinstance(x.shape[-1], int) else self.fc2.weights.shape[1]
        width = as_int(width)
        if not 0 < width <= self.fc2.per_expert or self.fc2.per_expert % width:
            weights = self.fc2.weights
            raise ModelError(f"fc2_experts_weights is {weights}, which does not fit the input {x}")
        return width

    def _halves(
        self, b: Builder, form: _Form, rows: Tensor, chosen: Tensor
    ) -> tuple[Tensor, Tensor | None]:
        """What the activation takes, and the linear half that multiplies it, if there is one."""
        inner = self.fc2.per_expert // as_int(rows.shape[2])
        if form.fusion == _IN_FC3:
            gate = self.fc1.apply(b, rows, chosen, self.count, inner)
            return gate, self.fc3.apply(b, rows, chosen, self.count, inner) if self.fc3 else None
        both = self.fc1.apply(b, rows, chosen, self.count, 2 * inner)
        if form.fusion == _INTERLEAVED:
            return b.slice(both, 2, 0, inner, 2), b.slice(both, 2, 1, inner, 2)
        return b.slice(both, 2, 0, inner), b.slice(both, 2, inner, inner)


def _refuse_given(reason: str, **inputs: object) -> None:
    for name, value in inputs.items():
        if value is not None:
            raise ModelError(f"{name} is given, but {reason}")


@built_in(MICROSOFT, "MoE")
def moe(
    b: Builder,
    x: Tensor,
    router_probs: Tensor,
    fc1_experts_weights: Tensor,
    fc1_experts_bias: Tensor | None,
    fc2_experts_weights: Tensor,
    fc2_experts_bias: Tensor | None = None,
    fc3_experts_weights: Tensor | None = None,
    fc3_experts_bias: Tensor | None = None,
    **attributes: Any,
) -> Tensor:
    """Despite its name, `router_probs` holds logits."""
    fc1 = Layer("fc1", fc1_experts_weights, fc1_experts_bias)
    fc2 = Layer("fc2", fc2_experts_weights, fc2_experts_bias)
    fc3 = None
    if fc3_experts_weights is None:
        _refuse_given("fc3_experts_weights is not", fc3_experts_bias=fc3_experts_bias)
    else:
        fc3 = Layer("fc3", fc3_experts_weights, fc3_experts_bias)
    form = call_checked(_form, b, [fc3 is not None], attributes)
    experts = _Experts(fc1, fc2, fc3)
    logits = experts.scores(b, x, router_probs, "router_probs")
    chosen = best_experts(b, logits, form.k)
    if form.is_sparse_mixer:
        shares = sparse_mixer_shares(b, logits, chosen)
    else:
        shares = softmax_shares(b, logits, chosen, among_chosen=form.normalizes)
    return experts.mix(b, form, x, chosen, shares, negligible=0)


@built_in(MICROSOFT, "QMoE")
def qmoe(
    b: Builder,
    x: Tensor,
    router_probs: Tensor,
    fc1_experts_weights: Tensor,
    fc1_scales: Tensor | None,
    fc1_experts_bias: Tensor | None,
    fc2_experts_weights: Tensor,
    fc2_scales: Tensor | None = None,
    fc2_experts_bias: Tensor | None = None,
    fc3_experts_weights: Tensor | None = None,
    fc3_scales: Tensor | None = None,
    fc3_experts_bias: Tensor | None = None,
    fc1_zero_points: Tensor | None = None,
    fc2_zero_points: Tensor | None = None,
    fc3_zero_points: Tensor | None = None,
    router_weights: Tensor | None = None,
    fc1_global_scale: Tensor | None = None,
    fc2_global_scale: Tensor | None = None,
    fc1_act_scale: Tensor | None = None,
    fc2_act_scale: Tensor | None = None,
    fc1_act_block_scale: Tensor | None = None,
    fc2_act_block_scale: Tensor | None = None,
    *,
    quant_type: str = "int",
    expert_weight_bits: int = 4,
    fc1_expert_weight_bits: int | None = None,
    fc2_expert_weight_bits: int | None = None,
    fc3_expert_weight_bits: int | None = None,
    block_size: int = 0,
    weights_prepacked: int = -1,
    accuracy_level: int = 0,
    **attributes: Any,
) -> Tensor:
    """Every accuracy level is computed as the most accurate one.

    Without `router_weights`, the shares are a softmax over the chosen experts. So they sum to 1
    even if `normalize_routing_weights` is 0, as in onnxruntime's CPU kernel and unlike in MoE.
    """
    _check_storage(quant_type, block_size, weights_prepacked)
    _refuse_given(
        "it is not for integer weights",
        fc1_global_scale=fc1_global_scale,
        fc2_global_scale=fc2_global_scale,
        fc1_act_scale=fc1_act_scale,
        fc2_act_scale=fc2_act_scale,
        fc1_act_block_scale=fc1_act_block_scale,
        fc2_act_block_scale=fc2_act_block_scale,
    )
    overrides = {
        "fc1": fc1_expert_weight_bits,
        "fc2": fc2_expert_weight_bits,
        "fc3": fc3_expert_weight_bits,
    }
    bits = {name: _bits(name, own, expert_weight_bits) for name, own in overrides.items()}

    def layer(
        name: str, codes: Tensor, scales: Tensor | None, bias: Tensor | None, zeros: Tensor | None
    ) -> Layer:
        if scales is None:
            raise ModelError(f"{name}_experts_weights needs {name}_scales")
        return QuantizedLayer(name, codes, bias, scales, zeros, bits[name], block_size)

    fc1 = layer("fc1", fc1_experts_weights, fc1_scales, fc1_experts_bias, fc1_zero_points)
    fc2 = layer("fc2", fc2_experts_weights, fc2_scales, fc2_experts_bias, fc2_zero_points)
    fc3 = None
    if fc3_experts_weights is None:
        _refuse_given(
            "fc3_experts_weights is not",
            fc3_scales=fc3_scales,
            fc3_experts_bias=fc3_experts_bias,
            fc3_zero_points=fc3_zero_points,
        )
    else:
        fc3 = layer("fc3", fc3_experts_weights, fc3_scales, fc3_experts_bias, fc3_zero_points)
    form = call_checked(_form, b, [fc3 is not None], attributes)
    if form.fusion != _IN_FC3 and fc3_expert_weight_bits not in (None, bits["fc1"]):
        raise ModelError(f"fc3_expert_weight_bits must be {bits['fc1']}, as fc3 is a part of fc1")

    experts = _Experts(fc1, fc2, fc3)
    logits = experts.scores(b, x, router_probs, "router_probs")
    chosen = best_experts(b, logits, form.k)
    if form.is_sparse_mixer:
        _refuse_given("use_sparse_mixer makes its own weights", router_weights=router_weights)
        shares = sparse_mixer_shares(b, logits, chosen)
    elif router_weights is None:
        shares = softmax_shares(b, logits, chosen, among_chosen=True)
    else:
        weights = experts.scores(b, x, router_weights, "router_weights")
        shares = given_shares(b, weights, chosen, form.normalizes)
    return experts.mix(b, form, x, chosen, shares, _NEGLIGIBLE_SHARE)


def _check_storage(quant_type: str, block_size: int, weights_prepacked: int) -> None:
    if quant_type != "int":
        raise ModelError(f"quant_type is {quant_type!r}, but only 'int' is supported")
    if block_size != 0 and (block_size < 16 or block_size.bit_count() != 1):
        raise ModelError(f"block_size is {block_size}, but must be 0, or a power of 2 from 16 up")
    if weights_prepacked == 1:
        raise ModelError(
            "weights_prepacked is 1, a layout of onnxruntime's CUDA kernels; "
            "export the model with 0"
        )
    one_of("weights_prepacked", weights_prepacked, (-1, 0))


def _bits(layer: str, own: int | None, shared: int) -> int:
    """The bits of a layer's weights, which its own attribute gives, or else the shared one."""
    name = "expert_weight_bits" if own is None else f"{layer}_expert_weight_bits"
    bits = shared if own is None else own
    one_of(name, bits, (2, 4, 8))
    return bits
