"""Builds small ONNX models for tests, and checks them against onnxruntime."""

import os
from itertools import count

import numpy as np
import onnx
import pytest
import stepwell
from onnx import helper, numpy_helper
from stepwell.api.modules import open_module
from stepwell.dialects.text import Source, print_ir
from stepwell.dialects.verifier import verify_module
from stepwell.driver.compiler import build
from stepwell.driver.pass_manager import run_passes, run_pipeline
from stepwell.driver.pipelines import parse_passes
from stepwell.driver.registry import ParsingContext, set_target

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime
from stepwell.runtime.model import CompiledModel

TARGET = "cpu"  # see conftest.py
# Their vectors are 16, 8 and 4 lanes wide.
TILINGS = ["cpu:x86-64-v4", "cpu:x86-64-v3", "cpu:aarch64"]
# The others multiply bytes: unsigned by signed in 16 and 8 lanes, and signed by signed in 4.
INTEGER_TILINGS = [*TILINGS, "cpu:znver4", "cpu:alderlake", "cpu:neoverse-n1"]


def slow_but_for(cases, *quick):
    """Parameters for a test, of which CI's second run takes those that are not `quick`."""
    return [case if case in quick else pytest.param(case, marks=pytest.mark.slow) for case in cases]


def codes(*shape, dtype=np.int8, seed=0):
    info = np.iinfo(dtype)
    return np.random.default_rng(seed).integers(info.min, info.max + 1, shape).astype(dtype)


def noise(*shape, seed=0, dtype=np.float32):
    return np.random.default_rng(seed).uniform(-1, 1, shape).astype(dtype)


class Graph:
    """`g.Relu(x)` adds a node. Arrays and lists among its inputs become initializers."""

    def __init__(self, opset=18):
        self.opset, self.inputs, self.nodes, self.weights = opset, [], [], []
        self.shapes = {}
        self.numbers = count()

    def input(self, *shape, dtype=np.float32, name=None):
        name = name or f"x{len(self.inputs)}"
        code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.inputs.append(helper.make_tensor_value_info(name, code, shape))
        self.shapes[name] = shape, np.dtype(dtype)
        return name

    def constant(self, value):
        name = f"w{len(self.weights)}"
        array = np.asarray(value, np.float32 if isinstance(value, float) else None)
        self.weights.append(numpy_helper.from_array(array, name))
        return name

    def weight(self, *shape, dtype=np.float32):
        """Scaled so that products stay near 1."""
        scale = np.prod(shape[1:]) ** -0.5 * 2 if len(shape) > 1 else 1
        return self.constant((noise(*shape, seed=len(self.weights) + 100) * scale).astype(dtype))

    def node(self, op_type, *inputs, outputs=1, name=None, **attributes):
        name = name or f"{op_type}_{next(self.numbers)}"
        results = [f"{name}_out{n}" for n in range(outputs)]
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        self.nodes.append(helper.make_node(op_type, names, results, name, **attributes))
        return results[0] if outputs == 1 else results

    def __getattr__(self, op_type):
        return lambda *inputs, **attributes: self.node(op_type, *inputs, **attributes)

    def conv(self, x, channels, filters, size=3, **attributes):
        attributes = {"pads": [size // 2] * 4, **attributes}
        w = self.weight(filters, channels // attributes.get("group", 1), size, size)
        return self.Conv(x, w, self.weight(filters), **attributes)

    def silu(self, x):
        return self.Mul(x, self.Sigmoid(x))

    def model(self, *outputs):
        results = [onnx.ValueInfoProto(name=name) for name in outputs]
        graph = helper.make_graph(self.nodes, "test", self.inputs, results, self.weights)
        domains = {node.domain for node in self.nodes} - {""}
        opsets = [
            helper.make_opsetid("", self.opset),
            *(helper.make_opsetid(d, 1) for d in domains),
        ]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def feeds(self, **sizes):
        feeds = {}
        for seed, (name, (shape, dtype)) in enumerate(self.shapes.items()):
            values = noise(*(sizes.get(size, size) for size in shape), seed=seed)
            feeds[name] = np.asarray(
                values > 0 if dtype.kind == "b" else values * 5 if dtype.kind in "iu" else values
            ).astype(dtype)
        return feeds

    def check(self, *outputs, sizes=({},), feeds=None, tiling=None, tolerance=1e-4):
        """Compile once, and compare with onnxruntime for each set of sizes."""
        proto = self.model(*outputs)
        model = compile_with_tiling(proto, tiling) if tiling else stepwell.compile(proto, TARGET)
        for case in [feeds] if feeds else [self.feeds(**choice) for choice in sizes]:
            assert_close(model.run(case).values(), reference(proto, case), tolerance)
        return model


def reference(proto, feeds):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    return onnxruntime.InferenceSession(proto.SerializeToString(), options).run(None, feeds)


def assert_close(got, wanted, tolerance=1e-4):
    for actual, expected in zip(got, wanted, strict=True):
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
        if "float" in expected.dtype.name:
            actual, expected = actual.astype(np.float64), expected.astype(np.float64)
            np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)
        else:
            np.testing.assert_array_equal(actual, expected)


ALL_PIPELINES = "onnx-to-linalg,linalg-to-kernels,kernels-to-loops"


def compile_with_tiling(proto, target, passes=ALL_PIPELINES):
    """Lay out and tile for any target, then make code for this machine. LLVM fits the vectors."""
    module = open_module(proto, target)
    run_pipeline(module, passes, lambda _: verify_module(module))
    return for_this_machine(module)


def for_this_machine(module):
    set_target(module, "cpu")
    return CompiledModel(build(module))


def parse(text):
    return Source(text).parse(ParsingContext())


def through_text(proto):
    """Compile with the IR printed, parsed and verified after every pass."""
    module = open_module(proto)
    for one in parse_passes(ALL_PIPELINES, module):
        run_passes(module, [one])
        module = parse(print_ir(module))
    return CompiledModel(build(module))


def lowered(proto, passes, target="cpu:x86-64-v3"):
    """The module after some passes, for tests that count kernels or bytes."""
    module = open_module(proto, target)
    run_pipeline(module, passes)
    return module
