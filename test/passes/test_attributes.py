"""An attribute that someone's pass sets goes where the op's work goes."""

import pytest
from graphs import ALL_PIPELINES, Graph, lowered, parse
from networks import detector
from stepwell.api.modules import open_module
from stepwell.dialects.ctrl import host_ops
from stepwell.dialects.kern import KernelOp
from stepwell.dialects.lin.ops import GenericOp
from stepwell.dialects.module import functions, kernels, launches, main_function
from stepwell.dialects.onnx.ops import NodeOp
from stepwell.dialects.text import print_ir
from stepwell.driver.objects import names_by_content
from stepwell.driver.pass_manager import run_passes, run_pipeline
from stepwell.driver.pipelines import parse_passes
from upstream import MODELS, control_flow
from xdsl.dialects.builtin import StringAttr, UnitAttr

# The ops that stand for work or for memory. Others only spell out what these do.
CARRIERS = {
    *("lin.generic", "lin.routine", "lin.concat", "ctrl.if", "ctrl.loop", "ctrl.draw"),
    *("kern.kernel", "kern.launch", "kern.alloc", "kern.extend", "kern.slot", "kern.arena"),
    *("kern.release", "kern.download", "kern.upload", "sym.check", "func.func"),
}


def marks_in(module):
    return {name for op in module.walk() for name in op.attributes if name.startswith("acme.")}


def mark_carriers(module):
    """Gives each a mark of its own, in place of earlier marks. Returns the ops' names by mark."""
    for op in module.walk():
        op.attributes = {k: v for k, v in op.attributes.items() if not k.startswith("acme.")}
    marked = {}
    for op in module.walk():
        if op.name in CARRIERS:
            mark = f"acme.mark{len(marked)}"
            op.attributes[mark] = UnitAttr()
            marked[mark] = op.name
    return marked


def small_detector():
    g, y = detector()
    return g.model(y)


@pytest.mark.parametrize("target", ["cpu:x86-64-v3", "cuda:sm_80"])
@pytest.mark.parametrize(
    "model",
    [
        control_flow,
        *(pytest.param(m, marks=pytest.mark.slow) for m in (*MODELS[1:], small_detector)),
    ],
)
def test_no_pass_loses_an_attribute(model, target):
    module = open_module(model(), target)
    lost = {}
    for one in parse_passes(ALL_PIPELINES, module):
        marked = mark_carriers(module)
        run_passes(module, [one])
        if missing := marked.keys() - marks_in(module):
            lost[one.name] = sorted(marked[mark] for mark in missing)
    assert lost == {}


@pytest.mark.parametrize("target", ["cpu:x86-64-v3", "cuda:sm_80"])
def test_a_nodes_attribute_reaches_its_kernel_and_no_other(target):
    g = Graph()
    product = g.MatMul(g.input("n", 32), g.input(32, 16))
    module = open_module(g.model(g.Relu(product), g.Neg(g.input("n"))), target)
    for node in module.walk():
        if isinstance(node, NodeOp) and node.op_type != "Neg":
            node.attributes[f"acme.{node.op_type}"] = StringAttr("fast")
    for one in parse_passes(ALL_PIPELINES, module):
        run_passes(module, [one])
        if one.name in ("infer-shapes", "fuse", "outline-kernels"):
            module = parse(print_ir(module))
    by_kind = {kernel.sym_name.data[:3]: sorted(kernel.attributes) for kernel in kernels(module)}
    assert by_kind["con"] == ["acme.MatMul", "acme.Relu"]
    assert by_kind["map"] == []


def test_nodes_without_names_keep_their_attributes_apart():
    module = parse("""
        func.func @main(%x: !sym.tensor<[n], f32>) -> (!onnx.unknown, !onnx.unknown) {
          %a = onnx.Neg(%x) attributes {acme.first}
          %b = onnx.Abs(%x)
          func.return %a, %b : !onnx.unknown, !onnx.unknown
        }""")
    run_pipeline(module, "onnx-to-linalg")
    generics = [op for op in module.walk() if isinstance(op, GenericOp)]
    assert [list(generic.attributes) for generic in generics] == [["acme.first"], []]


def two_negations(values):
    """Outlined kernels that are alike, but for these values of an attribute on their generics."""
    g = Graph()
    proto = g.model(g.Neg(g.input("n")), g.Neg(g.input("n")))
    module = lowered(proto, "onnx-to-linalg")
    ops = (op for function in functions(module) for op in host_ops(function.body.block))
    generics = [op for op in ops if isinstance(op, GenericOp)]
    for generic, value in zip(generics, values, strict=True):
        generic.attributes["acme.bank"] = StringAttr(value)
    run_pipeline(module, "bufferize,outline-kernels")
    return module


@pytest.mark.parametrize("values, count", [("aa", 1), ("ab", 2)])
def test_kernels_that_differ_in_an_attribute_are_not_merged_or_cached_as_one(values, count):
    module = two_negations(values)
    assert len(set(names_by_content(module).values())) == count
    run_pipeline(module, "merge-kernels")
    assert len(kernels(module)) == count
    assert len({launch.kernel for launch in launches(main_function(module))}) == count


def test_an_attribute_on_the_kernel_itself_counts_too():
    module = two_negations("aa")
    next(op for op in module.ops if isinstance(op, KernelOp)).attributes["acme.hot"] = UnitAttr()
    assert len(set(names_by_content(module).values())) == 2
    run_pipeline(module, "merge-kernels")
    assert len(kernels(module)) == 2
