"""The dialects, passes and targets by name: the built-in ones, and those that others add.

A plugin file adds what it defines. An installed package adds dialects and passes as an xDSL
`Universe`, and targets through the entry points `stepwell.targets`. Those are searched only for a
name that is not known yet, which takes longer than a small compile.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Dialect, Operation
from xdsl.passes import ModulePass

from ..dialects import OWN_DIALECTS, UPSTREAM_DIALECTS
from ..dialects.module import set_target_name, target_name
from ..errors import Error, ModelError, suggestion
from ..processors import TARGET_NAMES
from ..targets.base import Target
from ..targets.cpu.target import CpuTarget
from ..targets.cuda.target import CudaTarget
from .cache import PLUGIN_SOURCES

BUILT_IN_TARGETS: dict[str, type[Target[Any]]] = {"cpu": CpuTarget, "cuda": CudaTarget}


@dataclass
class Plugins:
    dialects: dict[str, Dialect] = field(default_factory=dict)
    passes: dict[str, type[ModulePass]] = field(default_factory=dict)
    targets: dict[str, type[Target[Any]]] = field(default_factory=dict)

    def clear(self) -> None:
        for table in self.dialects, self.passes, self.targets, PLUGIN_SOURCES:
            table.clear()


PLUGINS = Plugins()


def target_kinds() -> dict[str, type[Target[Any]]]:
    return BUILT_IN_TARGETS | PLUGINS.targets


def find_target(name: str) -> Target[Any]:
    """`cpu:znver5` is the target `cpu` with the processor `znver5`."""
    family, colon, processor = name.partition(":")
    if not colon and "+" in name:  # as in cuda+tf32
        family = name.partition("+")[0]
        processor = name.removeprefix(family)
    if family not in target_kinds():
        add_installed_targets()
    kind = target_kinds().get(family)
    target = kind.create(processor, find_target) if kind and not name.endswith(":") else None
    if target is None:
        known = [*TARGET_NAMES, *PLUGINS.targets]
        hint = f"the targets are {', '.join(known)}; {suggestion(name, known)}".removesuffix("; ")
        raise ModelError(f"unknown target {name!r}; {hint}")
    return target


def target_of(module: ModuleOp) -> Target[Any]:
    return find_target(target_name(module))


def set_target(module: ModuleOp, name: str) -> None:
    set_target_name(module, find_target(name).full_name)


def own_dialects() -> dict[str, Callable[[], Dialect]]:
    """Stepwell's, and those of its targets."""
    of_targets = (dialect for kind in target_kinds().values() for dialect in kind.dialects)
    return OWN_DIALECTS | {dialect.name: lambda dialect=dialect: dialect for dialect in of_targets}


class ParsingContext(Context):
    """Knows every dialect that Stepwell's IR may hold."""

    def __init__(self) -> None:
        super().__init__()
        self._register(UPSTREAM_DIALECTS | own_dialects())
        self._register({name: lambda d=d: d for name, d in PLUGINS.dialects.items()})

    def _register(self, dialects: dict[str, Callable[[], Dialect]]) -> None:
        for name in dialects.keys() - self.registered_dialect_names:
            self.register_dialect(name, dialects[name])

    def _look_for_dialect_of(self, name: str) -> None:
        dialect, dot, _ = name.partition(".")
        if dot and dialect not in self.registered_dialect_names:
            add_installed_targets()
            self._register(own_dialects())
            for universe in _installed_universes():
                self._register(universe.all_dialects)

    def get_optional_op(self, name: str, **options: Any) -> type[Operation] | None:
        self._look_for_dialect_of(name)
        return super().get_optional_op(name, **options)

    def get_optional_attr(self, name: str, **options: Any) -> type[Attribute] | None:
        self._look_for_dialect_of(name)
        return super().get_optional_attr(name, **options)

    def get_optional_type(self, name: str, **options: Any) -> Any:
        self._look_for_dialect_of(name)
        return super().get_optional_type(name, **options)


def installed_pass(name: str) -> type[ModulePass] | None:
    factories = (universe.all_passes.get(name) for universe in _installed_universes())
    return next((factory() for factory in factories if factory), None)


def _installed_universes() -> Iterator[Any]:
    """xDSL's own is left out: nothing here could lower most of its dialects."""
    for entry in _entry_points("xdsl.universe"):
        if entry.module.partition(".")[0] not in ("xdsl", "stepwell"):
            yield _load(entry)


def add_installed_targets() -> bool:
    """Returns whether there are new ones."""
    known = len(PLUGINS.targets)
    for entry in _entry_points("stepwell.targets"):
        if entry.name not in target_kinds():
            kind = _load(entry)
            if not (
                isinstance(kind, type) and issubclass(kind, Target) and kind.name == entry.name
            ):
                raise Error(f"the entry point {entry.value} is no Target named '{entry.name}'")
            PLUGINS.targets[entry.name] = kind
            source = Path(inspect.getfile(kind))
            is_in_a_package = "." in kind.__module__ or source.name == "__init__.py"
            files = sorted(source.parent.rglob("*.py")) if is_in_a_package else [source]
            PLUGIN_SOURCES.extend(file.read_bytes() for file in files)
    return len(PLUGINS.targets) > known


@cache
def _entry_points(group: str) -> list[EntryPoint]:
    return list(entry_points(group=group))


def _load(entry: EntryPoint) -> Any:
    try:
        return entry.load()
    except Exception as error:
        raise Error(f"cannot load the installed plugin {entry.value}: {error}") from error
