"""Runs `examples/chat.py`, and works out with onnxruntime what it must print."""

import io
import json
import runpy
import sys
from pathlib import Path

import jinja2
import numpy as np
from graphs import onnxruntime
from tokenizers import Tokenizer

SCRIPT = Path(__file__).parents[1] / "examples" / "chat.py"


def chat(monkeypatch, folder, questions, max_tokens):
    monkeypatch.setattr(sys, "stdin", io.StringIO("".join(f"{line}\n" for line in questions)))
    monkeypatch.setattr(sys, "argv", ["chat.py", str(folder), f"--max-tokens={max_tokens}"])
    runpy.run_path(str(SCRIPT), run_name="__main__")


def answers_without_a_cache(folder, questions, max_tokens):
    """Each token comes from a run on the whole chat so far."""
    config = json.loads((folder / "genai_config.json").read_text())["model"]
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json")).compile()
    template = jinja2.Template((folder / "chat_template.jinja").read_text())
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    sizes = config["decoder"]

    def following(ids):
        rows = {"input_ids": ids, "attention_mask": [1] * len(ids), "position_ids": range(len(ids))}
        feeds = {}
        for port in session.get_inputs():
            if port.name in rows:
                feeds[port.name] = np.int64([rows[port.name]])
                continue
            length = sizes["sliding_window"]["window_size"] if "sliding" in port.shape[2] else 0
            shape = 1, sizes["num_key_value_heads"], length, sizes["head_size"]
            feeds[port.name] = np.zeros(shape, np.float32)
        return int(session.run(["logits"], feeds)[0][0, -1].argmax())

    messages = []
    for question in questions:
        messages.append({"role": "user", "content": question})
        prompt = template.render(messages=messages, add_generation_prompt=True)
        ids, answer = list(tokenizer.encode(prompt, add_special_tokens=False).ids), []
        while len(answer) < max_tokens:
            if (token := following(ids + answer)) in np.ravel(config["eos_token_id"]):
                break
            answer.append(token)
        messages.append({"role": "assistant", "content": tokenizer.decode(answer, False)})
    return [message["content"] for message in messages[1::2]]


def transcript(answers):
    return "".join(f"> {answer}\n" for answer in answers) + "> \n"


def write_tokenizer(folder, words):
    """Each token is one letter, from "a" on. The template puts an "a" after each message."""
    vocabulary = {chr(ord("a") + number): number for number in range(words)}
    model = {"type": "BPE", "vocab": vocabulary, "merges": []}
    description = {"version": "1.0", "model": model, "decoder": {"type": "Fuse"}}
    (folder / "tokenizer.json").write_text(json.dumps(description))
    template = "{% for message in messages %}{{ message.content }}a{% endfor %}"
    (folder / "chat_template.jinja").write_text(template)
