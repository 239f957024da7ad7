"""What each ONNX op means, as a short function on a tensor builder.

One definition gives an op's shape rule, its constant folding and its lowering. Importing this
package imports all of its modules, and so registers the built-in families.
"""

from importlib import import_module
from pkgutil import walk_packages

from ..builder.registry import DEFINITIONS
from ..evaluator.graph import Graph
from ..evaluator.support import is_defined

for _module in walk_packages(__path__, f"{__name__}."):
    import_module(_module.name)

# What needs the definitions takes these from here, so that they are registered.
__all__ = ["DEFINITIONS", "Graph", "is_defined"]
