"""Quantize a float32 model to int8, from some sample inputs."""

import argparse
from pathlib import Path

from ..api.progress import progress_line
from . import options
from .table import format_table, printable

SHOWN_LAYERS = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="an .onnx file")
    parser.add_argument(
        "--calibration",
        required=True,
        metavar="DIR_OR_NPZ",
        help="sample inputs: an .npz, .npy or .pb file, or a folder of them",
    )
    parser.add_argument("-o", "--output", metavar="FILE", help="default: NAME.int8.onnx, here")
    parser.add_argument(
        "--percentile",
        type=float,
        metavar="99.99",
        help="end each range at this percentile (default: at the least and the greatest value)",
    )
    parser.add_argument(
        "--keep-float", action="append", default=[], metavar="NODE", help="leave this node alone"
    )
    parser.add_argument(
        "--max-error",
        type=options.positive(float),
        metavar="E",
        help="keep the costliest layers in float, until no output's relative error is greater",
    )
    options.add_plugins(parser)


def run(arguments: argparse.Namespace) -> None:
    from ..quantizer.api import quantize

    output = arguments.output or f"{Path(arguments.model).stem}.int8.onnx"
    options.refuse_to_overwrite(arguments.model, output)
    with progress_line() as progress:
        result = quantize(
            arguments.model,
            arguments.calibration,
            percentile=arguments.percentile,
            keep_float=arguments.keep_float,
            max_error=arguments.max_error,
            progress=progress,
        )
    result.save(output)
    quantized = [name for name in result.costs if name not in result.kept_float]
    print(f"{output}: {len(quantized)} layers in int8, {result.model.ByteSize():,} bytes")
    if result.kept_float:
        print("kept in float:", ", ".join(map(printable, result.kept_float)))
    costliest = {name: result.costs[name] for name in quantized[:SHOWN_LAYERS]}
    tables = {("output", "relative error"): result.errors, ("layer", "error alone"): costliest}
    for header, values in tables.items():
        rows = ([printable(name), f"{error:.2e}"] for name, error in values.items())
        print(f"\n{format_table(header, rows, '<>')}")
