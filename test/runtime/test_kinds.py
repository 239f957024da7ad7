"""A kernel's kind, which traces and profiles show, is stored beside its name."""

from dataclasses import replace
from pathlib import Path

import stepwell
from graphs import Graph
from platforms import ARCHITECTURE
from stepwell.runtime.artifact import read_artifact, write_artifact

FORMATS = Path(__file__).parents[1] / "formats"


def test_a_saved_kind_does_not_come_from_the_name(tmp_path):
    g = Graph()
    artifact = stepwell.compile(g.model(g.ReduceSum(g.input(300)))).artifact
    [description] = artifact.program.kernels.values()
    assert description.kind == "reduction"
    program = replace(artifact.program, kernels={"map_0": description})
    write_artifact(replace(artifact, program=program), tmp_path / "m.stepwell")
    assert read_artifact(tmp_path / "m.stepwell").program.kernels["map_0"].kind == "reduction"


def test_a_released_artifact_has_kinds():
    artifact = read_artifact(FORMATS / "2" / f"{ARCHITECTURE}.stepwell")
    kinds = {kernel.kind for kernel in artifact.program.kernels.values()}
    assert kinds == {"contraction", "reduction", "routine", "map", "copy"}
