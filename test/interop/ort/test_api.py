"""The rest of onnxruntime's API. Where it can, the same code runs on both modules."""

import json
import pickle
import queue
import threading
from pathlib import Path

import numpy as np
import onnx
import pytest
import stepwell
from graphs import Graph, assert_close, noise, onnxruntime
from onnx import helper
from onnxruntime.capi import onnxruntime_pybind11_state as theirs

both = pytest.mark.parametrize("ort", [stepwell, onnxruntime], ids=["ours", "theirs"])

# By the reason. With onnxruntime installed, `replace_onnxruntime()` leaves the module's to it.
LEFT_OUT = {
    "for providers that are plugins, and the code that they compile": """
        ModelCompiler OrtCompileApiFlags OrtEpAssignedNode OrtEpAssignedSubgraph OrtEpContextData
        OrtEpContextDataBuffer OrtEpDevice OrtExecutionProviderDevicePolicy OrtHardwareDevice
        OrtHardwareDeviceType OrtExternalInitializerInfo OrtSyncStream OrtDeviceVendorId
        get_ep_devices register_execution_provider_library unregister_execution_provider_library
        get_input_epdevices get_provider_graph_assignment_info set_ep_dynamic_options
        release_captured_graph get_tuning_results set_tuning_results add_provider_for_devices
        set_provider_selection_policy set_provider_selection_policy_delegate
        set_ep_context_data_read_func clear_ep_context_data_read_func""",
    "for file formats of its own": """
        AdapterFormat LoraAdapter add_active_adapter ModelPackage ModelPackageComponentContext
        ModelPackageContext ModelPackageOptions ModelPackageWriteMode""",
    "for sparse inputs": """
        SparseTensor OrtSparseFormat as_sparse_tensor ort_value_from_sparse_tensor""",
    "for its allocators and its logger": """
        OrtArenaCfg OrtDeviceMemoryType OrtMemoryInfoDeviceType create_and_register_allocator
        create_and_register_allocator_v2 set_default_logger_callback""",
    "for objects of its native layer": """
        SessionIOBinding run_with_ortvaluevector get_outputs_as_ortvaluevector""",
    "left over from its import": """
        contextlib cuda_version import_capi_exception package_name version""",
}


def test_the_public_names_are_those_of_onnxruntime():
    def names(owner):
        values = {name: getattr(owner, name) for name in dir(owner) if not name.startswith("_")}
        is_submodule = {
            n for n, v in values.items() if "onnxruntime." in getattr(v, "__name__", "")
        }
        return values.keys() - is_submodule

    missing = names(onnxruntime) - set(dir(stepwell))
    for kind in "InferenceSession", "SessionOptions", "RunOptions", "OrtValue", "IOBinding":
        missing |= names(getattr(onnxruntime, kind)) - set(dir(getattr(stepwell, kind)))
    assert missing == {name for names in LEFT_OUT.values() for name in names.split()}


def open(ort, proto, **fields):
    options = ort.SessionOptions()
    for name, value in fields.items():
        setattr(options, name, value)
    return ort.InferenceSession(proto.SerializeToString(), options)


def two_heads(size=4):
    g = Graph()
    x = g.input("n", size, name="x")
    return g.model(g.Neg(x, name="a"), g.MatMul(x, g.weight(size, size), name="b"))


@both
def test_values(ort):
    array = noise(2, 4)
    value = ort.OrtValue.ortvalue_from_numpy(array)
    facts = value.shape(), value.data_type(), value.element_type(), value.tensor_size_in_bytes()
    assert facts == ([2, 4], "tensor(float)", 1, 32)
    assert (value.device_name(), value.is_tensor(), value.has_value()) == ("cpu", True, True)
    shared = ort.OrtValue.from_dlpack(value)
    assert value.data_ptr() == shared.data_ptr() == array.ctypes.data
    shared.update_inplace(np.ones((2, 4), np.float32))
    assert (array == 1).all()
    half = ort.OrtValue.ortvalue_from_numpy_with_onnx_type(np.zeros(3, np.uint16), 16)
    assert half.data_type() == "tensor(bfloat16)"
    session = open(ort, two_heads())
    [result] = session.run_with_ort_values(["a_out0"], {"x": value})
    assert_close([result.numpy(), *session.run(["a_out0"], {"x": value})], [-array] * 2)
    with pytest.raises(RuntimeError):
        value.update_inplace(np.ones(3, np.float32))


