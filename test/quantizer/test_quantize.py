"""From a float model and samples to an int8 model."""

import numpy as np
import onnx
import pytest
import stepwell
from graphs import Graph, compile_with_tiling, lowered, noise, reference
from stepwell.analysis.generics import generics
from stepwell.dialects.module import main_function
from stepwell.instruments.comparison import relative_error
from stepwell.quantizer.layers import Grid, Layer, QuantizedLayer
from stepwell.tools.main import execute

IMAGES = noise(12, 4, 6, 6, seed=5)


def network(opset=18):
    """One input of 'head' is far larger than the rest, and has no weight, so that layer suffers."""
    g = Graph(opset)
    x = g.Relu(g.conv(g.input("n", 4, 6, 6, name="image"), 4, 16, name="first"))
    x = g.Flatten(g.conv(x, 16, 16, group=2, name="second"))
    x = g.Relu(g.Gemm(x, g.weight(128, 576), g.weight(128), transB=1, name="dense"))
    w = noise(128, 10) * (np.arange(128) > 0)[:, None]
    y = g.MatMul(g.Add(x, np.float32(np.arange(128) == 0) * 300), w, name="head")
    proto = g.model(y)
    proto.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info(y, 1, ["n", 10]))
    return proto


@pytest.fixture(scope="module")
def plain():
    return stepwell.quantize(network(11), {"image": IMAGES})


def test_the_result_is_standard_small_and_as_close_as_it_says(plain):
    onnx.checker.check_model(plain.model, full_check=True)
    assert plain.model.ByteSize() < 0.3 * network().ByteSize()
    [wanted], [got] = (reference(m, {"image": IMAGES}) for m in (network(), plain.model))
    assert relative_error(got, wanted) == pytest.approx(plain.errors["head_out0"], rel=0.1)
    assert next(iter(plain.costs)) == "head"
    assert set(plain.costs) == {"first", "second", "dense", "head"}


def test_a_greatest_error_spares_the_costliest_layer(plain, tmp_path, capsys):
    assert plain.errors["head_out0"] > 0.05
    onnx.save(network(), tmp_path / "m.onnx")
    (tmp_path / "data").mkdir()
    np.save(tmp_path / "data" / "a.npy", IMAGES[:6])
    np.savez(tmp_path / "data" / "b.npz", image=IMAGES[6:, None])
    options = ["--calibration", tmp_path / "data", "-o", tmp_path / "q.onnx", "--max-error", 0.05]
    assert execute(list(map(str, ["quantize", tmp_path / "m.onnx", *options]))) == 0
    assert "kept in float: head\n" in capsys.readouterr().out
    feeds = {"image": noise(4, 4, 6, 6, seed=9)}
    [got] = stepwell.compile(tmp_path / "q.onnx").run(feeds).values()
    assert relative_error(got, reference(network(), feeds)[0]) < 0.05


def test_a_percentile_leaves_out_an_outlier_and_named_nodes_stay_float():
    images = IMAGES.copy()
    images[0, 0, 0, 0] = 1000
    spared = ["second", "dense", "head"]
    result = stepwell.quantize(network(), [{"image": images}], percentile=99.9, keep_float=spared)
    scales = {t.name: onnx.numpy_helper.to_array(t) for t in result.model.graph.initializer}
    assert scales["image_scale"] < 10 / 255
    assert (list(result.costs), result.kept_float) == (["first"], spared)


def test_the_bias_makes_up_for_the_mean_error():
    weights = np.float32([[1, *[0.003] * 99]]).T  # all but the first round to 0
    layer = Layer(onnx.helper.make_node("MatMul", ["x", "w"], ["y"]), weights, 1, np.float32([0]))
    result = QuantizedLayer.of(layer, Grid.spanning(0, 1), np.ones(100), np.ones(100))
    assert result.bias * result.scales * result.grid.scale == pytest.approx(0.297, abs=1e-3)


@pytest.mark.parametrize(
    ("calibration", "options", "words"),
    [
        ([], {}, "there is no calibration data"),
        ({"image": IMAGES[:0]}, {}, "there is no calibration data"),
        ({"image": IMAGES[..., :5]}, {}, r"sample 0 does not fit.*takes float32\[n, 4, 6, 6\]"),
        ({"picture": IMAGES}, {}, "input 'image' is missing"),
        ({"image": IMAGES * np.nan}, {}, "holds NaN"),
        ("absent.npz", {}, "absent.npz"),
        ({"image": IMAGES}, {"keep_float": ["heat"]}, "did you mean 'head'"),
        ({"image": IMAGES}, {"percentile": 0.999}, "over 50"),
    ],
)
def test_bad_requests(calibration, options, words):
    with pytest.raises(stepwell.Error, match=words):
        stepwell.quantize(network(), calibration, **options)


@pytest.mark.slow
def test_a_mobile_block_stores_only_codes():
    g = Graph()
    x = g.Relu(g.conv(g.input("n", 4, 6, 6, name="image"), 4, 16))
    wide = g.Relu(g.conv(g.Relu(g.conv(x, 16, 32, 1)), 32, 32, group=32))
    proto = g.model(g.conv(g.Add(x, g.conv(wide, 32, 16, 1)), 16, 16, 1))
    result = stepwell.quantize(proto, {"image": IMAGES})
    model = compile_with_tiling(result.model, "cpu:znver4")
    main = main_function(lowered(result.model, "onnx-to-linalg", "cpu:znver4"))
    written = [generic.type.dtype.name for generic in generics(main.body.block)]
    assert written.count("f32") <= 2  # the output, and its copy out of blocks
    [got] = model.run({"image": IMAGES}).values()
    assert relative_error(got, reference(result.model, {"image": IMAGES})[0]) < 1e-2
    assert relative_error(got, reference(proto, {"image": IMAGES})[0]) < 5e-2
