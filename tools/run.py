"""Run a model, and summarise its outputs."""

from __future__ import annotations

import argparse

from . import options, session


def add_arguments(parser: argparse.ArgumentParser) -> None:
    session.add_arguments(parser)
    parser.add_argument("-o", dest="output_file", metavar="FILE.npz", help="save the outputs")


def run(arguments: argparse.Namespace) -> None:
    from . import arrays

    options.refuse_to_overwrite(arguments.model, arguments.output_file)
    model = session.open_model(arguments)
    outputs = model.run(session.gather_inputs(arguments, model.inputs))
    if arguments.output_file:
        arrays.write_npz(outputs, arguments.output_file)
    for name, array in outputs.items():
        print(f"{name}: {arrays.summarize(array)}")
