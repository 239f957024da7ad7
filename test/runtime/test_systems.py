"""Targets that name a system, and what differs between systems."""

import ctypes
import gc
import os
import subprocess
import sys
import sysconfig
import threading
from pathlib import Path

import llvmlite.binding as llvm
import numpy as np
import pytest
import stepwell
from graphs import Graph, assert_close, noise, reference
from networks import with_c_functions
from platforms import IS_WINDOWS, IS_X86, only_on_linux
from stepwell import files, host
from stepwell.driver.registry import find_target
from stepwell.processors import host_cpu, host_platform
from stepwell.runtime.linker import runtime_object
from stepwell.runtime.native import native
from stepwell.systems import ARM, LINUX, MACOS, TRIPLES, WINDOWS, X86, Platform

DIGITS = Path(__file__).parents[2] / "examples" / "digits.onnx"
STEPWELL = Path(sysconfig.get_path("scripts"), "stepwell")
PROCESSORS = {X86: "x86-64-v2", ARM: "aarch64"}


@pytest.mark.parametrize(
    "triple, platform",
    [
        ("x86_64-conda-linux-gnu", (X86, LINUX)),
        ("aarch64-alpine-linux-musl", (ARM, LINUX)),
        ("x86_64-pc-windows-msvc", (X86, WINDOWS)),
        ("arm64-apple-darwin24.1.0", (ARM, MACOS)),
    ],
)
def test_llvms_names_for_a_platform(triple, platform):
    assert Platform.of(triple) == platform


@pytest.mark.parametrize(
    "name, full_name, platform",
    [
        ("cpu:znver4+windows", "cpu:znver4+windows", (X86, WINDOWS)),
        ("cpu:znver4+bf16+windows", "cpu:znver4+windows+bf16", (X86, WINDOWS)),
        ("cpu:aarch64+macos", "cpu:aarch64+macos", (ARM, MACOS)),
        ("cpu:apple-m1+linux", "cpu:apple-m1+linux", (ARM, LINUX)),
        ("cuda:sm_86+windows+tf32", "cuda:sm_86+tf32+windows", (X86, WINDOWS)),
    ],
)
def test_a_target_names_its_system(name, full_name, platform):
    for target in find_target(name), find_target(full_name):
        assert (target.full_name, target.host_processors()[0].platform) == (full_name, platform)


def test_without_one_it_is_this_machines_if_the_processor_suits():
    def system(name):
        return find_target(name).processor.platform.system

    here = host_platform().system
    assert system("cpu:x86-64-v3") == (here if IS_X86 else LINUX)
    assert system("cpu:cortex-a76") == (LINUX if IS_X86 else here)
    assert system("cpu:apple-m3") == (MACOS if IS_X86 else here)


@pytest.mark.parametrize(
    "name, words",
    [
        ("cpu:aarch64+windows", "no target for Windows on AArch64; .* macOS on AArch64"),
        ("cpu:znver4+windows+linux", "unknown target"),
        ("cpu:znver4+beos", "unknown target"),
    ],
)
def test_other_systems_are_refused(name, words):
    with pytest.raises(stepwell.Error, match=words):
        stepwell.compile(DIGITS, name)


@pytest.mark.parametrize("platform", TRIPLES, ids=lambda platform: platform.name)
def test_an_artifact_loads_only_on_its_own_platform(platform, tmp_path):
    g = Graph()
    proto = g.model(g.MatMul(g.input(2, 8), noise(8, 16)))
    target = f"cpu:{PROCESSORS[platform.architecture]}+{platform.system}"
    stepwell.compile(proto, target).save(path := tmp_path / "m.stepwell")
    if platform == host_platform():
        assert_close(stepwell.load(path).run(g.feeds()).values(), reference(proto, g.feeds()))
        return
    words = f"m.stepwell was compiled for {platform}, but this is {host_platform()}; compile it"
    with pytest.raises(stepwell.Error, match=words):
        stepwell.load(path)


@pytest.mark.skipif(not IS_X86, reason="Arm has an instruction for each of them")
def test_the_oldest_processor_finds_its_functions_in_this_c_library():
    feeds = {"x0": noise(1, 8, 5, 24), "x1": np.int64([1])}
    outputs = stepwell.compile(with_c_functions(), "cpu:x86-64").run(feeds)
    assert_close(outputs.values(), reference(with_c_functions(), feeds))


# All that the runtime, and a model with tiles, powers and remainders, may ask of macOS and Python.
MACOS_SYMBOLS = """
    __error bzero clock_gettime clock_gettime_nsec_np close fmodf free getpid madvise malloc memcpy
    memset mprotect open posix_memalign pow pthread_attr_destroy pthread_attr_init
    pthread_attr_setstacksize pthread_cond_broadcast pthread_cond_init pthread_cond_wait
    pthread_create pthread_join pthread_mutex_init pthread_mutex_lock pthread_mutex_unlock read
    sched_yield strcmp sysctlbyname
    PyCapsule_GetPointer PyCapsule_IsValid PyCapsule_New PyGILState_Ensure PyGILState_Release
    Py_DecRef Py_IncRef Py_IsInitialized
"""


