"""Writes `@dispatch`, which runs the variant that suits a call's sizes."""

from __future__ import annotations

from ...runtime.abi import with_layout
from ...runtime.artifact import Artifact, Program

# What the general variant's functions have before their names.
GENERAL_PREFIX = "general."
_HEAD = "define internal i64 @dispatch(ptr %call, ptr %arguments, ptr %results) #0 {"


def dispatch(artifact: Artifact) -> str:
    """It takes the arguments of the general variant, if there is one.

    The call's table has the fast variant's constants, and then the general one's.
    """
    fast = artifact.program
    declaration = f"declare i64 @{fast.entry}(ptr, ptr, ptr)"
    if artifact.general is None:
        run = f"%status = call i64 @{fast.entry}(ptr %call, ptr %arguments, ptr %results)"
        return "\n".join([declaration, _HEAD, run, "ret i64 %status", "}"])
    general = artifact.general.program
    source = f"""{declaration}
declare i64 @{GENERAL_PREFIX}{general.entry}(ptr, ptr, ptr)
{_HEAD}
  %fast.arguments = alloca [{len(fast.inputs) + len(fast.sizes)} x i64]
  call ptr @memcpy(ptr %fast.arguments, ptr %arguments, i64 {8 * len(fast.inputs)})
  {_bind_sizes(fast, general)}
  %status = call i64 @{fast.entry}(ptr %call, ptr %fast.arguments, ptr %results)
  ret i64 %status
general:
  %constants.field = getelementptr %Call, ptr %call, i64 0, i32 $constants
  %constants = load ptr, ptr %constants.field
  %later = getelementptr ptr, ptr %constants, i64 {len(artifact.constants)}
  store ptr %later, ptr %constants.field
  %other = call i64 @{GENERAL_PREFIX}{general.entry}(ptr %call, ptr %arguments, ptr %results)
  store ptr %constants, ptr %constants.field
  ret i64 %other
}}"""
    return with_layout(source)


def _bind_sizes(fast: Program, general: Program) -> str:
    """Stores the sizes in `%fast.arguments`, or goes to `%general` if one does not fit."""
    lines: list[str] = []
    values: dict[str, str] = {}
    for ours, theirs in zip(fast.inputs, general.inputs, strict=True):
        for wanted, given in zip(ours.shape, theirs.shape, strict=True):
            if isinstance(given, int):
                continue
            n = len(general.inputs) + general.sizes.index(given)
            lines.append(f"%field.{n} = getelementptr i64, ptr %arguments, i64 {n}")
            lines.append(f"%size.{n} = load i64, ptr %field.{n}")
            if isinstance(wanted, str) and wanted not in values:
                values[wanted] = f"%size.{n}"
                slot = len(fast.inputs) + fast.sizes.index(wanted)
                lines.append(f"%slot.{n} = getelementptr i64, ptr %fast.arguments, i64 {slot}")
                lines.append(f"store i64 %size.{n}, ptr %slot.{n}")
            else:
                expected = values[wanted] if isinstance(wanted, str) else wanted
                lines.append(f"%agrees.{n} = icmp eq i64 %size.{n}, {expected}")
                lines.append(f"br i1 %agrees.{n}, label %next.{n}, label %general\nnext.{n}:")
    return "\n  ".join(lines)
