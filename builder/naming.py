"""Names for sizes whose expressions have grown long, which they may do from node to node."""

from __future__ import annotations

from ..dialects import ctrl
from ..dialects.sym.size import MAX_SIZE_LENGTH, Size, length_of, symbol_name
from .scopes import Scopes


class Naming(Scopes):
    """Nothing is known of a name but that it is not negative, so more is checked at run time."""

    def named(self, size: Size) -> Size:
        """A symbol for a size that is not negative. Equal sizes get the same one."""
        if isinstance(size, int) or symbol_name(size):
            return size
        for scope in self._scopes:
            if size in scope.names:
                return scope.names[size]
        name = self.scope.names[size] = self.new_symbol()
        if self.emits:
            self._add(ctrl.LetOp.of(str(name), size))
        return name

    def shortened(self, size: Size) -> Size:
        return self.named(size) if length_of(size) > MAX_SIZE_LENGTH else size