@both
def test_a_binding_writes_in_place(ort):
    session = open(ort, two_heads())
    x, y = noise(3, 4), np.zeros((3, 4), np.float32)
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_output("b_out0")
    binding.bind_output("a_out0", "cpu", 0, 1, y.shape, y.ctypes.data)
    for _ in range(2):
        x += 1
        session.run_with_iobinding(binding)
        assert_close([y], [-x])
        assert_close(binding.copy_outputs_to_cpu(), session.run(["b_out0", "a_out0"], {"x": x}))
    assert binding.get_outputs()[1].data_ptr() == y.ctypes.data
    binding.bind_cpu_input("x", noise(2, 4))
    for wrong in (
        lambda: session.run_with_iobinding(binding),
        lambda: binding.bind_cpu_input("z", x),
    ):
        with pytest.raises(RuntimeError):
            wrong()
    assert_close([y], [-x])


def test_a_past_and_a_present_share_one_buffer():
    g = Graph()
    rows = [g.input(1, "s", 32, name=name) for name in "qkv"]
    pasts = [g.input(1, 2, 8, 16, name=name) for name in ("keys", "values")]
    counts = g.input(1, dtype=np.int32, name="last"), g.input(dtype=np.int32, name="total")
    heads = {"num_heads": 2, "kv_num_heads": 2, "domain": "com.microsoft"}
    outputs = g.GroupQueryAttention(*rows, *pasts, *counts, outputs=3, **heads)

    def decode(ort):
        session = open(ort, g.model(*outputs))
        binding, results, total = session.io_binding(), [], 0
        caches = [np.zeros((1, 2, 8, 16), np.float32) for _ in pasts]
        binding.bind_output(outputs[0])
        for past, present, cache in zip(pasts, outputs[1:], caches, strict=True):
            binding.bind_ortvalue_input(past, value := ort.OrtValue.ortvalue_from_numpy(cache))
            binding.bind_ortvalue_output(present, value)
        for length in 3, 1, 1:
            total += length
            for seed, name in enumerate(rows):
                binding.bind_cpu_input(name, noise(1, length, 32, seed=3 * total + seed))
            binding.bind_cpu_input("last", np.int32([total - 1]))
            binding.bind_cpu_input("total", np.array(total, np.int32))
            binding.bind_output(outputs[0])
            session.run_with_iobinding(binding)
            results.append(binding.copy_outputs_to_cpu()[0])
        return results + caches

    assert_close(decode(stepwell), decode(onnxruntime))


@both
def test_run_async(ort):
    session, answers, x = open(ort, two_heads(), intra_op_num_threads=2), queue.Queue(), noise(1, 4)
    session.run_async(["a_out0"], {"x": x}, lambda *answer: answers.put(answer), "mine")
    results, data, error = answers.get(timeout=60)
    assert (results[0].tolist(), data, error) == ((-x).tolist(), "mine", "")
    session.run_async(None, {"x": x[0]}, lambda *answer: answers.put(answer), None)
    assert "x" in answers.get(timeout=60)[2]


@both
def test_terminate_ends_an_endless_run(ort):
    text = """<ir_version: 10, opset_import: ["" : 18]> g (bool go, float[1] x) => (y) {
        y = Loop<body = b (int64 i, bool c, float[1] v) => (d, w) { d = Identity(c) w = Sin(v) }>
            ("", go, x) }"""
    session, options = open(ort, onnx.parser.parse_model(text)), ort.RunOptions()
    threading.Timer(0.05, setattr, [options, "terminate", True]).start()
    for go in True, False:
        with pytest.raises(theirs.Fail, match="terminate flag"):
            session.run(None, {"go": np.array(go), "x": noise(1)}, options)
    options.terminate = False
    assert len(session.run(None, {"go": np.array(False), "x": noise(1)}, options)) == 1


