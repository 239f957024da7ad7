"""MoE and QMoE, against onnxruntime, and against NumPy where its CPU kernels lack a form."""

import inspect
import math

import graphs
import numpy as np
import pytest
import stepwell
from graphs import Graph, assert_close, codes, lowered, noise, reference
from ml_dtypes import bfloat16
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema
from stepwell.analysis.generics import generics
from stepwell.dialects.lin.ops import IndexOp, enclosing_loops
from stepwell.dialects.lin.routines import RoutineOp
from stepwell.dialects.module import main_function
from stepwell.dialects.sym.size import symbol_name
from stepwell.dialects.sym.types import tensor_type
from stepwell.ops import DEFINITIONS

SCHEMAS = {
    schema.name: schema
    for schema in get_all_operator_schema()
    if schema.domain == "com.microsoft" and schema.name in ("MoE", "QMoE")
}
SWIGLU = {"activation_type": "swiglu", "swiglu_fusion": 1}
CLAMPED = {"activation_alpha": 1.702, "activation_beta": 1.0, "swiglu_limit": 0.75}
each_op = pytest.mark.parametrize("bits", [None, 4], ids=["MoE", "QMoE"])


def packed(values, bits):
    """Along the last axis, from the lowest bits up, and filled up to whole bytes."""
    per_byte = 8 // bits
    padding = [(0, 0)] * (values.ndim - 1) + [(0, -values.shape[-1] % per_byte)]
    fields = np.pad(values, padding).reshape(*values.shape[:-1], -1, per_byte)
    return (fields << bits * np.arange(per_byte)).sum(-1).astype(np.uint8)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def gelu(x):
    return x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3)))


ACTIVATIONS = {
    "relu": lambda x: np.maximum(x, 0),
    "relu2": lambda x: np.maximum(x, 0) ** 2,
    "gelu": gelu,
    "geglu": gelu,
    "silu": lambda x: x * sigmoid(x),
    "identity": lambda x: x,
}


