"""`IOBinding`: the memory that a run reads its inputs from, and leaves its outputs in."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any, Protocol

from ...errors import suggestion
from .devices import OrtDevice
from .errors import wrong_call
from .ports import NodeArg
from .values import OrtValue, array_at, copy_into, dtype_of, placed, require_room


class Described(Protocol):
    def get_inputs(self) -> list[NodeArg]: ...

    def get_outputs(self) -> list[NodeArg]: ...

    def get_overridable_initializers(self) -> list[NodeArg]: ...


class IOBinding:
    """Outputs are written once the run has ended, so one may share its memory with an input."""

    def __init__(self, session: Described) -> None:
        inputs = (*session.get_inputs(), *session.get_overridable_initializers())
        self._input_names = {port.name for port in inputs}
        self._output_names = {port.name for port in session.get_outputs()}
        self._inputs: dict[str, Any] = {}
        # Memory that the caller has given, or else the device to leave the output on.
        self._outputs: dict[str, OrtValue | OrtDevice] = {}
        self._results: dict[str, OrtValue] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        _require_known("input", name, self._input_names)
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self.bind_cpu_input(name, ortvalue.content)

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        gpu = OrtDevice.make(device_type, device_id).gpu
        self.bind_cpu_input(name, array_at(buffer_ptr, dtype_of(element_type), shape, gpu))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        _require_known("output", name, self._output_names)
        self._outputs[name] = self._results[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        device = OrtDevice.make(device_type, device_id)
        if buffer_ptr is None:
            _require_known("output", name, self._output_names)
            self._outputs[name] = device
            self._results[name] = OrtValue(None)
        elif element_type is None or shape is None:
            raise wrong_call(
                f"output '{name}' has a buffer_ptr, so it needs an element_type and a shape"
            )
        else:
            array = array_at(buffer_ptr, dtype_of(element_type), shape, device.gpu)
            self.bind_ortvalue_output(name, OrtValue(array))

    def get_outputs(self) -> list[OrtValue]:
        return list(self._results.values())

    def copy_outputs_to_cpu(self) -> list[Any]:
        values = (placed(value.content, None) for value in self._results.values())
        return [value if value is None else value.copy() for value in values]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()
        self._results.clear()

    def synchronize_inputs(self) -> None:
        """Every copy has ended when its call returns."""

    def synchronize_outputs(self) -> None:
        """A run has ended when its call returns."""

    def run(self, compute: Callable[[list[str], dict[str, Any]], list[Any]]) -> None:
        """`compute` takes the names of the outputs, and the inputs."""
        if not self._outputs:
            raise wrong_call("no output is bound; call bind_output() first")
        results = compute(list(self._outputs), dict(self._inputs))
        pairs = list(zip(self._outputs.items(), results, strict=True))
        for (name, target), result in pairs:
            if isinstance(target, OrtValue):
                require_room(target.content, result, f"output '{name}'")
        for (name, target), result in pairs:
            if isinstance(target, OrtValue):
                copy_into(target.content, result)
            else:
                self._results[name] = OrtValue(placed(result, target.gpu))


def _require_known(kind: str, name: str, known: Collection[str]) -> None:
    if name not in known:
        advice = suggestion(name, known) or f"the model has {', '.join(sorted(known))}"
        raise wrong_call(f"there is no {kind} {name!r}; {advice}", "RuntimeError")
