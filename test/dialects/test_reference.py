"""The reference has every op, type and attribute, and its programs show each one to be sound."""

import re

import dialect_page
import pytest
from dialect_page import PAGE, PROGRAMS, description, dialects, examples, ops_of
from graphs import parse
from stepwell.dialects.levels import Level, level_of
from stepwell.dialects.lin.ops import LoopsAttr
from stepwell.dialects.locations import OpError
from stepwell.dialects.onnx.ops import STANDARD_OPS, NodeOp
from stepwell.dialects.sym.types import SizesAttr
from stepwell.dialects.syntax import OpWithSyntax
from stepwell.dialects.text import print_ir
from stepwell.dialects.verifier import verify_module
from stepwell.driver.compiler import lower_to
from stepwell.driver.pass_manager import run_pipeline
from stepwell.tools.translate import translate
from upstream import run_tool
from xdsl.dialects.builtin import ArrayAttr, IntegerAttr, StringAttr, UnitAttr, i32

each_program = pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: path.stem)


def read(path):
    return parse(path.read_text(encoding="utf-8"))


@pytest.mark.parametrize("dialect", dialects(), ids=lambda dialect: dialect.name)
def test_everything_has_a_summary_and_an_example(dialect):
    definitions = [("op", op) for op in ops_of(dialect)]
    definitions += [("attribute", attribute) for attribute in dialect.attributes]
    assert [item.name for _, item in definitions if not description(item).endswith(".")] == []
    assert [item.name for kind, item in definitions if (kind, item.name) not in examples()] == []


def test_the_page_is_up_to_date():
    assert PAGE.read_text(encoding="utf-8") == dialect_page.text(), f"run {dialect_page.COMMAND}"


def test_the_programs_on_the_page_verify():
    blocks = re.findall(r"^```mlir\n(.*?)^```", PAGE.read_text(encoding="utf-8"), re.M | re.S)
    assert len(blocks) == len(PROGRAMS)
    assert {level_of(parse(block)) for block in blocks} == set(Level)


@pytest.mark.slow
@pytest.mark.parametrize("path", PROGRAMS[2:], ids=lambda path: path.stem)
def test_the_whole_programs_compile(path):
    """The first two are collections of functions."""
    module = read(path)
    lower_to(Level.LOOPS, module)
    run_pipeline(module, "generate-code")
    assert "func.func" in run_tool("iree-opt", translate(module, "mlir"))


@each_program
@pytest.mark.parametrize("generic", [False, True], ids=["custom", "generic"])
def test_every_op_keeps_its_attributes_through_text(path, generic):
    module = read(path)
    for number, op in enumerate(module.walk()):
        op.attributes["acme.number"] = IntegerAttr(number, i32)
        op.attributes["acme.notes"] = ArrayAttr([StringAttr('é"'), UnitAttr()])
        if not isinstance(op, NodeOp):
            op.attributes["no prefix"] = UnitAttr()
    copy = parse(print_ir(module, generic))
    assert [op.attributes for op in copy.walk()] == [op.attributes for op in module.walk()]
    assert print_ir(copy) == print_ir(module)


def test_a_standard_node_tells_its_own_attributes_from_others():
    module = parse("""func.func @main(%x: !sym.tensor<[2, 3], f32>) {
      %y = onnx.Softmax(%x) {axis = 0} attributes {acme.axis = 1 : i32}
      func.return
    }""")
    [node] = [op for op in module.walk() if isinstance(op, STANDARD_OPS["Softmax"])]
    assert node.attribute_values() == {"axis": 0}
    assert "onnx.Softmax(%x) {axis = 0} attributes {acme.axis = 1 : i32}" in print_ir(module)


def test_upstream_parses_every_op():
    text = "// -----\n".join(print_ir(read(path), generic=True) for path in PROGRAMS)
    printed = run_tool("iree-opt", text, "--allow-unregistered-dialect", "--split-input-file")
    names = [op.name for dialect in dialects() for op in ops_of(dialect)]
    assert [name for name in names if f'"{name}"' not in printed] == []


def wrong_values(value):
    """What the generic form can give for a property, and the op's own syntax cannot."""
    yield UnitAttr()
    if isinstance(value, SizesAttr):
        yield from (SizesAttr(()), SizesAttr((*value.data, 1)))
    elif isinstance(value, LoopsAttr | ArrayAttr):
        yield type(value)(())
    elif isinstance(value, IntegerAttr):
        yield from (IntegerAttr(-1, i32), IntegerAttr(99, i32))
    elif isinstance(value, StringAttr):
        yield StringAttr("other")


@pytest.mark.slow
@each_program
def test_any_property_is_refused_or_has_a_text(path):
    module = read(path)
    refusals = 0
    for op in {op.name: op for op in module.walk() if isinstance(op, OpWithSyntax)}.values():
        properties = op.properties
        for name, value in properties.items():
            without = {key: item for key, item in properties.items() if key != name}
            for changed in [without, *(without | {name: v} for v in wrong_values(value))]:
                op.properties = changed
                try:
                    verify_module(module)
                except OpError:
                    refusals += 1
                else:
                    assert print_ir(parse(print_ir(module))) == print_ir(module), (op.name, name)
        op.properties = properties
    assert refusals > 0
