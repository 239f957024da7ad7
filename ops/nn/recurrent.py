"""RNN, GRU and LSTM: one product for the inputs of all steps, then a loop over the steps."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from ...builder.builder import Builder
from ...builder.control import Step
from ...builder.registry import built_in
from ...builder.scalars import Scalar
from ...builder.tensor import Tensor
from ...dialects.sym.size import Size
from ...dtypes import boolean, i64
from ...errors import ModelError
from ..attributes import one_of

Activation = Callable[[Tensor], Tensor]

# Each formula, and the defaults of the alpha and the beta that it takes.
_ACTIVATIONS: dict[str, tuple[Callable[..., Scalar], tuple[float, ...]]] = {
    "Relu": (lambda b, x: b.maximum(x, 0), ()),
    "Tanh": (lambda b, x: b.tanh(x), ()),
    "Sigmoid": (lambda b, x: b.sigmoid(x), ()),
    "Affine": (lambda b, x, alpha, beta: alpha * x + beta, (1.0, 0.0)),
    "LeakyRelu": (lambda b, x, alpha: b.where(x < 0, alpha * x, x), (0.01,)),
    "ThresholdedRelu": (lambda b, x, alpha: b.where(x <= alpha, 0, x), (1.0,)),
    "ScaledTanh": (lambda b, x, alpha, beta: alpha * b.tanh(beta * x), (1.0, 1.0)),
    "HardSigmoid": (lambda b, x, alpha, beta: b.clip(alpha * x + beta, 0, 1), (0.2, 0.5)),
    "Elu": (lambda b, x, alpha: b.where(x < 0, alpha * b.expm1(x), x), (1.0,)),
    "Softsign": (lambda b, x: x / (1 + abs(x)), ()),
    "Softplus": (lambda b, x: b.maximum(x, 0) + b.log1p(b.exp(-abs(x))), ()),
}
_BACKWARDS = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}


class _Layer:
    """The operands and attributes that the three ops share, checked, and in the layout 0."""

    def __init__(
        self,
        b: Builder,
        gates: int,
        defaults: Sequence[str],
        x: Tensor,
        w: Tensor,
        r: Tensor,
        bias: Tensor | None,
        lengths: Tensor | None,
        *,
        direction: str = "forward",
        layout: int = 0,
        hidden_size: int | None = None,
        clip: float | None = None,
        activations: Sequence[str] = (),
        activation_alpha: Sequence[float] = (),
        activation_beta: Sequence[float] = (),
    ) -> None:
        one_of("direction", direction, _BACKWARDS)
        one_of("layout", layout, (0, 1))
        if (x.rank, w.rank, r.rank) != (3, 3, 3):
            raise ModelError("X, W and R must have rank 3")
        self.b = b
        self.dtype = x.dtype
        self.layout = layout
        self.clip = clip
        self.backwards = _BACKWARDS[direction]
        self.x = self.swapped(x).cast(x.dtype.compute)
        self.steps, self.batch, width = self.x.shape
        self.hidden = r.shape[2]
        if hidden_size is not None:
            self.hidden = b.require_equal(hidden_size, r.shape[2], "hidden_size is {}, R has {}")
        self.w = self.by_direction("W", w, gates * self.hidden, width)
        self.r = self.by_direction("R", r, gates * self.hidden, self.hidden)
        biases = self.by_direction("B", bias, 2 * gates * self.hidden)
        self.w_bias, self.r_bias = zip(*(self.split(both, 2) for both in biases), strict=True)
        self.lengths = None if lengths is None else self._checked(lengths)

        names = activations or [*defaults] * len(self.backwards)
        each = len(defaults)
        if len(names) not in (each * len(self.backwards), each * 2):
            raise ModelError(f"expected {each} activations for each direction, got {len(names)}")
        functions = _activations(b, names, activation_alpha, activation_beta)
        self.activations = functions[:each], functions[each:]

    def swapped(self, x: Tensor) -> Tensor:
        """From the node's layout to the layout 0, or back."""
        return self.b.transpose(x, [1, 0, 2]) if self.layout and x.rank == 3 else x

    def by_direction(self, name: str, x: Tensor | None, *shape: Size) -> list[Tensor]:
        """The part of an operand for each direction; zeros if it is left out."""
        b = self.b
        wide = self.dtype.compute
        count = len(self.backwards)
        if x is None:
            return [b.full(shape, 0, wide)] * count
        whole = b.require_shape(x, [count, *shape], name)
        return [b.map(shape, wide, lambda *at, d=d: whole[d, *at]) for d in range(count)]

    def initial(self, name: str, x: Tensor | None) -> list[Tensor]:
        if x is not None:
            x = self.swapped(x)
        return self.by_direction(name, x, self.batch, self.hidden)

    def split(self, x: Tensor, count: int) -> list[Tensor]:
        size = x.shape[-1] // count
        return [self.b.slice(x, x.rank - 1, n * size, size) for n in range(count)]

    def clipped(self, x: Tensor) -> Tensor:
        return x if self.clip is None else self.b.clip(x, -self.clip, self.clip)

    def times(self, state: Tensor, weights: Tensor) -> Tensor:
        return self.b.contract([(state, "bk"), (weights, "gk")], "bg")

    def run(self, cell: Callable[..., list[Tensor]], *initial: list[Tensor]) -> list[Tensor]:
        """`cell(direction, projected input, *states)` gives the next states, the output first."""
        b = self.b
        runs = [
            self._run_one(partial(cell, d), d, [state[d] for state in initial])
            for d in range(len(self.backwards))
        ]
        outputs, *finals = zip(*runs, strict=True)
        y = _stack(b, outputs, 1)
        results = [b.transpose(y, [2, 0, 1, 3]) if self.layout else y]
        results += [self.swapped(_stack(b, states, 0)) for states in finals]
        return [result.cast(self.dtype) for result in results]

    def _run_one(
        self, cell: Callable[..., list[Tensor]], d: int, initial: list[Tensor]
    ) -> list[Tensor]:
        b = self.b
        steps = self.steps
        backwards = self.backwards[d]
        inputs = b.contract([(self.x, "tbk"), (self.w[d], "gk")], "tbg") + self.w_bias[d]

        def step(index: Size, *states: Tensor) -> Step:
            time = steps - 1 - index if backwards else index
            row = b.map(inputs.shape[1:], inputs.dtype, lambda *at: inputs[time, *at])
            new = cell(row, *states)
            kept = [self._within(time, *pair) for pair in zip(new, states, strict=True)]
            return Step(kept, [self._within(time, new[0], 0)])

        finals, [y] = b.loop(steps, initial, step)
        if backwards:
            y = b.slice(y, 0, steps - 1, steps, -1)
        return [y, *(self._within(0, state, 0) for state in finals)]

    def _within(self, time: Size, inside: Tensor, outside: Tensor | float) -> Tensor:
        """`inside` for the sequences that reach this step."""
        if self.lengths is None:
            return inside
        reached = self.b.elementwise(lambda length: length > time, self.lengths, dtype=boolean)
        return self.b.where(reached, inside, outside)

    def _checked(self, lengths: Tensor) -> Tensor:
        b = self.b
        b.require_shape(lengths, [self.batch], "sequence_lens")

        def element(n: Size, _: Size) -> Scalar:
            length = lengths[n].cast(i64)
            b.check((length >= 0) & (length <= self.steps), "a sequence length is out of range")
            return length

        return b.map([self.batch, 1], i64, element)


