"""Runs passes, and keeps true what a module says of its level and its processor."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from typing import Any

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Attribute
from xdsl.passes import ModulePass

from ..dialects.levels import RESUME_KEY, Level, level_of, set_level
from ..dialects.locations import OpError
from ..dialects.module import set_target_name
from ..errors import Error, blaming, describe_failure
from ..passes.base import Compilation, Pass
from ..targets.base import Target
from .pipelines import PIPELINES, parse_passes
from .registry import target_of

_PACKAGE = __name__.partition(".")[0]


def run_pipeline(
    module: ModuleOp, text: str, after_each: Callable[[ModulePass], None] = lambda _: None
) -> None:
    """`text` is as in `opt -p`."""
    run_passes(module, parse_passes(text, module), after_each)


def run_passes(
    module: ModuleOp,
    passes: Iterable[ModulePass],
    after_each: Callable[[ModulePass], None] = lambda _: None,
) -> None:
    for one in passes:
        target = target_of(module)
        if isinstance(one, Pass):
            _require_level(one, module)
        with blaming(one.name):
            _apply(one, module, target)
        if isinstance(one, Pass):
            _record(one, module, target)
        after_each(one)


def _require_level(one: Pass, module: ModuleOp) -> None:
    level = level_of(module)
    if one.level is None or one.level is level:
        return
    has_nodes = any(op.dialect_name() == "onnx" for op in module.walk())
    if level is Level.ONNX and one.level is Level.LINALG and not has_nodes:
        return  # constants alone are at either level
    reason = f"'{one.name}' takes IR at the {one.level} level, but this is at the {level} level"
    if level < one.level:
        missing = [name for name, stages in PIPELINES.items() if level < stages[-1] <= one.level]
        reason += f"; run {','.join(missing)} first"
    raise OpError(module, reason)


def _apply(one: ModulePass, module: ModuleOp, target: Target[Any]) -> None:
    """A failure of someone else's pass is shown with its place in their file."""
    try:
        one.apply(Compilation(target), module)
    except Exception as error:
        is_ours = type(one).__module__.partition(".")[0] == _PACKAGE
        if is_ours or isinstance(error, Error | MemoryError):
            raise
        failure = describe_failure(error, inspect.getfile(type(one)))
        raise Error(f"pass '{one.name}' failed at {failure}") from error


def _record(one: Pass, module: ModuleOp, target: Target[Any]) -> None:
    if one.leaves:
        set_level(module, one.leaves)
    level = level_of(module)
    if level is not Level.ONNX:  # from here on, `cpu` must not mean another machine
        set_target_name(module, target.full_name)
    if level is not Level.LINALG:
        return
    names: list[Attribute] = [StringAttr(step.name) for step in target.pipeline(Level.LINALG)]
    resume = module.attributes.get(RESUME_KEY)
    to_run = names[names.index(resume) :] if resume in names else []
    if one.leaves:
        to_run = names
    elif StringAttr(one.name) in to_run:
        to_run = to_run[to_run.index(StringAttr(one.name)) + 1 :]
    if to_run:
        module.attributes[RESUME_KEY] = to_run[0]
    else:
        module.attributes.pop(RESUME_KEY, None)
