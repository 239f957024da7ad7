"""Races the generation of text, and prints the table of docs/decoders.md.

python benchmarks/decoders.py [--threads N] [MODEL ...]

It needs `pip install onnxruntime-genai gguf`, and llama.cpp's `llama-bench` on PATH, built for this
processor. A peer that is missing is left out.
"""

import argparse
import importlib.util
import json
import multiprocessing
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import stepwell
from models import fetch
from stepwell.api.peers import import_peer, onnxruntime_runner
from stepwell.instruments.machine import processor_name

MODELS = ["smollm2-int4", "smollm2-fused", "smollm2"]
PROMPTS = 64, 1024
NEW_TOKENS = 32
ROUNDS = 3
COLUMNS = [*(f"prompt of {n:,}" for n in PROMPTS), *(f"token after {n:,}" for n in PROMPTS)]

Feed = Callable[[np.ndarray], None]  # gives a sequence more tokens
Start = Callable[[], Feed]  # starts a sequence


def pasts_of(case: dict) -> dict:
    return {name: value for name, value in case.items() if name.startswith("past")}


def feeds_for(case: dict, ids: np.ndarray, seen: int) -> dict:
    total = seen + len(ids)
    rows = {
        "input_ids": ids,
        "attention_mask": np.ones(total, np.int64),
        "position_ids": np.arange(seen, total),
    }
    return {name: row[None] for name, row in rows.items() if name in case}


def with_streams(path: Path, case: dict, threads: int) -> Start:
    carry = {name.replace("past_key_values", "present"): name for name in pasts_of(case)}
    model = stepwell.compile(path, threads=threads, carry=carry)

    def start() -> Feed:
        stream = model.stream(pasts_of(case))
        seen = 0

        def feed(ids: np.ndarray) -> None:
            nonlocal seen
            stream.run(feeds_for(case, ids, seen))
            seen += len(ids)

        return feed

    return start


def with_onnxruntime(path: Path, case: dict, threads: int) -> Start:
    run = onnxruntime_runner(path, threads)

    def start() -> Feed:
        pasts = pasts_of(case)
        seen = 0

        def feed(ids: np.ndarray) -> None:
            nonlocal seen
            _, *presents = run(feeds_for(case, ids, seen) | pasts)
            pasts.update(zip(list(pasts), presents, strict=True))
            seen += len(ids)

        return feed

    return start


def with_genai(path: Path, case: dict, threads: int) -> Start:
    import_peer("onnxruntime")  # which turns its telemetry off
    genai = import_peer("onnxruntime_genai")
    config = genai.Config(str(path.parent))
    options = {"session_options": {"intra_op_num_threads": threads}}
    config.overlay(json.dumps({"model": {"decoder": options}}))
    model = genai.Model(config)

    def start() -> Feed:
        parameters = genai.GeneratorParams(model)
        parameters.set_search_options(max_length=2 * max(PROMPTS))
        generator = genai.Generator(model, parameters)

        def feed(ids: np.ndarray) -> None:
            generator.append_tokens(ids.astype(np.int32))
            generator.get_logits()

        return feed

    return start


def seconds_of(engine: Callable[..., Start], path: Path, case: dict, threads: int) -> list[float]:
    """For each of the columns. Every engine is fed the same tokens, whatever it predicts."""
    start = engine(path, case, threads)
    text = np.resize(case["input_ids"], max(PROMPTS) + NEW_TOKENS)
    start()(text[:8])
    prompts, tokens = [], []
    for length in PROMPTS:
        feed = start()
        times = []
        for ids in text[:length], *text[length : length + NEW_TOKENS, None]:
            began = time.perf_counter()
            feed(ids)
            times.append(time.perf_counter() - began)
        prompts.append(times[0])
        tokens.append(statistics.median(times[1:]))
    return prompts + tokens


