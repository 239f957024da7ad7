"""Trains `digits.onnx`, a small convolutional network that reads 8x8 handwritten digits.

    pip install scikit-learn
    python examples/train_digits.py

The data is scikit-learn's copy of "Optical Recognition of Handwritten Digits" (E. Alpaydin and
C. Kaynak, UCI Machine Learning Repository). `seven.npy` is a 7 that training has not seen.
"""

from pathlib import Path

import numpy as np
import onnx
from numpy.lib.stride_tricks import sliding_window_view
from onnx import helper, numpy_helper
from sklearn.datasets import load_digits

FILTERS, HELD_OUT, STEPS, BATCH, RATE = 16, 300, 4000, 32, 0.1
Weights = dict[str, np.ndarray]


def forward(weights: Weights, images: np.ndarray) -> tuple[np.ndarray, Weights]:
    """The probabilities, and the inner values that the gradients need."""
    padded = np.pad(images, [(0, 0), (0, 0), (1, 1), (1, 1)])
    windows = sliding_window_view(padded, (3, 3), axis=(2, 3))
    response = np.einsum("nchwyx,fcyx->nfhw", windows, weights["conv.weight"])
    cells = np.maximum(response + weights["conv.bias"][:, None, None], 0)
    cells = cells.reshape(-1, FILTERS, 4, 2, 4, 2)
    pooled = cells.max(axis=(3, 5), keepdims=True)
    features = pooled.reshape(len(images), -1)
    scores = features @ weights["fc.weight"].T + weights["fc.bias"]
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    inner = {"windows": windows, "winners": (cells == pooled) & (cells > 0), "features": features}
    return odds / odds.sum(axis=1, keepdims=True), inner


def gradients(weights: Weights, images: np.ndarray, labels: np.ndarray) -> Weights:
    probabilities, inner = forward(weights, images)
    scores = (probabilities - np.eye(10)[labels]) / len(labels)
    pooled = (scores @ weights["fc.weight"]).reshape(-1, FILTERS, 4, 1, 4, 1)
    response = (pooled * inner["winners"]).reshape(-1, FILTERS, 8, 8)
    return {
        "conv.weight": np.einsum("nfhw,nchwyx->fcyx", response, inner["windows"]),
        "conv.bias": response.sum(axis=(0, 2, 3)),
        "fc.weight": scores.T @ inner["features"],
        "fc.bias": scores.sum(axis=0),
    }


def export(weights: Weights) -> onnx.ModelProto:
    node = helper.make_node
    nodes = [
        node("Conv", ["image", "conv.weight", "conv.bias"], ["response"], "conv", pads=[1] * 4),
        node("Relu", ["response"], ["active"], "relu"),
        node("MaxPool", ["active"], ["pooled"], "pool", kernel_shape=[2, 2], strides=[2, 2]),
        node("Flatten", ["pooled"], ["features"], "flatten"),
        node("Gemm", ["features", "fc.weight", "fc.bias"], ["scores"], "fc", transB=1),
        node("Softmax", ["scores"], ["probabilities"], "softmax"),
    ]
    graph = helper.make_graph(
        nodes,
        "digits",
        [helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, ["batch", 1, 8, 8])],
        [helper.make_tensor_value_info("probabilities", onnx.TensorProto.FLOAT, ["batch", 10])],
        [numpy_helper.from_array(w.astype(np.float32), name) for name, w in weights.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8)


def main() -> None:
    random, folder = np.random.default_rng(0), Path(__file__).parent
    pixels, labels = load_digits(return_X_y=True)
    images = pixels.reshape(-1, 1, 8, 8).astype(np.float32) / 16
    weights = {
        "conv.weight": random.normal(0, 0.3, (FILTERS, 1, 3, 3)),
        "conv.bias": np.zeros(FILTERS),
        "fc.weight": random.normal(0, 0.05, (10, FILTERS * 16)),
        "fc.bias": np.zeros(10),
    }
    for _ in range(STEPS):
        batch = random.integers(HELD_OUT, len(images), BATCH)
        for name, gradient in gradients(weights, images[batch], labels[batch]).items():
            weights[name] -= RATE * gradient
    guesses = forward(weights, images[:HELD_OUT])[0].argmax(axis=1)
    print(f"{np.mean(guesses == labels[:HELD_OUT]):.1%} of {HELD_OUT} held-out digits are right")
    onnx.save(export(weights), folder / "digits.onnx")
    np.save(folder / "seven.npy", images[np.flatnonzero(labels == 7)[:1]])


if __name__ == "__main__":
    main()
