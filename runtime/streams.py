"""Streams: runs of a model that hand some outputs on to the next run."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..errors import InputError
from ..forks import new_lock
from .control import RunOptions
from .signature import ValueInfo, check_shape, require_dict, to_array
from .states import Held, Journal, Resident
from .steps import InPlace, Steps


class Runnable(Protocol):
    """What a stream needs of its model."""

    @property
    def inputs(self) -> list[ValueInfo]: ...

    @property
    def carry(self) -> dict[str, str]: ...

    def variant_for(self, inputs: Mapping[str, Any]) -> Runnable: ...

    def run_with(self, inputs: Mapping[str, Any], options: RunOptions) -> dict[str, Any]: ...

    def steps_of(self, variant: Any) -> Steps | None: ...

    def stream(self, initial: Mapping[str, Any]) -> Stream: ...


class _State(NamedTuple):
    """The carried inputs, as `values` or `in_place`. They are whole once the journal is undone."""

    values: dict[str, Any]
    journal: Journal
    in_place: InPlace | None = None


class Stream:
    """Runs of a model that keep its carried state. Make one with `Model.stream`.

    Streams are independent, and may run on several threads. The calls of one stream take turns.
    """

    def __init__(self, model: Runnable, values: dict[str, Any]) -> None:
        self._model = model
        self._carry = model.carry
        self._carried = frozenset(self._carry.values())
        # A run ends by replacing this, so wherever it fails or is interrupted, the old one stands.
        self._state = _State(values, Journal())
        self._lock = new_lock()

    def run(
        self,
        inputs: Mapping[str, Any],
        *,
        keep_on_device: bool = False,
        timeout: float | None = None,
    ) -> dict[str, Any]:
        """As `Model.run`, with the inputs and outputs that are not carried.

        A run that fails or is interrupted leaves the state as it was.
        """
        require_dict(inputs)
        with self._lock:
            if not self._carried.isdisjoint(inputs):
                name = next(name for name in inputs if name in self._carried)
                raise InputError(f"input '{name}' is carried; give it to model.stream() instead")
            values, journal, in_place = self._state
            journal.undo()
            options = RunOptions(keep_on_device, timeout, journal=journal)
            stepped = in_place and in_place.step({**inputs, **values}, options)
            outputs, in_place = stepped or self._run_any_variant(inputs, options)
            kept = self._carry.keys() & outputs.keys()
            following = {self._carry[output]: outputs.pop(output) for output in kept}
            self._state = _State(following, Journal(), in_place)
            return outputs

    def _run_any_variant(
        self, inputs: Mapping[str, Any], options: RunOptions
    ) -> tuple[dict[str, Any], InPlace | None]:
        """The outputs but for those that are in place."""
        feeds = {**inputs, **self._values()}
        variant = self._model.variant_for(feeds)
        outputs = variant.run_with(feeds, options)
        steps = self._model.steps_of(variant)
        if steps is None:
            return outputs, None
        held = [name for name, value in outputs.items() if isinstance(value, Held)]
        return outputs, steps.gather({self._carry[name]: outputs.pop(name) for name in held})

    def state(self) -> dict[str, Any]:
        """Copies of the carried values, by the names of their inputs."""
        with self._lock:
            return {name: _as_arrays(value) for name, value in self._values().items()}

    def copy(self) -> Stream:
        """A stream that goes on from the same state, separately."""
        with self._lock:
            values = {name: _unshared(value) for name, value in self._values().items()}
        return Stream(self._model, values)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self._model, self.state())

    def __repr__(self) -> str:
        return f"<stepwell.Stream of {', '.join(self._carry.values())}>"

    def _values(self) -> dict[str, Any]:
        """In the order of `carry`."""
        values, journal, in_place = self._state
        journal.undo()
        values = values | in_place.values() if in_place else values
        return {name: values[name] for name in self._carry.values()}


def start_stream(model: Runnable, initial: Mapping[str, Any]) -> Stream:
    carried = list(model.carry.values())
    if not carried:
        raise InputError("the model carries nothing; compile it with carry={output: input}")
    require_dict(initial)
    infos = {info.name: info for info in model.inputs}
    faults = [f"input '{name}' is not carried" for name in initial if name not in carried]
    for name in carried:
        if name not in initial and not infos[name].optional:
            faults.append(f"it needs a first value for {infos[name]}")
    if faults:
        raise InputError(f"cannot start a stream: {'; '.join(faults)}")
    return Stream(model, {name: _first_value(infos[name], initial.get(name)) for name in carried})


def _first_value(info: ValueInfo, value: Any) -> Any:
    """A checked copy, since the caller may go on to change the value."""
    if info.kind != "tensor" or (info.optional and value is None):
        return _as_arrays(value)
    array = np.array(to_array(info, value))
    return check_shape(info, array) if info.shape else array


def _as_arrays(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [np.array(item) for item in value]
    return None if value is None else np.array(value)


def _unshared(value: Any) -> Any:
    """Only what is updated in place is ever changed."""
    return value.copy() if isinstance(value, Resident) else value


def _unpickle(model: Runnable, state: Mapping[str, Any]) -> Stream:
    return model.stream(state)
