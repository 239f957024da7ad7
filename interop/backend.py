"""Stepwell as an `onnx.backend.base.Backend`. Users import it as `stepwell.backend`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TypeProto, ValueInfoProto, helper
from onnx.backend import base

from ..api.compile import compile
from ..dialects.onnx.opsets import NEWEST_OPSET
from ..errors import InputError
from ..runtime.cuda.probe import usable_gpus
from ..runtime.model import Model

# Callers such as onnx's test runner pass options that are not meant for the backend.
_COMPILE_OPTIONS = ("target", "dims", "shapes", "threads", "device", "disable")


class BackendRep(base.BackendRep):
    """A compiled model that takes its inputs by position."""

    def __init__(self, model: Model, output_names: Sequence[str]) -> None:
        self.model = model
        self._output_names = output_names
        self._outputs = base.namedtupledict("Outputs", output_names)

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """`inputs` are a list, a dict or one array. Outputs are indexed by position or by name."""
        outputs = self.model.run(_by_name([info.name for info in self.model.inputs], inputs))
        return self._outputs(*(outputs[name] for name in self._output_names))


class Backend(base.Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU" or _gpu_of(device) is not None

    @classmethod
    def prepare(cls, model: ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        """Takes the keywords of `stepwell.compile`."""
        if not cls.supports_device(device):
            raise InputError(f"device {device!r} is not supported; use 'CPU' or a GPU, 'CUDA:0'")
        if (number := _gpu_of(device)) is not None:
            kwargs = {"target": "cuda", "device": number} | kwargs
        compiled = compile(model, **{k: v for k, v in kwargs.items() if k in _COMPILE_OPTIONS})
        return BackendRep(compiled, [info.name for info in compiled.outputs])

    @classmethod
    def run_model(
        cls, model: ModelProto, inputs: Any, device: str = "CPU", **kwargs: Any
    ) -> tuple[Any, ...]:
        return cls.prepare(model, device, **kwargs).run(inputs)

    @classmethod
    def run_node(
        cls,
        node: NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Any = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Takes a value for each input that is named. `opset_version` is the newest by default."""
        feeds = _by_name([name for name in node.input if name], inputs)
        graph = helper.make_graph(
            [node],
            "node",
            [helper.make_value_info(name, _type_of(name, value)) for name, value in feeds.items()],
            [ValueInfoProto(name=name) for name in node.output if name],
        )
        opset = helper.make_opsetid("", kwargs.get("opset_version", NEWEST_OPSET))
        model = helper.make_model(graph, opset_imports=[opset])
        return cls.run_model(model, feeds, device, **kwargs)


def _gpu_of(device: str) -> int | None:
    """The number of the GPU that a name such as `CUDA:1` stands for, if this machine has it."""
    kind, _, number = device.partition(":")
    number = number or "0"
    if kind == "CUDA" and number.isdecimal() and int(number) in usable_gpus():
        return int(number)
    return None


def _by_name(names: Sequence[str], inputs: Any) -> Mapping[str, Any]:
    if isinstance(inputs, Mapping):
        return inputs
    values = inputs if isinstance(inputs, list | tuple) else [inputs]
    if len(values) > len(names):
        raise InputError(f"{len(values)} inputs were given, but there are only {len(names)}")
    return dict(zip(names, values, strict=False))


def _type_of(name: str, value: Any) -> TypeProto:
    """A list is a sequence. An empty one, and None, are taken to be of float32."""
    if value is None:
        return helper.make_optional_type_proto(_type_of(name, np.float32(0)))
    if isinstance(value, list) and all(isinstance(item, np.ndarray) for item in value):
        item = _type_of(name, value[0] if value else np.float32(0))
        for dim in item.tensor_type.shape.dim:
            dim.Clear()
        if len({array.ndim for array in value}) != 1:
            item.tensor_type.ClearField("shape")
        return helper.make_sequence_type_proto(item)
    try:
        array = np.asarray(value)
        code = helper.np_dtype_to_tensor_dtype(array.dtype)
    except (KeyError, ValueError) as error:
        raise InputError(f"input '{name}' must be an array of an ONNX type: {error}") from None
    return helper.make_tensor_type_proto(code, array.shape)
