"""A stream gives what plain runs give when they are fed their own outputs."""

import copy
import pickle
import re
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

import graphs
import numpy as np
import pytest
import states
import stepwell
from graphs import Graph, noise, reference, slow_but_for
from states import MODELS, PlainRuns, assert_same
from stepwell.runtime import streams


@cache
def compiled(name):
    case = MODELS[name]()
    return case, stepwell.compile(case.proto, graphs.TARGET, carry=case.carry)


def follow(case, stream, steps, plain=None):
    plain = plain or PlainRuns(case, partial(reference, case.proto))
    for n in steps:
        assert_same(stream.run(case.step(n)), plain.step(case.step(n)))
        assert_same(stream.state(), plain.state)
    return plain


@pytest.mark.parametrize("name", slow_but_for(MODELS, "concat", "padded", "scatter", "history"))
def test_it_equals_onnxruntimes_runs_and_survives_failures(name):
    case, model = compiled(name)
    assert {state.axis for state in model.artifact.program.carried} == {case.axis}
    stream = model.stream(case.initial)
    plain = PlainRuns(case, partial(reference, case.proto))
    for n in range(14):
        other = {**case.step(n), "x": case.step(n)["x"] + 1, "token": np.int64([9])}
        with pytest.raises(stepwell.Error, match="node 'lookup'"):
            stream.run(other)
        if n % 2:
            assert_same(stream.state(), plain.state)
        follow(case, stream, [n], plain)


def test_an_interruption_after_the_last_kernel_leaves_the_state(monkeypatch):
    case, model = compiled("scatter")
    stream = model.stream(case.initial)
    plain = follow(case, stream, range(2))

    def interrupt():
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(streams, "Journal", interrupt)
        stream.run(case.step(7))
    follow(case, stream, range(2, 4), plain)


def test_the_room_of_a_growing_state_doubles():
    case, model = compiled("concat")
    stream = model.stream(case.initial)
    moves = 0
    address = None
    for _ in range(256):
        stream.run(case.step(0))
        held = stream._values()["past"]
        moves += held.address != address
        address = held.address
    assert moves <= 9


@pytest.mark.parametrize("name", ["concat", "scatter", "history"])
@pytest.mark.parametrize("duplicate", [stepwell.Stream.copy, copy.copy], ids=["method", "module"])
def test_a_copy_goes_on_separately(name, duplicate):
    case, model = compiled(name)
    first = model.stream(case.initial)
    plain = follow(case, first, range(4))
    second = duplicate(first)
    follow(case, second, [6, 7], copy.copy(plain))
    follow(case, first, [4, 5], plain)


def test_neither_the_first_values_nor_the_state_are_shared_with_the_caller():
    case, model = compiled("history")
    initial = {"past": case.initial["past"].copy()}
    stream = model.stream(initial)
    initial["past"][:] = 0
    stream.state()["past"][:] = 1
    follow(case, stream, range(2))


def test_streams_run_on_several_threads():
    case, model = compiled("padded")

    def last_state(_):
        stream = model.stream(case.initial)
        for n in range(40):
            stream.run(case.step(n))
        return stream.state()

    alone = last_state(0)
    with ThreadPoolExecutor(4) as threads:
        for state in threads.map(last_state, range(8)):
            assert_same(state, alone)


def test_the_calls_of_one_stream_take_turns():
    case, model = compiled("concat")
    stream = model.stream(case.initial)
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(stream.run, [case.step(0)] * 100))
    assert stream.state()["past"].shape[2] == 100


def test_the_model_still_runs_with_all_of_its_inputs():
    case, model = compiled("scatter")
    feeds = case.step(1) | case.initial
    before = case.initial["past"].copy()
    graphs.assert_close(model.run(feeds).values(), reference(case.proto, feeds))
    np.testing.assert_array_equal(case.initial["past"], before)
    assert str(model.inputs[0]) == "past: float32[2, 2, 24, 8]"


