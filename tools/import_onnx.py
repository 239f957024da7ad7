"""Print an ONNX model as IR."""

import argparse

from . import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="an .onnx file")
    options.add_text_output(parser)
    options.add_sizes(parser)
    options.add_carry(parser)
    options.add_target(parser)
    options.add_plugins(parser)
    parser.add_argument("--raw", action="store_true", help="neither infer shapes nor fold")


def run(arguments: argparse.Namespace) -> None:
    from ..api.modules import open_module
    from ..dialects.levels import Level
    from ..dialects.text import print_ir
    from ..driver.compiler import lower_to

    options.refuse_to_overwrite(arguments.model, arguments.output)
    sizes = dict(arguments.dim), dict(arguments.shape)
    carry = options.carry_of(arguments)
    module = open_module(arguments.model, arguments.target, *sizes, carry=carry)
    if not arguments.raw:
        lower_to(Level.ONNX, module)
    options.write_text(print_ir(module), arguments.output)
