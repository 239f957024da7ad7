"""Chats with a language model, in a folder that onnxruntime-genai's builder has written.

pip install jinja2 'tokenizers>=1'
python examples/chat.py FOLDER
"""

import argparse
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from time import strftime

import numpy as np
import stepwell
from jinja2.sandbox import ImmutableSandboxedEnvironment
from tokenizers import Tokenizer


class Decoder:
    """The model, and a stream that holds the cache of the `length` tokens that it has read."""

    def __init__(self, folder: Path, config: dict) -> None:
        self.config = config
        self.layers = {}  # by the names of their caches
        carry = {}
        for layer in range(config["num_hidden_layers"]):
            for kind in "key", "value":
                past = config["inputs"][f"past_{kind}_names"] % layer
                carry[config["outputs"][f"present_{kind}_names"] % layer] = past
                self.layers[past] = layer
        self.model = stepwell.compile(folder / config["filename"], carry=carry)
        self.types = {info.name: info.dtype for info in self.model.inputs}
        self.restart()

    def restart(self) -> None:
        self.stream = self.model.stream({name: self.first_cache(name) for name in self.layers})
        self.length = 0

    def first_cache(self, name: str) -> np.ndarray:
        """It is empty, unless it holds only a window, which has a fixed size."""
        window = self.config.get("sliding_window", {})
        rows = 0
        if "cache_slack" in window and self.layers[name] in window["layers"]:
            rows = window["window_size"] + window["cache_slack"]
        shape = 1, self.config["num_key_value_heads"], rows, self.config["head_size"]
        return np.zeros(shape, self.types[name])

    def read(self, tokens: list[int]) -> int:
        """Feeds only these tokens, and returns the likeliest one to follow."""
        total = self.length + len(tokens)
        rows = {
            "input_ids": tokens,
            "attention_mask": [1] * total,
            "position_ids": list(range(self.length, total)),
        }
        names = self.config["inputs"]
        outputs = self.stream.run({names[key]: [row] for key, row in rows.items() if key in names})
        self.length = total
        return int(outputs[self.config["outputs"]["logits"]][0, -1].argmax())


class Chat:
    def __init__(self, folder: Path) -> None:
        config = json.loads((folder / "genai_config.json").read_bytes())["model"]
        self.context_length = config["context_length"]
        self.end_tokens = np.ravel(config["eos_token_id"]).tolist()
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json")).compile()
        self.template = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        ).from_string((folder / "chat_template.jinja").read_text(encoding="utf-8"))
        self.template.globals["bos_token"] = self.tokenizer.id_to_token(config["bos_token_id"])
        self.template.globals["eos_token"] = self.tokenizer.id_to_token(self.end_tokens[0])
        self.template.globals["strftime_now"] = strftime
        self.decoder = Decoder(folder, config["decoder"])
        self.messages = []
        self.text = ""  # what the decoder has read

    def answer(self, question: str, max_tokens: int) -> Iterator[str]:
        """Yields the answer piece by piece."""
        self.messages.append({"role": "user", "content": question})
        prompt = self.template.render(messages=self.messages, add_generation_prompt=True)
        if not prompt.startswith(self.text):  # some templates rewrite earlier answers
            self.decoder.restart()
            self.text = ""
        news = prompt.removeprefix(self.text)
        token = self.read(list(self.tokenizer.encode(news, add_special_tokens=False).ids))
        pieces = self.tokenizer.decode_stream()
        answer = ""
        for _ in range(max_tokens):
            if token in self.end_tokens:
                break
            piece = pieces.step(token) or ""  # a character may take several tokens
            yield piece
            answer += piece
            token = self.read([token])
        self.messages.append({"role": "assistant", "content": answer})
        self.text = prompt + answer

    def read(self, tokens: list[int]) -> int:
        if self.decoder.length + len(tokens) > self.context_length:
            sys.exit(f"\nThe chat has outgrown the model's {self.context_length} tokens.")
        return self.decoder.read(tokens)


def main() -> None:
    parser = argparse.ArgumentParser(description="Chat with a model. End with Ctrl-D.")
    parser.add_argument("folder", type=Path, help="from onnxruntime-genai's builder")
    parser.add_argument("--max-tokens", type=int, default=512, help="of an answer (default: 512)")
    arguments = parser.parse_args()
    try:
        chat = Chat(arguments.folder)
        while True:
            for piece in chat.answer(input("> "), arguments.max_tokens):
                print(piece, end="", flush=True)
            print()
    except (EOFError, KeyboardInterrupt):
        print()
    except (OSError, stepwell.Error) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
