"""The streams of an exported library give what those of Python give."""

import re
import struct
import subprocess

import numpy as np
import onnx
import pytest
import states
import stepwell
from exports import INPUTS, Program, encode, export, tool
from graphs import Graph, assert_close, noise, slow_but_for
from platforms import IS_X86
from states import MODELS, Stateful
from stepwell.tools.main import execute

CREATE, RUN, STATE, COPY, PLAIN, RACE = range(6)  # as in streams.c
STREAMS, RACE_RUNS = 4, 50
TARGET = "cpu:x86-64-v2" if IS_X86 else "cpu"  # which valgrind can run


def carry_options(carry):
    return [f"--carry={output}={input}" for output, input in carry.items()]


class Twins(Program):
    """Does each action in Python at once, and all of them in C at `compare`."""

    source = INPUTS / "streams.c"

    def __init__(self, case, folder, *options, target=TARGET):
        super().__init__(case.proto, folder, target, [*carry_options(case.carry), *options])
        self.model = stepwell.compile(case.proto, carry=case.carry)
        self.streams, self.requests, self.wanted = {}, [], []

    def do(self, action, number=0, feeds=None, fails=None):
        """`fails` is the status that C must give, and words of its message."""
        self.requests += [struct.pack("<2q", action, number), *map(encode, self._ordered(feeds))]
        self.wanted.append(fails or list(self._in_python(action, number, feeds) or ()))

    def _ordered(self, values):
        return [values[info.name] for info in self.model.inputs if info.name in (values or ())]

    def _in_python(self, action, number, feeds):
        if action == CREATE:
            self.streams[number] = self.model.stream(feeds)
        elif action == COPY:
            self.streams[number] = self.streams[0].copy()
        elif action == STATE:
            return self._ordered(self.streams[number].state())
        elif action == RACE:
            for stream in list(self.streams.values()) * RACE_RUNS:
                stream.run(feeds)
        else:
            return (self.model if action == PLAIN else self.streams[number]).run(feeds).values()

    def compare(self, under=()):
        answers = self.ask(b"".join(self.requests), under)
        for wanted in self.wanted:
            got = answers.result(len(wanted))
            assert type(got) is type(wanted), got
            if isinstance(wanted, tuple):
                assert got[0] == wanted[0]
                assert wanted[1] in got[1]
            else:
                assert_close(got, wanted, 1e-5)
        assert not answers.read()


def valgrind():
    options = ["-q", "--error-exitcode=9", "--leak-check=full", "--errors-for-leak-kinds=all"]
    return [tool("valgrind"), *options]


def use_everything(twins, case):
    twins.do(CREATE, 0, case.initial)
    twins.do(STATE)
    for n in range(8):
        failing = case.step(n) | {"x": case.step(n)["x"] + 1, "token": np.int64([9])}
        twins.do(RUN, 0, failing, fails=(5, "node 'lookup'"))
        twins.do(STATE)
        twins.do(PLAIN, 0, failing | twins.streams[0].state(), fails=(5, "node 'lookup'"))
        twins.do(PLAIN, 0, case.step(n) | twins.streams[0].state())
        twins.do(RUN, 0, case.step(n))
    twins.do(COPY, 1)
    twins.do(RUN, 1, case.step(8) | {"x": -case.step(8)["x"]})
    twins.do(RUN, 0, case.step(8))
    twins.do(STATE, 0)
    twins.do(STATE, 1)


@pytest.mark.parametrize("name", slow_but_for(MODELS, "padded"))
def test_it_equals_pythons_stream_survives_failures_and_leaks_nothing(name, tmp_path):
    case = MODELS[name]()
    twins = Twins(case, tmp_path)
    use_everything(twins, case)
    twins.compare(valgrind())


@pytest.mark.slow
@pytest.mark.parametrize("name", ["concat", "attention", "padded"])
def test_a_general_library_updates_in_place_too(name, tmp_path, capsys):
    case = MODELS[name]()
    twins = Twins(case, tmp_path, "--general")
    assert "no state is updated in place" not in capsys.readouterr().out
    use_everything(twins, case)
    twins.compare(valgrind())


@pytest.mark.slow
def test_it_works_on_aarch64(tmp_path):
    case = MODELS["padded"]()
    twins = Twins(case, tmp_path, target="cpu:aarch64")
    use_everything(twins, case)
    twins.compare()


