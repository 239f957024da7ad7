"""The compiled model that users hold."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from ..errors import InputError, ModelError, RunError
from ..files import StrPath
from ..forks import new_lock
from ..processors import host_platform
from ..systems import ARM, X86, Platform
from .artifact import Artifact, read_artifact, write_artifact
from .control import PLAIN_RUN, RunOptions
from .declaration import Declaration
from .executable import Executable, address_of
from .features import missing_features
from .layout import MAX_THREADS
from .native import native
from .signature import (
    GENERAL_ADVICE,
    ValueInfo,
    check_shape,
    check_type,
    repeats_a_name,
    require_names,
)
from .steps import Steps
from .streams import Stream, start_stream
from .weights import with_aligned_weights, with_general

_COMMON_PROCESSORS = {X86: "x86-64-v3", ARM: "aarch64"}


class Model(ABC):
    """A compiled model. Make one with `stepwell.compile` or `stepwell.load`."""

    @property
    @abstractmethod
    def inputs(self) -> list[ValueInfo]: ...

    @property
    @abstractmethod
    def outputs(self) -> list[ValueInfo]: ...

    @property
    @abstractmethod
    def declaration(self) -> Declaration: ...

    @property
    @abstractmethod
    def carry(self) -> dict[str, str]:
        """For each output that a stream keeps, the input that it becomes."""

    @property
    def is_compiled(self) -> bool:
        """False if that waits for the first call."""
        return True

    @property
    def overridable(self) -> list[ValueInfo]:
        """The initializers that a call may replace."""
        return []

    def link(self) -> None:  # noqa: B027
        """Do now what the first run would wait for."""

    def stream(self, initial: Mapping[str, Any]) -> Stream:
        """Start runs that keep the carried state, from these values of the carried inputs."""
        return start_stream(self, initial)

    def run(
        self,
        inputs: Mapping[str, Any],
        *,
        keep_on_device: bool = False,
        timeout: float | None = None,
    ) -> dict[str, Any]:
        """Returns new arrays, by name, in the graph's output order. Threads may call it at once.

        With `keep_on_device`, a model on a GPU returns `DeviceArray`s. `timeout` is in seconds.
        """
        if timeout is None and not keep_on_device:
            return self.variant_for(inputs).run_with(inputs, PLAIN_RUN)
        return self.variant_for(inputs).run_with(inputs, RunOptions(keep_on_device, timeout))

    @abstractmethod
    def variant_for(self, inputs: Mapping[str, Any]) -> Model:
        """The model that has the code for these inputs. It is compiled now if need be."""

    def steps_of(self, variant: Model) -> Steps | None:
        """The quick way for a stream to run a variant again, if inputs that fit it may take it."""
        return None

    @abstractmethod
    def run_with(self, inputs: Mapping[str, Any], options: RunOptions) -> dict[str, Any]:
        """Run a model that `variant_for` has chosen for these inputs."""

    @abstractmethod
    def save(self, path: StrPath, *, general: bool = False) -> None:
        """Write a `.stepwell` file.

        With `general`, the file also serves the calls in which axes of one name differ. So it does
        anyway if the model already has the code for them.
        """

    def __repr__(self) -> str:
        inputs = ", ".join(map(str, self.inputs))
        outputs = ", ".join(map(str, self.outputs))
        return f"<stepwell.Model ({inputs}) -> ({outputs})>"


class CompiledModel(Model):
    """A model whose code and weights are one artifact."""

    def __init__(
        self, artifact: Artifact, threads: int | None = None, device: int | None = None
    ) -> None:
        if device is not None and not artifact.program.chip:
            raise InputError("a device can only be chosen for a model with the target 'cuda'")
        self._artifact = artifact
        self._device = device
        self._asked_threads = threads
        self._threads = thread_count(threads)
        self._output_names = [info.name for info in artifact.program.ports.outputs]
        self._linking = new_lock()
        self._linked: Executable | None = None
        self._general: CompiledModel | None = None
        # For a general variant, the declaration that its calls depart from.
        self._departs_from = Declaration()
        if artifact.general:
            self._adopt_general(CompiledModel(artifact.general, threads, device))

    @property
    def inputs(self) -> list[ValueInfo]:
        return list(self._artifact.program.ports.inputs)

    @property
    def outputs(self) -> list[ValueInfo]:
        return list(self._artifact.program.ports.outputs)

    @property
    def declaration(self) -> Declaration:
        return self._artifact.declaration

    @property
    def carry(self) -> dict[str, str]:
        return {state.output: state.input for state in self._artifact.program.carried}

    def variant_for(self, inputs: Mapping[str, Any]) -> CompiledModel:
        declaration = self._artifact.declaration
        if not declaration.shared_axes or not isinstance(inputs, Mapping):
            return self
        if not (conflict := declaration.conflict_in(inputs)):
            return self
        if self._general is not None:
            return self._general
        self._require_fit(inputs)
        return self._adopt_general(self._make_general(conflict))

    def run_with(self, inputs: Mapping[str, Any], options: RunOptions) -> dict[str, Any]:
        try:
            results = self._executable.run(inputs, options)
        except RunError as error:
            if conflict := self._departs_from.conflict_in(inputs):  # which is the likely cause
                error.args = (f"{error}; {conflict}",)
            raise
        return dict(zip(self._output_names, results))  # noqa: B905 (the keyword costs 0.1 us)

    def steps_of(self, variant: Model) -> Steps | None:
        return require_compiled(variant)._steps

    def link(self) -> None:
        _ = self._executable

    @property
    def artifact(self) -> Artifact:
        return self._artifact

    def save(self, path: StrPath, *, general: bool = False) -> None:
        shares_axes = self.declaration.shared_axes or repeats_a_name(self.inputs)
        if general and shares_axes and self._general is None:
            self._adopt_general(self._make_general("the model gives some axes one name"))
        write_artifact(self._whole_artifact(), path)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds native code, as an artifact does."""
        return _unpickle, (self._whole_artifact(), self._asked_threads, self._device)

    def _adopt_general(self, general: CompiledModel) -> CompiledModel:
        general._departs_from = self.declaration
        self._general = general
        return general

    def _make_general(self, conflict: str) -> CompiledModel:
        raise InputError(f"{conflict}, and this artifact has code only for that. {GENERAL_ADVICE}")

    def _require_fit(self, inputs: Mapping[str, Any]) -> None:
        """Report what no other variant would mend, before one is compiled or asked for."""
        require_names(self.inputs, inputs)
        shared = [axis for axes in self.declaration.shared_axes for axis in axes]
        for info in self.inputs:
            if info.kind == "tensor" and isinstance(value := inputs.get(info.name), np.ndarray):
                check_type(info, value)
                if info.shape:
                    check_shape(info, value, [axis for name, axis in shared if name == info.name])

    def _whole_artifact(self) -> Artifact:
        if self._general is None or self._artifact.general:
            return self._artifact
        return with_general(self._artifact, self._general.artifact)

    @cached_property
    def _steps(self) -> Steps | None:
        program = self._artifact.program
        if program.chip or all(state.axis is None for state in program.carried):
            return None
        return Steps(program, self._executable)

    @cached_property
    def _executable(self) -> Executable:
        """Linked at the first run, so that a model for another processor can still be saved."""
        with self._linking:  # from Python 3.12 on, several threads may get here at once
            if self._linked is None:
                self._linked = self._new_executable()
            return self._linked

    def _new_executable(self) -> Executable:
        artifact = for_this_machine(self._artifact, "the model")
        if artifact.program.chip:
            # Imported here, so that a model for a CPU starts sooner.
            from .cuda.driver import device
            from .cuda.executable import CudaExecutable

            return CudaExecutable(artifact, self._threads, device(self._device))
        base = address_of(artifact.weights)
        return Executable(artifact.program, [base + at for at in artifact.constants], self._threads)