@both
def test_errors_have_its_classes(ort, tmp_path):
    g = Graph()
    session = open(ort, g.model(g.Gather(g.weight(3), g.input("n", dtype=np.int64))))
    for kind, wrong in [
        (theirs.NoSuchFile, lambda: ort.InferenceSession(tmp_path / "none.onnx")),
        (theirs.InvalidProtobuf, lambda: ort.InferenceSession(b"no model")),
        (TypeError, lambda: ort.InferenceSession(3)),
        (ValueError, lambda: session.run(None, {})),
        (theirs.InvalidArgument, lambda: session.run(None, {"x0": noise(2)})),
        (theirs.InvalidArgument, lambda: session.run(["y"], {"x0": [0]})),
        (theirs.InvalidArgument, lambda: session.run(None, {"x0": [7]})),
        (RuntimeError, lambda: ort.RunOptions().get_run_config_entry("none")),
    ]:
        with pytest.raises(kind) as caught:
            wrong()
        if ort is stepwell:
            again = pickle.loads(pickle.dumps(caught.value))
            assert isinstance(again, stepwell.Error) and isinstance(again, kind)
            assert str(again) == str(caught.value)


@both
def test_options_change_the_model(ort, tmp_path):
    g = Graph()
    proto = g.model(g.Add(g.input("n", "m", name="x"), g.constant(np.float32([1, 2]))))
    proto.graph.input[0].type.tensor_type.shape.dim[1].denotation = "DATA_FEATURE"
    options, weights = ort.SessionOptions(), ort.OrtValue.ortvalue_from_numpy(np.float32([5, 6]))
    options.intra_op_num_threads = -1
    options.add_free_dimension_override_by_name("n", 1)
    options.add_free_dimension_override_by_name("no such size", 3)
    options.add_free_dimension_override_by_denotation("DATA_FEATURE", 2)
    options.add_initializer("w0", weights)
    options.optimized_model_filepath = str(tmp_path / "saved.onnx")
    session = ort.InferenceSession(proto.SerializeToString(), options)
    assert session.get_inputs()[0].shape == [1, 2]
    assert session.run(None, {"x": [[0.0, 1.0]]})[0].tolist() == [[5, 7]]
    assert [node.op_type for node in onnx.load(tmp_path / "saved.onnx").graph.node] == ["Add"]
    session.set_providers(["CPUExecutionProvider"])
    session.disable_fallback()
    assert session.get_provider_options() == {"CPUExecutionProvider": {}}
    assert (session._providers, session._provider_options) == (
        session.get_providers(),
        session.get_provider_options(),
    )
    assert (session._model_path, session._model_bytes) == (None, proto.SerializeToString())


@both
def test_external_data_from_memory(ort, tmp_path):
    proto, path = two_heads(32), tmp_path / "m.onnx"
    wanted = open(onnxruntime, proto).run(None, {"x": noise(1, 32)})
    onnx.save(proto, path, save_as_external_data=True, location="data")
    data, options = (tmp_path / "data").read_bytes(), ort.SessionOptions()
    options.add_external_initializers_from_files_in_memory(["data"], [data], [len(data)])
    session = ort.InferenceSession(path.read_bytes(), options)
    assert_close(session.run(None, {"x": noise(1, 32)}), wanted)


@both
def test_ports_of_every_kind(ort):
    g = Graph(20)
    scaled = g.Mul(g.input("n", 2, name="x"), g.constant(np.float32([2, 3])))
    g.inputs.append(helper.make_tensor_value_info("w0", 1, [2]))
    maps = g.ZipMap(scaled, classlabels_strings=["a", "b"], domain="ai.onnx.ml")
    session = open(ort, g.model(maps, g.Cast(scaled, to=8)))
    ports = *session.get_overridable_initializers(), *session.get_outputs()
    types = ["tensor(float)", "seq(map(string,tensor(float)))", "tensor(string)"]
    assert [port.type for port in ports] == types
    feeds = {"x": np.ones((1, 2), np.float32), "w0": np.float32([4, 5])}
    assert session.run([maps], feeds) == [[{"a": 4, "b": 5}]]


