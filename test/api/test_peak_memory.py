"""A compile needs little more memory than the artifact's weights."""

import os
import subprocess
import sys

import onnx
import pytest
from graphs import Graph, noise
from platforms import only_on_linux

MIB = 1 << 20
WIDTH = 1024
LAYERS = 24
# A small model comes first, so that the compiler's own memory is not counted.
SCRIPT = """
import stepwell

def bytes_of(field):
    return 1024 * int(open("/proc/self/status").read().split(field)[1].split()[0])

stepwell.compile("small.onnx")
before = bytes_of("VmRSS:")
model = stepwell.compile("large.onnx")
print(model.artifact.weights.nbytes, bytes_of("VmHWM:") - before, bytes_of("VmRSS:") - before)
"""


def stack(layers):
    """Its inputs' axes share a name, so the compiled model keeps a snapshot."""
    g = Graph()
    x = g.Add(g.input("n", WIDTH), g.input("n", WIDTH))
    for seed in range(layers):
        x = g.Relu(g.MatMul(x, noise(WIDTH, WIDTH, seed=seed)))
    return g.model(x)


@pytest.mark.slow
@only_on_linux("it reads the peak from /proc")
@pytest.mark.parametrize("external", [False, True])
def test_the_peak_is_near_one_copy(external, tmp_path):
    onnx.save(stack(1), tmp_path / "small.onnx")
    onnx.save(stack(LAYERS), tmp_path / "large.onnx", save_as_external_data=external)
    environment = os.environ | {"STEPWELL_CACHE": str(tmp_path / "cache")}
    output = subprocess.check_output([sys.executable, "-c", SCRIPT], cwd=tmp_path, env=environment)
    weights, peak, kept = map(int, output.split())
    assert weights == pytest.approx(LAYERS * 4 * MIB, rel=0.005)  # with the scales of pairs
    assert peak < weights + 24 * MIB
    assert kept < weights + 12 * MIB
