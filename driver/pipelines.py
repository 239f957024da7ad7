"""Finds passes by name, and puts together those that take a module from one level to another.

A name means what it does in the pipelines of the module's target, with the options that it has
there. So a pass that runs alone does the same as in a compile.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import fields, replace
from typing import Any

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Attribute
from xdsl.passes import ModulePass
from xdsl.utils.arg_spec import ArgSpec, parse_pipeline
from xdsl.utils.exceptions import ArgSpecParseError

from ..dialects.levels import RESUME_KEY, Level, level_of
from ..errors import Error, InputError, ModelError, suggestion
from ..passes.base import Pass
from ..passes.cleanup.canonicalize import Canonicalize
from ..passes.cleanup.cse import EliminateCommonSubexpressions
from ..passes.cleanup.dce import EliminateDeadCode
from ..targets.base import Target
from .generate_code import GenerateCode
from .registry import (
    PLUGINS,
    add_installed_targets,
    find_target,
    installed_pass,
    target_kinds,
    target_of,
)

# The stages of a target that each is made of.
PIPELINES = {
    "onnx-to-linalg": (Level.ONNX, Level.LINALG),
    "linalg-to-kernels": (Level.KERNELS,),
    "kernels-to-loops": (Level.LOOPS,),
}
UNPIPED_PASSES: list[Pass] = [
    Canonicalize(),
    EliminateCommonSubexpressions(),
    EliminateDeadCode(),
    GenerateCode(),
]


def all_targets() -> list[Target[Any]]:
    """One of each kind."""
    return [find_target(name) for name in target_kinds()]


def piped_passes(targets: Iterable[Target[Any]]) -> Iterator[Pass]:
    """The onnx level's come last, since they are slow to import."""
    targets = list(targets)
    for level in reversed(Level):
        for target in targets:
            yield from target.pipeline(level)


def optional_passes(target: Target[Any] | None = None) -> list[str]:
    """Those of a target or of all targets, and those that plugins have put into a pipeline."""
    stages = (t.pipeline(level) for t in ([target] if target else all_targets()) for level in Level)
    names = [one.name for stage in stages for one in stage if one.optional]
    names += [name for name, kind in PLUGINS.passes.items() if _follows(kind)]
    return list(dict.fromkeys(names))


def all_passes_to(level: Level, module: ModuleOp) -> list[ModulePass]:
    """What a compile runs on this module up to a level, if nothing is disabled."""
    start = level_of(module)
    if level is Level.ONNX:
        return parse_passes("infer-shapes", module) if start is Level.ONNX else []
    stages = (stage for stage in Level if start <= stage <= level)
    return [one for stage in stages for one in stage_passes(stage, module)]


def stage_passes(stage: Level, module: ModuleOp) -> list[ModulePass]:
    """Those of one stage that the module is not past, with the plugins' among them."""
    target = target_of(module)
    passes = _not_past(level_of(module), target.pipeline(stage))
    if stage is level_of(module) is Level.LINALG:
        passes = _still_to_run(passes, module)
    return _with_plugins(passes, target)


def _not_past(level: Level, passes: Iterable[Pass]) -> list[Pass]:
    return [one for one in passes if one.level is None or one.level >= level]


def _still_to_run(passes: list[Pass], module: ModuleOp) -> list[Pass]:
    """Of the linalg level's. Layouts are chosen once, so finished IR gets none."""
    resume = module.attributes.get(RESUME_KEY)
    if resume is None:
        return []
    names: list[Attribute] = [StringAttr(one.name) for one in passes]
    if resume not in names:
        raise ModelError(f"{RESUME_KEY} is {resume}, which is no pass of this target's")
    return passes[names.index(resume) :]


def _with_plugins(passes: Iterable[Pass], target: Target[Any]) -> list[ModulePass]:
    followers = [(_place_of(kind, target), kind) for kind in PLUGINS.passes.values()]
    extended: list[ModulePass] = []
    for one in passes:
        extended.append(one)
        extended += [_default(kind) for place, kind in followers if place == one.name]
    return extended


def _follows(kind: type[ModulePass]) -> str | None:
    return getattr(kind, "after", None)


