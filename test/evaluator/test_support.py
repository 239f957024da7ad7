"""The fallback and the compiler agree on which ops are supported."""

import onnx
import pytest
from stepwell.api.fallback.support import refusals
from stepwell.api.settings import Settings
from stepwell.dialects.onnx.ops import NodeOp
from stepwell.frontend.importer import import_model
from stepwell.frontend.model_file import ModelFile
from stepwell.ops import is_defined

MODEL = """<ir_version: 10, opset_import: ["" : {opset}, "com.acme" : 1]>
g (float[1, 1, 2, 2] x, bool c) => (y) {{ y = {node} }}"""
BRANCH = "b () => (z) {{ z = {}(x) }}"


def if_with(op):
    return f"If(c) <then_branch = {BRANCH.format(op)}, else_branch = {BRANCH.format('Neg')}>"


@pytest.mark.parametrize(
    ("opset", "node", "supported"),
    [
        (18, "Relu(x)", True),
        (18, "Constant<value_int = 1>()", True),
        (7, "Upsample<scales = [1.0, 1.0, 2.0, 2.0]>(x)", True),
        (18, if_with("Relu"), True),
        (18, if_with("com.acme.Relu"), False),
        (18, "com.acme.Relu(x)", False),
        (18, "NoSuchOp(x)", False),
    ],
)
def test_both_give_one_answer(opset, node, supported):
    model = ModelFile(onnx.parser.parse_model(MODEL.format(opset=opset, node=node)))
    nodes = [op for op in import_model(model).walk() if isinstance(op, NodeOp)]
    assert all(map(is_defined, nodes)) == supported
    assert (refusals(model, Settings()) == []) == supported
