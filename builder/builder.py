"""The tensor builder: the `b` that every definition is given.

It is made of layers, each of which knows only those below it:

    Control                             branches and loops
    Movement   Reductions   Routines    reshapes and concats; sums; sequential code
    Sources                             constants, `map`, `elementwise`, sizes from data
    Requirements                        checks of sizes, and broadcasting
    Naming                              symbols for long sizes
    Scopes                              the node being defined, and where its ops go

`Functions` needs no state: `b.exp` and the like take scalars or tensors.
"""

from __future__ import annotations

from typing import Any

from ..errors import ModelError
from .control import Control
from .functions import Functions
from .reductions import Reductions
from .registry import DEFINITIONS
from .routines import Routines


class Builder(Functions, Control, Reductions, Routines):
    """Makes tensors. Each method checks its operands and infers its result's shape."""

    def standard(self, op_type: str, *inputs: Any, **attributes: Any) -> Any:
        """Apply the definition of a standard op, in its newest form."""
        if ("", op_type) not in DEFINITIONS:
            raise ModelError(f"the standard op {op_type} has no definition to call")
        return DEFINITIONS["", op_type](self, *inputs, **attributes)
