"""An artifact runs on every processor that has the instructions in its code."""

import dataclasses

import llvmlite.binding as llvm
import numpy as np
import pytest
import stepwell
from graphs import Graph, codes
from platforms import IS_X86
from stepwell.driver.llvm import generate
from stepwell.processors import CPUS, host_cpu, host_features
from stepwell.runtime import features
from stepwell.runtime.artifact import write_artifact

V2, V3, V4 = (set(CPUS[f"x86-64-v{n}"].required_features) for n in (2, 3, 4))
ZEN5 = V4 | {"sse4a", "avxvnni", "avx512vnni", "avx512vbmi", "avx512vp2intersect", "gfni"}


pytestmark = pytest.mark.skipif(not IS_X86, reason="these are features of x86-64")


@pytest.fixture
def pretend(monkeypatch):
    """Makes this machine report other features."""

    def forget():
        host_cpu.cache_clear()
        host_features.cache_clear()

    def to_have(present):
        monkeypatch.setattr(llvm, "get_host_cpu_features", lambda: dict.fromkeys(present, True))
        forget()

    yield to_have
    forget()


@pytest.mark.parametrize(
    "present, cpu, required",
    [
        (ZEN5, "x86-64-v4", V4 | {"avx512vnni"}),
        (V3 | {"sse4a"}, "x86-64-v3", V3),
        (V3 | {"avxvnni", "gfni"}, "x86-64-v3", V3 | {"avxvnni"}),
        (V3 - {"f16c"} | {"xop", "fma4"}, "x86-64-v2", V2),
        ({"sse2", "sse3"}, "x86-64", {"sse2"}),
    ],
)
def test_the_default_target_is_a_level_and_its_dot_product(pretend, present, cpu, required):
    pretend(present)
    assert (host_cpu().cpu, set(host_cpu().required_features)) == (cpu, required)


def test_a_feature_that_the_code_does_not_use_may_be_missing(pretend, tmp_path):
    g = Graph()
    artifact = stepwell.compile(g.model(g.Neg(g.input(8))), "cpu:x86-64-v4").artifact
    named = sorted(ZEN5)
    write_artifact(dataclasses.replace(artifact, features=named), tmp_path / "m.stepwell")
    pretend(V4)
    assert stepwell.load(tmp_path / "m.stepwell").inputs[0].shape == (8,)
    pretend(V3)
    with pytest.raises(stepwell.Error, match=r"lacks \(avx512bw, avx512cd, avx512dq, avx512f, av"):
        stepwell.load(tmp_path / "m.stepwell")


@pytest.mark.parametrize(
    "target, used", [("cpu:znver4", "avx512vnni"), ("cpu:alderlake", "avxvnni")]
)
def test_dot_products_that_the_code_uses_may_not_be_missing(pretend, target, used):
    g = Graph()
    y = g.MatMulInteger(g.input(2, 32, dtype=np.uint8), codes(32, 16))
    artifact = stepwell.compile(g.model(y), target).artifact
    pretend(V4)
    named = [*V4, "avxvnni", "avx512vnni"]
    assert features.missing_features(named, artifact.program.objects) == [used]


def test_a_shuffle_that_llvm_made_of_sse4a_is_found():
    lanes = ", ".join(f"i32 {lane}" for lane in [1, 2, *[16] * 6, *["poison"] * 8])
    text = f"""define <16 x i8> @f(<16 x i8> %x) {{
      %y = shufflevector <16 x i8> %x, <16 x i8> zeroinitializer, <16 x i32> <{lanes}>
      ret <16 x i8> %y
    }}"""
    plain = CPUS["x86-64-v2"]
    amd = dataclasses.replace(plain, features=plain.features + ",+sse4a")
    assert features.may_use("sse4a", [generate(text, amd)])
    assert not features.may_use("sse4a", [generate(text, plain)])
