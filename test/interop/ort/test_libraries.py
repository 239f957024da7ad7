"""Unmodified libraries give onnxruntime's results, with every node compiled."""

from pathlib import Path

import numpy as np
import pytest
from stepwell.instruments.comparison import relative_error

pytestmark = [pytest.mark.slow, pytest.mark.libraries]


@pytest.mark.parametrize(
    ("name", "engine"),
    [
        ("whisper:greedy", "stepwell"),
        ("whisper:beams", "stepwell"),
        ("smollm2", "stepwell"),
        ("sentence-transformers", "stepwell"),
        ("sentence-transformers", "alone"),
        ("fastembed", "stepwell"),
        ("fastembed", "alone"),
        *((name, "stepwell") for name in ("pipeline", "tfidf", "lightgbm", "xgboost")),
    ],
)
def test_the_results_are_those_of_onnxruntime(name, engine, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[3] / "benchmarks")
    from libraries import Worker, start

    with Worker() as theirs, Worker() as ours:
        wanted, got = theirs(start, name, "onnxruntime"), ours(start, name, engine)
    assert np.size(wanted[0]) > 1
    assert relative_error(got, wanted) <= 1e-4
