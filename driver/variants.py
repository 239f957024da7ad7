"""Models that are compiled at the first call, and again for each new structure.

That is needed where an input decides structure: its values are an op's axes, or its rank is not
declared, or it replaces an initializer. Sizes never make a new variant.
"""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from onnx import ValueInfoProto

from .. import dtypes
from ..errors import InputError, ModelError
from ..files import StrPath
from ..frontend.importer import Bindings
from ..frontend.model_file import ModelFile
from ..frontend.signature import innermost_tensor
from ..ops.faults import NeedsValuesError
from ..runtime.artifact import Artifact
from ..runtime.model import Model
from ..runtime.signature import ANY_RANK, ValueInfo, bind_inputs
from .api import compile_with
from .settings import Settings

MAX_VARIANTS = 64


def compile_with_variants(
    source: ModelFile, compile: Callable[[Bindings], Model], settings: Settings
) -> Model:
    model = VariantModel(source, compile, settings)
    return model.plain if model.plain and not model.defaults else model


class SourceModel(Model):
    """A model without one artifact. It is pickled as its source, and compiled again from that."""

    def __init__(self, source: ModelFile, settings: Settings) -> None:
        self._source, self._settings = source, settings

    @property
    def artifact(self) -> Artifact:
        raise ModelError("this needs a model that is compiled as a whole, without the fallback")

    def __reduce__(self) -> tuple[Any, ...]:
        proto = self._source.self_contained()
        return compile_with, (proto, replace(self._settings, outputs=None, dump_dir=None))


class VariantModel(SourceModel):
    def __init__(
        self, source: ModelFile, compile: Callable[[Bindings], Model], settings: Settings
    ) -> None:
        super().__init__(source, settings)
        graph, self._compile = source.proto.graph, compile
        self._declared = {value.name: value for value in graph.input}
        self._declared_outputs = list(graph.output)
        self.defaults = {tensor.name for tensor in graph.initializer} & self._declared.keys()
        self._rankless = [
            name
            for name, value in self._declared.items()
            if value.type.HasField("tensor_type")
            and not value.type.tensor_type.HasField("shape")
            and name not in (settings.shapes or ())
        ]
        self._structural: list[str] = []
        self._variants: OrderedDict[Hashable, Model] = OrderedDict()
        self._lock = threading.Lock()
        self.plain: Model | None = None
        if unranked := [name for name in self._rankless if name not in self.defaults]:
            self._refusal = f"input '{unranked[0]}' has no declared rank; fix its shape"
            return
        try:
            self.plain = compile(Bindings())
        except NeedsValuesError as error:
            self._structural, self._refusal = list(error.sources), str(error)

    @property
    def inputs(self) -> list[ValueInfo]:
        required = (value for name, value in self._declared.items() if name not in self.defaults)
        return self.plain.inputs if self.plain else list(map(as_declared, required))

    @property
    def outputs(self) -> list[ValueInfo]:
        return self.plain.outputs if self.plain else list(map(as_declared, self._declared_outputs))

    def variant_for(self, inputs: Mapping[str, Any]) -> Model:
        if self.plain and (not isinstance(inputs, Mapping) or self.defaults.isdisjoint(inputs)):
            return self.plain
        if not isinstance(inputs, Mapping):
            raise InputError(f"inputs are a dict from names to arrays, not {type(inputs).__name__}")
        with self._lock:
            return self._variant_for(inputs)

    def save(self, path: StrPath) -> None:
        """Initializers are saved as they are, and can no longer be replaced."""
        if self.plain is None:
            raise ModelError(f"cannot save a model whose structure is open: {self._refusal}")
        self.plain.save(path)

    def _variant_for(self, inputs: Mapping[str, Any]) -> Model:
        fed = frozenset(self.defaults.intersection(inputs))
        while True:
            ranked, valued = (
                [name for name in names if name in fed or name not in self.defaults]
                for names in (self._rankless, self._structural)
            )
            if missing := [name for name in ranked + valued if name not in inputs]:
                raise InputError(f"input '{missing[0]}' is missing")
            ranks = {name: np.ndim(inputs[name]) for name in ranked}
            values = {name: self._checked(name, inputs[name]) for name in valued}
            key = fed, *ranks.values(), *((n, v.shape, v.tobytes()) for n, v in values.items())
            if key in self._variants:
                self._variants.move_to_end(key)
                return self._variants[key]
            try:
                self._variants[key] = self._compile(Bindings(fed, ranks, values))
            except NeedsValuesError as error:
                if set(error.sources) <= set(self._structural):
                    raise
                self._structural = list(dict.fromkeys([*self._structural, *error.sources]))
            if len(self._variants) > MAX_VARIANTS:
                self._variants.popitem(last=False)

    def _checked(self, name: str, value: Any) -> np.ndarray:
        info = as_declared(self._declared[name])
        if name in self._rankless:
            info = ValueInfo(name, info.dtype, np.shape(value))
        return bind_inputs([info], {name: value})[0][0]


def as_declared(value: ValueInfoProto) -> ValueInfo:
    """What the file says of a value. Where it says nothing, the type is `object`."""
    optional, tensor = value.type.HasField("optional_type"), innermost_tensor(value.type)
    dtype = dtypes.BY_ONNX_CODE.get(tensor.elem_type)
    shape = tuple(
        dim.dim_value
        if dim.HasField("dim_value") and dim.dim_value >= 0
        else dim.dim_param or f"{value.name}_{axis}"
        for axis, dim in enumerate(tensor.shape.dim)
    )
    info = ValueInfo(
        value.name, dtype.numpy if dtype else np.dtype(object), shape, "tensor", optional
    )
    if not (value.type.optional_type.elem_type if optional else value.type).HasField(
        "sequence_type"
    ):
        return info
    items = tuple(size if isinstance(size, int) else "?" for size in shape)
    return replace(info, kind="sequence", shape=items if tensor.HasField("shape") else ANY_RANK)
