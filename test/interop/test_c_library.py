"""The exported library, in programs that have no Python."""

import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from exports import Program, export, tool
from graphs import Graph, assert_close, codes, noise, reference
from merged_decoder import decoder, first_step, later_step
from platforms import IS_X86
from stepwell.processors import host_cpu, host_level
from stepwell.tools.main import execute

EXAMPLES = Path(__file__).parents[2] / "examples"
OLDEST = "cpu:x86-64-v2" if IS_X86 else "cpu"


def detector():
    """Its output's length depends on the data, and so does whether it fails."""
    g = Graph()
    image, rows = g.input("n", 8, "h", 24, name="image"), g.input("n", dtype=np.int64, name="rows")
    scores = g.Reshape(g.silu(g.conv(g.conv(image, 8, 32), 32, 16)), [-1])
    kept = g.Compress(scores, g.Greater(scores, 1.5), axis=0)
    return g.model(kept, g.Gather(g.weight(5, 3), rows, name="100% {odd} */"))


def case(n, h, row=0):
    return [noise(n, 8, h, 24, seed=h), np.full(n, row, np.int64)]


def wanted(inputs):
    return reference(detector(), dict(zip(["image", "rows"], inputs, strict=True)))


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return Program(detector(), tmp_path_factory.mktemp("library"), OLDEST)


def test_calls_with_open_and_data_dependent_sizes_leak_nothing(program):
    good = [case(1, 5), case(2, 17, -1), case(1, 1), [np.zeros_like(x) for x in case(1, 3)]]
    valgrind = [tool("valgrind"), "-q", "--error-exitcode=9", "--leak-check=full"]
    failed, *results = program.call(
        [case(1, 4, 9), *good], [*valgrind, "--errors-for-leak-kinds=all"]
    )
    assert failed[0] == 5
    for inputs, outputs in zip(good, results, strict=True):
        assert_close(outputs, wanted(inputs))


def test_an_output_of_open_rank_has_the_rank_of_each_run(tmp_path):
    g = Graph()
    x = g.input("n", 3, "m")
    proto = g.model(g.Squeeze(x), g.Neg(x))
    cases = [g.feeds(n=1, m=1), g.feeds(n=2, m=4), g.feeds(n=1, m=5)]
    valgrind = [tool("valgrind"), "-q", "--error-exitcode=9", "--leak-check=full"]
    results = Program(proto, tmp_path, OLDEST).call([[feeds[x]] for feeds in cases], valgrind)
    for feeds, outputs in zip(cases, results, strict=True):
        assert_close(outputs, reference(proto, feeds), 0)


def test_wrong_calls_get_a_code_and_a_message(program):
    image, rows = case(2, 4)
    *faults, fine = program.call(
        [
            [image.astype(np.float64), rows],
            [image[0], rows],
            [image[:, :3], rows],
            [image, rows[:1]],
            [image, rows + 5],
            [image, rows],
        ]
    )
    takes = "the model takes image: float32[n, 8, h, 24], but"
    advice = "If axes of one name may differ, export the .onnx file with --general"
    assert faults[:4] == [
        (4, f"{takes} that input has element type 11 and rank 4"),
        (4, f"{takes} that input has element type 1 and rank 3"),
        (4, f"{takes} axis 1 of that input is 3, not 8"),
        (4, f"the model takes rows: int64[n], but axis 0 of that input is 1, not 2. {advice}"),
    ]
    assert faults[4][0] == 5
    assert "node '100% {odd} */'" in faults[4][1]
    assert_close(fine, wanted([image, rows]))


def test_a_message_has_the_sizes_of_the_run(tmp_path):
    g = Graph()
    program = Program(g.model(g.Add(g.input("a"), g.input("b"), name="sum")), tmp_path)
    [(status, message)] = program.call([[noise(23), noise(45)]])
    assert status == 5
    assert all(word in message for word in ("'sum'", "23", "45"))


@pytest.mark.parametrize("damage", ["flipped", "swapped", "short", "missing"])
def test_bad_weights_are_refused(program, damage, tmp_path, monkeypatch):
    data = program.weights.read_bytes()
    monkeypatch.setattr(program, "weights", tmp_path / "other.weights")
    flipped, swapped = data[:-1] + bytes([data[-1] ^ 128]), data[64:128] + data[:64] + data[128:]
    if content := {"flipped": flipped, "swapped": swapped, "short": data[:100]}.get(damage):
        program.weights.write_bytes(content)
    done = program.start()
    assert done.returncode == 3
    assert str(program.weights) in done.stderr.decode()


