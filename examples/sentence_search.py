"""Finds the sentence that is closest in meaning to a question, with the pretrained MiniLM.

pip install huggingface-hub 'tokenizers>=1'
python examples/sentence_search.py "How do I get to the water?"
"""

import sys

import numpy as np
import stepwell
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
SENTENCES = [
    "Flights of stairs lead down to the pool at the bottom of the well.",
    "A compiler turns a program into instructions for a processor.",
    "Knead the dough for ten minutes, and let it rise overnight.",
    "The night train to the coast leaves at a quarter past nine.",
    "Owls hunt by ear as much as by eye.",
]

tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json")).compile()
model = stepwell.compile(hf_hub_download(REPOSITORY, "onnx/model.onnx"))  # for any batch and length


def embed(texts: list[str]) -> np.ndarray:
    """A unit vector for each text: the mean of its tokens' states."""
    rows = [np.trim_zeros(tokenizer.encode(text).ids, "b") for text in texts]  # 0 is the padding
    ids = np.zeros((len(rows), max(map(len, rows))), np.int64)
    for number, row in enumerate(rows):
        ids[number, : len(row)] = row
    mask = (ids != 0).astype(np.int64)
    inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
    sums = (model.run(inputs)["last_hidden_state"] * mask[..., None]).sum(axis=1)
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)


question = " ".join(sys.argv[1:]) or "How do I get to the water?"
scores = embed(SENTENCES) @ embed([question])[0]
for position in np.argsort(-scores)[:3]:
    print(f"{scores[position]:.2f}  {SENTENCES[position]}")
