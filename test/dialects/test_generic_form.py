"""The generic form is MLIR that others' tools parse, and holds all that the custom form does."""

from functools import cache
from pathlib import Path

import pytest
from graphs import ALL_PIPELINES, parse
from stepwell.api.modules import open_module
from stepwell.dialects.kern import KernelOp, LaunchOp
from stepwell.dialects.text import print_ir
from stepwell.driver.pass_manager import run_pipeline
from stepwell.tools.main import execute
from upstream import MODELS, control_flow, integer_product, run_tool
from xdsl.traits import SymbolTable

STORED = Path(__file__).parents[1] / "formats" / "1"
CPU = "cpu:x86-64-v3"
CUDA = "cuda:sm_80"


@cache
def levels(model, target):
    """The model's module at each of the four levels."""
    module = open_module(model(), target)
    modules = [module.clone()]
    for pipeline in ALL_PIPELINES.split(","):
        run_pipeline(module, pipeline)
        modules.append(module.clone())
    return modules


def through_upstream(text):
    options = ["--mlir-print-op-generic", "--mlir-print-debuginfo", "--mlir-print-local-scope"]
    return run_tool("iree-opt", text, "--allow-unregistered-dialect", *options)


@pytest.mark.parametrize("target", [CPU, CUDA])
@pytest.mark.parametrize(
    "model", [control_flow, *(pytest.param(m, marks=pytest.mark.slow) for m in MODELS[1:])]
)
def test_upstream_parses_each_level_and_it_reads_back(model, target):
    for module in levels(model, target):
        generic = print_ir(module, generic=True)
        assert print_ir(parse(generic)) == print_ir(module)
        assert through_upstream(generic).count('"func.func"') == generic.count('"func.func"')


@pytest.mark.slow
def test_the_models_have_the_ops_that_they_are_there_for():
    modules = (module for m in MODELS for target in (CPU, CUDA) for module in levels(m, target))
    names = {op.name for module in modules for op in module.walk()}
    assert names >= {"ctrl.if", "ctrl.loop", "lin.routine", "lin.attend", "lin.winograd"}
    assert names >= {"loop.alloca", "loop.dot", "simt.mma", "host.enqueue", "kern.extend"}


def test_what_upstream_prints_is_the_same_program():
    module = levels(integer_product, CPU)[2]
    printed = parse(through_upstream(print_ir(module, generic=True)))
    assert printed.body.is_structurally_equivalent(module.body)


@pytest.mark.parametrize("level", ["onnx", "linalg", "kernels", "loops"])
def test_text_of_the_first_version_becomes_mlir_too(level, capsys):
    assert execute(["opt", "--generic", str(STORED / f"{level}.mlir")]) == 0
    generic = capsys.readouterr().out
    assert generic.startswith('"builtin.module"()')
    assert 'sym_name = "main"' in through_upstream(generic)


@pytest.mark.slow
def test_xdsl_opt_finds_our_dialects_and_keeps_attributes():
    modules = [module.clone() for module in levels(control_flow, CUDA)]
    for module in modules:
        for op in module.walk():
            if op.dialect_name() in ("onnx", "lin", "ctrl", "kern", "simt", "host"):
                op.attributes["acme.level"] = module.attributes["stepwell.level"]
    separator = "// -----\n"
    text = separator.join(print_ir(module, generic=True) for module in modules)
    printed = run_tool("xdsl-opt", text, "--split-input-file").split(separator)
    assert "lin.generic [i0 < " in printed[1]
    for module, part in zip(modules, printed, strict=True):
        assert parse(part).body.is_structurally_equivalent(module.body)


def test_a_launch_refers_to_its_kernel_as_a_symbol():
    module = levels(control_flow, CPU)[2]
    launch = next(op for op in module.walk() if isinstance(op, LaunchOp))
    kernel = SymbolTable.lookup_symbol(launch, launch.callee)
    assert isinstance(kernel, KernelOp)
    assert f"callee = @{kernel.sym_name.data}" in print_ir(launch, generic=True)
