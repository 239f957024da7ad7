"""`stepwell.quantize`."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import onnx
import onnx.version_converter

from ..api.compile import compile_with
from ..api.modules import ModelSource
from ..api.peers import first_line
from ..api.settings import Settings
from ..dialects.sym.size import ceil_div
from ..driver.options import Progress, no_progress
from ..errors import InputError, ModelError, suggestion
from ..files import StrPath, write_atomically
from ..frontend.model_file import ModelFile
from ..frontend.ordering import node_name
from ..frontend.surgery import weight_names
from ..instruments.comparison import relative_error
from ..runtime.model import Model
from .calibration import calibrate
from .layers import QuantizedLayer, find_layers
from .qdq import quantized_model, switched_model
from .samples import Calibration, Sample, read_samples

# The first that has a scale for each channel.
LEAST_OPSET = 13
# Each layer's cost is measured on this many samples, and the outputs' errors on at most this many.
COST_SAMPLES = 2
ERROR_SAMPLES = 32


@dataclass(frozen=True)
class Quantization:
    """Errors are relative L2 errors against the float model, on the calibration data.

    `errors` has that of each float output. `costs` has, for each layer and the greatest first, the
    error of the worst output when only that layer is quantized.
    """

    model: onnx.ModelProto
    errors: dict[str, float]
    costs: dict[str, float]
    kept_float: list[str]

    def save(self, path: StrPath) -> None:
        write_atomically(path, [self.model.SerializeToString()])


def quantize(
    model: ModelSource,
    calibration: Calibration,
    *,
    percentile: float | None = None,
    keep_float: Collection[str] = (),
    max_error: float | None = None,
    progress: Progress = no_progress,
) -> Quantization:
    """Quantize a float32 model to int8, in ONNX's standard QDQ form.

    `calibration` is a folder of .npz, .npy or .pb files, one such file, or dicts of arrays. A range
    spans all that a tensor took, or with `percentile`, that percentage at each end. `keep_float`
    names nodes to leave alone. With `max_error`, so are the costliest layers, until no output's
    error is greater.
    """
    if percentile is not None and not 50 < percentile <= 100:
        raise InputError(f"the percentile must be over 50 and at most 100, not {percentile}")
    if max_error is not None and not max_error > 0:
        raise InputError(f"the greatest error must be a positive number, not {max_error}")
    original = ModelFile.open(model)
    _require_nodes(original, keep_float)
    source = _prepared(original)
    all_layers = find_layers(source)
    layers = [layer for layer in all_layers if layer.name not in keep_float]
    if not layers:
        raise ModelError(f"{original.label} has no Conv, Gemm or MatMul with float32 weights left")
    reference = compile_with(model, Settings(), progress)
    samples = read_samples(calibration, reference.inputs)
    tapped = compile_with(source, Settings(outputs=[layer.input for layer in layers]), progress)
    quantized = calibrate(tapped, layers, samples, percentile, progress)
    del tapped

    judge = _Judge(source, reference, quantized, samples, progress)
    costs = [judge.cost(number) for number in range(len(quantized))]
    ranked = sorted(range(len(costs)), key=lambda number: -costs[number])
    spared = judge.fewest_to_spare(ranked, max_error) if max_error else 0
    while True:
        proto = quantized_model(source, [quantized[number] for number in ranked[spared:]])
        errors = judge.errors(compile_with(proto, Settings(), progress), {})
        if not max_error or spared == len(ranked) or max(errors.values(), default=0) <= max_error:
            break
        spared += 1 + spared // 8  # the switched model rounds a little differently
        spared = min(spared, len(ranked))
    names = [quantized[number].layer.name for number in ranked]
    asked = [layer.name for layer in all_layers if layer.name in keep_float]
    by_name = {name: costs[number] for name, number in zip(names, ranked, strict=True)}
    return Quantization(proto, errors, by_name, asked + names[:spared])


class _Judge:
    """Measures the error of any choice of layers."""

    def __init__(
        self,
        source: ModelFile,
        reference: Model,
        layers: Sequence[QuantizedLayer],
        samples: Sequence[Sample],
        progress: Progress,
    ) -> None:
        proto, self._switches = switched_model(source, layers)
        self._switched = compile_with(proto, Settings(), progress)
        self._count = len(layers)
        self._progress = progress
        self._samples = samples[:: ceil_div(len(samples), ERROR_SAMPLES)]
        self._wanted = cache(lambda number: reference.run(self._samples[number]))
        floats = (info for info in reference.outputs if "float" in info.dtype.name)
        self._outputs = [
            info.name for info in floats if info.kind == "tensor" and not info.optional
        ]

    def errors(self, model: Model, extra: Sample, limit: int = ERROR_SAMPLES) -> dict[str, float]:
        """Each output's error, over all samples together."""
        results = [model.run(sample | extra) for sample in self._samples[:limit]]
        wanted = list(map(self._wanted, range(len(results))))

        def joined(runs: Sequence[Sample], name: str) -> np.ndarray:
            return np.concatenate([outputs[name].ravel() for outputs in runs])

        return {n: relative_error(joined(results, n), joined(wanted, n)) for n in self._outputs}

    def cost(self, number: int) -> float:
        self._progress("trying each layer", number, self._count)
        return self._worst([number], COST_SAMPLES)

    def fewest_to_spare(self, ranked: Sequence[int], max_error: float) -> int:
        def suffices(spared: int) -> bool:
            self._progress("choosing layers to keep in float", spared, self._count)
            return self._worst(ranked[spared:], ERROR_SAMPLES) <= max_error

        if suffices(0):
            return 0
        return bisect_left(range(self._count), True, key=suffices)

    def _worst(self, chosen: Sequence[int], limit: int) -> float:
        switches = {self._switches: np.isin(np.arange(self._count), chosen)}
        return max(self.errors(self._switched, switches, limit).values(), default=0)


def _require_nodes(model: ModelFile, names: Collection[str]) -> None:
    if isinstance(names, str):
        raise InputError(f"keep_float takes a list of nodes, such as [{names!r}]")
    known = set(map(node_name, model.proto.graph.node))
    for name in names:
        if name not in known:
            advice = suggestion(name, known) or "the report of a first try lists them"
            raise InputError(f"{model.label} has no node named {name!r}; {advice}")


def _prepared(model: ModelFile) -> ModelFile:
    """A copy that needs no other file, with all its weights as initializers and none as inputs."""
    proto = model.self_contained()
    graph = proto.graph
    stored = weight_names(model)
    inputs = [value for value in graph.input if value.name not in stored]
    del graph.input[:]
    graph.input.extend(inputs)
    for position in reversed(range(len(graph.node))):
        node = graph.node[position]
        if node.op_type == "Constant" and [item.name for item in node.attribute] == ["value"]:
            graph.initializer.add().CopyFrom(node.attribute[0].t)
            graph.initializer[-1].name = node.output[0]
            del graph.node[position]
    proto.ir_version = max(proto.ir_version, 7)
    opsets = (entry.version for entry in proto.opset_import if entry.domain in ("", "ai.onnx"))
    try:
        if max(opsets, default=LEAST_OPSET) < LEAST_OPSET:
            proto = onnx.version_converter.convert_version(proto, LEAST_OPSET)
    except Exception as error:
        raise ModelError(
            f"cannot bring {model.label} to opset {LEAST_OPSET}, so export it with that or a later "
            f"one: {first_line(error)}"
        ) from None
    return ModelFile(proto)
