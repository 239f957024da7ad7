"""Joins the kernels, the host function, the runtime and the API into one object file.

Only the API is visible outside it, under the library's name, so that several models link into one
program.
"""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from xdsl.dialects.builtin import ModuleOp

from ...dialects.module import kernels, main_function
from ...driver.llvm import generate
from ...driver.registry import target_of
from ...lowering.loops_to_llvm.host import launches_of
from ...processors import Cpu
from ...runtime.abi import entry_point
from ...runtime.artifact import Artifact
from ...systems import WINDOWS
from .machine_code import PROBE_STACK, machine_code
from .tables import GENERAL_PREFIX, tables

_API_PREFIX = "api_"
_HIDDEN_PREFIX = "stepwell."
# The attributes of every function there: tables for unwinding, and the probe of a large frame.
_ON_WINDOWS = f'uwtable "probe-stack"="{_HIDDEN_PREFIX}{PROBE_STACK}"'


def object_file(
    module: ModuleOp, general: ModuleOp | None, artifact: Artifact, weights: np.ndarray, name: str
) -> bytes:
    cpu: Cpu = target_of(module).processor
    support = [f'target triple = "{cpu.triple}"', tables(artifact, weights, cpu.required_features)]
    support += machine_code(cpu.platform)
    bitcode = Path(__file__).with_name("bitcode") / f"{cpu.platform.name}.bc"
    with (
        llvm.create_context() as context,
        llvm.parse_bitcode(bitcode.read_bytes(), context) as whole,
    ):
        whole.triple = cpu.triple
        parts = [llvm.parse_assembly("\n".join(support), context), _variant(module, "", context)]
        if general is not None:
            parts.append(_variant(general, GENERAL_PREFIX, context))
        for part in parts:
            part.data_layout = whole.data_layout
            whole.link_in(part)
        _show_only_the_api(whole, name, has_streams=bool(artifact.program.carried))
        text = str(whole)
    if cpu.platform.system == WINDOWS:
        text = re.sub(r"^attributes #\d+ = \{", rf"\g<0> {_ON_WINDOWS}", text, flags=re.MULTILINE)
    return generate(text, cpu, for_a_linker=True)


def _variant(module: ModuleOp, prefix: str, context: Any) -> llvm.ModuleRef:
    """The host function and its kernels, with the prefix before the name of each."""
    main = main_function(module)
    used = {launch.kernel.data for launch in launches_of(main)}
    ops = [*(kernel for kernel in kernels(module) if kernel.sym_name.data in used), main]
    code = llvm.parse_assembly(target_of(module).translate(*ops), context)
    # The host function is not optimised: it only prepares launches, and that would take long.
    for attribute in "noinline", "optnone":
        code.get_function(entry_point(main.sym_name.data)).add_function_attribute(attribute)
    for value in (*code.functions, *code.global_variables):
        if not value.is_declaration:
            value.name = prefix + value.name
    return code


def _show_only_the_api(whole: llvm.ModuleRef, name: str, has_streams: bool) -> None:
    """The hidden names get a dot first, so that no library's name can clash with them."""
    public = list[Any]()
    for value in (*whole.functions, *whole.global_variables):
        if value.is_declaration or value.linkage == llvm.Linkage.private:
            continue
        is_needless = value.name.startswith(f"{_API_PREFIX}stream_") and not has_streams
        if value.name.startswith(_API_PREFIX) and not is_needless:
            public.append(value)
        else:
            value.linkage = "internal"
            value.name = _HIDDEN_PREFIX + value.name
    for value in public:
        value.name = f"{name}_{value.name.removeprefix(_API_PREFIX)}"
