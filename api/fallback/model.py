"""A model of which some parts are compiled, and the others run in onnxruntime."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, TypeProto, ValueInfoProto, helper

from ...driver.options import Progress, no_progress
from ...errors import Error, InputError, ModelError, RunError
from ...files import StrPath
from ...forks import new_lock
from ...frontend.model_file import ModelFile
from ...frontend.ordering import node_name
from ...frontend.surgery import extract, weight_names, with_outputs, with_sizes
from ...runtime.control import TERMINATED, RunOptions
from ...runtime.model import Model, thread_count
from ...runtime.signature import UNKNOWN_DTYPE, ValueInfo, check_shape, require_names, to_array
from ..peers import first_line, import_peer, onnxruntime_runner
from ..settings import Settings
from ..snapshot import Snapshot
from ..variants import SourceModel, as_declared, compile_with_variants
from .partition import Part, partition
from .support import FALLBACK_ADVICE, Refusal, refusals

Runner = Callable[[dict[str, Any], RunOptions], Sequence[Any]]


# So many refused nodes are named in the log.
_LOGGED_NODES = 3


def compile_or_partition(
    original: ModelFile,
    snapshot: Callable[[], Snapshot],
    settings: Settings,
    progress: Progress = no_progress,
) -> Model:
    """The model as a whole if it compiles, and else in parts if the settings allow that."""
    source = with_outputs(original, settings.outputs)

    def in_parts(refused: Sequence[Refusal]) -> Model | None:
        if parts := partition(source, refused, settings.deny):
            model = PartitionedModel(source, snapshot(), settings, parts, progress)
            _log(source, refused)
            return model
        return None

    if settings.deny and (partitioned := in_parts(refusals(source, settings))):
        return partitioned
    try:
        whole = compile_with_variants(original, snapshot, settings, progress)
    except ModelError as error:
        refused = list[Refusal]()
        with suppress(Error):
            refused = refusals(source, settings)
        if settings.fallback:
            try:
                if partitioned := in_parts(refused):
                    return partitioned
            except ModelError as failure:
                error.args = (f"{error}\n{failure}",)
        elif may_run_elsewhere(source, refused, settings):
            error.args = (f"{error}\n{FALLBACK_ADVICE}",)
        raise
    if settings.fallback and not whole.is_compiled:
        return in_parts(refusals(source, settings)) or whole
    return whole


def may_run_elsewhere(source: ModelFile, refused: Sequence[Refusal], settings: Settings) -> bool:
    """Whether some node is refused, in a model that is not simply wrong."""
    if any(refusal.error is None for refusal in refused):
        return True
    sized = with_sizes(source, settings.dims or {}, settings.shapes or {})
    return bool(refused) and sized.has_consistent_types()


def _log(source: ModelFile, refused: Sequence[Refusal]) -> None:
    if refused:
        named = [" ".join(str(refusal).split()) for refusal in refused[:_LOGGED_NODES]]
        if len(refused) > _LOGGED_NODES:
            named.append(f"and {len(refused) - _LOGGED_NODES} more")
        logging.getLogger("stepwell").warning(
            "Stepwell leaves some nodes of %s to onnxruntime: %s", source.label, "; ".join(named)
        )


class PartitionedModel(SourceModel):
    """A part is prepared at once if onnx can infer its inputs' types, else at the first call."""

    def __init__(
        self,
        source: ModelFile,
        snapshot: Snapshot,
        settings: Settings,
        parts: Sequence[Part],
        progress: Progress = no_progress,
    ) -> None:
        import_peer("onnxruntime")
        super().__init__(source, snapshot, settings)
        sized = with_sizes(source, settings.dims or {}, settings.shapes or {})
        self._parts = parts
        self._runners: dict[tuple[object, ...], Runner] = {}
        self._lock = new_lock()
        graph = sized.proto.graph
        weights = weight_names(source) - set(settings.carry.values())
        self._inputs = [as_declared(value) for value in graph.input if value.name not in weights]
        inferred = sized.inferred_types
        self._types = known_types(source, settings)
        self._infos = {
            name: as_declared(ValueInfoProto(name=name, type=self._types[name]))
            for part in parts
            for name in part.inputs
            if name in self._types and self._types[name].HasField("tensor_type")
        }
        self._outputs = [
            as_declared(ValueInfoProto(name=v.name, type=inferred.get(v.name, v.type)))
            for v in graph.output
        ]
        for number, part in enumerate(parts):
            if self._types.keys() >= set(part.inputs):
                self._runners[number,] = self._prepare(source, part, self._types, progress)

    @property
    def inputs(self) -> list[ValueInfo]:
        return list(self._inputs)

    @property
    def outputs(self) -> list[ValueInfo]:
        return list(self._outputs)

    def save(self, path: StrPath, *, general: bool = False) -> None:
        raise ModelError("cannot save a model of which a part runs in onnxruntime")

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self._snapshot, replace(self._settings, dump_dir=None))

    def variant_for(self, inputs: Mapping[str, Any]) -> Model:
        return self

    def run_with(self, inputs: Mapping[str, Any], options: RunOptions) -> dict[str, Any]:
        if options.keep_on_device:
            raise InputError("keep_on_device needs a model that is compiled as a whole")
        values = self._checked(inputs)
        start = time.monotonic()
        for number, part in enumerate(self._parts):
            feeds = {name: values[name] for name in part.inputs}
            if options.is_cancelled and options.is_cancelled():
                raise RunError(f"{TERMINATED}, before {_subject(part)}")
            left = options.timeout and options.timeout - (time.monotonic() - start)
            if left is not None and left <= 0:
                raise RunError(f"the run took over {options.timeout} s, before {_subject(part)}")
            results = self._runner(number, feeds)(
                feeds, replace(options, timeout=left, wanted=None)
            )
            values.update(zip(part.outputs, results, strict=True))
        return {info.name: values[info.name] for info in self._outputs}

    def _checked(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        require_names(self._inputs, inputs)
        values = {info.name: inputs.get(info.name) for info in self._inputs}
        for info in self._inputs:
            if info.kind == "tensor" and not info.optional and info.name in self._types:
                if info.dtype != UNKNOWN_DTYPE:
                    array = to_array(info, values[info.name])
                    values[info.name] = check_shape(info, array) if info.shape else array
        return values

    def _runner(self, number: int, feeds: Mapping[str, Any]) -> Runner:
        seen = {
            name: _type_of(name, value)
            for name, value in feeds.items()
            if not self._has_inferred_type(name, value)
        }
        key = number, *((name, type.SerializeToString()) for name, type in seen.items())
        with self._lock:
            if key not in self._runners:
                with self._snapshot.opened() as source:
                    part = self._parts[number]
                    self._runners[key] = self._prepare(source, part, self._types | seen)
            return self._runners[key]

    def _has_inferred_type(self, name: str, value: Any) -> bool:
        """Whether a value fits its inferred type. That rests on the file's, which may be wrong."""
        if name in self._infos and isinstance(value, np.ndarray):
            wanted = self._infos[name].shape
            pairs = zip(wanted, value.shape, strict=False)
            return value.ndim == len(wanted) and all(isinstance(a, str) or a == b for a, b in pairs)
        return name in self._types

    def _prepare(
        self,
        source: ModelFile,
        part: Part,
        types: Mapping[str, TypeProto],
        progress: Progress = no_progress,
    ) -> Runner:
        if not part.is_compiled:
            return peer_runner(source, part, types, thread_count(self._settings.threads))
        return _compiled_runner(_extracted(source, part, types), self._settings, progress)


def _extracted(source: ModelFile, part: Part, types: Mapping[str, TypeProto]) -> ModelProto:
    inputs = [ValueInfoProto(name=name, type=types[name]) for name in part.inputs]
    return extract(source, part.nodes, inputs, (ValueInfoProto(name=y) for y in part.outputs))


def known_types(source: ModelFile, settings: Settings) -> dict[str, TypeProto]:
    """Those that onnx can infer whole."""
    inferred = with_sizes(source, settings.dims or {}, settings.shapes or {}).inferred_types
    return {name: type for name, type in inferred.items() if _is_complete(type)}


def _compiled_runner(proto: ModelProto, settings: Settings, progress: Progress) -> Runner:
    """Now that its types are known, the part may turn out to need the fallback too."""
    settings = replace(settings, dims=None, shapes=None, outputs=None, deny=(), carry={})
    if settings.schedules:
        settings = replace(settings, schedules=replace(settings.schedules, for_a_part=True))
    file = ModelFile.open(proto)
    model = compile_or_partition(file, cache(partial(Snapshot.of, file)), settings, progress)

    def run(feeds: dict[str, Any], options: RunOptions) -> list[Any]:
        return list(model.variant_for(feeds).run_with(feeds, options).values())

    return run


def peer_runner(
    source: ModelFile, part: Part, types: Mapping[str, TypeProto], threads: int
) -> Runner:
    proto = _extracted(source, part, types)
    # The sizes lose their names, or onnxruntime would plan one buffer for tensors that share them.
    for value in proto.graph.input:
        for dim in value.type.tensor_type.shape.dim:
            if dim.dim_param:
                dim.Clear()
    opening = partial(onnxruntime_runner, proto.SerializeToString(), threads, spin=False)
    run = _blaming_the_peer(opening, part, ModelError)
    return lambda feeds, _: _blaming_the_peer(partial(run, feeds), part, RunError)


def _unpickle(snapshot: Snapshot, settings: Settings) -> Model:
    with snapshot.opened() as original:
        return compile_or_partition(original, lambda: snapshot, settings)


def _blaming_the_peer(action: Callable[[], Any], part: Part, kind: type[Error]) -> Any:
    try:
        return action()
    except Exception as error:
        raise kind(f"onnxruntime failed on {_subject(part)}: {first_line(error)}") from None


def _subject(part: Part) -> str:
    return f"the part that ends with node '{node_name(part.nodes[-1])}'"


def _is_complete(type: TypeProto) -> bool:
    """Whether it is no tensor, or has an element type and a rank."""
    if not type.HasField("tensor_type"):
        return True
    tensor = type.tensor_type
    return bool(tensor.elem_type and tensor.HasField("shape"))


def _type_of(name: str, value: Any) -> TypeProto:
    """The type of a value that passes from part to part, with every size open."""
    if isinstance(value, list) and value and isinstance(value[0], np.ndarray):
        return helper.make_sequence_type_proto(_type_of(name, value[0]))
    if not isinstance(value, np.ndarray):
        raise ModelError(f"cannot tell the type of '{name}', which passes from part to part")
    is_text = value.dtype.kind in "OUS"
    code = TensorProto.STRING if is_text else helper.np_dtype_to_tensor_dtype(value.dtype)
    return helper.make_tensor_type_proto(code, [None] * value.ndim)
