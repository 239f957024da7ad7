"""Runs the float model on samples, to choose each layer's ranges and to correct its bias."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from ..driver.options import Progress
from ..errors import InputError
from ..runtime.model import Model
from .layers import Grid, Layer, QuantizedLayer
from .samples import Sample

HISTOGRAM_BINS = 4096


def calibrate(
    model: Model,
    layers: Sequence[Layer],
    samples: Sequence[Sample],
    percentile: float | None,
    progress: Progress,
) -> list[QuantizedLayer]:
    """`model` has the layers' inputs as its outputs. Only one sample's are in memory at a time."""

    def tensors(activity: str) -> Iterator[tuple[str, np.ndarray]]:
        for done, sample in enumerate(samples):
            progress(activity, done, len(samples))
            yield from ((name, x) for name, x in model.run(sample).items() if x.size)

    ranges = dict.fromkeys((layer.input for layer in layers), (0.0, 0.0))
    for name, x in tensors("finding ranges"):
        low = float(x.min())
        high = float(x.max())
        if not np.isfinite([low, high]).all():
            raise InputError(f"the calibration data makes NaN or infinity in tensor '{name}'")
        ranges[name] = min(ranges[name][0], low), max(ranges[name][1], high)
    if percentile is not None:
        counts = {name: np.zeros(HISTOGRAM_BINS, np.int64) for name in ranges}
        for name, x in tensors("counting values"):
            counts[name] += np.histogram(x.astype(np.float64), HISTOGRAM_BINS, ranges[name])[0]
        ranges = {name: _trimmed(counts[name], *ranges[name], percentile) for name in ranges}
    grids = {name: Grid.spanning(*span) for name, span in ranges.items()}

    # For each channel: the count of its values, their sum, and their sum on the grid.
    sums: dict[tuple[str, int], np.ndarray] = {}
    axes = {(layer.input, layer.input_axis) for layer in layers}
    for name, x in tensors("correcting biases"):
        for axis in 1, -1:
            if (name, axis) not in axes:
                continue
            rows = np.moveaxis(x, axis, 0).reshape(x.shape[axis], -1)
            totals = [part.sum(axis=1, dtype=np.float64) for part in (rows, grids[name].snap(rows))]
            new = np.stack([np.full(len(rows), rows.shape[1]), *totals])
            sums[name, axis] = sums.get((name, axis), 0) + new
    quantized: list[QuantizedLayer] = []
    for layer in layers:
        if (layer.input, layer.input_axis) in sums:
            count, total, snapped_total = sums[layer.input, layer.input_axis]
            grid = grids[layer.input]
            quantized.append(QuantizedLayer.of(layer, grid, total / count, snapped_total / count))
    return quantized


def _trimmed(counts: np.ndarray, low: float, high: float, percentile: float) -> tuple[float, float]:
    """A narrower range, each end of which leaves out at most 100 - `percentile` percent."""
    spare = counts.sum() * (1 - percentile / 100)
    width = (high - low) / len(counts)
    below = int((np.cumsum(counts) <= spare).sum())
    above = int((np.cumsum(counts[::-1]) <= spare).sum())
    return low + below * width, high - above * width