def write_gguf(folder: Path, path: Path) -> None:
    """Seeded weights of the model's shapes, as Q4_0 or float32."""
    import gguf

    config = json.loads((folder / "config.json").read_bytes())
    width, hidden, words = (config[f"{part}_size"] for part in ("hidden", "intermediate", "vocab"))
    shared = width // config["num_attention_heads"] * config["num_key_value_heads"]
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(hidden)
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_vocab_size(words)
    writer.add_tokenizer_model("none")
    layer = {
        **dict.fromkeys(["attn_norm", "ffn_norm"], (width,)),
        **dict.fromkeys(["attn_q", "attn_output"], (width, width)),
        **dict.fromkeys(["attn_k", "attn_v"], (shared, width)),
        **dict.fromkeys(["ffn_gate", "ffn_up"], (hidden, width)),
        "ffn_down": (width, hidden),
    }
    shapes = {"token_embd": (words, width), "output_norm": (width,)}
    for number in range(config["num_hidden_layers"]):
        shapes |= {f"blk.{number}.{name}": shape for name, shape in layer.items()}
    random = np.random.default_rng(0)
    for name, shape in shapes.items():
        is_quantized = "int4" in folder.name and len(shape) > 1
        kind = gguf.GGMLQuantizationType["Q4_0" if is_quantized else "F32"]
        weights = random.standard_normal(shape, np.float32) * np.float32(0.02)
        writer.add_tensor(f"{name}.weight", gguf.quantize(weights, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def llama_cpp_seconds(gguf: Path, threads: int) -> list[float]:
    """The better of its runs with and without fused attention."""

    def seconds(*options: object) -> float:
        command = ["llama-bench", "-m", gguf, "-t", threads, "-r", 1, "-fa", "0,1", "-o", "json"]
        done = subprocess.run([*map(str, [*command, *options])], capture_output=True, check=True)
        return min(min(run["samples_ns"]) for run in json.loads(done.stdout)) / 1e9

    prompts = [seconds("-p", length, "-n", 0) for length in PROMPTS]
    return prompts + [seconds("-p", 0, "-n", NEW_TOKENS, "-d", n) / NEW_TOKENS for n in PROMPTS]


def race(name: str, threads: int, scratch: Path) -> dict[str, np.ndarray]:
    """Each engine's best seconds. They take turns, each in a process of its own."""
    path, case = fetch(name)
    engines = {"Stepwell": with_streams, "onnxruntime": with_onnxruntime}
    is_builders = (path.parent / "genai_config.json").exists()
    if is_builders and importlib.util.find_spec("onnxruntime_genai"):
        engines["onnxruntime-genai"] = with_genai
    gguf = scratch / "model.gguf" if is_builders and shutil.which("llama-bench") else None
    if gguf:
        write_gguf(path.parent, gguf)
    rounds: dict[str, list[list[float]]] = {}
    for _ in range(ROUNDS):
        for label, engine in engines.items():
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                seconds = process.submit(seconds_of, engine, path, case, threads).result()
            rounds.setdefault(label, []).append(seconds)
        if gguf:
            rounds.setdefault("llama.cpp", []).append(llama_cpp_seconds(gguf, threads))
    return {label: np.min(times, axis=0) for label, times in rounds.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description="Race the generation of text.")
    parser.add_argument("models", nargs="*", default=MODELS)
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    print(f"| model | against | {' | '.join(COLUMNS)} |\n{'| --- ' * (len(COLUMNS) + 2)}|")
    for name in arguments.models:
        with tempfile.TemporaryDirectory() as scratch:
            seconds = race(name, arguments.threads, Path(scratch))
        own = seconds.pop("Stepwell")
        for peer, times in seconds.items():
            print(f"| `{name}` | {peer} | {' | '.join(f'{x:.2f}' for x in times / own)} |")
    print(f"\nMeasured on {processor_name()}, with {arguments.threads} thread(s).")


if __name__ == "__main__":
    main()
