"""Models that are compiled at the first call, and again for each new structure.

That is needed where an input decides structure: its values are an op's axes, or its rank is not
declared, or it replaces an initializer. Sizes never make a new variant.
"""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from onnx import TensorProto, ValueInfoProto

from .. import dtypes
from ..driver.options import Progress, no_progress
from ..errors import InputError, ModelError
from ..evaluator.faults import NeedsValuesError
from ..files import StrPath
from ..forks import new_lock
from ..frontend.bindings import Bindings
from ..frontend.declaration import declaration_of
from ..frontend.model_file import ModelFile
from ..frontend.signature import innermost_tensor, map_in, without_optional
from ..frontend.surgery import with_outputs
from ..runtime.control import RunOptions
from ..runtime.declaration import Declaration, shape_of
from ..runtime.model import Model
from ..runtime.signature import (
    ANY_RANK,
    UNKNOWN_DTYPE,
    ValueInfo,
    check_shape,
    require_dict,
    to_array,
)
from .artifacts import compile_variant
from .hints import MAX_VARIANTS, Recipe, model_of
from .settings import Settings
from .snapshot import Snapshot


def compile_with_variants(
    original: ModelFile,
    snapshot: Callable[[], Snapshot],
    settings: Settings,
    progress: Progress = no_progress,
) -> Model:
    source = with_outputs(original, settings.outputs)
    defaults = _defaults(source, settings)
    if unranked := [name for name in _rankless(source, settings) if name not in defaults]:
        refusal = f"input '{unranked[0]}' has no declared rank; fix its shape"
        return VariantModel(source, snapshot(), settings, refusal=refusal)
    try:
        artifact = compile_variant(original, settings, Bindings(), progress)
        plain = model_of(artifact, settings, Bindings(), snapshot)
    except NeedsValuesError as error:
        return VariantModel(source, snapshot(), settings, None, str(error), error.sources)
    return VariantModel(source, snapshot(), settings, plain) if defaults else plain


def _defaults(source: ModelFile, settings: Settings) -> set[str]:
    """The inputs that have an initializer, which a call may replace. A carried one always is."""
    graph = source.proto.graph
    stored = {tensor.name for tensor in graph.initializer} - set(settings.carry.values())
    return stored & {value.name for value in graph.input}


def _rankless(source: ModelFile, settings: Settings) -> list[str]:
    return [
        value.name
        for value in source.proto.graph.input
        if value.type.HasField("tensor_type")
        and not value.type.tensor_type.HasField("shape")
        and value.name not in (settings.shapes or ())
    ]


class SourceModel(Model):
    """A model without one artifact. It is pickled as its source, and compiled again from that."""

    def __init__(self, source: ModelFile, snapshot: Snapshot, settings: Settings) -> None:
        self._snapshot = snapshot
        self._settings = settings.copy()
        self._declaration = declaration_of(source.proto)

    @property
    def declaration(self) -> Declaration:
        return self._declaration

    @property
    def carry(self) -> dict[str, str]:
        return dict(self._settings.carry)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self._snapshot, replace(self._settings, dump_dir=None))


def _unpickle(snapshot: Snapshot, settings: Settings) -> Model:
    with snapshot.opened() as source:
        return compile_with_variants(source, lambda: snapshot, settings)


