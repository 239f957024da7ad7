"""The record that generated code, the native runtime and Python share."""

import ctypes

import llvmlite.binding as llvm
from stepwell.runtime.abi import Call, call_type
from stepwell.runtime.native import native


def test_llvm_lays_the_call_out_as_ctypes_does():
    native()  # starts LLVM
    module = llvm.parse_assembly(f"{call_type()}\n@call = external global %Call")
    type = module.get_global_variable("call").global_value_type
    layout = llvm.Target.from_default_triple().create_target_machine().target_data
    offsets = [layout.get_element_offset(type, number) for number in range(len(Call._fields_))]
    assert offsets == [getattr(Call, name).offset for name, _ in Call._fields_]
    assert layout.get_abi_size(type) == ctypes.sizeof(Call)