class Mixture:
    """A node with seeded weights: QMoE if it has `bits`. `inputs` go by the schema's names."""

    def __init__(
        self,
        bits=None,
        *,
        tokens=(5,),
        experts=6,
        width=32,
        inner=48,
        dtype=np.float32,
        biases=True,
        zeros=False,
        fc3=False,
        **attributes,
    ):
        self.op_type = "QMoE" if bits else "MoE"
        self.attributes = {"k": 2, "activation_type": "relu"} | attributes
        if bits:
            self.attributes["expert_weight_bits"] = bits
        self.feeds = {
            "input": noise(*tokens, width, dtype=dtype),
            "router_probs": 2 * noise(math.prod(tokens), experts, seed=1, dtype=dtype),
        }
        self.inputs, self.matrices = {}, {}
        shapes = {"fc1": (inner * (2 if attributes.get("swiglu_fusion") else 1), width)}
        shapes |= {"fc2": (width, inner)} | ({"fc3": (inner, width)} if fc3 else {})
        for seed, (name, shape) in enumerate(shapes.items(), 2):
            if bits:
                self.add_codes(name, (experts, *shape), dtype, zeros, seed)
            else:
                self.matrices[name] = noise(experts, *shape, seed=seed, dtype=dtype) / 3
                self.inputs[f"{name}_experts_weights"] = self.matrices[name]
            if biases:
                bias = noise(experts, shape[0], seed=seed + 10, dtype=dtype)
                self.inputs[f"{name}_experts_bias"] = bias

    def add_codes(self, name, shape, dtype, has_zeros, seed):
        attributes = self.attributes
        bits = attributes.get(f"{name}_expert_weight_bits", attributes["expert_weight_bits"])
        block = attributes.get("block_size")
        grid = (*shape[:2], -(-shape[2] // block)) if block else shape[:2]
        values = codes(*shape, dtype=np.uint8, seed=seed).astype(int) >> 8 - bits
        scales = ((noise(*grid, seed=seed + 20) + 2) / 2**bits / 4).astype(dtype)
        zeros = np.full(grid, 2 ** (bits - 1))
        if has_zeros:
            zeros = codes(*grid, dtype=np.uint8, seed=seed + 30).astype(int) >> 8 - bits
            self.inputs[f"{name}_zero_points"] = packed(zeros, bits)
        self.inputs[f"{name}_experts_weights"] = packed(values, bits)
        self.inputs[f"{name}_scales"] = scales

        def spread(x):
            return x.repeat(block, 2)[..., : shape[2]] if block else x[..., None]

        self.matrices[name] = (values - spread(zeros)) * spread(scales.astype(float))

    def model(self, **shapes):
        g = Graph()
        for name, value in self.feeds.items():
            g.input(*shapes.get(name, value.shape), dtype=value.dtype, name=name)
        return g.model(self.node(g, "mix", **{name: name for name in self.feeds}))

    def node(self, g, name, **values):
        given = self.inputs | values
        inputs = [given.pop(formal.name, "") for formal in SCHEMAS[self.op_type].inputs]
        assert not given
        return g.node(self.op_type, *inputs, name=name, domain="com.microsoft", **self.attributes)

    def run(self):
        [y] = stepwell.compile(self.model(), graphs.TARGET).run(self.feeds).values()
        return y

    def check_with_onnxruntime(self, tolerance=1e-4):
        """That also vouches for the NumPy version."""
        wanted = reference(self.model(), self.feeds)
        assert_close([self.run()], wanted, tolerance)
        assert_close([self.in_numpy()], wanted, tolerance)

    def check_with_numpy(self, tolerance=1e-4):
        assert_close([self.run()], [self.in_numpy()], tolerance)

    def in_numpy(self):
        x = self.feeds["input"]
        rows = x.reshape(-1, x.shape[-1]).astype(float)
        y = np.zeros_like(rows)
        for token, row in enumerate(rows):
            for expert, share in self.routes(token):
                if share > 1e-8:
                    y[token] += share * self.layer("fc2", expert, self.activated(expert, row))
        return y.reshape(x.shape).astype(x.dtype)

    def routes(self, token):
        logits = self.feeds["router_probs"][token].astype(float)
        chosen = np.argsort(logits, kind="stable")[::-1][: self.attributes["k"]]
        normalizes = self.attributes.get("normalize_routing_weights")
        if self.attributes.get("use_sparse_mixer"):
            first = self.sparse_share(logits)
            second = self.sparse_share(np.delete(logits, chosen[0]))
            return zip(chosen, [first, second], strict=True)
        if "router_weights" in self.feeds:
            shares = self.feeds["router_weights"][token, chosen]
        else:
            shares = np.exp(logits[chosen]) / np.exp(logits).sum()
            normalizes = normalizes or self.op_type == "QMoE"
        if normalizes:
            shares = shares / (shares.sum() or np.inf)
        return zip(chosen, shares, strict=True)

    @staticmethod
    def sparse_share(logits):
        best = logits.max()
        close = logits[(best - logits) / np.maximum(np.abs(logits), best) <= 0.02]
        return np.exp(best) / np.exp(close).sum()

    def layer(self, name, expert, x):
        bias = self.inputs.get(f"{name}_experts_bias")
        return self.matrices[name][expert] @ x + (0 if bias is None else bias[expert])

    def activated(self, expert, x):
        get = self.attributes.get
        gate = self.layer("fc1", expert, x)
        linear = self.layer("fc3", expert, x) if "fc3" in self.matrices else 1
        if fusion := get("swiglu_fusion"):
            gate, linear = (gate[::2], gate[1::2]) if fusion == 1 else np.split(gate, 2)
        if get("activation_type") != "swiglu":
            return ACTIVATIONS[get("activation_type")](gate) * linear
        limit = get("swiglu_limit", np.inf)
        before, after = (np.inf, limit) if get("swiglu_limit_after_activation") else (limit, np.inf)
        gate = np.minimum(gate, before)
        gate = np.minimum(gate * sigmoid(get("activation_alpha", 1) * gate), after)
        return gate * (np.clip(linear, -limit, limit) + get("activation_beta", 0))


@pytest.mark.parametrize(
    "form",
    [
        {"activation_type": "relu", "k": 1, "biases": False},
        {"activation_type": "gelu", "normalize_routing_weights": 1, "tokens": (2, 3)},
        {"activation_type": "silu", "k": 6, "width": 19, "inner": 7},
        {"activation_type": "identity", "k": 1, "experts": 1, "tokens": (1, 1)},
        SWIGLU | {"tokens": (40,)},
        SWIGLU | {"experts": 67, "k": 8, "width": 8, "inner": 4},
        SWIGLU | CLAMPED | {"k": 3, "normalize_routing_weights": 1},
    ],
    ids=str,
)
def test_float_experts(form):
    Mixture(**form).check_with_onnxruntime()


@pytest.mark.parametrize("zeros", [False, True])
@pytest.mark.parametrize(("bits", "block"), [(4, 0), (8, 0), (2, 0), (4, 16), (2, 16)])
def test_quantized_experts(bits, block, zeros):
    form = SWIGLU | CLAMPED | ({"block_size": block} if block else {})
    Mixture(bits, zeros=zeros, tokens=(2, 3), **form).check_with_onnxruntime()


@pytest.mark.parametrize("zeros", [False, True])
def test_blocks_of_bytes(zeros):
    """onnxruntime also rounds the activations to 8 bits here."""
    mixture = Mixture(8, zeros=zeros, block_size=16, **SWIGLU)
    mixture.check_with_numpy()
    assert_close([mixture.in_numpy()], reference(mixture.model(), mixture.feeds), 3e-2)


@pytest.mark.parametrize(
    "form",
    [
        {"activation_type": "silu", "fc3": True},
        {"activation_type": "swiglu", "fc3": True, **CLAMPED},
        {"activation_type": "swiglu", "swiglu_fusion": 2, **CLAMPED},
        {"activation_type": "geglu", "swiglu_fusion": 1},
        {"activation_type": "relu2"},
        SWIGLU | CLAMPED | {"swiglu_limit_after_activation": 1},
        {"bits": 4, "activation_type": "gelu", "block_size": 32, "inner": 40, "zeros": True},
        {"bits": 4, "block_size": 16, "accuracy_level": 4, "weights_prepacked": 0},
        {"bits": 4, "fc3": True, "zeros": True, "fc2_expert_weight_bits": 8},
        {"bits": 8, "fc3": True, "fc1_expert_weight_bits": 2, "fc3_expert_weight_bits": 4},
    ],
    ids=str,
)
def test_forms_beyond_the_cpu_kernels(form):
    Mixture(**form).check_with_numpy()


@each_op
def test_float16(bits):
    """The result is rounded once, so it is within a unit in the last place."""
    Mixture(bits, dtype=np.float16, **SWIGLU).check_with_numpy(1e-3)


@each_op
def test_bfloat16(bits):
    Mixture(bits, dtype=bfloat16, **SWIGLU).check_with_numpy(2**-7)


def test_float16_in_onnxruntime():
    Mixture(4, dtype=np.float16, block_size=16, **SWIGLU).check_with_onnxruntime(2e-3)


@each_op
def test_the_later_of_equal_experts_wins(bits):
    mixture = Mixture(bits, tokens=(12,), **SWIGLU)
    mixture.feeds["router_probs"] = np.round(mixture.feeds["router_probs"] / 2)
    mixture.feeds["router_probs"][0] = 0
    mixture.check_with_onnxruntime()


@each_op
def test_sparse_mixer(bits):
    mixture = Mixture(bits, tokens=(12,), use_sparse_mixer=1)
    mixture.feeds["router_probs"] /= 20
    mixture.feeds["router_probs"] += np.float32([3, -3] * 6)[:, None]
    shares = [share for token in range(12) for _, share in mixture.routes(token)]
    assert min(shares) < 0.4 and max(shares) == 1
    mixture.check_with_numpy()


@pytest.mark.parametrize("normalize", [0, 1])
def test_router_weights(normalize):
    mixture = Mixture(4, tokens=(12,), normalize_routing_weights=normalize, **SWIGLU)
    mixture.feeds["router_weights"] = noise(12, 6, seed=5) + np.float32(0.7)
    mixture.feeds["router_weights"][0] = 0
    mixture.feeds["router_weights"][1] = -1
    mixture.check_with_onnxruntime()


@pytest.mark.parametrize("inner", [32, 48])
def test_sizes_declared_the_older_way(inner):
    floats, quantized = Mixture(inner=inner, **SWIGLU), Mixture(4, inner=inner, **SWIGLU)
    for mixture in floats, quantized:
        for name, matrices in mixture.matrices.items():
            weights = mixture.inputs[f"{name}_experts_weights"]
            mixture.inputs[f"{name}_experts_weights"] = weights.reshape(6, matrices.shape[2], -1)
    floats.check_with_onnxruntime()
    with pytest.raises(stepwell.Error, match=r"fc1_experts_weights.*CUDA.*prepacked=0"):
        quantized.run()


@each_op
def test_open_sizes_and_no_tokens(bits):
    shapes = {"input": ("batch", "length", "width"), "router_probs": ("rows", "experts")}
    model = stepwell.compile(Mixture(bits, **SWIGLU).model(**shapes), graphs.TARGET)
    for tokens in (1, 1), (3, 7), (2, 0), (0, 4):
        mixture = Mixture(bits, tokens=tokens, **SWIGLU)
        assert_close(model.run(mixture.feeds).values(), [mixture.in_numpy()])
    for name, shape in ("router_probs", (4, 6)), ("router_probs", (3, 5)), ("input", (1, 3, 31)):
        feeds = Mixture(bits, tokens=(1, 3)).feeds | {name: noise(*shape)}
        with pytest.raises(stepwell.Error, match=f"'mix'.*{name} has size"):
            model.run(feeds)
    Mixture(bits, tokens=(0,)).check_with_numpy()


def test_layers_with_their_routers():
    g = Graph()
    x = g.input("batch", "length", 32)
    for name, mixture in ("floats", Mixture(**SWIGLU)), ("codes", Mixture(4, **SWIGLU)):
        logits = g.Reshape(g.MatMul(x, g.weight(32, 6)), [-1, 6])
        x = g.Add(x, mixture.node(g, name, input=x, router_probs=logits))
    g.check(x, sizes=[{"batch": 1, "length": 1}, {"batch": 2, "length": 9}])


@each_op
def test_only_experts_with_a_share_reach_the_result(bits):
    """Expert 0 is never chosen, and expert 1 with a share of 0."""
    mixture = Mixture(bits, experts=4, k=3, **SWIGLU)
    mixture.feeds["router_probs"][:, :2] = -np.inf, -10000
    wanted = mixture.in_numpy()
    for values in mixture.inputs.values():
        if values.dtype == np.float32:
            values[:2] = np.nan
    mixture.feeds["input"][1, 3] = mixture.feeds["router_probs"][3, 2] = np.nan
    wanted[[1, 3]] = np.nan
    assert_close([mixture.run()], [wanted])


@pytest.mark.parametrize("target", ["cpu:x86-64-v3", "cuda:sm_80"])
@pytest.mark.parametrize("bits", [None, 4, 8])
@pytest.mark.parametrize("are_inputs", [False, True])
def test_only_the_chosen_weights_are_read(target, bits, are_inputs):
    tokens, k, experts = 3, 2, 37
    mixture = Mixture(bits, tokens=(tokens,), k=k, experts=experts, **SWIGLU)
    weights = [mixture.inputs[f"{name}_experts_weights"] for name in ("fc1", "fc2")]
    if are_inputs:
        mixture.feeds |= mixture.inputs
    module = lowered(mixture.model(), "onnx-to-linalg", target)
    elements_read = 0
    for generic in generics(main_function(module).body.block):
        from_data = [op.loop[0] for op in generic.walk() if isinstance(op, IndexOp)]
        for read in generic.reads():
            shape = tensor_type(read.source).shape
            if shape[0] == experts:
                assert symbol_name(read.indices[0]) in from_data
            if shape in [w.shape for w in weights]:
                loops = [loop for loop in enclosing_loops(read) if loop[0] not in from_data]
                elements_read += math.prod(extent for _, extent in loops)
    assert elements_read == tokens * k * sum(w[0].size for w in weights)


def test_routing_needs_no_sequential_code():
    """A GPU would leave that to the host, and wait for it in every layer."""
    module = lowered(Mixture().model(), "onnx-to-linalg", "cuda:sm_80")
    assert not any(isinstance(op, RoutineOp) for op in module.walk())


@pytest.mark.parametrize(("bits", "block"), [(4, 32), (8, 0)])
def test_weights_stay_packed(bits, block):
    mixture = Mixture(bits, width=128, inner=64, zeros=True, block_size=block, **SWIGLU)
    artifact = stepwell.compile(mixture.model(), graphs.TARGET).artifact
    in_the_model = sum(values.nbytes for values in mixture.inputs.values())
    assert in_the_model <= len(artifact.weights) < 1.05 * in_the_model


@pytest.mark.parametrize("op_type", SCHEMAS)
def test_the_inputs_are_those_of_the_schema(op_type):
    parameters = inspect.signature(DEFINITIONS["com.microsoft", op_type]).parameters.values()
    names = [p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]
    assert names[2:] == [formal.name for formal in SCHEMAS[op_type].inputs][1:]


@pytest.mark.parametrize(
    ("form", "attributes", "message"),
    [
        ({}, {"k": 0}, "k is 0"),
        ({}, {"k": 7}, "k is 7, but there are only 6 experts"),
        ({}, {"k": 1.5}, "'k' must be int"),
        ({}, {"jitter": 1}, "jitter"),
        ({}, {"activation_type": "tanh"}, "activation_type is 'tanh', not one of relu"),
        ({}, {"activation_alpha": 2.0}, "activation_alpha is only for swiglu"),
        ({}, {"activation_beta": 2.0}, "activation_beta is only for swiglu"),
        ({}, {"swiglu_limit": 2.0}, "swiglu_limit is only for swiglu"),
        ({}, {"swiglu_limit_after_activation": 1}, "swiglu_limit_after_activation is only for"),
        ({}, {"swiglu_fusion": 1}, "swiglu_fusion is 1, but must be 0 for relu"),
        ({}, {"activation_type": "swiglu"}, "swiglu_fusion is 0, but must be 1 or 2"),
        ({}, {"normalize_routing_weights": 2}, "normalize_routing_weights is 2"),
        ({}, {"use_sparse_mixer": 1, "k": 3}, "use_sparse_mixer needs k to be 2"),
        ({"fc3": True}, {"activation_type": "geglu"}, "must be 1 or 2 for geglu"),
        ({"fc3": True}, SWIGLU, "must be 0 with fc3_experts_weights"),
        (SWIGLU, {"swiglu_fusion": 3}, "swiglu_fusion is 3"),
        (SWIGLU, {"swiglu_limit": -1.0}, "swiglu_limit is -1"),
        ({}, SWIGLU, "fc1_experts_weights has size 48, but must have 96"),
        ({"tokens": (1, 2, 3)}, {}, "of rank 2 or 3"),
        ({"dtype": np.float64}, {}, "must be float32, float16 or bfloat16"),
        ({"bits": 4}, {"quant_type": "fp4"}, "quant_type is 'fp4'"),
        ({"bits": 4}, {"expert_weight_bits": 3}, "expert_weight_bits is 3, not one of 2, 4, 8"),
        ({"bits": 4}, {"fc2_expert_weight_bits": 3}, "fc2_expert_weight_bits is 3"),
        ({"bits": 4, **SWIGLU}, {"fc3_expert_weight_bits": 8}, "fc3_expert_weight_bits must be 4"),
        ({"bits": 4}, {"weights_prepacked": 1}, "weights_prepacked is 1"),
        ({"bits": 4}, {"block_size": 24}, "block_size is 24"),
        ({"bits": 4}, {"block_size": 16}, r"fc1_scales \(block_size is 16\) has rank 2"),
    ],
)
def test_a_faulty_attribute_is_named(form, attributes, message):
    mixture = Mixture(**form)
    mixture.attributes |= attributes
    with pytest.raises(stepwell.Error, match=f"'mix'.*{message}"):
        stepwell.compile(mixture.model())


@pytest.mark.parametrize(
    ("bits", "name", "value"),
    [
        (None, "fc1_experts_weights", noise(6, 48)),
        (None, "fc1_experts_weights", codes(6, 48, 32)),
        (None, "fc2_experts_weights", noise(5, 32, 48)),
        (None, "fc2_experts_weights", noise(6, 31, 47)),
        (None, "fc2_experts_weights", noise(6, 32, 0)),
        (None, "fc2_experts_bias", noise(6, 31)),
        (None, "fc3_experts_bias", noise(6, 48)),
        (4, "fc1_experts_weights", codes(6, 48, 16)),
        (4, "fc1_scales", ""),
        (4, "fc2_scales", codes(6, 32)),
        (4, "fc1_zero_points", codes(6, 48, dtype=np.uint8)),
        (4, "fc1_zero_points", noise(6, 24)),
        (4, "fc3_scales", noise(6, 48)),
        (4, "router_weights", noise(5, 5)),
        (4, "fc1_global_scale", noise(6)),
    ],
    ids=lambda value: str(getattr(value, "shape", value)),
)
def test_a_faulty_input_is_named(bits, name, value):
    mixture = Mixture(bits)
    mixture.inputs[name] = value
    with pytest.raises(stepwell.Error, match=f"'mix'.*{name}"):
        stepwell.compile(mixture.model())
