"""Inputs that decide a model's structure are bound at the first call."""

import numpy as np
import onnx
import pytest
import stepwell
from graphs import Graph, noise
from stepwell.api import artifacts, variants


@pytest.fixture
def builds(monkeypatch):
    """The artifacts that are built."""
    built, build = [], artifacts.generate

    def record(*arguments):
        built.append(build(*arguments))
        return built[-1]

    monkeypatch.setattr(artifacts, "generate", record)
    return built


def summing():
    g = Graph()
    x, axes = g.input("m", "n", name="x"), g.input(1, dtype=np.int64, name="axes")
    y = g.ReduceSum(x, g.Sub(axes, [1]), keepdims=0)
    return stepwell.compile(g.model(y)), y


def test_a_variant_for_each_value_but_not_for_each_size(builds):
    model, y = summing()
    assert [info.name for info in model.inputs] == ["x", "axes"]
    for shape, axis in ((2, 3), 0), ((4, 5), 1), ((7, 1), 0), ((3, 3), 1):
        x = noise(*shape)
        np.testing.assert_allclose(
            model.run({"x": x, "axes": [axis + 1]})[y], x.sum(axis), atol=1e-6
        )
    assert len(builds) == 2


def test_the_number_of_variants_is_bounded(builds, monkeypatch):
    monkeypatch.setattr(variants, "MAX_VARIANTS", 1)
    model, _ = summing()
    for axis in 1, 2, 1:
        model.run({"x": noise(2, 2), "axes": [axis]})
    assert len(builds) == 3


@pytest.mark.parametrize(
    "axes, message",
    [
        (None, "'axes' is missing"),
        ([9], "axis 8 is out of range"),
        (np.int32([1]), "'axes' is int32"),
    ],
)
def test_wrong_structure_is_refused(axes, message):
    with pytest.raises(stepwell.Error, match=message):
        summing()[0].run({"x": noise(2, 2)} | ({} if axes is None else {"axes": axes}))


def test_open_structure_cannot_be_saved(tmp_path):
    with pytest.raises(stepwell.Error, match=r"(?s)cannot save.*depends on input 'axes'"):
        summing()[0].save(tmp_path / "m.stepwell")
    assert not list(tmp_path.iterdir())


def test_an_initializer_that_is_an_input_can_be_replaced(builds, tmp_path):
    g, x, default, other = Graph(), noise(100), noise(100, seed=1), noise(100, seed=2)
    w = g.constant(default)
    y = g.Mul(g.input(100), g.Neg(w))
    g.inputs.append(onnx.helper.make_tensor_value_info(w, onnx.TensorProto.FLOAT, [100]))
    model = stepwell.compile(g.model(y))
    for feeds, factor in ({}, default), ({w: other}, other), ({w: x}, x), ({}, default):
        np.testing.assert_array_equal(model.run({"x0": x, **feeds})[y], -x * factor)
    assert len(builds) == 2
    model.save(tmp_path / "m.stepwell")
    assert [info.name for info in stepwell.load(tmp_path / "m.stepwell").inputs] == ["x0"]


def test_an_input_without_a_declared_rank(builds):
    g = Graph()
    y = g.Neg(g.input())
    g.inputs[0].type.tensor_type.ClearField("shape")
    model = stepwell.compile(g.model(y))
    for shape in (2,), (), (5,), (2, 3):
        np.testing.assert_array_equal(model.run({"x0": noise(*shape)})[y], -noise(*shape))
    assert len(builds) == 3
