"""Makes the small models that are raced, and their inputs."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.helper import make_node

Arrays = dict[str, np.ndarray]
Case = tuple[onnx.ModelProto, Arrays]


def noise(*shape: int, seed: int = 0, dtype: type = np.float32) -> np.ndarray:
    """Repeatable values between -1 and 1."""
    return np.random.default_rng([seed, *shape]).uniform(-1, 1, shape).astype(dtype)


def below(limit: int, *shape: int, dtype: type = np.int64) -> np.ndarray:
    """Repeatable whole numbers from 0 up to `limit`."""
    return np.random.default_rng([limit, *shape]).integers(0, limit, shape).astype(dtype)


def ints(*values: int) -> np.ndarray:
    return np.array(values, np.int64)


def floats(*values: float) -> np.ndarray:
    return np.array(values, np.float32)


def describe(name: str, array: np.ndarray) -> onnx.ValueInfoProto:
    element = helper.np_dtype_to_tensor_dtype(array.dtype)
    return helper.make_tensor_value_info(name, element, array.shape)


def graph(
    nodes: Sequence[onnx.NodeProto], feeds: Arrays, weights: Mapping[str, np.ndarray]
) -> Case:
    """A case whose outputs are those of the last node."""
    body = helper.make_graph(
        nodes,
        "main",
        [describe(name, array) for name, array in feeds.items()],
        [helper.make_empty_tensor_value_info(name) for name in nodes[-1].output],
        [numpy_helper.from_array(array, name) for name, array in weights.items()],
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("ai.onnx.ml", 3)]
    model = helper.make_model(body, opset_imports=opsets, ir_version=10)
    return onnx.shape_inference.infer_shapes(model), feeds


def single(
    op: str,
    inputs: Sequence[np.ndarray],
    constants: Sequence[np.ndarray | None] = (),
    outputs: int = 1,
    **attributes: Any,
) -> Case:
    """A case of one node, which takes `inputs` at run time and then `constants`."""
    feeds = {f"x{n}": array for n, array in enumerate(inputs)}
    weights = {f"w{n}": array for n, array in enumerate(constants) if array is not None}
    names = [*feeds, *("" if array is None else f"w{n}" for n, array in enumerate(constants))]
    node = make_node(op, names, [f"y{n}" for n in range(outputs)], **attributes)
    return graph([node], feeds, weights)


class Net:
    """`net.Relu(x)` adds a node, and gives its result's name. Arrays become weights."""

    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._feeds: Arrays = {}
        self._weights: Arrays = {}

    def input(self, array: np.ndarray) -> str:
        name = f"x{len(self._feeds)}"
        self._feeds[name] = array
        return name

    def weight(self, *shape: int) -> np.ndarray:
        """Scaled so that the results of a layer stay near 1."""
        terms = shape[0] if len(shape) == 2 else int(np.prod(shape[1:]))
        return noise(*shape, seed=len(self._nodes)) * np.float32(2 / np.sqrt(terms))

    def conv(self, x: str, channels: int, filters: int, size: int, **attributes: Any) -> str:
        weights = self.weight(filters, channels // attributes.get("group", 1), size, size)
        return self.Conv(x, weights, noise(filters), pads=[size // 2] * 4, **attributes)

    def __getattr__(self, op: str) -> Callable[..., str]:
        def add(*inputs: str | np.ndarray, **attributes: Any) -> str:
            names = [x if isinstance(x, str) else self._constant(x) for x in inputs]
            self._nodes.append(make_node(op, names, [f"y{len(self._nodes)}"], **attributes))
            return self._nodes[-1].output[0]

        return add

    def case(self) -> Case:
        return graph(self._nodes, self._feeds, self._weights)

    def _constant(self, array: np.ndarray) -> str:
        name = f"w{len(self._weights)}"
        self._weights[name] = array
        return name