class VariantModel(SourceModel):
    """`plain` serves the calls that replace no initializer. If there is none, `refusal` says why.

    The values of the `structural` inputs are known to be needed.
    """

    def __init__(
        self,
        source: ModelFile,
        snapshot: Snapshot,
        settings: Settings,
        plain: Model | None = None,
        refusal: str = "",
        structural: Iterable[str] = (),
    ) -> None:
        super().__init__(source, snapshot, settings)
        graph = source.proto.graph
        self._declared = {value.name: as_declared(value) for value in graph.input}
        self._declared_outputs = list(map(as_declared, graph.output))
        self._defaults = _defaults(source, settings)
        self._rankless = _rankless(source, settings)
        self._plain = plain
        self._refusal = refusal
        self._structural = list(structural)
        self._variants: OrderedDict[Hashable, Model] = OrderedDict()
        self._lock = new_lock()

    @property
    def inputs(self) -> list[ValueInfo]:
        if self._plain:
            return self._plain.inputs
        return [info for name, info in self._declared.items() if name not in self._defaults]

    @property
    def outputs(self) -> list[ValueInfo]:
        return self._plain.outputs if self._plain else list(self._declared_outputs)

    @property
    def is_compiled(self) -> bool:
        return self._plain is not None

    @property
    def overridable(self) -> list[ValueInfo]:
        return [info for name, info in self._declared.items() if name in self._defaults]

    def link(self) -> None:
        if self._plain:
            self._plain.link()

    def variant_for(self, inputs: Mapping[str, Any]) -> Model:
        require_dict(inputs)
        fed = frozenset(n for n in self._defaults.intersection(inputs) if inputs[n] is not None)
        if self._plain and not fed:
            return self._plain.variant_for(inputs)
        with self._lock:
            variant = self._variant_for(inputs, fed)
        return variant.variant_for(inputs)

    def run_with(self, inputs: Mapping[str, Any], options: RunOptions) -> dict[str, Any]:
        return self.variant_for(inputs).run_with(inputs, options)

    def save(self, path: StrPath, *, general: bool = False) -> None:
        """Initializers are saved as they are, and can no longer be replaced."""
        if self._plain is None:
            raise ModelError(f"cannot save a model whose structure is open: {self._refusal}")
        self._plain.save(path, general=general)

    def _variant_for(self, inputs: Mapping[str, Any], fed: frozenset[str]) -> Model:
        """Compiling may show that more inputs' values are needed, and then it starts again."""
        left_out = self._defaults - fed
        ranked = [name for name in self._rankless if name not in left_out]
        while True:
            valued = [name for name in self._structural if name not in left_out]
            if missing := [name for name in ranked + valued if name not in inputs]:
                raise InputError(f"input '{missing[0]}' is missing")
            ranks = {name: (None,) * len(shape_of(inputs[name])) for name in ranked}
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

    def _compile(self, bindings: Bindings) -> Model:
        artifact = Recipe(self._snapshot, self._settings, bindings).build()
        return model_of(artifact, self._settings, bindings, lambda: self._snapshot)

    def _checked(self, name: str, value: Any) -> np.ndarray:
        info = self._declared[name]
        array = to_array(info, value)
        return check_shape(info, array) if info.shape else array


def as_declared(value: ValueInfoProto) -> ValueInfo:
    """What the file says of a value, which may be nothing."""
    if (entry := map_in(value.type)) is not None:
        dtype = _dtype_of(entry.value_type.tensor_type.elem_type)
        keys = "string" if entry.key_type == TensorProto.STRING else "int64"
        if value.type.HasField("map_type"):
            return ValueInfo(value.name, dtype, (), "map", key_type=keys)
        return ValueInfo(value.name, dtype, ("?",), "maps", key_type=keys)
    tensor = innermost_tensor(value.type)
    dtype = _dtype_of(tensor.elem_type)
    shape: list[int | str] = []
    for axis, dim in enumerate(tensor.shape.dim):
        if dim.HasField("dim_value") and dim.dim_value >= 0:
            shape.append(dim.dim_value)
        else:
            shape.append(dim.dim_param or f"{value.name}_{axis}")
    optional = value.type.HasField("optional_type")
    if not without_optional(value.type).HasField("sequence_type"):
        return ValueInfo(value.name, dtype, tuple(shape), "tensor", optional)
    if not tensor.HasField("shape"):
        return ValueInfo(value.name, dtype, ANY_RANK, "sequence", optional)
    item_shape = tuple(size if isinstance(size, int) else "?" for size in shape)
    return ValueInfo(value.name, dtype, item_shape, "sequence", optional)


def _dtype_of(code: int) -> np.dtype[Any]:
    known = dtypes.string if code == TensorProto.STRING else dtypes.BY_ONNX_CODE.get(code)
    return known.numpy if known else UNKNOWN_DTYPE
