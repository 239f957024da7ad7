"""`OrtValue` and `IOBinding` with memory on a GPU."""

import numpy as np
import pytest
import stepwell as ort
from devices import require_gpu
from graphs import Graph, assert_close, noise


@pytest.fixture(autouse=True)
def gpu():
    require_gpu()


@pytest.mark.parametrize("provider", ["CUDAExecutionProvider", "CPUExecutionProvider"])
def test_bound_memory_may_be_on_either_side(provider):
    g, x = Graph(), noise(3, 4)
    source = g.input("n", 4, name="x")
    proto = g.model(g.Neg(source, name="a"), g.Abs(source, name="b"), g.Relu(source, name="c"))
    session = ort.InferenceSession(proto.SerializeToString(), providers=[provider])
    state, host = ort.OrtValue.ortvalue_from_numpy(x, "cuda"), np.zeros_like(x)
    binding = session.io_binding()
    binding.bind_input("x", "cuda", 0, np.float32, state.shape(), state.data_ptr())
    binding.bind_ortvalue_output("a_out0", ort.OrtValue.from_dlpack(state))
    binding.bind_output("b_out0", "cuda")
    binding.bind_output("c_out0", "cpu", 0, np.float32, x.shape, host.ctypes.data)
    for sign in 1, -1, 1:
        session.run_with_iobinding(binding)
        wanted = [-sign * x, abs(x), np.maximum(sign * x, 0)]
        assert_close([state.numpy(), binding.get_outputs()[1].numpy(), host], wanted)
    assert [value.device_name() for value in binding.get_outputs()] == ["cuda", "cuda", "cpu"]
    session.set_providers(["CUDAExecutionProvider"])
    assert session.get_provider_options()["CUDAExecutionProvider"] == {"device_id": "0"}


def test_a_library_is_called_between_kernels():
    g = Graph(20)
    numbers = g.Cast(g.Cast(g.Neg(g.input(2)), to=8), to=1)
    model = ort.compile(g.model(g.Add(numbers, 1.0)), "cuda")
    for x in np.float32([1, 2.5]), np.float32([3, 4]):
        assert_close(model.run({"x0": x}).values(), [1 - x])