def test_artifacts_and_pickles_have_streams(tmp_path):
    case, model = compiled("padded")
    model.save(tmp_path / "model.stepwell")
    loaded = stepwell.load(tmp_path / "model.stepwell")
    assert loaded.carry == case.carry
    stream = loaded.stream(case.initial)
    plain = follow(case, stream, range(3))
    follow(case, pickle.loads(pickle.dumps(stream)), range(3, 5), plain)


@pytest.mark.parametrize(
    "options",
    [{"disable": ["update-states"]}, {"fallback": "onnxruntime", "deny": ["Tanh"]}],
    ids=["copying", "fallback"],
)
def test_every_kind_of_model_has_streams(options):
    case = states.concat()
    model = stepwell.compile(case.proto, graphs.TARGET, carry=case.carry, **options)
    follow(case, model.stream(case.initial), range(3))


def test_a_stream_passes_between_variants():
    """The model gives the past and the new rows one name, which holds only in some runs."""
    g = Graph()
    present = g.Concat(g.input(2, "n", name="past"), g.input(2, "n", name="x"), axis=1)
    total = g.ReduceSum(present)
    model = stepwell.compile(g.model(total, present), graphs.TARGET, carry={present: "past"})
    stream = model.stream({"past": noise(2, 1)})
    parts = [noise(2, 1)]
    for count in 1, 1, 3, 2:
        parts.append(noise(2, count, seed=count))
        stream.run({"x": parts[-1]})
    np.testing.assert_array_equal(stream.state()["past"], np.concatenate(parts, 1))


def test_an_input_with_an_initializer_can_be_carried():
    g = Graph()
    count = g.input(1, name=g.constant([5.0]), dtype=np.float64)
    following = g.Add(count, count)
    model = stepwell.compile(g.model(following), graphs.TARGET, carry={following: count})
    stream = model.stream({count: [1.0]})
    assert [stream.run({}), stream.run({})] == [{}, {}]
    assert stream.state()[count].tolist() == [4]


def test_a_sequence_can_be_carried():
    g = Graph()
    g.inputs.append(graphs.helper.make_tensor_sequence_value_info("items", 1, ["n"]))
    longer = g.SequenceInsert("items", g.input("n", name="x"))
    model = stepwell.compile(g.model(longer), graphs.TARGET, carry={longer: "items"})
    stream = model.stream({"items": []})
    stream.run({"x": noise(2)})
    stream.run({"x": noise(3)})
    assert [len(item) for item in stream.state()["items"]] == [2, 3]


@pytest.mark.parametrize(
    "carry, message",
    [
        ({"nothing": "past"}, "the model has no output 'nothing'"),
        ({"Concat_1_out0": "pest"}, "the model has no input 'pest'; did you mean 'past'"),
        ({"past": "Concat_1_out0"}, "swap 'past' and 'Concat_1_out0'"),
        ({"Concat_1_out0": "token"}, "to input 'token', int64[1]"),
        (["past"], "carry takes a dict from the names of outputs"),
    ],
)
def test_a_bad_pair_is_refused(carry, message):
    with pytest.raises(stepwell.Error, match=re.escape(message)):
        stepwell.compile(states.concat().proto, graphs.TARGET, carry=carry)


def test_bad_calls_are_refused():
    case, model = compiled("concat")

    def refused(message, action, *arguments):
        with pytest.raises(stepwell.Error, match=re.escape(message)):
            action(*arguments)

    refused("it needs a first value for past: float32[b, 2, p, 8]", model.stream, {})
    refused("input 'x' is not carried", model.stream, case.initial | {"x": noise(1)})
    refused("input 'past' is float32[2, 3], but", model.stream, {"past": noise(2, 3)})
    stream = model.stream(case.initial)
    refused("input 'past' is carried", stream.run, case.step(0) | case.initial)
    refused("input 'x' is missing", stream.run, {"token": [0]})
    follow(case, stream, range(2))
    g = Graph()
    plain = stepwell.compile(g.model(g.Neg(g.input(1))), graphs.TARGET)
    refused("the model carries nothing; compile it with carry=", plain.stream, {})
