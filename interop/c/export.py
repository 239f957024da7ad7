"""Writes a model as an object file with a C API, its weights, and the files to build on them."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from string import Template

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from ...api.artifacts import with_names_if_possible
from ...api.modules import ModelSource, is_text, open_with
from ...api.settings import Settings
from ...dialects.loop import BfloatDotOp, ByteDotOp, DotOp
from ...dialects.module import target_name
from ...driver.compiler import build
from ...driver.options import Progress
from ...driver.registry import set_target, target_of
from ...errors import InputError, ModelError
from ...files import StrPath, read_file, write_atomically
from ...frontend.bindings import Bindings
from ...frontend.model_file import ModelFile
from ...passes.linalg.update_states import UpdateStates
from ...processors import Cpu, host_level, with_system
from ...runtime.artifact import Artifact, Program
from ...runtime.compounds import part_names
from ...runtime.signature import ValueInfo, repeats_a_name, require_carried_types
from ...runtime.weights import with_general
from ...systems import take_system
from .header import key_arrays, ports_comment
from .linking import CONVENTIONS, link_shared_library
from .program import object_file
from .tables import output_tensors, public_program

_HERE = Path(__file__).parent
_LEAST_WEIGHTS = 64  # so that every library has a file to check
_TAKEN_NAMES = {"stepwell", "main", "c", "m", "pthread", "stdio", "stdlib", "stdint", "math"}


def library_name(model: StrPath, chosen: str | None) -> str:
    """A C identifier, which is part of every function's and file's name."""
    if chosen is None:
        name = re.sub("[^A-Za-z0-9]+", "_", Path(model).stem).strip("_") or "model"
        return name if name[0].isalpha() and name not in _TAKEN_NAMES else f"model_{name}"
    if not re.fullmatch("[A-Za-z][A-Za-z0-9_]*", chosen) or chosen in _TAKEN_NAMES:
        raise InputError(
            f"a library cannot be named {chosen!r}; use a letter, then letters, digits and '_', "
            f"and none of {', '.join(sorted(_TAKEN_NAMES))}"
        )
    return chosen


def export(
    model: StrPath,
    folder: Path,
    name: str,
    settings: Settings,
    progress: Progress,
    general: bool = False,
) -> list[str]:
    """Returns a line about each file. With `general`, the library holds that variant too."""
    source = model if is_text(model) else ModelFile.open(model)
    compile = partial(_compile, source, settings, progress)
    (module, artifact), shared_axes = with_names_if_possible(compile, source, settings, Bindings())
    general_module = None
    if general and is_text(model) and repeats_a_name(artifact.program.inputs):
        raise InputError(f"the sizes of {model} are settled; --general needs the .onnx file")
    if general and shared_axes:
        general_module, other = compile(Bindings(general=True))
        _require_same_ranks(artifact.program, other.program)
        if artifact.program.carried != other.program.carried:
            copying = replace(settings, disable=[*settings.disable, UpdateStates.name])
            note = "no state is updated in place, since the two variants would store it differently"
            return [*export(model, folder, name, copying, progress, general), note]
        artifact = with_general(artifact, other)
    processor, system = take_system(settings.target)
    if processor == "cpu" and not is_text(model):
        _lower_requirements([module, *filter(None, [general_module])], system)
    platform = target_of(module).processor.platform
    conventions = CONVENTIONS[platform.system]
    shared_name = conventions.shared_library.format(name=name)
    program = public_program(artifact)
    weights = artifact.weights if len(artifact.weights) else np.zeros(_LEAST_WEIGHTS, np.uint8)
    progress("generating the library", 0, 1)
    code = object_file(module, general_module, artifact, weights, name)

    fields = {
        "name": name,
        "NAME": name.upper(),
        "target": target_name(module),
        "input_count": len(program.inputs),
        "output_count": len(output_tensors(program)),
        "ports": ports_comment(program.ports),
        "keys": key_arrays(name, program.ports),
        "object": conventions.object_file.format(name=name),
        "libraries": "".join(f" {option}" for option in conventions.libraries),
        "types": (_HERE / "api" / "types.h").read_text(encoding="utf-8"),
        "compounds": "",
        "streams": "",
    }

    def fill(template: str) -> bytes:
        text = (_HERE / f"{template}.in").read_text(encoding="utf-8")
        return Template(text).safe_substitute(fields).encode()

    if artifact.program.carried:
        fields["streams"] = fill("streams.h").decode()
    if program.interface and not program.interface.has_only_tensors:
        fields["compounds"] = fill("compounds.h").decode()
    files = {fields["object"]: code, f"{name}.weights": weights.data, f"{name}.h": fill("model.h")}
    notes: list[str] = []
    if shared := link_shared_library(code, name, platform):
        files[shared_name] = shared
    else:
        notes.append(f"no {shared_name}, since no linker for {platform} works here")
    for example in "main.c", "CMakeLists.txt":
        if (folder / example).exists() and read_file(folder / example) != fill(example):
            notes.append(f"kept your own {folder / example}")
        else:
            files[example] = fill(example)
    for file, content in files.items():
        write_atomically(folder / file, [content], make_folder=True)
    if not shared:
        (folder / shared_name).unlink(missing_ok=True)  # it is that of an earlier export
    return [*(str(folder / file) for file in files), *notes]


def _lower_requirements(modules: list[ModuleOp], system: str) -> None:
    """Code for this machine runs on its whole level, unless it has dot products."""
    ops = (op for module in modules for op in module.walk())
    if not any(isinstance(op, DotOp | ByteDotOp | BfloatDotOp) for op in ops):
        for module in modules:
            set_target(module, f"cpu:{with_system(host_level().name, system)}")


def _require_same_ranks(program: Program, general: Program) -> None:
    """Refuse variants whose outputs differ in rank, since the API reads both in one way."""
    for ours, theirs in zip(program.ports.outputs, general.ports.outputs, strict=True):
        if _ranks(program, ours) != _ranks(general, theirs):
            raise ModelError(f"a C library needs variants of one rank, but {ours} may be {theirs}")


def _ranks(program: Program, output: ValueInfo) -> list[int]:
    return [len(part.shape) for part in program.outputs if part.name in part_names(output)]


def _compile(
    source: ModelSource, settings: Settings, progress: Progress, bindings: Bindings
) -> tuple[ModuleOp, Artifact]:
    module = open_with(source, settings, bindings)
    set_target(module, target_name(module))
    if not isinstance(target_of(module).processor, Cpu):
        raise InputError("a C library is for a CPU; for a GPU, use `stepwell compile`")
    artifact = build(module, progress, settings.options, only_init=True)
    ports = artifact.program.ports
    for call in artifact.program.calls:
        raise ModelError(f"{call.subject} calls a library in Python, which a C library cannot")
    carry = {state.output: state.input for state in artifact.program.carried}
    for info in (*ports.inputs, *ports.outputs):
        if info.optional:
            raise ModelError(f"a C library takes and gives no optionals, but there is {info}")
        if info.name in carry.values() and len(part_names(info)) > 1:
            raise ModelError(f"a C library carries only tensors of numbers, but there is {info}")
    require_carried_types(carry, ports.inputs, ports.outputs)
    return module, artifact
