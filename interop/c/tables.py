"""What `api.ll` needs to know of one model, as LLVM constants."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

import numpy as np

from ...dtypes import BY_NUMPY_NAME
from ...lowering.loops_to_llvm.writer import escape
from ...runtime.artifact import Artifact, Program
from ...runtime.compounds import has_open_rank, part_names
from ...runtime.signature import ValueInfo

_MESSAGES = {
    "no_memory": "there is no memory for a context",
    "threads": "%sthreads must be from 1 to 1024, or 0 for one on each core, not %lld",
    "feature": "this processor lacks %s; export the model for an older target, like cpu:x86-64-v2",
    "no_room": "there is no memory for the weights at %s, which take %lld bytes",
    "unreadable": "cannot read the weights at %s",
    "damaged": "%s is damaged, or holds the weights of another export",
    "kind": "the model takes %s, but that input has element type %lld and rank %lld",
    "size": "the model takes %s, but axis %lld of that input is %lld, not %lld",
    "conflict": "the model takes %s, but axis %lld of that input is %lld, not %lld. "
    "If axes of one name may differ, export the .onnx file with --general",
    "no_data": "the model takes %s, but that input's data is NULL",
    "no_state": "there is no memory for a copy of the state",
}
_CHECKSUM_CHUNK = 1 << 20


def string(name: str, text: str) -> str:
    length = len(text.encode(errors="replace")) + 1
    return f'@{name} = private constant [{length} x i8] c"{escape(text)}\\00"'


def array(name: str, type: str, items: Iterable[object]) -> str:
    entries = [f"{type} {item}" for item in items]
    return f"@{name} = private constant [{len(entries)} x {type}] [{', '.join(entries)}]"


def arrays_type(artifact: Artifact) -> str:
    """The constants' addresses, the arguments, the results, and the results that are held."""
    program = public_program(artifact)
    results = sum(1 + len(info.shape) for info in program.outputs)
    counts = len(_offsets(artifact)), len(_arguments(program)), results, results
    return f"%Arrays = type {{ {', '.join(f'[{count} x i64]' for count in counts)} }}"


def stream_type(artifact: Artifact) -> str:
    """A tensor for each input, room for the shape of each, and a byte so that it is never empty."""
    program = public_program(artifact)
    rank = max((len(info.shape) for info in (*program.inputs, *program.outputs)), default=0)
    count = len(program.inputs)
    return f"%Stream = type {{ [{count} x %Tensor], [{count} x [{rank} x i64]], i8 }}"


def tables(artifact: Artifact, weights: np.ndarray) -> str:
    program = public_program(artifact)
    arguments = _arguments(program)
    numbers = {
        "input_count": f"i32 {len(program.inputs)}",
        "output_count": f"i32 {len(output_tensors(program))}",
        "constant_count": f"i32 {len(_offsets(artifact))}",
        "argument_bytes": f"i64 {8 * len(arguments)}",
        "weight_bytes": f"i64 {len(weights)}",
        "weight_checksum": f"i64 {_checksum(weights)}",
    }
    lines = [f"@{name} = private constant {value}" for name, value in numbers.items()]
    lines += [string(f"say.{name}", text) for name, text in _MESSAGES.items()]
    lines += [array("constant_offsets", "i64", _offsets(artifact))]
    lines += [*_ports("inputs", program.inputs), *_ports("outputs", output_tensors(program))]
    open_ranks = {info.name for info in program.ports.outputs if has_open_rank(info)}
    lines += [
        array("open_ranks", "i8", (int(y.name in open_ranks) for y in output_tensors(program)))
    ]
    for number, info in enumerate(program.inputs):
        slots = (arguments.index(size) if isinstance(size, str) else -1 for size in info.shape)
        lines.append(array(f"slots.{number}", "i64", slots))
    lines.append(array("size_slots", "ptr", (f"@slots.{n}" for n in range(len(program.inputs)))))
    lines.append(array("carried", "%Carried", _carried(program)))
    return "\n".join(lines)


def public_program(artifact: Artifact) -> Program:
    """The variant whose inputs and outputs describe every call."""
    return (artifact.general or artifact).program


def output_tensors(program: Program) -> list[ValueInfo]:
    """The parts of the outputs, each at its highest rank, without the vectors that tell ranks."""
    ranks = {part_names(info)[-1] for info in program.ports.outputs if has_open_rank(info)}
    return [part for part in program.outputs if part.name not in ranks]


def _offsets(artifact: Artifact) -> list[int]:
    return [*artifact.constants, *(artifact.general.constants if artifact.general else ())]


def _arguments(program: Program) -> list[object]:
    return [*program.inputs, *program.sizes]


def _carried(program: Program) -> Iterator[str]:
    states = {state.input: state for state in program.carried}
    outputs = [info.name for info in output_tensors(program)]
    parts = [info.name for info in program.outputs]
    words = list(accumulate((1 + len(info.shape) for info in program.outputs), initial=0))
    for info in program.inputs:
        if state := states.get(info.name):
            word = words[parts.index(state.output)]
            yield f"{{ i32 {outputs.index(state.output)}, i64 {state.axis or 0}, i64 {word} }}"
        else:
            yield "{ i32 -1, i64 0, i64 0 }"


def _ports(side: str, infos: Sequence[ValueInfo]) -> list[str]:
    lines = list[str]()
    ports = list[str]()
    for number, info in enumerate(infos):
        name = f"{side}.{number}"
        code = BY_NUMPY_NAME[info.dtype.name].onnx_code
        sizes = (size if isinstance(size, int) else -1 for size in info.shape)
        lines += [string(f"{name}.name", info.name), string(f"{name}.text", str(info))]
        lines.append(array(f"{name}.shape", "i64", sizes))
        ports.append(
            f"{{ ptr @{name}.name, ptr @{name}.text, i32 {code}, i32 {info.dtype.itemsize}, "
            f"i64 {len(info.shape)}, ptr @{name}.shape }}"
        )
    return [*lines, array(side, "%Port", ports)]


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
