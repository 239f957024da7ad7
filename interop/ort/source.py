"""The model that a session was given, with what its options change in it."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ...errors import InputError, ModelError
from ...files import write_atomically
from ...frontend.source_files import SourceFiles
from .options import SessionOptions

if TYPE_CHECKING:
    from ...frontend.model_file import ModelFile


class Source:
    """onnx is imported only where the model must be opened, so a cached one starts quickly."""

    def __init__(self, given: str | bytes, options: SessionOptions) -> None:
        self.label = given if isinstance(given, str) else "the model"
        self._given = str(Path(given).absolute()) if isinstance(given, str) else given
        self._options = options
        self._files = SourceFiles.of(given) if isinstance(given, str) else None
        self._first_seen = time.time_ns()

    @property
    def is_missing(self) -> bool:
        return isinstance(self._given, str) and not os.path.lexists(self._given)

    @property
    def is_changed_by_options(self) -> bool:
        options = self._options
        return bool(options.initializers or options.external_files or options.sizes_by_denotation)

    def for_compiler(self) -> str | bytes | ModelFile:
        return self.open() if self.is_changed_by_options else self._given

    def for_onnxruntime(self) -> str | bytes:
        return self._serialized() if self.is_changed_by_options else self._given

    def open(self) -> ModelFile:
        from ...frontend.model_file import ModelFile
        from ...frontend.surgery import with_files, with_weights

        options = self._options
        model = ModelFile.open(self._files or self._given)
        if options.initializers:
            model = with_weights(model, {k: np.asarray(v) for k, v in options.initializers.items()})
        if options.external_files:
            model = with_files(model, options.external_files)
        for dim in _open_dims(model):
            if dim.denotation.lower() in options.sizes_by_denotation:
                dim.dim_value = options.sizes_by_denotation[dim.denotation.lower()]
        return model

    def dims(self) -> Mapping[str, int]:
        """The options' sizes. As in onnxruntime, one that the model lacks is passed over."""
        sizes = self._options.sizes_by_name
        names = {dim.dim_param for dim in _open_dims(self.open())} if sizes else set()
        return {name: size for name, size in sizes.items() if name in names}

    def is_as_first_seen(self) -> bool:
        with suppress(ModelError, OSError):
            external = self.open().external_files()
            return all(file.path.stat().st_ctime_ns < self._first_seen for file in external)
        return False

    def write(self, path: str) -> None:
        """Save the model as it is, in one file."""
        wants_ort = self._options.entries.get("session.save_model_format") == "ORT"
        if wants_ort or path.endswith(".ort"):
            raise InputError(
                f"only onnxruntime can write {path}; install it, or name an .onnx file"
            )
        write_atomically(path, [self._serialized()])

    def _serialized(self) -> bytes:
        from google.protobuf.message import EncodeError

        try:
            return self.open().self_contained().SerializeToString()
        except (EncodeError, ValueError):
            raise ModelError(f"{self.label} is over 2 GB, so it cannot be one file") from None


def _open_dims(model: ModelFile) -> list[Any]:
    from ...frontend.signature import innermost_tensor

    shapes = (innermost_tensor(value.type).shape for value in model.proto.graph.input)
    return [dim for shape in shapes for dim in shape.dim if not dim.HasField("dim_value")]