@pytest.mark.slow
@only_on_linux("Windows lacks this linker, and a Mac runs the code")
def test_the_linker_takes_the_objects_for_macos():
    """The engine is one for Linux, since one for macOS starts only there."""
    program = stepwell.compile(with_c_functions(), "cpu:apple-m1").artifact.program
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    builder = llvm.JITLibraryBuilder()
    for code in *program.objects, runtime_object(TRIPLES[Platform(ARM, MACOS)]):
        assert code.startswith(bytes.fromhex("cffaedfe 0c000001"))  # Mach-O for arm64
        builder.add_object_img(code)
    for symbol in MACOS_SYMBOLS.split():
        builder.import_symbol(f"_{symbol}", 4096)
    entries = f"_{program.entry}", "_stepwell_run"
    for entry in entries:
        builder.export_symbol(entry)
    machine = llvm.Target.from_triple(TRIPLES[Platform(ARM, LINUX)]).create_target_machine()
    library = builder.link(llvm.create_lljit_compiler(machine, use_jit_link=True), "model")
    assert all(library[entry] for entry in entries)


def test_the_system_describes_the_processor():
    assert host.processor_name()
    if IS_X86:
        assert host_cpu().l2_bytes == host.l2_bytes() >= 128 << 10


@pytest.mark.skipif(not IS_WINDOWS, reason="elsewhere the C library decides what it keeps")
def test_up_to_64_mib_of_freed_results_are_used_again():
    def count_used_among(count):
        blocks = [native().new_block(4 << 20) for _ in range(count)]
        marks = [ctypes.c_int64.from_address(block + (1 << 20)) for block in blocks]
        used = sum(mark.value == 0x5EED for mark in marks)
        for block, mark in zip(blocks, marks, strict=True):
            mark.value = 0x5EED
            native().free_block(block)
        return used

    gc.collect()  # a model that is freed takes the spares with it
    count_used_among(40)
    assert count_used_among(40) == 14  # of 4.5 MiB each


def test_a_save_waits_for_a_reader_and_else_keeps_the_old_file(tmp_path, monkeypatch):
    """Only Windows refuses to replace a file that is open."""
    (path := tmp_path / "m.stepwell").write_bytes(b"old")
    reader = path.open("rb")
    if IS_WINDOWS:
        with monkeypatch.context() as patch:
            patch.setattr(files, "REPLACE_PATIENCE_SECONDS", 0.1)
            with pytest.raises(stepwell.Error, match=r"m\.stepwell: another program has it open"):
                files.write_atomically(path, [b"new"])
        assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]
    closer = threading.Timer(0.3, reader.close)
    closer.start()
    files.write_atomically(path, [b"new"])
    closer.join()
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"new"]


@pytest.mark.slow
def test_any_letters_pass_through_paths_and_pipes(tmp_path):
    (folder := tmp_path / "Zoë's 模型 & co").mkdir()
    g = Graph()
    proto = g.model(g.MatMul(g.input(1, 64, name="größe 高"), noise(64, 64)))
    proto.graph.node[0].output[0] = proto.graph.output[0].name = "ответ"
    (folder / "netz ü.onnx").write_bytes(proto.SerializeToString())
    np.save(folder / "eingabe é.npy", noise(1, 64))
    environment = os.environ | {"STEPWELL_CACHE": str(folder / "cache")}

    def tool(*arguments, input=b""):
        command = [STEPWELL, *arguments]
        return subprocess.check_output(command, input=input, cwd=folder, env=environment)

    text = tool("opt", "-p", "onnx-to-linalg", input=tool("import-onnx", "netz ü.onnx"))
    assert "größe 高".encode() in text
    assert b"\r" not in text
    (folder / "text ß.mlir").write_bytes(text.replace(b"\n", b"\r\n"))
    tool("compile", "text ß.mlir", "-o", "fertig ø.stepwell")
    printed = tool("run", "fertig ø.stepwell", "--input", "eingabe é.npy", "-o", "ы.npz")
    assert printed.startswith("ответ: float32[1, 64]".encode())
    assert b"\r" not in printed
    assert_close(np.load(folder / "ы.npz").values(), reference(proto, {"größe 高": noise(1, 64)}))


@pytest.mark.slow
def test_a_reader_may_leave_a_pipe_early():
    command = [sys.executable, "-m", "stepwell", "compile", DIGITS, "--emit", "loops"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)
