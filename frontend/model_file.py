"""Opens an ONNX model, and serves as the store of its weights."""

from __future__ import annotations

import hashlib
import math
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.parser
from google.protobuf.message import DecodeError

from ..dialects.sym.constants import StoreLocation, WeightStore
from ..errors import ModelError
from ..files import StrPath, cache_folder, read_file, write_atomically
from .ordering import needed_nodes
from .skeleton import read_skeleton
from .source_files import SourceFiles, WatchedFile
from .tensors import (
    TensorSource,
    data_files,
    dense_parts,
    describe,
    inline_data,
    read_array,
    read_chunks,
)

# The first bytes of files that users take for models.
_IMPOSTORS = {
    b"version https://git-lfs": "a Git LFS pointer; fetch the model with `git lfs pull`",
    b"<!doctype html": "an HTML page; download the raw file instead",
    b"<html": "an HTML page; download the raw file instead",
    b"pk\x03\x04": "a zip archive, such as a PyTorch checkpoint; export it with torch.onnx.export",
    b"stepwell": "a compiled artifact; open it with stepwell.load",
}
# An .ort file is a FlatBuffer, whose second word names its kind.
_ORT_IDENTIFIER = b"ORTM"
# A file of fewer bytes is parsed whole.
LARGE_FILE = 1 << 20
_COPY_CHUNK = 1 << 20


