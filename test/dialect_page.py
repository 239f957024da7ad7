"""Writes docs/dialects.md from the dialects' definitions, their docstrings and example programs."""

import inspect
import re
import textwrap
from functools import cache
from pathlib import Path

from stepwell.dialects import OWN_DIALECTS
from stepwell.dialects.lin.schedules import ScheduleAttr
from stepwell.dialects.onnx.ops import StandardOp
from stepwell.dialects.text import Source
from stepwell.driver.registry import BUILT_IN_TARGETS, ParsingContext
from xdsl.ir import TypeAttribute
from xdsl.irdl import OptionalDef, VariadicDef

PAGE = Path(__file__).parents[1] / "docs" / "dialects.md"
COMMAND = "python test/dialect_page.py"
PROGRAMS = sorted((Path(__file__).parent / "dialects" / "Inputs" / "reference").glob("*.mlir"))
# An op of more lines than this is shown without the inside of its regions.
MOST_LINES = 5

PURPOSES = {
    "sym": "tensors with symbolic sizes, constants, and checks on sizes",
    "onnx": "a model's nodes, as they are imported",
    "lin": "tensors defined element by element, or by sequential routines",
    "ctrl": "control flow, and sizes that come from data",
    "kern": "buffers, kernels and their launches",
    "loop": "what xDSL's `arith`, `vector` and `memref` lack for kernels",
    "simt": "what the threads of a GPU's block do, alone and together",
    "host": "a host function's calls of the runtime",
    "cpu": "the schedules of the CPU",
    "cuda": "the schedules of NVIDIA's GPUs",
}

INTRODUCTIONS = {
    "onnx": """\
Each op of ONNX's default domain but `Constant` is an op of the same name, made from the standard's
schema, which also verifies it. [operators.md](operators.md) lists them. A node's attributes are in
braces, its subgraphs are regions, and its name is its location. Result types are left out until
they are inferred. `binds [v0]` names the sizes of its results that depend on data.

```text
%y = onnx.Conv(%x, %w) {pads = [1, 1]} : !sym.tensor<[n, 4, 8], f32> loc("conv1")
```""",
    "simt": "A warp is 32 threads. All of them must reach a shuffle, a `load_matrix` or an `mma`.",
    "host": "Each op that can fail leaves the function at once, and the runtime frees its memory.",
    "cpu": "A `lin.generic` or a `lin.routine` may have a `schedule`. Any field may be left out.",
    "cuda": "As for the CPU, any field may be left out, and selection fills it in.",
}

TEMPLATE = """\
# Dialects

<!-- Written by `{command}`. -->

| dialect | is for |
| --- | --- |
{overview}

Scalar arithmetic, functions and loops are upstream's `arith`, `math`, `func`, `scf`, `vector` and
`memref`. The example of each op is a part of one of the [programs](#programs) at the end.

A *size* is an expression of symbols, which are never negative: `2*n + (h + 1)/2 - min(k, 8) mod 3`.
`/` rounds down, and `broadcast(a, b)` is whichever of the two is not 1. Indices are sizes too.

## Your own attributes

A pass may set any attribute on any op. It is printed after the op, or where `attr-dict` stands in
the few ops that have a declarative format. On an ONNX node its name needs a prefix, such as `acme.`.

```text
%y = onnx.Relu(%x) attributes {{acme.bank = 2 : i64}}
```

Attributes go where the op's work goes: from a node to its generics, from a generic to the one that
it is fused into, and from there to the kernel. Where two values meet under one name, the consumer's
stays. Kernels that differ in an attribute are neither merged nor cached as one. The attributes of
the scalar ops in a body end when its loops are built.

## Upstream MLIR

`stepwell opt --generic` prints MLIR's generic form, which upstream's tools parse at every level
with `--allow-unregistered-dialect`, and which Stepwell reads back. `xdsl-opt` knows these dialects
wherever Stepwell is installed.

`stepwell translate --to mlir` writes the kernels of a module at the loops level in upstream's
dialects alone, with `gpu`, `nvgpu` and `nvvm` for a GPU. It leaves out the host's functions.

| function | takes | gives |
| --- | --- | --- |
| `func.func @k.tasks` | the kernel's sizes | the number of tasks |
| `func.func @k` | buffers, sizes, a task's number, and the thread's scratch memory | 0, or 1 + the number of a failed assertion |
| `gpu.func @k` | buffers, sizes, and a word that starts as 0; a block is a task | the greatest status, in that word |

A buffer that may be indexed before its first element, as one with a halo is, has the type
`memref<?xf32, strided<[1], offset: ?>>`. Pass a view that runs from that element to the end of its
memory. The first 8 bytes of the scratch memory must be zero when a launch starts. The tasks of a
kernel with `loop.arrive` must run in turn, on one scratch memory.

{sections}

## Programs

{programs}
"""  # noqa: E501