def _activations(
    b: Builder, names: Sequence[str], alphas: Sequence[float], betas: Sequence[float]
) -> list[Activation]:
    """The named functions. Only those that take an alpha or a beta use one up."""
    known = {name.lower(): entry for name, entry in _ACTIVATIONS.items()}
    sources = (iter(alphas), iter(betas))
    functions = list[Activation]()
    for name in names:
        if name.lower() not in known:
            raise ModelError(f"the activation '{name}' is not one of {', '.join(_ACTIVATIONS)}")
        formula, defaults = known[name.lower()]
        numbers = [next(*pair) for pair in zip(sources, defaults, strict=False)]
        functions.append(lambda x, f=formula, ns=numbers: b.elementwise(partial(f, b), x, *ns))
    return functions


def _stack(b: Builder, parts: Sequence[Tensor], axis: int) -> Tensor:
    return b.concat([b.reshape(x, [*x.shape[:axis], 1, *x.shape[axis:]]) for x in parts], axis)


@built_in("", "RNN")
def rnn(
    b: Builder,
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor | None = None,
    lengths: Tensor | None = None,
    initial_h: Tensor | None = None,
    **attributes: Any,
) -> list[Tensor]:
    layer = _Layer(b, 1, ["Tanh"], x, w, r, bias, lengths, **attributes)

    def cell(d: int, given: Tensor, h: Tensor) -> list[Tensor]:
        [f] = layer.activations[d]
        return [f(layer.clipped(layer.times(h, layer.r[d]) + layer.r_bias[d] + given))]

    return layer.run(cell, layer.initial("initial_h", initial_h))


