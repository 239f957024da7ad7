"""`bench`, `profile`, `--trace`, `--output` and `--dump-dir`. No test looks at a time."""

import html
import json
from pathlib import Path

import numpy as np
import onnx
import pytest
import stepwell
from graphs import Graph, noise
from onnx import numpy_helper
from stepwell.instruments.machine import Peaks
from stepwell.instruments.profile import Profile, Row, profile
from stepwell.passes.remarks import Remark
from stepwell.tools.main import execute

HOSTILE = "</title><script>alert(1)</script>\x1b[2J"


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    g = Graph()
    y = g.node("MatMul", g.input("n", 32, name="x"), g.weight(32, 48), name=HOSTILE)
    onnx.save(g.model(g.node("Softmax", y, name="soft")), "m.onnx")


def test_a_profile_counts_the_work_at_the_sizes_of_the_run():
    product, _ = profile(stepwell.compile("m.onnx"), {"x": noise(10, 32)}, seconds=0).rows
    assert (product.kind, list(product.nodes)) == ("contraction", [HOSTILE])
    assert (product.flops, product.bytes) == (2 * 10 * 32 * 48, 4 * (10 * 32 + 32 * 48 + 10 * 48))


def test_the_three_forms_of_a_profile_keep_names_as_text(capsys):
    assert (
        execute(["profile", "m.onnx", "--seconds=.01", "--html=p.html", "--chrome-trace=t.json"])
        == 0
    )
    table, page = capsys.readouterr().out, Path("p.html").read_text()
    assert "measured peaks" in table and "\x1b" not in table
    assert "<script" not in page and "&lt;script&gt;" in page and "http" not in page
    assert page.count("<circle") == page.count("<rect") == 2
    events = json.loads(Path("t.json").read_text())["traceEvents"]
    assert [event["name"] for event in events] == [HOSTILE, "soft"]


def test_the_three_forms_of_a_profile_show_remarks_beside_slow_kernels(capsys, monkeypatch):
    monkeypatch.setattr("stepwell.instruments.profile.SLOW_SHARE", 0)
    monkeypatch.setattr("stepwell.instruments.machine.measure_peaks", lambda *_: Peaks(100, 10))
    assert execute(["profile", "m.onnx", "--seconds=.01", "--html=p", "--chrome-trace=t"]) == 0
    remark = "not fused with node 'soft': the kernel of a product cannot hold a further reduction"
    table = capsys.readouterr().out
    assert f"\n    {remark}\n" in table and "\x1b" not in table
    page = Path("p").read_text()
    assert f'<div class="remark">{html.escape(remark)}</div>' in page and "<script" not in page
    product, softmax = json.loads(Path("t").read_text())["traceEvents"]
    assert product["args"]["remarks"] == [remark]
    assert softmax["args"]["remarks"] == [f"node {HOSTILE!r}: {remark}"]


def test_a_fast_kernel_is_shown_without_its_remarks():
    rows = [Row("map", ["slow"], "", seconds=1), Row("map", ["fast"], "", seconds=0.001)]
    Profile(1, rows).add_remarks([Remark((row.label,), "not fused", "why") for row in rows])
    assert [list(row.remarks) for row in rows] == [["not fused: why"], []]


def test_bench_compares_results_as_well(capsys):
    assert execute(["bench", "m.onnx", "--against=onnxruntime", "--rounds=2", "--seconds=.01"]) == 0
    _, ours, theirs, _ = (line.split() for line in capsys.readouterr().out.splitlines())
    assert (ours[0], ours[3], theirs[0]) == ("stepwell", "1.00", "onnxruntime")
    assert float(theirs[4]) < 1e-5


def test_a_trace_has_nodes_and_sizes_even_from_an_artifact(capsys):
    stepwell.compile("m.onnx").save("m.stepwell")
    Path("x.pb").write_bytes(numpy_helper.from_array(noise(7, 32)).SerializeToString())
    assert execute(["run", "m.stepwell", "--input", "x.pb", "--trace"]) == 0
    assert "reduction [soft]  float32[7, 48] -> float32[7, 48]" in capsys.readouterr().err


def test_any_inner_tensor_can_be_fetched(capsys):
    assert execute(["run", "m.onnx", "--output", HOSTILE, "--output", "x", "-o", "out.npz"]) == 0
    product, x = np.load("out.npz").values()
    weights = numpy_helper.to_array(onnx.load("m.onnx").graph.initializer[0])
    np.testing.assert_allclose(product, x @ weights, atol=1e-5)
    assert execute(["run", "m.onnx", "--output", "sof"]) == 1
    assert "no tensor or node named 'sof'; did you mean 'soft'" in capsys.readouterr().err


def test_every_stage_is_kept_and_compiles():
    assert execute(["compile", "m.onnx", "--dump-dir", "stages/new"]) == 0
    stages = sorted(Path("stages/new").iterdir())
    assert (stages[0].name, stages[-1].name[3:]) == ("00-import.mlir", "lower-host.mlir")
    feeds = {"x": noise(2, 32)}
    np.testing.assert_equal(
        stepwell.compile(stages[4]).run(feeds), stepwell.load("m.stepwell").run(feeds)
    )