@both
def test_profiling(ort, tmp_path):
    assert open(ort, two_heads()).end_profiling() == ""
    prefix = str(tmp_path / "profile")
    session = open(ort, two_heads(), enable_profiling=True, profile_file_prefix=prefix)
    session.run(None, {"x": noise(2, 4)})
    path = session.end_profiling()
    names = [event["name"] for event in json.loads(Path(path).read_text())]
    assert path.startswith(prefix) and session.get_profiling_start_time_ns() > 0
    assert {"session_initialization", "a_kernel_time", "b_kernel_time", "model_run"} <= set(names)


def test_a_seed_repeats_the_draws(monkeypatch):
    monkeypatch.setattr("stepwell.runtime.seeds._seed", None)
    g = Graph()
    proto = g.model(g.RandomUniformLike(g.input(8)))

    def draws(seed):
        stepwell.set_seed(seed)
        session = open(stepwell, proto)
        return [session.run(None, g.feeds())[0].tolist() for _ in range(2)]

    first = draws(1)
    assert first == draws(1) != draws(2) and first[0] != first[1]


@pytest.mark.slow
@pytest.mark.parametrize("is_replaced", [False, True])
def test_a_run_computes_only_what_it_is_asked_for(is_replaced, tmp_path):
    """Unless the file has changed, since the session must keep its model."""
    path, x = tmp_path / "m.onnx", noise(256, 1024)
    onnx.save(two_heads(1024), path)
    session = stepwell.InferenceSession(path)
    if is_replaced:
        onnx.save(two_heads(), path)
    for _ in range(2):
        assert_close(session.run(["a_out0"], {"x": x}), [-x])
    models = session._engine._subsets._models.values()
    nodes = [launch.nodes for model in models for launch in model.artifact.program.launches]
    assert nodes == ([] if is_replaced else [["a"]])


def test_a_long_compile_shows_its_progress_on_a_terminal(monkeypatch, capsys):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    for seconds, shows in (1e9, False), (0, True):
        monkeypatch.setattr("stepwell.interop.ort.engines.QUIET_SECONDS", seconds)
        open(stepwell, two_heads())
        assert ("Stepwell compiles the model [" in capsys.readouterr().err) == shows


@pytest.mark.parametrize(("other", "is_ready"), [("x", True), ("past", False)])
def test_a_session_is_ready_for_the_placeholder_of_a_branch(other, is_ready):
    text = f"""<ir_version: 10, opset_import: ["" : 18]>
    g (bool c, float[n] x, float[n] past) => (y) {{
        y = If(c) <then_branch = t () => (a) {{ a = Add(x, past) }},
                   else_branch = e () => (b) {{ b = Mul(x, {other}) }}> }}"""
    session = open(stepwell, onnx.parser.parse_model(text))
    assert (session.model._general is not None) == is_ready


def test_only_a_call_that_onnxruntime_serves_hands_it_the_whole_model(caplog):
    """Without a rank, the model is compiled at its calls, and only then is Unique refused."""
    g = Graph(20)
    g.inputs.append(helper.make_tensor_value_info("x", 1, None))
    words = g.Cast(g.Transpose("x", perm=[1, 0]), to=8)
    data = g.model(g.Unique(words, outputs=4)[0]).SerializeToString()
    session = stepwell.InferenceSession(data, fallback="onnxruntime")
    with pytest.raises(stepwell.Error, match="Transpose"):
        session.run(None, {"x": noise(2)})
    assert session.model is not None and not caplog.messages
    assert session.run(None, {"x": np.ones((2, 2), np.float32)})[0].tolist() == ["1"]
    assert session.model is None and len(caplog.messages) == 1
