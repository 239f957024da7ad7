"""Exports a model, links it into a C program, and calls that."""

import io
import platform
import shutil
import struct
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper
from stepwell.driver.registry import find_target
from stepwell.tools.main import execute

INPUTS = Path(__file__).parent / "interop" / "Inputs"


def tool(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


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

    def __init__(self, model, folder, target="cpu", options=()):
        is_foreign = (
            find_target(target).processor.triple.startswith("aarch64")
            and platform.machine() != "aarch64"
        )
        self.runner = [tool("qemu-aarch64")] if is_foreign else []
        compiler = [tool("aarch64-linux-gnu-gcc"), "-static"] if is_foreign else [tool("cc")]
        export(model, folder, "--name", "model", "--target", target, *options)
        self.path, self.weights = folder / "replay", folder / "model.weights"
        sources = [self.source, folder / "model.o", "-I", folder]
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