class ModelFile:
    """A model, and every tensor in it under a unique name.

    The `proto` of a large file names that file as the place of its large tensors, in the way of
    external data. So whatever takes the proto elsewhere must inline those.
    """

    def __init__(
        self, proto: onnx.ModelProto, files: SourceFiles | None = None, label: str = "the model"
    ) -> None:
        self.proto = proto
        self.files = files
        self.path = files.main.path if files else None
        self.label = str(self.path or label)
        # Whether the proto stands for its file, and is not made from another.
        self.is_as_read = False
        if not proto.HasField("graph"):
            raise ModelError(f"{self.label} has no graph")
        self._functions = {(f.domain, f.name, f.overload): f for f in proto.functions}
        self._sources: dict[str, TensorSource] = {}
        self._names: dict[int, str] = {}
        for name, source in _tensors_of(proto):
            while name in self._sources:
                name += f"#{len(self._sources)}"
            self._sources[name] = source
            self._names[id(source)] = name

    @classmethod
    def open(cls, source: StrPath | SourceFiles | bytes | onnx.ModelProto | ModelFile) -> ModelFile:
        if isinstance(source, ModelFile):
            return source
        if isinstance(source, onnx.ModelProto):
            return cls(source)
        if isinstance(source, bytes):
            return cls(_parse(source, "the model"))
        if not isinstance(source, str | os.PathLike | SourceFiles):
            kind = type(source).__name__
            raise ModelError(f"a model is a path, bytes or an onnx.ModelProto, not {kind}")
        if isinstance(source, SourceFiles):
            model = cls(_read_proto(source), source)
            model.is_as_read = True
            return model
        if files := SourceFiles.of(source):
            return cls.open(files)
        parse = _parse_text if _is_text(source) else _parse
        return cls(parse(read_file(source), str(source)), label=str(source))

    @classmethod
    def of_store(cls, store: WeightStore) -> ModelFile:
        """Open the weights that a module names."""
        if isinstance(store, ModelFile):
            return store
        location = store.locate()
        try:
            model = cls.open(location.path)
        except ModelError as error:
            raise ModelError(f"cannot open the weights that the IR names: {error}") from None
        if location.digest not in model._digests_of_all_versions():
            raise ModelError(f"{location.path} has changed since it was imported; import it again")
        return model

    def tensor_types(self) -> list[tuple[tuple[int, ...], int]]:
        """The shape of each tensor of numbers, and the bits of its elements."""
        types: list[tuple[tuple[int, ...], int]] = []
        for name, source in self._sources.items():
            with suppress(ModelError):
                shape, dtype = describe(source, name)
                types.append((shape, 8 if dtype.kind == "bool" else dtype.bits))
        return types

    @cached_property
    def inferred_types(self) -> dict[str, onnx.TypeProto]:
        """The types that onnx's own inference finds. They are hints, and may be missing."""
        outline = self._outline()
        with suppress(Exception):  # it refuses some models that run well
            outline = onnx.shape_inference.infer_shapes(outline)
        values = (*outline.graph.output, *outline.graph.value_info, *outline.graph.input)
        return {value.name: value.type for value in values if value.type.WhichOneof("value")}

    def has_consistent_types(self) -> bool:
        """Whether that inference finds no fault in the nodes."""
        outline = self._outline()
        del outline.graph.output[:]
        try:
            onnx.shape_inference.infer_shapes(outline, check_type=True, strict_mode=True)
        except Exception:
            return False
        return True

    def _outline(self) -> onnx.ModelProto:
        """The needed nodes in order, with large weights as inputs."""
        graph = self.proto.graph
        helper = onnx.helper
        small = [tensor for tensor in graph.initializer if math.prod(tensor.dims) <= 64]
        inputs = {
            t.name: helper.make_tensor_value_info(t.name, t.data_type, t.dims)
            for t in graph.initializer
        }
        inputs |= {value.name: value for value in graph.input}
        outline = onnx.ModelProto(ir_version=max(self.proto.ir_version, 4))
        outline.opset_import.extend(self.proto.opset_import)
        outline.functions.extend(self.proto.functions)
        available = {*inputs, *(tensor.values.name for tensor in graph.sparse_initializer)}
        nodes = needed_nodes(graph.node, [value.name for value in graph.output], available)
        outline.graph.CopyFrom(
            helper.make_graph(nodes, "g", list(inputs.values()), graph.output, small)
        )
        return outline

    def self_contained(self) -> onnx.ModelProto:
        """A copy that needs no other file."""
        copy = onnx.ModelProto()
        copy.CopyFrom(self.proto)
        self.inline_external_data(copy)
        return copy

    def inline_external_data(self, other: onnx.ModelProto) -> None:
        """Fill in the tensors of a model that was made from this one's nodes."""
        for name, source in _tensors_of(other):
            for tensor in dense_parts(source):
                inline_data(tensor, name, self.files)

    def function_called_by(self, node: onnx.NodeProto) -> onnx.FunctionProto | None:
        return self._functions.get((node.domain, node.op_type, node.overload))

    def name_of(self, source: TensorSource) -> str:
        return self._names[id(source)]

    def array(self, name: str) -> Any:
        return read_array(self._source(name), name, self.files)

    def chunks(self, name: str) -> Iterator[np.ndarray]:
        """A tensor's elements in row-major order. Each chunk may be overwritten by the next."""
        return read_chunks(self._source(name), name, self.files)

    def data_files(self) -> list[WatchedFile]:
        """The files that tensors are read from, which may include the model's own."""
        return self._files_of(self._sources)

    def external_files(self) -> list[WatchedFile]:
        return self._without_own(self.data_files())

    def locate(self) -> StoreLocation:
        return self._location

    def _source(self, name: str) -> TensorSource:
        if name not in self._sources:
            raise ModelError(f"{self.label} has no tensor named '{name}'")
        return self._sources[name]

    def _files_of(self, names: Iterable[str]) -> list[WatchedFile]:
        files = (data_files(self._sources[name], name, self.files) for name in names)
        return list({file.path: file for some in files for file in some}.values())

    def _without_own(self, files: Iterable[WatchedFile]) -> list[WatchedFile]:
        return [file for file in files if not self.files or file is not self.files.main]

    def _digests_of_all_versions(self) -> Iterator[str]:
        """The digests that IR may have for it. Version 1 left out the files of sparse tensors."""
        yield self.locate().digest
        if self.files:
            dense = (
                name for name, source in self._sources.items() if len(dense_parts(source)) == 1
            )
            yield _digest(self.files.main.sha256(), self._without_own(self._files_of(dense)))

    @cached_property
    def _location(self) -> StoreLocation:
        external = self.external_files()
        if self.files and (self.files.is_lasting or external):
            return StoreLocation(str(self.path), _digest(self.files.main.sha256(), external))
        if self.files:
            main = self.files.main
            digest = main.sha256().hexdigest()
            chunks = main.chunks(0, main.size, _COPY_CHUNK)
        else:
            chunks = [self.proto.SerializeToString()]
            digest = hashlib.sha256(chunks[0]).hexdigest()
        path = cache_folder() / "weights" / f"{digest}.onnx"
        if not path.exists():
            write_atomically(path, chunks, make_folder=True)
        return StoreLocation(str(path), digest)


