"""Exports a model, links it into a C program, and calls that."""

import io
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper
from platforms import IS_LINUX
from stepwell.driver.registry import find_target
from stepwell.processors import host_platform
from stepwell.systems import WINDOWS
from stepwell.tools.main import execute

INPUTS = Path(__file__).parent / "interop" / "Inputs"


def tool(name):
    """Programs for the other systems are built on Linux too."""
    if not IS_LINUX:
        pytest.skip("C programs are built with Linux's tools")
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def wine():
    """Its prefix is kept in the checkout's build folder, since making one takes a while."""
    prefix = Path(__file__).parents[1] / "build" / "wine"
    prefix.parent.mkdir(exist_ok=True)
    settings = [f"WINEPREFIX={prefix}", "WINEDEBUG=-all", "WINEDLLOVERRIDES=mscoree,mshtml="]
    return ["env", *settings, "LC_ALL=C.UTF-8", tool("wine")]


def zig_cc(target):
    """A compiler with the headers and the libraries' symbols of other systems."""
    pytest.importorskip("ziglang")
    return [sys.executable, "-m", "ziglang", "cc", "-target", target]


def export(model, folder, *options):
    if isinstance(model, onnx.ModelProto):
        onnx.save(model, folder / "model.onnx")
        model = folder / "model.onnx"
    assert execute(["export", str(model), "-o", str(folder), *options]) == 0


def encode(array):
    head = [helper.np_dtype_to_tensor_dtype(array.dtype), array.ndim, *array.shape]
    return np.int64([*head, array.nbytes]).tobytes() + array.tobytes()


class Answers(io.BytesIO):
    def number(self):
        return struct.unpack("<q", self.read(8))[0]

    def tensor(self):
        dtype = helper.tensor_dtype_to_np_dtype(self.number())
        shape = [self.number() for _ in range(self.number())]
        return np.frombuffer(self.read(self.number()), dtype).reshape(shape)

    def result(self, count):
        """That many tensors, or the status and the message."""
        if status := self.number():
            return status, self.read(self.number()).decode()
        return [self.tensor() for _ in range(count)]


class Program:
    source = INPUTS / "replay.c"

    def __init__(self, model, folder, target="cpu", options=(), compiler=None):
        platform = find_target(target).processor.platform
        self.runner = []
        self.path, self.weights, code = folder / "replay", folder / "model.weights", "model.o"
        if platform.system == WINDOWS:
            self.runner, compiler = wine(), [tool("x86_64-w64-mingw32-gcc")]
            self.path, code = folder / "replay.exe", "model.obj"
        elif platform != host_platform() and not compiler:
            self.runner = [tool("qemu-aarch64")]
            compiler = [tool("aarch64-linux-gnu-gcc"), "-static"]
        compiler = compiler or [tool("cc")]
        export(model, folder, "--name", "model", "--target", target, *options)
        sources = [self.source, folder / code, "-I", folder]
        subprocess.run([*compiler, *sources, "-lm", "-pthread", "-o", self.path], check=True)

    def start(self, request=b"", under=(), threads=2):
        command = [*under, *self.runner, self.path, self.weights, str(threads)]
        return subprocess.run(command, input=request, capture_output=True)

    def call(self, cases, under=()):
        """For each list of inputs, the outputs, or the status and the message."""
        request = [struct.pack("<q", len(cases))]
        request += [encode(array) for case in cases for array in case]
        answers = self.ask(b"".join(request), under)
        count = int(self.path.with_name("model.h").read_text().split("OUTPUT_COUNT")[1].split()[0])
        return [answers.result(count) for _ in cases]

    def ask(self, request, under=()):
        done = self.start(request, under)
        assert done.returncode == 0, done.stderr.decode()
        return Answers(done.stdout)