def dialects():
    of_targets = [dialect for target in BUILT_IN_TARGETS.values() for dialect in target.dialects]
    return [*(load() for load in OWN_DIALECTS.values()), *of_targets]


def ops_of(dialect):
    """Those that have an entry. The standard's ops have a page of their own."""
    return [op for op in dialect.operations if not issubclass(op, StandardOp)]


def description(definition):
    """A class's own docstring, without the examples in it. Empty if it has none."""
    paragraphs = inspect.cleandoc(vars(definition).get("__doc__") or "").split("\n\n")
    prose = [text for text in paragraphs if not text.startswith((" ", "%", f"{definition.name} "))]
    return "\n\n".join(prose)


@cache
def examples():
    """By name, the first use of each op, type and attribute in the programs, which must verify."""
    first_uses = {}
    for path in PROGRAMS:
        source = Source(path.read_text(encoding="utf-8"), path.name)
        for op in source.parse(ParsingContext()).walk():
            if op in source.positions:
                first_uses.setdefault(("op", op.name), _excerpt(source.text, source.positions[op]))
            arguments = (
                type for region in op.regions for block in region.blocks for type in block.arg_types
            )
            used = (*op.result_types, *arguments, *op.properties.values(), *op.attributes.values())
            for attribute in used:
                first_uses.setdefault(("attribute", attribute.name), str(attribute))
    return first_uses


def _excerpt(text, position):
    """The lines of the op that starts here."""
    lines = []
    depth = 0
    for line in text[text.rfind("\n", 0, position) + 1 :].splitlines():
        lines.append(line)
        depth += line.count("{") - line.count("}")
        if depth == 0:
            break
    lines = textwrap.dedent("\n".join(lines)).splitlines()
    if len(lines) > MOST_LINES:
        return f"{lines[0]} ... }}"
    return "\n".join(lines)


def _parts(title, definitions):
    def describe(name, definition):
        if isinstance(definition, OptionalDef):
            return f"`{name}` (optional)"
        if isinstance(definition, VariadicDef):
            return f"`{name}` (any number)"
        return f"`{name}`"

    names = [describe(name, definition) for name, definition in definitions]
    return f"{title}: {', '.join(names)}." if names else ""


def _op_entry(op):
    definition = op.get_irdl_definition()
    parts = [
        _parts("Operands", definition.operands),
        _parts("Properties", definition.properties.items()),
        _parts("Results", definition.results),
    ]
    example = f"```text\n{examples()['op', op.name]}\n```"
    signature = " ".join(filter(None, parts))
    return [f"### `{op.name}`", description(op), example, signature]


def _attribute_entry(attribute):
    sigil = "!" if issubclass(attribute, TypeAttribute) else "#"
    example = f"```text\n{examples()['attribute', attribute.name]}\n```"
    entry = [f"### `{sigil}{attribute.name}`", description(attribute), example]
    if issubclass(attribute, ScheduleAttr):
        fields = attribute.fields().values()
        rows = [f"| `{field.name}` | {field.meaning} | {field.expected} |" for field in fields]
        entry.append("\n".join(["| field | meaning | values |", "| --- | --- | --- |", *rows]))
    return entry


def _section(dialect):
    parts = [f"## {dialect.name}", INTRODUCTIONS.get(dialect.name)]
    for attribute in dialect.attributes:
        parts += _attribute_entry(attribute)
    for op in ops_of(dialect):
        parts += _op_entry(op)
    return "\n\n".join(filter(None, parts))


def _program(path):
    comment, code = re.fullmatch(r"// (.*?)\n(.*)", path.read_text(encoding="utf-8"), re.S).groups()
    return f"{comment}\n\n```mlir\n{code}```"


def text():
    names = [dialect.name for dialect in dialects()]
    return TEMPLATE.format(
        command=COMMAND,
        overview="\n".join(f"| [`{name}`](#{name}) | {PURPOSES[name]} |" for name in names),
        sections="\n\n".join(map(_section, dialects())),
        programs="\n\n".join(map(_program, PROGRAMS)),
    )


if __name__ == "__main__":
    PAGE.write_text(text(), encoding="utf-8")
