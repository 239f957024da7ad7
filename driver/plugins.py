"""Loads a user's Python file, with its `@stepwell.op` definitions, passes, dialects and targets."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from xdsl.ir import Dialect
from xdsl.passes import ModulePass

from ..dialects import UPSTREAM_DIALECTS
from ..errors import Error, describe_failure
from ..files import StrPath
from ..targets.base import Target
from .cache import PLUGIN_SOURCES
from .pipelines import PIPELINES, UNPIPED_PASSES, piped_passes
from .registry import BUILT_IN_TARGETS, PLUGINS, find_target, own_dialects, target_kinds


def load_plugin(path: StrPath) -> None:
    """Run a file once. The passes, dialects and targets that it defines become known by name.

    A pass whose `after` names a built-in pass runs after that one in every compile.
    """
    path = os.fspath(path)
    name = f"plugin {Path(path).resolve()}"
    if name in sys.modules:
        return
    try:
        source = Path(path).read_bytes()
    except OSError as error:
        raise Error(f"cannot read the plugin {path}: {error.strerror}") from None
    module = sys.modules[name] = ModuleType(name)  # dataclasses look their module up
    module.__file__ = path
    try:
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        del sys.modules[name]
        raise Error(f"cannot load the plugin {describe_failure(error, path)}") from error
    items = list(vars(module).values())
    classes = [item for item in items if isinstance(item, type) and item.__module__ == name]
    named = [kind for kind in classes if hasattr(kind, "name")]
    dialects = [item for item in items if isinstance(item, Dialect)]
    passes = [kind for kind in named if issubclass(kind, ModulePass)]
    targets = [kind for kind in named if issubclass(kind, Target)]
    for dialect in dialects:
        _add_dialect(dialect, path)
    for kind in passes:
        _add_pass(kind, path)
    for kind in targets:
        _add_target(kind, path)
    if dialects or passes or targets:
        PLUGIN_SOURCES.append(source)


def _add_dialect(dialect: Dialect, path: str) -> None:
    known = (UPSTREAM_DIALECTS | own_dialects()).get(dialect.name)
    existing = known() if known else PLUGINS.dialects.setdefault(dialect.name, dialect)
    if existing is not dialect:  # else the file has only imported it
        raise Error(f"{path}: there is already a dialect named '{dialect.name}'")


def _add_pass(kind: type[ModulePass], path: str) -> None:
    piped = {one.name for one in piped_passes(map(find_target, BUILT_IN_TARGETS))}
    taken = {*piped, *PIPELINES, *PLUGINS.passes, *(one.name for one in UNPIPED_PASSES)}
    if kind.name in taken:
        raise Error(f"{path}: there is already a pass or pipeline named '{kind.name}'")
    after = getattr(kind, "after", None)
    if after is not None and after not in piped:
        raise Error(f"{path}: '{kind.name}' cannot follow {after!r}, which is in no pipeline")
    PLUGINS.passes[kind.name] = kind


def _add_target(kind: type[Target[Any]], path: str) -> None:
    if kind.name in target_kinds():
        raise Error(f"{path}: there is already a target named '{kind.name}'")
    if missing := sorted(kind.__abstractmethods__):
        raise Error(f"{path}: the target '{kind.name}' lacks {', '.join(missing)}")
    PLUGINS.targets[kind.name] = kind
