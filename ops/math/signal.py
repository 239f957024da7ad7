"""Fourier transforms, their windows and the mel scale. All compute in float64."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ...builder.builder import Builder
from ...builder.registry import built_in
from ...builder.scalars import Scalar
from ...builder.tensor import Tensor
from ...dialects.sym.size import Size, minimum
from ...dtypes import f64
from ...errors import ModelError
from ..attributes import element_type
from .fourier import transform


def _count(b: Builder, name: str, tensor: Tensor, least: int) -> Size:
    b.require_equal(tensor.count, 1, f"{name} must be one value, not {{}}", tensor.count)
    [size] = b.reshape(tensor, [1]).sizes(name)
    b.require_at_most(least, size, f"{name} is {{}}, but must be at least {least}", size)
    return size


def _require_signal(b: Builder, x: Tensor) -> None:
    message = "the last axis has size {}, but must have 1 for real or 2 for complex numbers"
    b.require_at_most(1, x.shape[-1], message, x.shape[-1])
    b.require_at_most(x.shape[-1], 2, message, x.shape[-1])


@built_in("", "DFT")
def dft(
    b: Builder,
    x: Tensor,
    dft_length: Tensor | None = None,
    axis: Tensor | None = None,
    *,
    inverse: int = 0,
    onesided: int = 0,
) -> Tensor:
    along = x.axes([-2] if axis is None else axis.numbers("the axis"))
    if len(along) != 1 or along[0] == x.rank - 1:
        raise ModelError("the axis must be one number, and not that of the last axis")
    _require_signal(b, x)
    order = [*(a for a in range(x.rank - 1) if a != along[0]), along[0], x.rank - 1]
    signal = b.transpose(x, order)
    mirrored = inverse and onesided
    *rows, length, parts = signal.shape
    if dft_length is not None:
        length = _count(b, "dft_length", dft_length, 1)
    elif mirrored:
        length = 2 * (length - 1)
    b.require_at_most(1, length, "cannot transform a signal of length {}", length)

    def sample(*at: Size) -> Scalar:
        *row, n, part = at
        if not mirrored:
            return signal.read(at, 0).cast(f64)
        value = signal.read([*row, minimum(n, length - n), part], 0).cast(f64)
        return b.where(b.scalar(2 * n * part) > length, -value, value)

    y = transform(b, b.map([*rows, length, parts], f64, sample), 1 if inverse else -1)
    if mirrored:  # the result is real
        y = b.slice(y, y.rank - 1, 0, 1)
    elif onesided:
        y = b.slice(y, y.rank - 2, 0, length // 2 + 1)
    if inverse:
        y = y / length
    return b.transpose(y, [order.index(a) for a in range(x.rank)]).cast(x.dtype)


@built_in("", "STFT")
def stft(
    b: Builder,
    x: Tensor,
    frame_step: Tensor,
    window: Tensor | None = None,
    frame_length: Tensor | None = None,
    *,
    onesided: int = 1,
) -> Tensor:
    if x.rank == 2:  # as PyTorch exports a real signal
        x = b.reshape(x, [*x.shape, 1])
    b.require_rank(x, 3, "the signal")
    _require_signal(b, x)
    batch, samples, parts = x.shape
    step = _count(b, "frame_step", frame_step, 1)
    length = samples if window is None else window.count
    if frame_length is not None:
        length = _count(b, "frame_length", frame_length, 1)
    if window is not None:
        b.require_rank(window, 1, "the window")
        length = b.require_equal(window.count, length, "the window has {} values for frames of {}")
    b.require_at_most(1, length, "a frame needs at least one sample")
    b.require_at_most(length, samples, "a frame of {} does not fit a signal of {}")

    def sample(n: Size, frame: Size, k: Size, part: Size) -> Scalar:
        value = x[n, frame * step + k, part]
        if window is not None:
            value = value * window[k]
        return value.cast(f64)

    frames = (samples - length) // step + 1
    y = transform(b, b.map([batch, frames, length, parts], f64, sample), -1)
    bins = length // 2 + 1 if onesided else length
    return b.slice(y, 2, 0, bins).cast(x.dtype)


def _cosine_window(
    b: Builder,
    size: Tensor,
    coefficients: Sequence[float],
    periodic: int = 1,
    output_datatype: int = 1,
) -> Tensor:
    length = _count(b, "the size", size, 0)

    def element(n: Size) -> Scalar:
        angle = b.scalar(n, f64) * math.tau / (length if periodic else length - 1)
        return b.scalar(sum(c * b.cos(angle * k) for k, c in enumerate(coefficients)))

    return b.map([length], element_type(output_datatype), element)


@built_in("", "HannWindow")
def hann_window(b: Builder, size: Tensor, **form: int) -> Tensor:
    return _cosine_window(b, size, [0.5, -0.5], **form)


@built_in("", "HammingWindow")
def hamming_window(
    b: Builder, size: Tensor, *, alpha: float = 0.54, beta: float = 0.46, **form: int
) -> Tensor:
    return _cosine_window(b, size, [alpha, -beta], **form)


@built_in("", "BlackmanWindow")
def blackman_window(b: Builder, size: Tensor, **form: int) -> Tensor:
    return _cosine_window(b, size, [0.42, -0.5, 0.08], **form)


@built_in("", "MelWeightMatrix")
def mel_weight_matrix(
    b: Builder,
    num_mel_bins: Tensor,
    dft_length: Tensor,
    sample_rate: Tensor,
    lower_edge: Tensor,
    upper_edge: Tensor,
    *,
    output_datatype: int = 1,
) -> Tensor:
    bands = _count(b, "num_mel_bins", num_mel_bins, 0)
    length = _count(b, "dft_length", dft_length, 0)
    rate = _count(b, "sample_rate", sample_rate, 1)
    limits = [b.reshape(edge, []).cast(f64) for edge in (lower_edge, upper_edge)]

    def edge(number: Size) -> Scalar:
        """A frequency bin. The edges are evenly spaced in mels, whose unit cancels."""
        low, high = (b.log1p(limit.item() / 700) for limit in limits)
        hertz = 700 * b.expm1(low + (high - low) / (bands + 2) * number)
        return b.floor(hertz * (length + 1) / rate)

    edges = b.map([bands + 2], f64, edge)

    def element(bin: Size, band: Size) -> Scalar:
        at = b.scalar(bin, f64)
        left, peak, right = (edges[band + k] for k in range(3))
        slope = b.where(at < peak, (at - left) / (peak - left), (right - at) / (right - peak))
        return b.where(b.equal(at, peak), 1, b.where((at > left) & (at < right), slope, 0))

    return b.map([length // 2 + 1, bands], element_type(output_datatype), element)
