"""What a call settles about a model's inputs, which one variant is then compiled for."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from ..runtime.declaration import Outline


@dataclass(frozen=True)
class Bindings:
    """`replaced` are the initializers that it feeds, and `outlines` stand in for declared shapes.

    In the `general` variant, axes that share a name may differ.
    """

    replaced: frozenset[str] = frozenset()
    outlines: Mapping[str, Outline] = field(default_factory=dict)
    values: Mapping[str, np.ndarray] = field(default_factory=dict)
    general: bool = False

    def also_replacing(self, names: Iterable[str]) -> Bindings:
        return replace(self, replaced=self.replaced.union(names))
