"""The standard's node tests, and variations of a sample of them.

As a script, it runs them and prints those that fail, in the format of known_failures.txt.
"""

import argparse
import re
import warnings
import zlib
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import onnx
import stepwell.backend
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases

KNOWN_FAILURES = Path(__file__).with_name("known_failures.txt")
SAMPLE_SIZE = 120
HEADER = """\
# The node tests that fail, each as `name: reason`. One that starts to pass must be taken off.
# `python test/conformance/node_cases.py --write` brings the list up to date, and keeps its reasons.
"""


@cache
def cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return {case.name: case for case in sorted(collect_testcases(None), key=lambda c: c.name)}


@cache
def known_failures():
    lines = KNOWN_FAILURES.read_text(encoding="utf-8").splitlines()
    return dict(line.split(": ", 1) for line in lines if line and not line.startswith("#"))


def with_constant_inputs(model, feeds):
    """The inputs that are tensors become initializers, so that folding computes what it can."""
    for value in list(model.graph.input):
        if value.type.HasField("tensor_type"):
            model.graph.initializer.append(
                numpy_helper.from_array(feeds.pop(value.name), value.name)
            )
            model.graph.input.remove(value)


def with_symbolic_sizes(model, feeds):
    """Each axis gets a name of its own, except in int64 vectors, whose lengths may be ranks."""
    for position, value in enumerate(model.graph.input):
        tensor = value.type.tensor_type
        if len(tensor.shape.dim) > 1 or tensor.elem_type != onnx.TensorProto.INT64:
            for axis, dim in enumerate(tensor.shape.dim):
                dim.dim_param = f"size_{position}_{axis}"


VARIATIONS = {"constant": with_constant_inputs, "symbolic": with_symbolic_sizes}


def variation_names(failing):
    """`variation/name` for a sample of the cases that pass.

    The sample goes by a hash of the name, so it hardly changes when the standard gains cases.
    """
    names = []
    for variation in VARIATIONS:
        all_names = (f"{variation}/{name}" for name in cases())
        names += sorted(all_names, key=lambda name: zlib.crc32(name.encode()))[:SAMPLE_SIZE]
    return sorted(name for name in names if name.partition("/")[2] not in failing)


def run(name, target="cpu"):
    """Raises an exception unless the case passes."""
    variation, _, name = name.rpartition("/")
    case = cases()[name]
    for inputs, outputs in case.data_sets:
        model = onnx.ModelProto()
        model.CopyFrom(case.model)
        feeds = {v.name: _plain(x) for v, x in zip(model.graph.input, inputs, strict=False)}
        if variation:
            VARIATIONS[variation](model, feeds)
        got = stepwell.backend.run_model(model, feeds, target=target, threads=1)
        _compare(list(got), _plain(list(outputs)), case.rtol, case.atol)


def failure(name):
    """Why a case fails, in one line, or None."""
    try:
        run(name)
    except Exception as error:
        kind = "wrong result" if isinstance(error, WrongResultError) else type(error).__name__
        text = " ".join(str(error).split())
        return (text if isinstance(error, stepwell.Error) else f"{kind}: {text}")[:200]
    return None


class WrongResultError(AssertionError):
    pass


def _plain(value):
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    return None if value is None else np.asarray(value)


def _outline(value):
    if isinstance(value, np.ndarray):
        return f"{value.dtype.name}{list(value.shape)}"
    return f"a list of {len(value)}" if isinstance(value, list) else repr(value)


def _compare(got, wanted, rtol, atol):
    if _outline(got) != _outline(wanted):
        raise WrongResultError(f"expected {_outline(wanted)}, but got {_outline(got)}")
    if isinstance(wanted, list):
        for pair in zip(got, wanted, strict=True):
            _compare(*pair, rtol, atol)
    elif wanted is not None:
        if "float" in wanted.dtype.name:
            # As in the standard's own runner, bfloat16 may be off by two in its last place.
            rtol = max(rtol, 2**-6) if wanted.dtype.name == "bfloat16" else rtol
            got, wanted = got.astype(np.float64), wanted.astype(np.float64)
            wrong = ~np.isclose(got, wanted, rtol, atol, equal_nan=True)
        else:
            wrong = np.asarray(got != wanted)
        if wrong.any():
            raise WrongResultError(
                f"{wrong.sum()} of {wrong.size} values differ, "
                f"such as {got[wrong][0]} for {wanted[wrong][0]}"
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="a regular expression for the names")
    parser.add_argument("--write", action="store_true", help=f"update {KNOWN_FAILURES.name}")
    parser.add_argument("--jobs", type=int, help="default: one for each core")
    arguments = parser.parse_args()
    known = known_failures()
    failing = {name: why for name, why in known.items() if not re.search(arguments.only, name)}

    def try_all(pool, names):
        names = [name for name in names if re.search(arguments.only, name)]
        for name, reason in zip(names, pool.map(failure, names), strict=True):
            if reason:
                failing[name] = known.get(name, reason)
                print(f"{name}: {reason}", flush=True)

    plain_names = list(cases())  # collected once, before the workers are forked
    with ProcessPoolExecutor(arguments.jobs, get_context("fork")) as pool:
        try_all(pool, plain_names)
        try_all(pool, variation_names(failing))
    if arguments.write:
        lines = (f"{name}: {reason}\n" for name, reason in sorted(failing.items()))
        KNOWN_FAILURES.write_text(HEADER + "".join(lines), encoding="utf-8")


if __name__ == "__main__":
    main()
