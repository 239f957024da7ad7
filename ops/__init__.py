"""What each ONNX op means, as a short function on a tensor builder.

One definition gives an op's shape rule, its constant folding and its lowering. Importing this
package imports all of its modules, and so registers the built-in families.
"""

from importlib import import_module
from pkgutil import iter_modules

for _module in iter_modules(__path__):
    import_module(f".{_module.name}", __name__)
