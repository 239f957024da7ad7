"""Defines what `api/model.h` declares, for one model, as LLVM constants."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate

import numpy as np

from ...dtypes import BY_NUMPY_NAME
from ...lowering.loops_to_llvm.writer import escape
from ...runtime.artifact import Artifact, Program
from ...runtime.compounds import has_open_rank, part_names
from ...runtime.signature import ValueInfo

# What the general variant's functions have before their names.
GENERAL_PREFIX = "general."
_NONE = -1
_PORT = "{ ptr, ptr, i32, i32, i64, ptr }"  # `stepwell_port`
_CHECKSUM_CHUNK = 1 << 20


def tables(artifact: Artifact, weights: np.ndarray, features: Sequence[str]) -> str:
    program = public_program(artifact)
    outputs = output_tensors(program)
    offsets = [*artifact.constants, *(artifact.general.constants if artifact.general else ())]
    starts = list(accumulate((1 + len(info.shape) for info in program.outputs), initial=0))
    parts = [info.name for info in program.outputs]
    open_ranks = {info.name for info in program.ports.outputs if has_open_rank(info)}
    numbers = {
        "input_count": len(program.inputs),
        "output_count": len(outputs),
        "highest_rank": max((len(info.shape) for info in (*program.inputs, *outputs)), default=0),
        "argument_count": len(program.inputs) + len(program.sizes),
        "result_count": starts[-1],
        "weight_bytes": len(weights),
        "weight_checksum": _checksum(weights),
        "constant_count": len(offsets),
        "fast_constant_count": len(artifact.constants),
    }
    shown = {info.name for info in outputs}
    arrays = {
        "result_starts": [at for at, name in zip(starts, parts, strict=False) if name in shown],
        "has_open_rank": [int(info.name in open_ranks) for info in outputs],
        "constant_offsets": offsets,
        **_states(program),
        **_fast_sizes(artifact.program, program),
    }
    lines = [f"@model_{name} = constant i64 {value}" for name, value in numbers.items()]
    lines += [_array(f"model_{name}", "i64", values) for name, values in arrays.items()]
    lines += [*_ports("model_inputs", program.inputs), *_ports("model_outputs", outputs)]
    lines += [*_size_arguments(program), *_variants(artifact), *_features(features)]
    return "\n".join(lines)


def public_program(artifact: Artifact) -> Program:
    """The variant whose inputs and outputs describe every call."""
    return (artifact.general or artifact).program


def output_tensors(program: Program) -> list[ValueInfo]:
    """The parts of the outputs, each at its highest rank, without the vectors that tell ranks."""
    ranks = {part_names(info)[-1] for info in program.ports.outputs if has_open_rank(info)}
    return [part for part in program.outputs if part.name not in ranks]


def _string(name: str, text: str) -> str:
    length = len(text.encode(errors="replace")) + 1
    return f'@{name} = constant [{length} x i8] c"{escape(text)}\\00"'


def _array(name: str, type: str, items: Iterable[object]) -> str:
    entries = [f"{type} {item}" for item in items]
    return f"@{name} = constant [{len(entries)} x {type}] [{', '.join(entries)}], align 8"


def _argument_for(size: int | str, program: Program) -> int:
    return len(program.inputs) + program.sizes.index(size) if isinstance(size, str) else _NONE


def _size_arguments(program: Program) -> list[str]:
    names = [f"size_arguments.{number}" for number in range(len(program.inputs))]
    lines = [
        _array(name, "i64", (_argument_for(size, program) for size in info.shape))
        for name, info in zip(names, program.inputs, strict=True)
    ]
    return [*lines, _array("model_size_arguments", "ptr", (f"@{name}" for name in names))]


def _states(program: Program) -> Mapping[str, list[int]]:
    by_input = {state.input: state for state in program.carried}
    states = [by_input.get(info.name) for info in program.inputs]
    outputs = [info.name for info in output_tensors(program)]
    return {
        "state_outputs": [outputs.index(state.output) if state else _NONE for state in states],
        "state_axes": [(state.axis or 0) if state else 0 for state in states],
    }


def _fast_sizes(fast: Program, general: Program) -> Mapping[str, list[int]]:
    in_fast: dict[int | str, int | str] = {}
    for ours, theirs in zip(fast.inputs, general.inputs, strict=True):
        in_fast.update(zip(theirs.shape, ours.shape, strict=True))
    sizes = [in_fast.get(size, _NONE) for size in general.sizes]
    return {
        "fast_arguments": [_argument_for(size, fast) for size in sizes],
        "fast_sizes": [size if isinstance(size, int) else _NONE for size in sizes],
    }


def _variants(artifact: Artifact) -> list[str]:
    fast = f"@{artifact.program.entry}"
    general = artifact.general and f"@{GENERAL_PREFIX}{artifact.general.program.entry}"
    return [
        *(f"declare i64 {entry}(ptr, ptr, ptr)" for entry in (fast, general) if entry),
        f"@model_fast_variant = constant ptr {fast}",
        f"@model_general_variant = constant ptr {general or 'null'}",
    ]


def _features(features: Sequence[str]) -> list[str]:
    names = [f"feature.{number}" for number in range(len(features))]
    addresses = [*(f"@{name}" for name in names), "null"]
    return [*map(_string, names, features), _array("model_features", "ptr", addresses)]


def _ports(side: str, infos: Sequence[ValueInfo]) -> list[str]:
    lines = list[str]()
    ports = list[str]()
    for number, info in enumerate(infos):
        name = f"{side}.{number}"
        code = BY_NUMPY_NAME[info.dtype.name].onnx_code
        sizes = (size if isinstance(size, int) else _NONE for size in info.shape)
        lines += [_string(f"{name}.name", info.name), _string(f"{name}.text", str(info))]
        lines.append(_array(f"{name}.shape", "i64", sizes))
        ports.append(
            f"{{ ptr @{name}.name, ptr @{name}.text, i32 {code}, i32 {info.dtype.itemsize}, "
            f"i64 {len(info.shape)}, ptr @{name}.shape }}"
        )
    return [*lines, _array(side, _PORT, ports)]


def _checksum(weights: np.ndarray) -> int:
    """Fletcher's: the sum of the running sums of the 32-bit words, modulo 2^64."""
    words = weights.view("<u4")
    running = np.uint64(0)
    total = 0
    for start in range(0, len(words), _CHECKSUM_CHUNK):
        sums = np.cumsum(words[start : start + _CHECKSUM_CHUNK], dtype=np.uint64) + running
        running = sums[-1]
        total += int(sums.sum())
    return total % 2**64
