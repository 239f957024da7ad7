"""Whole artifacts in the cache. They are found without importing the compiler."""

from __future__ import annotations

from contextlib import suppress

from ..builder.registry import USERS_DEFINITIONS
from ..driver.cache import cache_key, make_room, use_path
from ..errors import Error
from ..processors import TARGET_NAMES, host_cpu
from ..runtime.artifact import Artifact, read_artifact, write_artifact
from .settings import Settings


def is_cacheable(settings: Settings) -> bool:
    """Whether a model's source and these settings say everything about the result."""
    watches_passes = settings.dump_dir or settings.remarks
    is_built_in = settings.target.removesuffix("+tf32") in TARGET_NAMES
    return is_built_in and not (watches_passes or settings.deny or USERS_DEFINITIONS)


def model_key(source: object, settings: Settings) -> str:
    options = (
        settings.dims or None,
        settings.shapes or None,
        settings.disable or None,
        settings.outputs,
        list(settings.carry.items()),
        settings.schedules and (settings.schedules.text, settings.schedules.for_a_part),
    )
    return cache_key(source, settings.target, host_cpu(), options)


def recall(key: str) -> Artifact | None:
    try:
        return read_artifact(use_path("models", key))
    except Error:
        return None


def remember(key: str, artifact: Artifact) -> None:
    with suppress(Error, OSError):
        if make_room(len(artifact.weights)):
            path = use_path("models", key)
            path.parent.mkdir(parents=True, exist_ok=True)
            write_artifact(artifact, path, durable=False)
