"""Which ops and types belong where, at each level. Those of a plugin's dialect may be anywhere."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import DYNAMIC_INDEX, ModuleOp
from xdsl.dialects.builtin import TensorType as StandardTensorType
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Block, Operation

from .. import OWN_DIALECTS, UPSTREAM_DIALECTS
from ..kern import KernelOp
from ..levels import Level, level_of
from ..lin.ops import GenericOp, LoopNestOp
from ..lin.routines import ForOp, RoutineOp
from ..locations import invalid
from ..module import SIGNATURE_KEY
from ..syntax import format_list


@dataclass(frozen=True)
class Place:
    """`ops` and `types` hold full names, or the names of dialects that are welcome as a whole."""

    description: str
    ops: tuple[str, ...]
    types: tuple[str, ...]


_SIZES = ("sym.constant", "sym.check")
_NESTS = ("lin.generic", "lin.routine")
_NUMBERS = ("integer_type", "f16", "f32", "f64")
_MACHINE_TYPES = (*_NUMBERS, "index", "vector", "memref")

# A size may stand alone, to see what it simplifies to.
_MODULE_OF_FUNCTIONS = Place("a module at this level", ("func.func", "sym.size"), _NUMBERS)
_MODULE = Place("a module", ("func.func", "kern.kernel"), ())
_ON_NODES = Place(
    "a function at the onnx level",
    ("onnx", *_SIZES, "ctrl.repeat", "ctrl.yield", "func.return"),
    ("sym.tensor", "onnx", "none_type", "none"),
)
_ON_TENSORS = Place(
    "a function at the linalg level",
    (*_NESTS, "lin.concat", "lin.update", "ctrl", *_SIZES, "func.return"),
    ("sym.tensor",),
)
_ON_BUFFERS = Place(
    "a function on buffers", ("kern", *_NESTS, "ctrl", *_SIZES, "func.return"), ("kern.buffer",)
)
_ON_MEMREFS = Place(
    "a function at the loops level",
    ("host", "arith", "scf", "memref.load", "func.return"),
    (*_NUMBERS, "index", "memref"),
)
_KERNEL = Place("a kernel without tasks", _NESTS, ("kern.buffer",))
_TASK = Place(
    "a kernel with tasks",
    ("arith", "math", "scf", "vector", "memref", "loop", "simt", "lin.remf"),
    _MACHINE_TYPES,
)

_SCALAR_OPS = (
    *("arith", "math", "sym.size", "lin.read", "lin.index", "lin.reduce", "lin.assert"),
    *("lin.round", "lin.logistic", "lin.drop_turns", "lin.balanced", "lin.remf"),
)
_GENERIC = Place(
    "a lin.generic",
    (*_SCALAR_OPS, "lin.attend", "lin.winograd", "lin.yield", "lin.write"),
    _NUMBERS,
)
_REDUCTION = Place(
    "a reduction",
    (*_SCALAR_OPS, "lin.load", "lin.yield", "lin.weigh", "lin.filter", "lin.guard"),
    _NUMBERS,
)
_ROUTINE = Place(
    "a lin.routine",
    (*_SCALAR_OPS, "lin.for", "lin.exit_if", "lin.variable", "lin.load", "lin.write"),
    (*_NUMBERS, "kern.buffer"),
)

_BUILT_IN_DIALECTS = {*OWN_DIALECTS, *UPSTREAM_DIALECTS}
_SPELLINGS = {
    "integer_type": "integers",
    "sym.tensor": "!sym.tensor",
    "kern.buffer": "!kern.buffer",
    "onnx": "the onnx dialect's",
}


def verify_places(module: ModuleOp) -> None:
    level = level_of(module)
    place = _MODULE if level >= Level.KERNELS else _MODULE_OF_FUNCTIONS
    _verify_block(module.body.block, place, level)


def _verify_block(block: Block, place: Place, level: Level) -> None:
    for op in block.ops:
        if not _is_among(op.name, place.ops):
            names = ", ".join(name if "." in name else f"{name}.*" for name in place.ops)
            raise invalid(op, f"it cannot be in {place.description}, which holds {names}")
        if op.name != "kern.arena":  # whose results stand for slots
            for type in op.result_types:
                _verify_type(op, type, place)
        inside = _place_inside(op, place, level) if op.regions else place
        for region in op.regions:
            if len(region.blocks) > 1:
                raise invalid(op, "a region has one block; control flow is structured")
            for inner in region.blocks:
                for type in inner.arg_types:
                    _verify_type(op, type, inside)
                _verify_block(inner, inside, level)


def _place_inside(op: Operation, around: Place, level: Level) -> Place:
    if isinstance(op, FuncOp):
        return _place_in_function(op, level)
    if isinstance(op, KernelOp):
        if op.tasks is None and level is Level.LOOPS:
            raise invalid(op, "at the loops level, every kernel has tasks")
        return _KERNEL if op.tasks is None else _TASK
    if isinstance(op, GenericOp):
        return _GENERIC
    if isinstance(op, RoutineOp | ForOp):
        return _ROUTINE
    return _REDUCTION if isinstance(op, LoopNestOp) else around


def _place_in_function(function: FuncOp, level: Level) -> Place:
    if level is Level.ONNX:
        return _ON_NODES
    if level is Level.LINALG:
        return _ON_TENSORS
    if level is Level.KERNELS:
        return _ON_BUFFERS
    # A function keeps its buffers until `lower-host`, which comes after the kernels are scheduled.
    values = (*function.args, *(result for op in function.walk() for result in op.results))
    is_lowered = any(value.type.name == "memref" for value in values)
    return _ON_MEMREFS if is_lowered or SIGNATURE_KEY in function.attributes else _ON_BUFFERS


def _is_among(name: str, accepted: tuple[str, ...]) -> bool:
    dialect, dot, _ = name.partition(".")
    is_of_a_plugin = bool(dot) and dialect not in _BUILT_IN_DIALECTS
    return name in accepted or dialect in accepted or is_of_a_plugin


def _verify_type(op: Operation, type: Attribute, place: Place) -> None:
    if _is_among(type.name, place.types):
        return
    if isinstance(type, StandardTensorType) and "sym.tensor" in place.types:
        sizes = enumerate(type.get_shape())
        shape = format_list(f"n{axis}" if size == DYNAMIC_INDEX else size for axis, size in sizes)
        ours = f"!sym.tensor<{shape}, {type.element_type}>"
        raise invalid(op, f"Stepwell's tensors have symbolic sizes; for {type}, write {ours}")
    names = (_SPELLINGS.get(name, name) for name in place.types if not name.startswith("none"))
    raise invalid(
        op, f"{type} cannot be in {place.description}, whose types are {', '.join(names)}"
    )