@pytest.mark.slow
@pytest.mark.parametrize("is_cut", [False, True])
def test_a_stream_passes_between_variants(is_cut, tmp_path, capsys):
    """Two axes have one name, so only the fast variant knows that nothing is cut."""
    g = Graph()
    past, x = g.input(2, "n", name="past"), g.input(2, "n", name="x")
    start = g.Sub(g.Shape(past, start=1), g.Shape(x, start=1))
    present = g.Concat(g.Slice(past, start, [2**62], [1]) if is_cut else past, x, axis=1)
    proto = g.model(g.ReduceSum(present), present)
    case = Stateful(proto, {present: past}, {past: noise(2, 1)}, None, 1)
    twins = Twins(case, tmp_path, "--general")
    assert ("no state is updated in place" in capsys.readouterr().out) == is_cut
    twins.do(CREATE, 0, case.initial)
    for count in 1, 2, 3, 7, 1:
        twins.do(RUN, 0, {"x": noise(2, count, seed=count)})
        twins.do(STATE)
    twins.compare(valgrind())


@pytest.mark.slow
def test_streams_run_on_several_threads(tmp_path):
    case = states.concat()
    twins = Twins(case, tmp_path)
    twins.do(CREATE, 0, case.initial)
    for number in range(1, STREAMS):
        twins.do(COPY, number)
        twins.do(RUN, number, case.step(number))
    twins.do(RACE, 0, case.step(0))
    for number in range(STREAMS):
        twins.do(STATE, number)
    twins.compare()


@pytest.mark.slow
def test_a_growing_state_is_not_copied_in_each_run(tmp_path):
    case, runs = states.concat(), 1000
    twins = Twins(case, tmp_path)
    twins.do(CREATE, 0, case.initial)
    for _ in range(runs):
        twins.do(RUN, 0, case.step(0))
    report = twins.start(b"".join(twins.requests), [tool("valgrind")], threads=1).stderr.decode()
    allocated = int(re.search(r"([\d,]+) bytes allocated", report)[1].replace(",", ""))
    copies = runs * twins.streams[0].state()["past"].nbytes // 2
    assert allocated < copies / 10


@pytest.mark.slow
def test_scalars_open_ranks_and_wrong_calls(tmp_path):
    g = Graph()
    count, row = g.input(dtype=np.int64, name="count"), g.input("n", name="row")
    x = g.input("m", "k", name="x")
    squeezed = g.Squeeze(g.Add(x, g.ReduceSum(row)))
    following = g.Add(count, np.int64(1))
    proto = g.model(g.Squeeze(x), squeezed, following)
    initial = {count: np.array(5, np.int64), row: noise(4)}
    twins = Twins(Stateful(proto, {following: count, squeezed: row}, initial, None, None), tmp_path)
    twins.do(CREATE, 0, initial | {row: noise(2, 2)}, fails=(4, "takes row: float32[n], but"))
    twins.do(CREATE, 0, initial)
    twins.do(RUN, 0, {x: noise(3)}, fails=(4, "takes x: float32[m, k], but"))
    twins.do(PLAIN, 0, initial | {x: noise(3, 1)})
    for shape in (1, 3), (5, 1), (2, 3):
        twins.do(RUN, 0, {x: noise(*shape)})
        twins.do(STATE)
    twins.do(RUN, 0, {x: noise(1, 3)}, fails=(4, "has element type 1 and rank 2"))
    twins.compare(valgrind())


@pytest.mark.slow
def test_a_state_may_come_back_with_more_axes_than_any_input_has(tmp_path):
    g = Graph()
    total, x = g.input(name="total"), g.input("n", name="x")
    column = g.Unsqueeze(g.Add(x, total), np.array([1]))
    squeezed = g.Squeeze(g.Mul(column, x))
    proto = g.model(g.Neg(x), squeezed)
    initial = {total: np.array(2, np.float32)}
    twins = Twins(Stateful(proto, {squeezed: total}, initial, None, None), tmp_path)
    twins.do(CREATE, 0, initial)
    for length in 1, 3:
        twins.do(RUN, 0, {x: noise(length)})
        twins.do(STATE)
    twins.compare(valgrind())


def test_a_library_that_carries_nothing_has_no_streams(tmp_path):
    g = Graph()
    export(g.model(g.Neg(g.input(2))), tmp_path)
    assert "stream" not in (tmp_path / "model.h").read_text()
    symbols = subprocess.check_output([tool("nm"), "-g", tmp_path / "model.o"], text=True)
    assert "model_run" in symbols
    assert "stream" not in symbols


def test_an_output_of_another_type_is_refused(tmp_path, capsys):
    g = Graph()
    y = g.Cast(g.input(2, name="x"), to=7)
    onnx.save(g.model(y), path := tmp_path / "model.onnx")
    assert execute(["export", str(path), "-o", str(tmp_path / "out"), "--carry", f"{y}=x"]) == 1
    assert "cannot carry output" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
