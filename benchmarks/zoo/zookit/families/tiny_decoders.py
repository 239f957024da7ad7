"""Seeded decoders of a few layers, one per family, as onnxruntime-genai's builder writes them."""

import json
import runpy
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import onnxruntime
import safetensors.torch
import torch
import transformers

from ..samples import Array, save_cases
from .smollm import REPO

WORDS = 256
HEAD_DIM = 32
WINDOW = 8
WORD_SETTINGS = {"vocab_size": WORDS, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
SIZES = {
    **WORD_SETTINGS,
    "hidden_size": 128,
    "intermediate_size": 192,
    "num_hidden_layers": 4,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": HEAD_DIM,
    "max_position_embeddings": 64,
}


# Changes a saved checkpoint into the form that the builder expects.
Adapt = Callable[[Path], None]


def _build(folder: Path, model: Any, precision: str, adapt: Adapt | None = None) -> None:
    """Freshly made layers have biases of 0 and gains of 1, which would hide mistakes."""
    generator = torch.Generator().manual_seed(0)
    for parameter in model.parameters():
        spread = parameter.shape[-1] ** -0.5 if parameter.ndim > 1 else 0.2
        centre = float(parameter.mean().round())
        parameter.data = centre + spread * torch.randn(parameter.shape, generator=generator)
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, "source")
        model.save_pretrained(source)
        if adapt:
            adapt(source)
        for name in "tokenizer.json", "tokenizer_config.json":  # the builder copies them
            shutil.copyfile(REPO.file(name), source / name)
        places = ["-i", str(source), "-o", str(folder), "-c", scratch]
        provider = "cuda" if precision == "fp16" else "cpu"  # as users would ask for
        options = ["-p", precision, "-e", provider, "--extra_options", "hf_token=false"]
        with mock.patch("sys.argv", ["builder", *places, *options]):
            runpy.run_module("onnxruntime_genai.models.builder", run_name="__main__")


def _decoder(
    folder: Path, family: str, precision: str, adapt: Adapt | None = None, **settings: Any
) -> None:
    config = getattr(transformers, f"{family}Config")(**(SIZES | settings))
    _build(folder, transformers.AutoModelForCausalLM.from_config(config), precision, adapt)
    _save_cases(folder)


def _save_cases(folder: Path) -> None:
    """A prompt of 20 tokens, one token after it, 7 after 9, and two prompts in one batch."""
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    inputs = {value.name: value for value in session.get_inputs()}
    pasts = [name for name in inputs if name.startswith("past")]
    ids = np.random.default_rng(0).integers(3, WORDS, (2, 21))

    def empty(name: str, batch: int) -> Array:
        dtype = np.float16 if "float16" in inputs[name].type else np.float32
        _, heads, length, _ = inputs[name].shape
        rows = 0 if length == "past_sequence_length" else WINDOW
        return np.zeros((batch, heads, rows, HEAD_DIM), dtype)

    def case(lengths: list[int], seen: int = 0) -> dict[str, Array]:
        batch = len(lengths)
        positions = np.tile(np.arange(max(lengths)), (batch, 1))
        fed = {name: empty(name, batch) for name in pasts}
        if seen:
            presents = [name.replace("past_key_values", "present") for name in pasts]
            fed = dict(zip(pasts, session.run(presents, case([seen])), strict=True))
        fed["input_ids"] = ids[:batch, seen : max(lengths)]
        fed["attention_mask"] = (positions < np.array(lengths)[:, None]).astype(np.int64)
        fed["position_ids"] = positions[:, seen:]
        return {name: fed[name] for name in inputs}

    # onnxruntime takes no padding where a cache holds only a window.
    has_window = any(inputs[name].shape[2] != "past_sequence_length" for name in pasts)
    pair = [13, 13] if has_window else [13, 10]
    save_cases(folder, [case([20]), case([21], 20), case([16], 9), case(pair)])


def llama(folder: Path) -> None:
    _decoder(folder, "Llama", "int8")


def qwen2(folder: Path) -> None:
    _decoder(folder, "Qwen2", "fp16")


