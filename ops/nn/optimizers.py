"""The optimizers of `ai.onnx.preview.training`.

After the rate and the step, their inputs are all tensors, then all gradients, then each kind of
state. Their outputs have the same order, without the gradients.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ...builder.builder import Builder
from ...builder.registry import built_in
from ...builder.tensor import Tensor
from ...errors import ModelError
from ..attributes import one_of

DOMAIN = "ai.onnx.preview.training"


def _update_each(
    b: Builder, inputs: Sequence[Tensor], states: int, update: Callable[..., Sequence[Tensor]]
) -> list[Tensor]:
    """Run `update(rate, step, tensor, gradient, *states)` for each tensor."""
    count, rest = divmod(len(inputs) - 2, states + 2)
    if count < 1 or rest or not all(isinstance(x, Tensor) for x in inputs):
        raise ModelError(f"the inputs must be R, T and {states + 2} for each optimized tensor")
    results: list[Sequence[Tensor]] = []
    for n in range(count):
        tensors = inputs[2 + n :: count]
        if not all(x.dtype.is_float for x in tensors):
            raise ModelError("the optimized tensors, gradients and states must be floats")
        rate = b.reshape(inputs[0], []).cast(tensors[0].dtype)
        step = b.reshape(inputs[1], []).cast(tensors[0].dtype)
        results.append(update(rate, step, *tensors))
    return [y for kind in zip(*results, strict=True) for y in kind]


@built_in(DOMAIN, "Adagrad")
def adagrad(
    b: Builder,
    *inputs: Tensor,
    decay_factor: float = 0.0,
    epsilon: float = 1e-6,
    norm_coefficient: float = 0.0,
) -> list[Tensor]:
    def update(rate: Tensor, step: Tensor, x: Tensor, g: Tensor, squares: Tensor) -> list[Tensor]:
        g = g + norm_coefficient * x
        squares = squares + g * g
        return [x - rate / (1 + step * decay_factor) * g / (b.sqrt(squares) + epsilon), squares]

    return _update_each(b, inputs, 1, update)


@built_in(DOMAIN, "Momentum")
def momentum(
    b: Builder, *inputs: Tensor, alpha: float, beta: float, mode: str, norm_coefficient: float
) -> list[Tensor]:
    one_of("mode", mode, ("standard", "nesterov"))

    def update(rate: Tensor, step: Tensor, x: Tensor, g: Tensor, speed: Tensor) -> list[Tensor]:
        g = g + norm_coefficient * x
        speed = alpha * speed + b.where(step > 0, beta * g, g)
        direction = speed if mode == "standard" else g + alpha * speed
        return [x - rate * direction, speed]

    return _update_each(b, inputs, 1, update)


@built_in(DOMAIN, "Adam")
def adam(
    b: Builder,
    *inputs: Tensor,
    alpha: float = 0.9,
    beta: float = 0.999,
    epsilon: float = 1e-6,
    norm_coefficient: float = 0.0,
    norm_coefficient_post: float = 0.0,
) -> list[Tensor]:
    def update(
        rate: Tensor, step: Tensor, x: Tensor, g: Tensor, mean: Tensor, squares: Tensor
    ) -> list[Tensor]:
        g = g + norm_coefficient * x
        mean = alpha * mean + (1 - alpha) * g
        squares = beta * squares + (1 - beta) * (g * g)
        unbiased = rate * b.sqrt(1 - b.pow(beta, step)) / (1 - b.pow(alpha, step))
        x = x - b.where(step > 0, unbiased, rate) * mean / (b.sqrt(squares) + epsilon)
        return [(1 - norm_coefficient_post) * x, mean, squares]

    return _update_each(b, inputs, 2, update)
