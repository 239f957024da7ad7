"""Upstream MLIR's tools as judges, and small models that have every kind of op between them."""

import subprocess
import sysconfig
from pathlib import Path

import numpy as np
import onnx.parser
from graphs import Graph
from networks import attention


def run_tool(name, text, *options):
    """The output of an installed program that reads IR, which must accept it."""
    program = Path(sysconfig.get_path("scripts"), name)
    done = subprocess.run([program, *options], input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[:3000]
    return done.stdout


def control_flow():
    """A branch, a loop that appends, routines, a size from data, a check and a random draw."""
    return onnx.parser.parse_model("""<ir_version: 9, opset_import: ["": 18]>
    g (bool c, int64 count, float[n] x, int64[2] picks) => (rows, kept, picked) {
        t = If(c) <then_branch = a () => (p) { p = Concat<axis = 0>(x, x) },
                   else_branch = b () => (q) { q = RandomUniformLike(x) }>
        rows = Loop(count, "") <body = step (int64 i, bool go) => (bool more, row) {
            more = Identity(go)
            row = LeakyRelu<alpha = 0.5>(x)
        }>
        zero = Constant<value_float = 0.0>()
        positive = Greater(t, zero)
        kept = Compress(t, positive)
        picked = Gather(x, picks)
    }""")


def convolution():
    """One that the CPU does by Winograd's filtering."""
    g = Graph()
    return g.model(g.Relu(g.conv(g.input(1, 16, "h", "w"), 16, 16)))


def fused_attention():
    """In float16, which a GPU multiplies on its tensor cores."""
    g, y = attention(dtype=np.float16)
    return g.model(y)


def integer_product():
    g = Graph()
    return g.model(g.MatMulInteger(g.input("n", 64, dtype=np.uint8), np.ones((64, 16), np.int8)))


MODELS = [control_flow, convolution, fused_attention, integer_product]