def qwen3(folder: Path) -> None:
    _decoder(folder, "Qwen3", "int4", tie_word_embeddings=True)


def gemma2(folder: Path) -> None:
    caps = {"attn_logit_softcapping": 2.0, "final_logit_softcapping": 3.0}
    _decoder(folder, "Gemma2", "fp32", sliding_window=WINDOW, query_pre_attn_scalar=24, **caps)


def gemma3(folder: Path) -> None:
    """Every sixth layer sees all tokens, and has other tables for the rotation."""

    def flatten_the_rotation(source: Path) -> None:
        """The builder reads it as transformers 4 had it."""
        config = json.loads((source / "config.json").read_text())
        rope = config["rope_parameters"]
        rope |= rope["full_attention"]
        config_class: Any = transformers.Gemma3TextConfig
        config_class.rope_theta = rope["full_attention"]["rope_theta"]
        config_class.rope_local_base_freq = rope["sliding_attention"]["rope_theta"]
        (source / "config.json").write_text(json.dumps(config))

    sizes = {"num_hidden_layers": 6, "num_key_value_heads": 1, "sliding_window": WINDOW}
    _decoder(folder, "Gemma3Text", "fp32", flatten_the_rotation, **sizes)


def gpt_oss(folder: Path) -> None:
    """Each token takes two of four experts, and each head has a sink."""

    def add_codes(source: Path) -> None:
        """The builder reads the experts from MXFP4 blocks, in which they are published."""
        path = source / "model.safetensors"
        tensors = safetensors.torch.load_file(path)
        options = {"dtype": torch.uint8, "generator": torch.Generator().manual_seed(0)}
        for name in sorted(name for name in tensors if name.endswith("_proj")):
            experts, depth, rows = tensors[name].shape
            blocks = experts, rows, depth // 32
            tensors[f"{name}_blocks"] = torch.randint(256, (*blocks, 16), **options)
            tensors[f"{name}_scales"] = torch.randint(120, 123, blocks, **options)
        safetensors.torch.save_file(tensors, path, {"format": "pt"})

    sizes = {"num_local_experts": 4, "num_experts_per_tok": 2, "sliding_window": WINDOW}
    _decoder(folder, "GptOss", "int4", add_codes, **sizes)


def phi(folder: Path) -> None:
    _decoder(folder, "Phi", "fp32", partial_rotary_factor=0.5)


def phi3(folder: Path) -> None:
    """Past 16 tokens, an If chooses other tables for the rotation."""
    pairs = HEAD_DIM // 2
    rope = {"type": "longrope", "short_factor": [1.0] * pairs, "long_factor": [3.0] * pairs}
    _decoder(folder, "Phi3", "fp32", original_max_position_embeddings=16, rope_parameters=rope)


def whisper(folder: Path) -> None:
    """The decoder alone: a prompt of 4 tokens, and one token after 6."""
    config = transformers.WhisperConfig(
        d_model=2 * HEAD_DIM,
        max_target_positions=32,
        decoder_start_token_id=1,
        **dict.fromkeys(["encoder_layers", "decoder_layers"], 2),
        **dict.fromkeys(["encoder_attention_heads", "decoder_attention_heads"], 2),
        **dict.fromkeys(["encoder_ffn_dim", "decoder_ffn_dim"], 96),
        **WORD_SETTINGS,
    )
    _build(folder, transformers.WhisperForConditionalGeneration(config), "fp32")
    (folder / "decoder.onnx").rename(folder / "model.onnx")
    inputs = onnxruntime.InferenceSession(folder / "model.onnx").get_inputs()
    random = np.random.default_rng(0)

    def case(length: int, seen: int) -> dict[str, Array]:
        fed: dict[str, Array] = {"input_ids": random.integers(3, WORDS, (2, length), np.int32)}
        for past in inputs[1:]:
            rows = seen if "self" in past.name else past.shape[2]
            fed[past.name] = random.standard_normal((2, 2, rows, HEAD_DIM), np.float32)
        return fed

    save_cases(folder, [case(4, 0), case(1, 6)])