def _place_of(kind: type[ModulePass], target: Target[Any]) -> str | None:
    """The pass of the target that a plugin's follows. If that is another target's, then the last
    one before it that both have."""
    if (after := _follows(kind)) is None:
        return None
    of_target = {one.name for one in piped_passes([target])}
    for other in target, *all_targets():
        names = [one.name for level in Level for one in other.pipeline(level)]
        if after in names:
            earlier = names[names.index(after) :: -1]
            return next((name for name in earlier if name in of_target), None)
    return None


def without(passes: Iterable[ModulePass], disabled: Collection[str]) -> list[ModulePass]:
    if isinstance(disabled, str):
        raise InputError(f"disable takes a list of passes, such as [{disabled!r}]")
    choices = optional_passes() if disabled else []
    if unknown := [name for name in disabled if name not in choices]:
        names = ", ".join(choices)
        raise InputError(f"cannot disable {unknown[0]!r}; the optional passes are {names}")
    kept: list[ModulePass] = []
    for one in passes:
        if isinstance(one, Pass) and (remainder := one.without(disabled)):
            kept.append(remainder)
        elif one.name not in disabled:
            kept.append(one)
    return kept


def find_pass(name: str, target: Target[Any]) -> ModulePass | type[ModulePass]:
    """A pass as a pipeline has it, or the class of one that is in none."""
    for one in _known_passes(target):
        if one.name == name:
            return one
    if kind := PLUGINS.passes.get(name) or installed_pass(name):
        return kind
    if add_installed_targets():
        return find_pass(name, target)
    known = {*(one.name for one in _known_passes(target)), *PLUGINS.passes, *PIPELINES}
    hints = ["see stepwell opt --list-passes", suggestion(name, known)]
    raise Error(f"there is no pass named '{name}'; {'; '.join(filter(None, hints))}")


def parse_passes(text: str, module: ModuleOp) -> list[ModulePass]:
    """`pass,pass{option=value}`. A pipeline hands each option to the passes that take it."""
    target = target_of(module)
    level = level_of(module)
    passes: list[ModulePass] = []
    try:
        for spec in _specs(text):
            if spec.name in PIPELINES:
                passes += _expand(spec, target, level)
            else:
                passes.append(_with_options(find_pass(spec.name, target), spec))
            level = max([level, *(p.leaves for p in passes if isinstance(p, Pass) and p.leaves)])
    except ValueError as error:
        raise Error(f"bad option in '{text}': {error}") from None
    return passes


def require_known_names(text: str) -> None:
    """All that can be said of a list of passes before the module is read."""
    for spec in _specs(text):
        if spec.name not in PIPELINES:
            find_pass(spec.name, find_target("cpu"))


def _specs(text: str) -> list[ArgSpec]:
    try:
        return list(parse_pipeline(text))
    except ArgSpecParseError as error:
        reason = str(error).splitlines()[-1].strip(" ^")
        raise Error(f"cannot read the passes '{text}': {reason}") from None


def _expand(spec: ArgSpec, target: Target[Any], level: Level) -> list[ModulePass]:
    """The passes of a pipeline, but for those that IR at this level is past."""
    stages = PIPELINES[spec.name]
    if level > stages[-1]:
        raise ModelError(f"{spec.name} cannot take IR that is at the {level} level already")
    built_in = [one for stage in stages if stage >= level for one in target.pipeline(stage)]
    options = spec.normalize_parameter_names().parameters
    known = {field.name for one in _with_plugins(built_in, target) for field in fields(one)}
    if unknown := options.keys() - known:
        raise ValueError(f"no pass of {spec.name} takes '{min(unknown)}'")
    passes: list[ModulePass] = []
    for one in _with_plugins(_not_past(level, built_in), target):
        taken = {field.name: options[field.name] for field in fields(one) if field.name in options}
        passes.append(_with_options(one, ArgSpec(one.name, taken)))
    return passes


def _known_passes(target: Target[Any]) -> Iterator[Pass]:
    yield from UNPIPED_PASSES
    yield from piped_passes([target, *all_targets()])


def _default(kind: type[ModulePass]) -> ModulePass:
    return kind.from_spec(ArgSpec(kind.name, {}))


def _with_options(one: ModulePass | type[ModulePass], spec: ArgSpec) -> ModulePass:
    """Options that the text leaves out stay as the target has set them."""
    if isinstance(one, type):
        return one.from_spec(spec)
    parsed = type(one).from_spec(spec)
    names = spec.normalize_parameter_names().parameters
    return replace(one, **{name: getattr(parsed, name) for name in names})
