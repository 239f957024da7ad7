"""Libraries for other systems: Windows under Wine, musl, and macOS as far as linking."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from exports import Program, export, tool, wine, zig_cc
from graphs import assert_close, noise, reference
from networks import with_c_functions
from platforms import IS_WINDOWS, IS_X86

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[2] / "examples"
needs_x86 = pytest.mark.skipif(not IS_X86, reason="the program is for x86-64")


def check(program):
    image = noise(2, 8, 17, 24)
    good, (status, message) = program.call([[image, np.int64([1, -1])], [image, np.int64([1, 9])]])
    assert_close(good, reference(with_c_functions(), {"x0": image, "x1": np.int64([1, -1])}))
    assert status == 5
    assert "node 'pick'" in message


def test_this_systems_compiler_links_the_example(tmp_path):
    compiler = shutil.which("cc") or shutil.which("gcc") or pytest.skip("there is no C compiler")
    export(EXAMPLES / "digits.onnx", tmp_path)
    code = ["digits.obj"] if IS_WINDOWS else ["digits.o", "-lm", "-pthread"]
    command = [compiler, EXAMPLES / "digits.c", *code, "-I.", "-o", "read.exe"]
    subprocess.run(command, cwd=tmp_path, check=True)
    printed = subprocess.check_output([tmp_path / "read.exe"], cwd=tmp_path, text=True)
    assert printed == "It is a 7.\n"


@needs_x86
@pytest.mark.parametrize("target", ["cpu+windows", "cpu:x86-64+windows"])
def test_windows(target, tmp_path):
    check(Program(with_c_functions(), tmp_path, target))


@needs_x86
def test_a_dll_reads_weights_at_any_path(tmp_path):
    export(EXAMPLES / "digits.onnx", tmp_path, "--target", "cpu+windows")
    (tmp_path / "Zoë 模型").mkdir()
    (tmp_path / "digits.weights").rename(tmp_path / "Zoë 模型" / "digits.weights")
    text = (EXAMPLES / "digits.c").read_text().replace('"digits.w', '"Zoë 模型/digits.w')
    (tmp_path / "read.c").write_text(text, encoding="utf-8")
    command = [tool("x86_64-w64-mingw32-gcc"), "read.c", "digits.dll", "-o", "read.exe"]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert subprocess.check_output([*wine(), "read.exe"], cwd=tmp_path) == b"It is a 7.\r\n"


@needs_x86
def test_a_windows_object_probes_its_stack_unwinds_and_suits_every_linker(tmp_path):
    """Wine needs neither of the first two. All C libraries there have these functions."""
    export(EXAMPLES / "digits.onnx", tmp_path, "--target", "cpu+windows")
    command = [tool("x86_64-w64-mingw32-objdump"), "-hdrt", tmp_path / "digits.obj"]
    listing = subprocess.check_output(command, text=True)
    assert "file format pe-x86-64" in listing
    assert ".pdata" in listing
    assert re.search(r"call .*\n.*REL32\s+stepwell.probe_stack", listing)
    frames = re.findall(r"sub +\$0x(\w+),%rsp", listing)
    assert max(int(size, 16) for size in frames) < 4096
    undefined = re.findall(r"\(sec  0\).* (?:__imp_)?(\w+)$", listing, re.M)
    of_c_library = {name for name in undefined if not name[0].isupper()}
    assert of_c_library == {"memcpy", "memmove", "memset", "strcmp", "strncmp", "_fltused"}


@needs_x86
@pytest.mark.parametrize("target", ["cpu", "cpu:x86-64"])
def test_musl(target, tmp_path):
    check(Program(with_c_functions(), tmp_path, target, compiler=zig_cc("x86_64-linux-musl")))


def test_the_code_for_apples_processors_is_right_on_linux(tmp_path):
    check(Program(with_c_functions(), tmp_path, "cpu:apple-m2+linux"))


def test_a_macos_object_links_with_the_systems_library_alone(tmp_path):
    export(with_c_functions(), tmp_path, "--target", "cpu:apple-m1")
    mach_o_for_arm64 = bytes.fromhex("cffaedfe 0c000001")
    assert (tmp_path / "model.o").read_bytes().startswith(mach_o_for_arm64)
    command = [*zig_cc("aarch64-macos.12.0"), "main.c", "model.o", "-o", "example"]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert (tmp_path / "example").read_bytes().startswith(mach_o_for_arm64)
