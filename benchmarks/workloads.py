"""What users do with libraries that call onnxruntime. Nothing here knows of Stepwell.

Each workload prepares a folder once, and then opens it as a function that does the work.
"""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

WORDS = """the a of river town bridge old quiet morning train market small bright stone garden
    letter winter music harbour walks opens carries finds near under before café"""
ROWS = 1000


@dataclass(frozen=True)
class Workload:
    prepare: Callable[[Path], None]
    open: Callable[[Path], Callable[[], Any]]


def sentences(count: int, seed: int = 0) -> list[str]:
    random = np.random.default_rng(seed)
    lengths = random.integers(5, 40, count)
    return [" ".join(random.choice(WORDS.split(), n)).capitalize() + "." for n in lengths]


def export(name: str, task: str, folder: Path) -> None:
    from optimum.exporters.onnx import main_export

    main_export(name, folder, task, do_validation=False)


def whisper(beams: int, folder: Path) -> Callable[[], Any]:
    from optimum.onnxruntime import ORTModelForSpeechSeq2Seq
    from transformers import WhisperFeatureExtractor

    model = ORTModelForSpeechSeq2Seq.from_pretrained(folder, use_merged=True)
    time = np.arange(48000) / 16000
    hum = np.sin(2 * np.pi * (200 + 80 * np.sin(9 * time)) * time) * np.sin(7 * time) ** 2
    features = WhisperFeatureExtractor()(hum, sampling_rate=16000, return_tensors="pt")
    options = {"num_beams": beams, "min_new_tokens": 32, "max_new_tokens": 32, "language": "en"}
    return lambda: model.generate(features.input_features, **options).numpy()


def smollm(folder: Path) -> Callable[[], Any]:
    from optimum.onnxruntime import ORTModelForCausalLM
    from transformers import AutoTokenizer

    model = ORTModelForCausalLM.from_pretrained(folder)
    prompt = AutoTokenizer.from_pretrained(folder)("A stepwell is a kind of", return_tensors="pt")
    options = {"min_new_tokens": 32, "max_new_tokens": 32, "do_sample": False}
    return lambda: model.generate(**prompt, **options).numpy()


def fetch_minilm(folder: Path) -> None:
    from huggingface_hub import snapshot_download

    for name, files in [
        ("sentence-transformers/all-MiniLM-L6-v2", ["*.json", "vocab.txt"]),
        ("Xenova/all-MiniLM-L6-v2", ["onnx/model.onnx"]),
    ]:
        snapshot_download(name, allow_patterns=files, local_dir=folder)


def prepare_fastembed(folder: Path) -> None:
    fetch_minilm(folder)
    shutil.move(folder / "onnx" / "model.onnx", folder)


def sentence_transformers(folder: Path) -> Callable[[], Any]:
    from sentence_transformers import SentenceTransformer

    return partial(SentenceTransformer(str(folder), backend="onnx").encode, sentences(64))


def fastembed(folder: Path) -> Callable[[], Any]:
    from fastembed import TextEmbedding

    model = TextEmbedding("sentence-transformers/all-MiniLM-L6-v2", specific_model_path=str(folder))
    texts = sentences(64)
    return lambda: np.array(list(model.embed(texts)))


def table(rows: int, seed: int) -> tuple[Any, np.ndarray]:
    """Two columns of strings and two of numbers, with labels that are strings."""
    import pandas

    random = np.random.default_rng(seed)
    columns = {
        "place": random.choice(WORDS.split(), rows),
        "size": random.choice(["small", "medium", "large"], rows),
        "age": random.normal(40, 10, rows).astype(np.float32),
        "price": random.lognormal(size=rows).astype(np.float32),
    }
    score = (columns["age"] > 42) + (columns["size"] == "large") * (columns["price"] > 1).astype(
        int
    )
    return pandas.DataFrame(columns), np.array(["no", "maybe", "yes"])[score]


def prepare_pipeline(folder: Path) -> None:
    from skl2onnx import to_onnx
    from sklearn.compose import make_column_transformer
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

    features = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["place"]),
        (OrdinalEncoder(), ["size"]),
        (StandardScaler(), ["age", "price"]),
    )
    x, y = table(2000, 0)
    pipeline = make_pipeline(features, RandomForestClassifier(random_state=0)).fit(x, y)
    save(to_onnx(pipeline, x[:1].astype({"place": object, "size": object})), folder)


def prepare_tfidf(folder: Path) -> None:
    from skl2onnx import to_onnx
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    texts = sentences(500)
    labels = ["water" if "river" in text else "land" for text in texts]
    vectorizer = TfidfVectorizer(ngram_range=(1, 2))
    pipeline = make_pipeline(vectorizer, LogisticRegression()).fit(texts, labels)
    # onnxruntime's default locale is not on every machine.
    options = {TfidfVectorizer: {"locale": "C.UTF-8"}}
    save(to_onnx(pipeline, np.array(texts[:1]), options=options), folder)


def numbers(rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    x = np.random.default_rng(seed).normal(size=(rows, 20)).astype(np.float32)
    return x, np.digitize(x[:, 0] * x[:, 1] + x[:, 2:8].sum(1), [-1, 1])


def prepare_boosted(library: str, folder: Path) -> None:
    import lightgbm
    import onnxmltools
    import xgboost
    from onnxmltools.convert.common.data_types import FloatTensorType

    model, convert = {
        "lightgbm": (lightgbm.LGBMClassifier(verbose=-1), onnxmltools.convert_lightgbm),
        "xgboost": (xgboost.XGBClassifier(), onnxmltools.convert_xgboost),
    }[library]
    model.fit(*numbers(3000, 0))
    save(convert(model, initial_types=[("X", FloatTensorType([None, 20]))]), folder)


def save(model: Any, folder: Path) -> None:
    (folder / "model.onnx").write_bytes(model.SerializeToString())


def session(feeds: Callable[[], dict], folder: Path) -> Callable[[], Any]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    return partial(onnxruntime.InferenceSession(folder / "model.onnx", options).run, None, feeds())


def table_feeds() -> dict:
    return {name: column.to_numpy()[:, None] for name, column in table(ROWS, 1)[0].items()}


def text_feeds() -> dict:
    return {"X": np.array(sentences(ROWS, 1), object)}


def number_feeds() -> dict:
    return {"X": numbers(ROWS, 1)[0]}


_WHISPER = partial(export, "openai/whisper-tiny", "automatic-speech-recognition-with-past")
_SMOLLM = partial(export, "HuggingFaceTB/SmolLM2-135M-Instruct", "text-generation-with-past")
# What follows a colon shares the folder of what precedes it.
WORKLOADS = {
    "whisper:greedy": Workload(_WHISPER, partial(whisper, 1)),
    "whisper:beams": Workload(_WHISPER, partial(whisper, 4)),
    "smollm2": Workload(_SMOLLM, smollm),
    "sentence-transformers": Workload(fetch_minilm, sentence_transformers),
    "fastembed": Workload(prepare_fastembed, fastembed),
    "pipeline": Workload(prepare_pipeline, partial(session, table_feeds)),
    "tfidf": Workload(prepare_tfidf, partial(session, text_feeds)),
    "lightgbm": Workload(partial(prepare_boosted, "lightgbm"), partial(session, number_feeds)),
    "xgboost": Workload(partial(prepare_boosted, "xgboost"), partial(session, number_feeds)),
}
