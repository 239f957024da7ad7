"""`examples/chat.py`, on a decoder of one layer."""

import json

import numpy as np
import onnx
import pytest
import stepwell
from chats import answers_without_a_cache, chat, transcript, write_tokenizer
from graphs import Graph

WORDS, SIZE, CONTEXT = 26, 8, 48
QUESTIONS = ["hello", "more", "bye"]
MAX_TOKENS = 6


def decoder():
    g = Graph()
    names = "input_ids", "attention_mask", "position_ids"
    ids, mask, positions = (g.input(1, name, dtype=np.int64, name=name) for name in names)
    pasts = [g.input(1, 1, "past", "size", name=f"{kind}0") for kind in ("keys", "values")]
    words, places = g.weight(WORDS, 4 * SIZE), g.weight(CONTEXT, 4 * SIZE)
    x = g.Mul(g.Add(g.Gather(words, ids), g.Gather(places, positions)), 8.0)
    total = g.Cast(g.ReduceSum(mask, keepdims=0), to=6)
    last = g.Sub(total, np.int32([1]))
    heads = {"num_heads": 2, "kv_num_heads": 1, "domain": "com.microsoft"}
    y, *presents = g.GroupQueryAttention(x, "", "", *pasts, last, total, outputs=3, **heads)
    g.MatMul(y, g.weight(2 * SIZE, WORDS))
    g.nodes[-1].output[:] = ["logits"]
    g.nodes[-2].output[1:] = presents = ["new_keys0", "new_values0"]
    return g.model("logits", *presents)


@pytest.fixture
def folder(tmp_path):
    onnx.save(decoder(), tmp_path / "model.onnx")
    write_tokenizer(tmp_path, WORDS)
    inputs = {name: name for name in ("input_ids", "attention_mask", "position_ids")}
    outputs = {"logits": "logits"}
    for kind in "key", "value":
        inputs[f"past_{kind}_names"] = f"{kind}s%d"
        outputs[f"present_{kind}_names"] = f"new_{kind}s%d"
    sizes = {"head_size": SIZE, "num_hidden_layers": 1, "num_key_value_heads": 1}
    config = {
        "bos_token_id": 1,
        "eos_token_id": [0, 2, 3],
        "context_length": CONTEXT,
        "decoder": {"filename": "model.onnx", "inputs": inputs, "outputs": outputs, **sizes},
    }
    (tmp_path / "genai_config.json").write_text(json.dumps({"model": config}))
    return tmp_path


def test_it_answers_in_turns_and_feeds_each_token_once(folder, monkeypatch, capsys):
    fed = []

    def run(stream, inputs, run=stepwell.Stream.run):
        fed.extend(inputs["input_ids"][0])
        return run(stream, inputs)

    monkeypatch.setattr(stepwell.Stream, "run", run)
    chat(monkeypatch, folder, QUESTIONS, MAX_TOKENS)
    answers = answers_without_a_cache(folder, QUESTIONS, MAX_TOKENS)
    assert capsys.readouterr().out == transcript(answers)
    assert 0 < min(map(len, answers)) < max(map(len, answers)) == MAX_TOKENS, answers
    turns = [text for turn in zip(QUESTIONS, answers, strict=True) for text in turn]
    assert "".join(chr(ord("a") + token) for token in fed) == "a".join(turns)


@pytest.mark.slow
def test_a_template_may_rewrite_earlier_answers(folder, monkeypatch, capsys):
    template = "{% for message in messages %}{{ message.content[-3:] }}a{% endfor %}"
    (folder / "chat_template.jinja").write_text(template)
    chat(monkeypatch, folder, QUESTIONS, MAX_TOKENS)
    answers = answers_without_a_cache(folder, QUESTIONS, MAX_TOKENS)
    assert capsys.readouterr().out == transcript(answers)
    assert max(map(len, answers[:-1])) > 3


@pytest.mark.slow
def test_it_ends_with_the_context(folder, monkeypatch):
    with pytest.raises(SystemExit, match=f"outgrown the model's {CONTEXT} tokens"):
        chat(monkeypatch, folder, QUESTIONS * 9, MAX_TOKENS)