def _unpickle(artifact: Artifact, threads: int | None, device: int | None) -> Model:
    return CompiledModel(with_aligned_weights(artifact), threads, device)


def require_compiled(model: Model) -> CompiledModel:
    """For the instruments that read an artifact. They pass the result of `variant_for`."""
    if not isinstance(model, CompiledModel):
        raise ModelError("this needs a model that is compiled as a whole, without the fallback")
    return model


def load(path: StrPath, threads: int | None = None, device: int | None = None) -> CompiledModel:
    """Open a `.stepwell` file. It holds native code: trust it as you would a shared library."""
    artifact = read_artifact(path)
    for_this_machine(artifact, str(path))
    return CompiledModel(artifact, threads, device)


def for_this_machine(artifact: Artifact, label: str) -> Artifact:
    here = host_platform()
    for triple, objects in artifact.other_hosts.items():
        if Platform.of(triple) == here:
            return replace(artifact, program=replace(artifact.program, objects=objects))
    if (platform := Platform.of(artifact.triple)) != here:
        raise ModelError(
            f"{label} was compiled for {platform}, but this is {here}; compile it here, or for a "
            f"target such as cpu:{_COMMON_PROCESSORS[here.architecture]}+{here.system}"
        )
    if missing := missing_features(artifact.features, artifact.program.objects):
        raise ModelError(
            f"{label} needs processor features that this machine lacks ({', '.join(missing)}); "
            "compile it here, or for an older target such as cpu:x86-64-v3"
        )
    return artifact


def thread_count(threads: int | None) -> int:
    """By default, as many as the cores that this process may run on and has the quota for."""
    if threads is None:
        return native().default_threads()
    if not isinstance(threads, int | np.integer) or not 1 <= threads <= MAX_THREADS:
        raise InputError(f"threads must be a whole number from 1 to {MAX_THREADS}, not {threads!r}")
    return int(threads)