@built_in("", "GRU")
def gru(
    b: Builder,
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor | None = None,
    lengths: Tensor | None = None,
    initial_h: Tensor | None = None,
    *,
    linear_before_reset: int = 0,
    **attributes: Any,
) -> list[Tensor]:
    layer = _Layer(b, 3, ["Sigmoid", "Tanh"], x, w, r, bias, lengths, **attributes)

    def cell(d: int, given: Tensor, h: Tensor) -> list[Tensor]:
        f, g = layer.activations[d]
        inputs = layer.split(given, 3)
        hidden = layer.hidden

        def recur(state: Tensor, first: int, gates: int) -> list[Tensor]:
            weights = b.slice(layer.r[d], 0, first * hidden, gates * hidden)
            shift = b.slice(layer.r_bias[d], 0, first * hidden, gates * hidden)
            return layer.split(layer.times(state, weights) + shift, gates)

        sums = recur(h, 0, 3 if linear_before_reset else 2)
        update = f(layer.clipped(inputs[0] + sums[0]))
        reset = f(layer.clipped(inputs[1] + sums[1]))
        recalled = reset * sums[2] if linear_before_reset else recur(reset * h, 2, 1)[0]
        return [(1 - update) * g(layer.clipped(inputs[2] + recalled)) + update * h]

    return layer.run(cell, layer.initial("initial_h", initial_h))


@built_in("", "LSTM")
def lstm(
    b: Builder,
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor | None = None,
    lengths: Tensor | None = None,
    initial_h: Tensor | None = None,
    initial_c: Tensor | None = None,
    peepholes: Tensor | None = None,
    *,
    input_forget: int = 0,
    **attributes: Any,
) -> list[Tensor]:
    layer = _Layer(b, 4, ["Sigmoid", "Tanh", "Tanh"], x, w, r, bias, lengths, **attributes)
    peeps = [layer.split(p, 3) for p in layer.by_direction("P", peepholes, 3 * layer.hidden)]

    def cell(d: int, given: Tensor, h: Tensor, c: Tensor) -> list[Tensor]:
        f, g, squash = layer.activations[d]
        sums = layer.split(layer.times(h, layer.r[d]) + layer.r_bias[d] + given, 4)

        def gate(n: int, seen: Tensor) -> Tensor:
            total = sums[n]
            if peepholes is not None:
                total = total + peeps[d][n] * seen
            return f(layer.clipped(total))

        admit = gate(0, c)
        keep = 1 - admit if input_forget else gate(2, c)
        memory = keep * c + admit * g(layer.clipped(sums[3]))
        return [gate(1, memory) * squash(memory), memory]

    states = layer.initial("initial_h", initial_h), layer.initial("initial_c", initial_c)
    return layer.run(cell, *states)
