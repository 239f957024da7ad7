"""Loads a user's Python file, with its `@stepwell.op` definitions and its passes."""

from __future__ import annotations

import sys
from pathlib import Path
from types import ModuleType

from xdsl.passes import ModulePass

from ..errors import Error, describe_failure
from .cache import PLUGIN_SOURCES
from .pipelines import PASS_MODULES, PIPELINES, PLUGIN_PASSES


def load_plugin(path: str) -> None:
    """Run a file once. The passes that it defines, and gives a `name`, become known by that.

    One whose `after` names a built-in pass runs after that one in every compile.
    """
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
    for item in vars(module).values():
        is_pass = isinstance(item, type) and issubclass(item, ModulePass)
        if is_pass and item.__module__ == name and hasattr(item, "name"):
            taken = item.name in PASS_MODULES or item.name in PIPELINES
            if taken or PLUGIN_PASSES.setdefault(item.name, item) is not item:
                raise Error(f"{path}: there is already a pass or pipeline named '{item.name}'")
            after = getattr(item, "after", None)
            if after is not None and not any(after in names for names in PIPELINES.values()):
                raise Error(
                    f"{path}: '{item.name}' cannot follow {after!r}, which is in no pipeline"
                )
            PLUGIN_SOURCES.append(source)
