"""Turns the command line's `OUTPUT=INPUT` into the pairs that `compile(carry=...)` takes."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ..errors import InputError
from ..files import StrPath
from ..runtime.signature import require_carried_names


def expand_carry(model: StrPath, texts: Sequence[str]) -> dict[str, str]:
    """A `*` in both names stands for the same text. The model's own names may hold `*` and `=`."""
    if not texts:
        return {}
    inputs, outputs = _port_names(model)
    pairs = [pair for text in texts for pair in _pairs(text, inputs, outputs)]
    pairs = list(dict.fromkeys(pairs))
    require_carried_names(pairs, inputs, outputs)
    return dict(pairs)


def _pairs(text: str, inputs: Sequence[str], outputs: Sequence[str]) -> list[tuple[str, str]]:
    for output in outputs:
        if text.startswith(f"{output}=") and text[len(output) + 1 :] in inputs:
            return [(output, text[len(output) + 1 :])]
    output, input = (name.strip() for name in text.split("=", 1))
    if "*" not in text:
        return [(output, input)]
    if (output.count("*"), input.count("*")) != (1, 1):
        raise InputError(f"--carry {text} must have one * on each side")
    pattern = re.compile("(.*)".join(map(re.escape, output.split("*"))), re.DOTALL)
    matches = list(filter(None, map(pattern.fullmatch, outputs)))
    if not matches:
        raise InputError(f"--carry {text} matches no output; the outputs are {', '.join(outputs)}")
    return [(match[0], input.replace("*", match[1])) for match in matches]


def _port_names(model: StrPath) -> tuple[list[str], list[str]]:
    # These import the compiler, which a model from the cache does not need.
    from ..dialects.module import main_function, port_names
    from ..frontend.model_file import ModelFile
    from .modules import is_text, open_module

    if is_text(model):
        main = main_function(open_module(model))
        type = main.function_type
        inputs = port_names(main, "inputs", len(type.inputs))
        return inputs, port_names(main, "outputs", len(type.outputs))
    graph = ModelFile.open(model).proto.graph
    return [value.name for value in graph.input], [value.name for value in graph.output]
