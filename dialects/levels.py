"""The levels of IR. A module says which one it is at."""

from __future__ import annotations

from enum import IntEnum

from xdsl.dialects.builtin import ModuleOp, StringAttr

from .locations import OpError

LEVEL_KEY = "stepwell.level"
# The pass with which a compile goes on, while the linalg level's pipeline has run only in part.
RESUME_KEY = "stepwell.resume"


class Level(IntEnum):
    ONNX = 0
    LINALG = 1
    KERNELS = 2
    LOOPS = 3

    def __str__(self) -> str:
        return self.name.lower()


LEVELS_BY_NAME = {str(level): level for level in Level}


def level_of(module: ModuleOp) -> Level:
    name = module.attributes.get(LEVEL_KEY)
    if not isinstance(name, StringAttr) or name.data not in LEVELS_BY_NAME:
        raise OpError(module, f"{LEVEL_KEY} must be one of {', '.join(LEVELS_BY_NAME)}")
    return LEVELS_BY_NAME[name.data]


def set_level(module: ModuleOp, level: Level) -> None:
    module.attributes[LEVEL_KEY] = StringAttr(str(level))
    if level is not Level.LINALG:
        module.attributes.pop(RESUME_KEY, None)
