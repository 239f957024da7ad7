"""A model whose code follows its file's hints, and that compiles more for a call that departs.

`runtime/declaration.py` says which hints there are. Nothing here imports the compiler before a
variant is missing from the cache, so a model from the cache or from a pickle starts as quickly.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from ..errors import ModelError, ScheduleError
from ..forks import new_lock
from ..frontend.bindings import Bindings
from ..runtime.artifact import Artifact
from ..runtime.declaration import Outline, is_loosely_declared, undeclared_outlines
from ..runtime.model import CompiledModel, Model
from ..runtime.signature import ValueInfo
from ..runtime.weights import on_weights_of, with_aligned_weights
from .model_cache import is_cacheable, model_key, recall, remember
from .settings import Settings
from .snapshot import Snapshot

MAX_VARIANTS = 64


@dataclass(frozen=True)
class Recipe:
    """All that it takes to compile one variant."""

    source: Snapshot
    settings: Settings
    bindings: Bindings

    def build(self) -> Artifact:
        key = self._key()
        if key and (artifact := recall(key)):
            return artifact
        from .artifacts import compile_variant  # only now, since it imports the compiler

        with self.source.opened() as source:
            artifact = compile_variant(source, self.settings, self.bindings)
        if key:
            remember(key, artifact)
        return artifact

    def _key(self) -> str | None:
        bindings = self.bindings
        if bindings.values or not is_cacheable(self.settings):
            return None
        digest = self.source.digest()
        case = sorted(bindings.replaced), bindings.outlines, bindings.general
        return digest and model_key((digest, case), self.settings)


def model_of(
    artifact: Artifact, settings: Settings, bindings: Bindings, snapshot: Callable[[], Snapshot]
) -> CompiledModel:
    """The model that runs an artifact. A snapshot is taken only if some call may need it."""
    if artifact.declaration.shared_axes or _loose_inputs(artifact, settings):
        return HintedModel(artifact, Recipe(snapshot(), settings.copy(), bindings))
    return CompiledModel(artifact, settings.threads, settings.device)


def _loose_inputs(artifact: Artifact, settings: Settings) -> list[ValueInfo]:
    """The inputs whose declared shapes are only hints. One that the user has fixed is none."""
    loose = filter(is_loosely_declared, artifact.program.ports.inputs)
    return [info for info in loose if info.name not in (settings.shapes or ())]


class HintedModel(CompiledModel):
    def __init__(self, artifact: Artifact, recipe: Recipe) -> None:
        super().__init__(artifact, recipe.settings.threads, recipe.settings.device)
        self._recipe = recipe
        self._loose_inputs = _loose_inputs(artifact, recipe.settings)
        # A variant that cannot be compiled is kept as the reason, so that it is tried only once.
        self._variants: dict[Hashable, CompiledModel | str] = {}
        self._lock = new_lock()

    def variant_for(self, inputs: Mapping[str, Any]) -> CompiledModel:
        if self._loose_inputs and isinstance(inputs, Mapping):
            outlines = undeclared_outlines(self._loose_inputs, inputs)
            if outlines and (variant := self._with_outlines(outlines, inputs)):
                return variant.variant_for(inputs)
        return super().variant_for(inputs)

    def link(self) -> None:
        super().link()
        if self.declaration.expects_conflicts and self._general is None:
            with suppress(ModelError):  # only a call that needs it fails
                self._adopt_general(self._make_general("")).link()

    def __reduce__(self) -> tuple[Any, ...]:
        if self._general and not self._loose_inputs:
            return super().__reduce__()
        return _unpickle, (self._whole_artifact(), self._recipe)

    def _with_outlines(
        self, outlines: Mapping[str, Outline], inputs: Mapping[str, Any]
    ) -> CompiledModel | None:
        """The variant for inputs of these shapes.

        None if the graph needs its scalars, and the arrays have one element to give.
        """
        key = tuple(outlines.items())
        if key not in self._variants:
            self._require_fit(inputs)
        bindings = self._recipe.bindings
        bindings = replace(bindings, outlines={**bindings.outlines, **outlines})
        variant = self._variant(key, bindings)
        if isinstance(variant, CompiledModel):
            return variant
        if all(outline and None not in outline for outline in outlines.values()):
            return None
        names = ", ".join(f"input '{name}'" for name in outlines)
        raise ModelError(f"{names} must have the shape that the model declares: {variant}")

    def _make_general(self, conflict: str) -> CompiledModel:
        variant = self._variant("general", replace(self._recipe.bindings, general=True))
        if isinstance(variant, str):
            raise ModelError(f"{conflict}, and cannot be compiled without that: {variant}")
        return variant

    def _variant(self, key: Hashable, bindings: Bindings) -> CompiledModel | str:
        if (variant := self._variants.get(key)) is not None:
            return variant
        with self._lock:
            if key not in self._variants:
                if len(self._variants) >= MAX_VARIANTS:
                    del self._variants[next(iter(self._variants))]
                self._variants[key] = self._compile(replace(self._recipe, bindings=bindings))
            return self._variants[key]

    def _compile(self, recipe: Recipe) -> CompiledModel | str:
        try:
            artifact = recipe.build()
        except ModelError as error:
            if isinstance(error, ScheduleError) and recipe.settings.schedules:
                # Try without the schedules, which were written for the declared variant's kernels.
                settings = replace(recipe.settings, schedules=None)
                return self._compile(replace(recipe, settings=settings))
            return str(error)
        return HintedModel(on_weights_of(self._artifact, artifact), recipe)


def _unpickle(artifact: Artifact, recipe: Recipe) -> Model:
    return HintedModel(with_aligned_weights(artifact), recipe)
