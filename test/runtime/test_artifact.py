"""The .stepwell file."""

import dataclasses
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import stepwell
from graphs import noise
from stepwell.processors import host_cpu
from stepwell.runtime.artifact import FORMAT_VERSION, read_artifact, write_artifact

DIGITS = Path(__file__).parents[2] / "examples" / "digits.onnx"


@pytest.fixture
def saved(tmp_path):
    stepwell.compile(DIGITS).save(tmp_path / "m.stepwell")
    return tmp_path / "m.stepwell"


def test_a_loaded_model_is_the_same(saved):
    compiled, loaded, feeds = (
        stepwell.compile(DIGITS),
        stepwell.load(saved),
        {"image": noise(5, 1, 8, 8)},
    )
    assert (loaded.inputs, loaded.outputs) == (compiled.inputs, compiled.outputs)
    loaded.save(saved)
    np.testing.assert_equal(loaded.run(feeds), compiled.run(feeds))


def test_running_an_artifact_imports_neither_xdsl_nor_onnx(saved):
    script = (
        "import sys, numpy, stepwell\n"
        "stepwell.load(sys.argv[1]).run({'image': numpy.zeros((1, 1, 8, 8), 'f')})\n"
        "print(sorted({'xdsl', 'onnx', 'llvmlite'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, saved]).strip() == b"['llvmlite']"


def test_every_kind_of_damage_is_refused(saved):
    data = saved.read_bytes()
    flipped = [
        data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]
        for at in (13, 17, 23, 99, 3000, len(data) - 1)
    ]
    for damaged in [*flipped, data[:10], data[:200], data[:-1]]:
        saved.write_bytes(damaged)
        with pytest.raises(stepwell.Error, match="truncated or damaged"):
            stepwell.load(saved)


def test_a_newer_format_is_refused(saved):
    data = saved.read_bytes()
    saved.write_bytes(data[:8] + struct.pack("<I", FORMAT_VERSION + 1) + data[12:])
    with pytest.raises(stepwell.Error, match=f"format version {FORMAT_VERSION + 1}"):
        stepwell.load(saved)


def test_another_file_is_refused():
    with pytest.raises(stepwell.Error, match=r"digits\.onnx is no Stepwell artifact"):
        stepwell.load(DIGITS)


def test_code_for_missing_features_is_refused(saved):
    write_artifact(dataclasses.replace(read_artifact(saved), features=["avx4096"]), saved)
    with pytest.raises(stepwell.Error, match=r"lacks \(avx4096\)"):
        stepwell.load(saved)


def test_a_model_for_another_processor_saves_but_does_not_run(tmp_path):
    other = "cpu:aarch64" if host_cpu().triple.startswith("x86") else "cpu:x86-64-v3"
    model = stepwell.compile(DIGITS, target=other)
    model.save(tmp_path / "m.stepwell")
    for attempt in lambda: model.run({}), lambda: stepwell.load(tmp_path / "m.stepwell"):
        with pytest.raises(stepwell.Error, match="was compiled for"):
            attempt()


def test_a_failed_save_names_the_file(tmp_path):
    with pytest.raises(stepwell.Error, match=r"cannot write .*missing"):
        stepwell.compile(DIGITS).save(tmp_path / "missing" / "m.stepwell")