def _digest(of_model: Any, files: Iterable[WatchedFile]) -> str:
    """`of_model` is the hash object of the model's own file."""
    for file in files:
        of_model.update(file.sha256().digest())
    return of_model.hexdigest()


def _is_text(path: StrPath) -> bool:
    return Path(path).suffix.lower() == ".onnxtxt"


def _read_proto(files: SourceFiles) -> onnx.ModelProto:
    path = files.main.path
    # A location must be valid text.
    is_nameable = path.name.isprintable()
    with files.main.opened() as stream:
        if files.main.size < LARGE_FILE or _is_text(path) or not is_nameable:
            data = stream.read()
        else:
            _refuse_impostors(stream.read(256), files.label)
            data = read_skeleton(stream, path.name)
    parse = _parse_text if _is_text(path) else _parse
    return parse(data, files.label)


def _refuse_impostors(data: bytes, label: str) -> None:
    if not data:
        raise ModelError(f"{label} is empty")
    for start, what in _IMPOSTORS.items():
        if data[:256].lstrip().lower().startswith(start):
            raise ModelError(f"{label} is no ONNX model, but {what}")
    if data[4:8] == _ORT_IDENTIFIER:
        raise ModelError(
            f"{label} is no ONNX model, but is in onnxruntime's own .ort format; "
            "use the .onnx file that it was converted from"
        )


def _parse(data: bytes, label: str) -> onnx.ModelProto:
    _refuse_impostors(data, label)
    try:
        return onnx.ModelProto.FromString(data)
    except DecodeError as error:
        if "depth" in str(error).lower():
            raise ModelError(
                f"{label} nests subgraphs more than 30 deep, which protobuf cannot read"
            ) from None
        raise ModelError(f"{label} is truncated or damaged, or is no ONNX model") from None


def _parse_text(data: bytes, label: str) -> onnx.ModelProto:
    """ONNX's own textual syntax."""
    try:
        return onnx.parser.parse_model(data.decode("utf-8-sig"))
    except (onnx.parser.ParseError, ValueError) as error:
        reason = error.args[0].decode() if isinstance(error.args[0], bytes) else str(error)
        raise ModelError(f"cannot parse {label}: {' '.join(reason.split())[:300]}") from None


def _tensors_of(proto: onnx.ModelProto) -> Iterator[tuple[str, TensorSource]]:
    """Every tensor, in a fixed order: stored IR refers to them by the names that it gives."""
    yield from _graph_tensors(proto.graph)
    for function in proto.functions:
        for attribute in function.attribute_proto:
            yield from _attribute_tensors(attribute, attribute.name)
        for node in function.node:
            yield from _node_tensors(node)


def _graph_tensors(graph: onnx.GraphProto) -> Iterator[tuple[str, TensorSource]]:
    yield from ((tensor.name, tensor) for tensor in graph.initializer)
    yield from ((tensor.values.name, tensor) for tensor in graph.sparse_initializer)
    for node in graph.node:
        yield from _node_tensors(node)


def _node_tensors(node: onnx.NodeProto) -> Iterator[tuple[str, TensorSource]]:
    for attribute in node.attribute:
        yield from _attribute_tensors(attribute, node.output[0] if node.output else node.op_type)


def _attribute_tensors(
    attribute: onnx.AttributeProto, name: str
) -> Iterator[tuple[str, TensorSource]]:
    if attribute.HasField("g"):
        yield from _graph_tensors(attribute.g)
    elif (
        attribute.HasField("t")
        or attribute.HasField("sparse_tensor")
        or attribute.name in ("value_floats", "value_ints")
    ):
        yield name, attribute
