"""Files that a release has written. Each folder is a format version, and is never made again."""

import platform
from pathlib import Path

import numpy as np
import onnx
import pytest
import stepwell
from graphs import assert_close, noise, reference
from stepwell.runtime.artifact import FORMAT_VERSION

HERE = Path(__file__).parent
VERSIONS = [str(version) for version in range(1, FORMAT_VERSION + 1)]
FILES = [f"{platform.machine()}.stepwell", "onnx.mlir", "linalg.mlir", "kernels.mlir", "loops.mlir"]


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("version", VERSIONS)
def test_it_opens_and_runs(version, name):
    path = HERE / version / name
    model = stepwell.compile(path) if path.suffix == ".mlir" else stepwell.load(path, threads=2)
    source = onnx.parser.parse_model((HERE / version / "model.onnxtxt").read_text())
    feeds = {"x": noise(37, 4), "row": np.int64([2])}
    assert_close(model.run(feeds).values(), reference(source, feeds))
    with pytest.raises(stepwell.Error, match="Gather->picked"):
        model.run(feeds | {"row": np.int64([37])})
