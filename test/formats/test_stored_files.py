"""Files that a release has written. Each folder is a format version, and is never made again."""

from pathlib import Path

import numpy as np
import onnx
import pytest
import stepwell
from devices import require_gpu
from graphs import assert_close, noise, reference
from platforms import ARCHITECTURE, IS_LINUX
from stepwell.api.modules import open_module
from stepwell.driver.compiler import list_schedules
from stepwell.driver.options import Options, ScheduleFile, no_progress
from stepwell.processors import host_platform
from stepwell.runtime.artifact import FORMAT_VERSION

HERE = Path(__file__).parent
VERSIONS = [str(version) for version in range(1, FORMAT_VERSION + 1)]
ARTIFACT = f"{ARCHITECTURE if IS_LINUX else host_platform().name}.stepwell"
# Version 1 was only for Linux.
FILES = [
    *((version, ARTIFACT) for version in VERSIONS if IS_LINUX or version != "1"),
    *((path.parent.name, path.name) for path in sorted(HERE.glob("*/*.mlir"))),
]


@pytest.mark.parametrize(("version", "name"), FILES)
def test_it_opens_and_runs(version, name):
    path = HERE / version / name
    model = stepwell.compile(path) if path.suffix == ".mlir" else stepwell.load(path, threads=2)
    source = onnx.parser.parse_model((HERE / version / "model.onnxtxt").read_text())
    rows = 37 if model.inputs[1].shape == ("n",) and path.suffix == ".mlir" else 1
    feeds = {"x": noise(37, 4), "row": np.full(rows, 2)}
    assert_close(model.run(feeds).values(), reference(source, feeds))
    with pytest.raises(stepwell.Error, match=r"Gather->(picked|rows)"):
        model.run(feeds | {"row": np.full(rows, 37)})


def test_version_2_has_both_variants_and_the_metadata():
    session = stepwell.InferenceSession(HERE / "2" / ARTIFACT)
    source = onnx.parser.parse_model((HERE / "2" / "model.onnxtxt").read_text())
    feeds = {"x": noise(3, 4), "row": np.int64([2, 0, 1])}
    assert session.model.variant_for(feeds) is session.model
    assert_close(session.run(None, feeds), reference(source, feeds))
    assert session.get_modelmeta().producer_name == "stored"


@pytest.mark.parametrize("name", ["linalg.mlir", "kernels.mlir", "cuda.mlir"])
def test_the_marks_of_version_1_become_schedules(name):
    """`panel`, on a sum and on Winograd's filtering, and `matrix`. One file names no target."""
    folder = HERE / "1" / "marks"
    listing = list_schedules(open_module(folder / name), no_progress, Options())
    if name == "cuda.mlir":
        assert "cores = f16" in listing
        require_gpu()
    else:
        assert "#cpu.winograd<columns = i1, width = 16, tile = [4, 4]" in listing
        assert "#cpu.register_tile<columns = i1, width = 24" in listing
    source = onnx.parser.parse_model((folder / "model.onnxtxt").read_text())
    feeds = {
        "x": noise(1, 32, 24, 24),
        "codes": np.arange(40, dtype=np.uint8).reshape(5, 8),
        "left": np.round(4 * noise(5, 16)).astype(np.float16),
        "right": np.round(4 * noise(16, 24)).astype(np.float16),
    }
    assert_close(stepwell.compile(folder / name).run(feeds).values(), reference(source, feeds))


def test_a_stored_schedule_file_still_sets_every_field():
    folder = HERE / "2"
    file = ScheduleFile.read(folder / "schedules.txt")
    module = open_module(folder / "model.onnxtxt", "cpu:x86-64-v2")
    listing = list_schedules(module, no_progress, Options(schedules=file)).splitlines()
    lines = file.text.splitlines()
    gone = [line for line in lines if line.startswith('"TopK->best"')]  # now one reduction
    assert len(gone) == 3
    for line in set(lines) - set(gone):
        kernel, _, fields = line.partition("<")
        [now] = [other for other in listing if other.startswith(kernel)]
        assert all(field in now for field in fields.removesuffix(">").split(", "))


@pytest.mark.parametrize("name", [ARTIFACT, "linalg.mlir"])
def test_stored_state_is_still_carried(name):
    """One state is updated in place, along its second axis, and the other is not."""
    path = HERE / "2" / "carried" / name
    model = stepwell.compile(path) if path.suffix == ".mlir" else stepwell.load(path)
    stream = model.stream({"past": [[1], [2]], "sum": [0, 10]})
    stream.run({"x": [[3, 4], [5, 6]]})
    stream.run({"x": [[7], [8]]})
    state = {name: value.tolist() for name, value in stream.state().items()}
    assert state == {"past": [[1, 3, 4, 7], [2, 5, 6, 8]], "sum": [8 + 15, 10 + 13 + 21]}