def test_a_negative_thread_count_is_refused(program):
    assert b"threads must be from 1 to 1024" in program.start(threads=-1).stderr


@pytest.mark.skipif(not IS_X86, reason="the C compiler is not for x86-64")
def test_an_older_processor_is_refused_without_an_illegal_instruction(program, tmp_path):
    old = [tool("qemu-x86_64"), "-cpu", "Nehalem"]
    done = Program(detector(), tmp_path, "cpu:znver4").start(under=old)
    assert done.returncode == 2
    assert b"this processor lacks fma" in done.stderr
    assert_close(program.call([case(1, 5)], old)[0], wanted(case(1, 5)))


def test_aarch64_code_runs_and_uses_neon(tmp_path):
    program, cases = Program(detector(), tmp_path, "cpu:aarch64"), [case(1, 5), case(2, 9)]
    for inputs, outputs in zip(cases, program.call(cases), strict=True):
        assert_close(outputs, wanted(inputs))
    listing = subprocess.check_output(
        [tool("aarch64-linux-gnu-objdump"), "-d", tmp_path / "model.o"]
    )
    assert listing.count(b"fmla\tv") >= 24


@pytest.mark.skipif(not IS_X86, reason="only an emulator can lack the dot product")
def test_arm_dot_product_is_exact_and_is_asked_for(tmp_path):
    g, w, x = Graph(), codes(6, 40), codes(9, 6, dtype=np.uint8)
    y = g.MatMulInteger(g.input("n", 6, dtype=np.uint8), w, np.uint8(7), np.int8(-2))
    program = Program(g.model(y), tmp_path, "cpu:cortex-a76")
    assert_close(program.call([[x]])[0], [(x.astype(np.int32) - 7) @ (w.astype(np.int32) + 2)])
    objdump = [tool("aarch64-linux-gnu-objdump"), "-d", tmp_path / "model.o"]
    assert subprocess.check_output(objdump).count(b"sdot\tv") >= 16
    program.runner += ["-cpu", "cortex-a53"]
    done = program.start()
    assert (done.returncode, b"this processor lacks dotprod" in done.stderr) == (2, True)


@pytest.mark.slow
def test_the_default_target_keeps_its_dot_product_only_for_code_that_has_one(tmp_path):
    g, w, x = Graph(), codes(8, 40), codes(9, 8, dtype=np.uint8)
    program = Program(g.model(g.MatMulInteger(g.input("n", 8, dtype=np.uint8), w)), tmp_path)
    assert_close(program.call([[x]])[0], [x.astype(np.int32) @ w])
    has_dot_product = host_cpu().byte_factor or host_cpu().multiplies_pairs
    expected = host_cpu() if has_dot_product else host_level()
    assert f"cpu:{expected.name}" in (tmp_path / "model.h").read_text()
    export(detector(), tmp_path, "--name", "model")
    assert f"cpu:{host_level().name}" in (tmp_path / "model.h").read_text()


