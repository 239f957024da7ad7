"""`stepwell.compile`: its options, its errors, its cache and its LLVM workers."""

import multiprocessing
import subprocess
import sys

import numpy as np
import pytest
import stepwell
from graphs import Graph, assert_close, noise, reference
from platforms import needs_fork
from stepwell.driver import llvm, objects
from stepwell.processors import host_cpu


def dense(seed=0):
    g = Graph()
    y = g.Relu(g.MatMul(g.input("batch", 20), noise(20, 30, seed=seed), name="fc"))
    return g, g.model(y)


def test_dims_and_shapes_fix_sizes():
    _, proto = dense()
    assert stepwell.compile(proto).outputs[0].shape == ("batch", 30)
    assert stepwell.compile(proto, dims={"batch": 4}).outputs[0].shape == (4, 30)
    assert stepwell.compile(proto, shapes={"x0": (5, 20)}).inputs[0].shape == (5, 20)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"dims": {"length": 3}}, "no dimension named 'length'; it has 'batch'"),
        ({"dims": {"batch": -1}}, "at least 0"),
        ({"shapes": {"x0": (5, 21)}}, r"does not fit input 'x0': \[batch, 20\]"),
        ({"shapes": {"y": (1,)}}, "no input named 'y'"),
        ({"target": "gpu"}, "unknown target 'gpu'; the targets are cpu, "),
        ({"threads": 0}, "threads must be"),
    ],
)
def test_wrong_options(options, message):
    with pytest.raises(stepwell.Error, match=message):
        stepwell.compile(dense()[1], **options)


def test_a_faulty_node_is_named_with_its_op_and_shapes():
    g = Graph()
    proto = g.model(g.MatMul(g.input("n", 3), g.input(4, 5), name="head/fc"))
    with pytest.raises(stepwell.Error) as caught:
        stepwell.compile(proto)
    assert str(caught.value) == (
        "node 'head/fc' (MatMul): cannot sum over sizes 3 and 4\n"
        "  inputs: float32[n, 3], float32[4, 5]"
    )


def test_unsupported_ops_are_listed_together():
    g = Graph()
    x = g.input(2)
    y = g.Add(g.Fancy(g.Fancy(x, name="a")), g.Gate(x, name="b", domain="com.acme"))
    with pytest.raises(stepwell.Error) as caught:
        stepwell.compile(g.model(y))
    assert str(caught.value).splitlines()[1:3] == [
        "  Fancy: node 'a' with inputs float32[2], and 1 more",
        "  com.acme.Gate: node 'b' with inputs float32[2]",
    ]


def test_an_op_of_the_users_own(plugins):
    @stepwell.op("com.acme", "Swish")
    def swish(b, x, *, beta=1.0):
        return x * b.sigmoid(beta * x)

    g = Graph()
    model = stepwell.compile(g.model(g.Swish(g.input("n"), domain="com.acme", beta=2.0)))
    x = noise(21)
    assert_close(model.run({"x0": x}).values(), [x / (1 + np.exp(-2 * x))])


@pytest.fixture
def generated(monkeypatch, tmp_path):
    """What is handed to LLVM, starting from an empty cache."""
    monkeypatch.setenv("STEPWELL_CACHE", str(tmp_path / "cache"))
    texts, submit = [], objects.CodeGenerator.submit

    def record(self, text, *arguments, **options):
        texts.append(text)
        return submit(self, text, *arguments, **options)

    monkeypatch.setattr(objects.CodeGenerator, "submit", record)
    return texts


def test_the_cache_serves_a_model_with_other_weights(generated):
    stepwell.compile(dense(seed=1)[1])
    first = len(generated)
    g, proto = dense(seed=2)
    model, feeds = stepwell.compile(proto), g.feeds(batch=3)
    assert first > 0
    assert len(generated) == first
    assert_close(model.run(feeds).values(), reference(proto, feeds))


def test_damaged_cache_entries_are_made_again(generated, tmp_path):
    g, proto = dense()
    stepwell.compile(proto)
    first = len(generated)
    for entry in (tmp_path / "cache" / "kernels").iterdir():
        entry.write_bytes(entry.read_bytes()[:-9])
    feeds = g.feeds(batch=3)
    assert_close(stepwell.compile(proto).run(feeds).values(), reference(proto, feeds))
    assert len(generated) == 2 * first


def test_a_cache_that_cannot_be_written_costs_only_time(monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("STEPWELL_CACHE", str(tmp_path / "file"))
    g, proto = dense()
    g.check(proto.graph.output[0].name, sizes=[{"batch": 2}])


def test_an_abort_in_llvm_becomes_an_error():
    text = """define i64 @f() {
      %size = call i64 @llvm.read_register.i64(metadata !{!"no_such_register"})
      ret i64 %size
    }"""
    with pytest.raises(stepwell.Error, match="LLVM"):
        llvm.generate(text, host_cpu())
    assert llvm.generate("define void @f() { ret void }", host_cpu())


def compile_and_run(queue):
    g, proto = dense()
    queue.put(next(iter(stepwell.compile(proto).run(g.feeds(batch=2)).values())).shape)


@needs_fork
def test_compiling_in_a_daemonic_process(generated):
    context = multiprocessing.get_context("fork")
    queue = context.Queue()
    context.Process(target=compile_and_run, args=(queue,), daemon=True).start()
    assert queue.get(timeout=120) == (2, 30)


def test_compiling_in_an_unguarded_script(generated, tmp_path):
    (tmp_path / "m.onnx").write_bytes(dense()[1].SerializeToString())
    (tmp_path / "script.py").write_text("import stepwell\nprint(stepwell.compile('m.onnx'))")
    done = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.stdout.count("float32[batch, 30]"), done.stderr) == (1, "")
