"""A pass of one's own: `stepwell opt --plugin examples/drop_softmax.py -p drop-softmax`."""

from dataclasses import dataclass

from xdsl.dialects.func import ReturnOp
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter


@dataclass(frozen=True)
class DropSoftmax(ModulePass):
    """Return scores in place of probabilities."""

    name = "drop-softmax"
    log_too: bool = False

    def apply(self, ctx, module):
        names = ["onnx.Softmax", "onnx.LogSoftmax"] if self.log_too else ["onnx.Softmax"]
        for op in [op for op in module.walk() if op.name in names]:
            if all(isinstance(use.operation, ReturnOp) for use in op.results[0].uses):
                Rewriter.replace_op(op, [], op.operands)