def test_two_models_link_into_one_cpp_program_through_cmake(tmp_path):
    for name in "first", "second":
        export(EXAMPLES / "digits.onnx", tmp_path / name, "--name", name)
    (tmp_path / "both.cpp").write_text("""
        #include <cstdio>
        #include "first.h"
        #include "second.h"
        int main() {
            first_context *a; second_context *b;
            float pixels[64] = {}; int64_t shape[] = {1, 1, 8, 8};
            stepwell_tensor in{pixels, STEPWELL_FLOAT32, 4, shape}, x, y;
            if (first_create("first/first.weights", 2, &a) || first_run(a, &in, &x)) return 1;
            if (second_create("second/second.weights", 0, &b) || second_run(b, &in, &y)) return 2;
            bool same = x.data != y.data && *(const float *)x.data == *(const float *)y.data;
            std::printf("%s %d %d", second_output(0)->description, same, first_input(1) == nullptr);
            first_free(a); second_free(b);
        }""")
    (tmp_path / "CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.21)
        project(both C CXX)
        add_subdirectory(first)
        add_subdirectory(second)
        add_executable(both both.cpp)
        target_compile_options(both PRIVATE -Wall -Wextra -pedantic -Werror)
        target_link_libraries(both first second)""")
    tool("c++")
    script = f"'{tool('cmake')}' -B build >&2 && cmake --build build >&2 && build/both"
    printed = subprocess.check_output(script, shell=True, cwd=tmp_path)
    assert printed == b"probabilities: float32[batch, 10] 1 1"


def test_the_examples_build_with_the_shared_library(tmp_path):
    export(EXAMPLES / "digits.onnx", tmp_path)
    printed = []
    for source in tmp_path / "main.c", EXAMPLES / "digits.c":
        script = f"'{tool('cc')}' -std=c99 -Wall -Werror '{source}' -I. -L. -ldigits"
        script += " && LD_LIBRARY_PATH=. ./a.out"
        printed.append(subprocess.check_output(script, shell=True, cwd=tmp_path))
    assert printed == [b"probabilities: [1, 10]\n", b"It is a 7.\n"]


def test_odd_names_stay_text_and_own_files_are_kept(tmp_path, capsys):
    g = Graph()
    onnx.save(g.model(g.Neg(g.input(2, name='*/ "a"\n??/ \\'))), path := tmp_path / "3 d-é.onnx")
    (tmp_path / "main.c").write_text("/* mine */")
    export(path, tmp_path)
    assert "kept your own" in capsys.readouterr().out
    assert (tmp_path / "main.c").read_text() == "/* mine */"
    check = [tool("cc"), "-std=c99", "-Wall", "-Werror", "-fsyntax-only", tmp_path / "model_3_d.h"]
    subprocess.run(check, check=True)


@pytest.mark.parametrize(
    ("options", "words"),
    [(["--name", "a b"], "cannot be named 'a b'"), (["--target", "cuda:sm_80"], "is for a CPU")],
)
def test_a_refused_export_writes_nothing(options, words, tmp_path, capsys):
    assert execute(["export", str(EXAMPLES / "digits.onnx"), "-o", str(tmp_path / "out"), *options])
    assert words in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_a_general_library_serves_axes_that_share_a_name_and_differ(tmp_path):
    calls = [later_step(), first_step(), later_step()]
    program = Program(decoder(), tmp_path, options=["--general", "--shape", "audio=2x6x8"])
    *results, wrong = program.call(
        [list(feeds.values()) for feeds in [*calls, later_step() | {"past_self": noise(3, 1, 8)}]]
    )
    for feeds, outputs in zip(calls, results, strict=True):
        assert_close(outputs, reference(decoder(), feeds))
    assert wrong[0] == 5
    assert "Concat->b_self" in wrong[1]


def test_one_element_passes_for_a_scalar(tmp_path):
    g = Graph()
    program = Program(g.model(g.Neg(g.input())), tmp_path)
    [one], (status, _) = program.call([[np.float32([[2]])], [noise(1, 2)]])
    assert (one, status) == (-2, 4)


def test_contexts_share_weights_that_outlive_their_file(tmp_path):
    export(EXAMPLES / "digits.onnx", tmp_path)
    (tmp_path / "two.c").write_text("""
        #include <stdio.h>
        #include <unistd.h>
        #include "digits.h"
        static float run(digits_context *context) {
            float pixels[64] = {1, 2, 3}; int64_t shape[] = {1, 1, 8, 8};
            stepwell_tensor in = {pixels, STEPWELL_FLOAT32, 4, shape}, out;
            return digits_run(context, &in, &out) ? -1 : *(const float *)out.data;
        }
        int main(void) {
            digits_context *a, *b, *c;
            if (digits_create("digits.weights", 1, &a)) return 1;
            if (digits_create("digits.weights", 0, &b)) return 2;
            float before = run(a);
            FILE *file = fopen("digits.weights", "r+");
            for (int n = 0; n < 4096; n++) fputc(64, file);
            fclose(file);
            if (before <= 0 || run(a) != before) return 3;
            if (digits_create("digits.weights", 1, &c) != STEPWELL_BAD_WEIGHTS) return 4;
            digits_free(c); digits_free(a);
            if (truncate("digits.weights", 0) || run(b) != before) return 5;
            digits_free(b);
        }""")
    script = f"'{tool('cc')}' two.c digits.o -lm -pthread && ./a.out"
    subprocess.run(script, shell=True, cwd=tmp_path, check=True)
