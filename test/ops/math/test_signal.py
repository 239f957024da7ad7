"""Fourier transforms, against NumPy, which is more accurate than onnxruntime here."""

import numpy as np
import pytest
import stepwell
from graphs import Graph, assert_close, noise


def pairs(values):
    return np.stack([values.real, values.imag], -1).astype(np.float32)


@pytest.mark.parametrize("length", [1, 74, 4096])
def test_real_transform_and_its_inverse(length):
    g = Graph(17)
    spectrum = g.DFT(g.input("n", length, 2, 1), onesided=1)
    back = g.DFT(spectrum, np.int64(length), onesided=1, inverse=1)
    x = noise(3, length, 2, 1)
    got = stepwell.compile(g.model(spectrum, back)).run({"x0": x})
    assert_close(got.values(), [pairs(np.fft.rfft(x[..., 0].astype(float), axis=1)), x], 1e-6)


def test_complex_transform_of_a_length_from_data():
    g = Graph(20)
    model = stepwell.compile(g.model(g.DFT(g.input(2, "t", 2), g.input(dtype=np.int64))))
    x = noise(2, 50, 2)
    for length in 1, 13, 36, 400:
        wanted = np.fft.fft(x.astype(float) @ [1, 1j], length)
        assert_close(model.run({"x0": x, "x1": np.array(length)}).values(), [pairs(wanted)], 1e-6)
    with pytest.raises(stepwell.Error, match="at least 1"):
        model.run({"x0": x, "x1": np.array(0)})


def test_mel_spectrogram():
    g = Graph(17)
    length = np.int64(400)
    frames = g.STFT(g.input("n", "t", 1), np.int64(160), g.HannWindow(length), length)
    bands = g.MelWeightMatrix(np.int64(40), length, np.int64(16000), 20.0, 7600.0)
    y = g.MatMul(g.ReduceL2(frames, axes=[3], keepdims=0), bands)
    model = g.check(y, sizes=[{"n": 2, "t": 1000}], tolerance=1e-3)
    with pytest.raises(stepwell.Error, match="does not fit"):
        model.run(g.feeds(n=1, t=399))
