"""Real models against onnxruntime. One compile serves all of a model's cases."""

import os
import subprocess
import sys
from pathlib import Path

import graphs
import numpy as np
import pytest
import stepwell
from graphs import onnxruntime

pytestmark = pytest.mark.zoo
ZOO = Path(os.environ.get("STEPWELL_ZOO") or "~/.cache/stepwell-zoo").expanduser()
SCRIPT = Path(__file__).parents[1] / "benchmarks" / "zoo" / "zoo.py"

# The relative L2 error allowed. The looser ones follow how far onnxruntime is from itself.
TOLERANCES = {
    **dict.fromkeys(["yolov5s", "yolov5s-opset11", "resnet50", "mobilenetv2", "vit-base"], 1e-4),
    **dict.fromkeys(["conv-ana-syn-512", "conv-ana-syn-768", "ssd-mobilenetv2"], 1e-4),
    **{f"superpoint-lightglue{kind}": 1e-4 for kind in ("", "-fused", "-packed")},
    **dict.fromkeys(["minilm", "gpt2", "whisper-tiny-encoder", "silero-vad"], 1e-4),
    "yolov5s-fp16": 3e-2,
    "resnet50-qdq": 0.1,
    "minilm-int8": 0.2,
}
# onnxruntime cannot run the first of these, which has the weights of the second.
TWINS = {"superpoint-lightglue-packed": "superpoint-lightglue-fused"}


def get(name):
    subprocess.run([sys.executable, SCRIPT, "get", name, "--dir", ZOO], check=True)
    return ZOO / name / "model.onnx"


@pytest.mark.parametrize("name", TOLERANCES)
def test_agrees_with_onnxruntime(name):
    model, session = (
        stepwell.compile(get(name), graphs.TARGET),
        onnxruntime.InferenceSession(get(TWINS.get(name, name))),
    )
    cases = sorted((ZOO / name).glob("case*.npz"))
    assert cases
    for case in cases:
        feeds = dict(np.load(case))
        for got, wanted in zip(model.run(feeds).values(), session.run(None, feeds), strict=True):
            assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
            if wanted.dtype.kind != "f":
                np.testing.assert_array_equal(got, wanted)
                continue
            # YOLO's boxes, in pixels, would drown its scores.
            for part in (np.s_[..., :4], np.s_[..., 4:]) if "yolo" in name else [...]:
                a, b = got[part].astype(np.float64), wanted[part].astype(np.float64)
                assert np.linalg.norm(a - b) <= TOLERANCES[name] * np.linalg.norm(b), case.name


def test_the_broken_ssd_is_refused_by_its_node():
    with pytest.raises(stepwell.Error, match=r"'Concat_194'.*input 1 has rank 4"):
        stepwell.compile(get("ssd-bad-concat"))
