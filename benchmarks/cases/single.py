"""Single ops at the sizes that models give them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper
from onnx.helper import make_node

from .building import Arrays, Case, below, describe, floats, graph, ints, noise, single


def top_k(rows: int, length: int, k: int) -> Case:
    return single("TopK", [noise(rows, length)], [ints(k)], outputs=2)


def boxes(count: int, extent: float) -> np.ndarray:
    """The corners of boxes that lie in a square."""
    corner = abs(noise(count, 2)) * extent * 0.75
    return np.hstack([corner, corner + (abs(noise(count, 2, seed=1)) + 0.1) * extent * 0.2])


def suppression(count: int, classes: int, keep: int, threshold: float) -> Case:
    inputs = [boxes(count, 640)[None], abs(noise(1, classes, count))]
    return single("NonMaxSuppression", inputs, [ints(keep), floats(0.5), floats(threshold)])


def scatter_rows() -> Case:
    rows = np.random.default_rng(0).permutation(20000)[:5000, None]
    return single("ScatterND", [noise(20000, 128), rows, noise(5000, 128)])


def scatter_add_edges() -> Case:
    targets = np.repeat(below(5000, 20000, 1), 64, axis=1)
    return single("ScatterElements", [noise(5000, 64), targets, noise(20000, 64)], reduction="add")


def resize(shape: Sequence[int], scale: float, mode: str, **attributes: Any) -> Case:
    scales = floats(1, 1, *[scale] * (len(shape) - 2))
    return single("Resize", [noise(*shape)], [None, scales], mode=mode, **attributes)


def roi_align() -> Case:
    inputs = [noise(1, 256, 50, 50), boxes(100, 50), np.zeros(100, np.int64)]
    return single("RoiAlign", inputs, output_height=7, output_width=7, sampling_ratio=2)


def stft(length: int, step: int) -> Case:
    window = np.hanning(length).astype(np.float32)
    return single("STFT", [noise(1, 32000, 1)], [np.array(step), window])


def conv(op: str, image: Sequence[int], weights: Sequence[int], **attributes: Any) -> Case:
    return single(op, [noise(*image)], [noise(*weights) / 16], **attributes)


def recurrent(op: str, gates: int, steps: int, batch: int, width: int, ways: int = 1) -> Case:
    weights = [noise(ways, gates * width, width, seed=seed) / 16 for seed in (1, 2)]
    direction = "bidirectional" if ways == 2 else "forward"
    inputs = [noise(steps, batch, width)]
    return single(op, inputs, weights, hidden_size=width, direction=direction)


def product(left: Sequence[int], right: Sequence[int], dtype: type = np.float32) -> Case:
    factors = [(noise(*shape, seed=n) * 8).astype(dtype) for n, shape in enumerate((left, right))]
    return single("MatMul", factors)


def einsum(equation: str, *shapes: Sequence[int]) -> Case:
    factors = [noise(*shape, seed=n) for n, shape in enumerate(shapes)]
    return single("Einsum", factors, equation=equation)


def normalization(op: str, shape: Sequence[int], **attributes: Any) -> Case:
    return single(op, [noise(*shape)], [noise(shape[1]), noise(shape[1], seed=1)], **attributes)


def forest(trees: int, depth: int, rows: int) -> Case:
    """Full binary trees over 32 features."""
    inner, count = 2**depth - 1, 2 ** (depth + 1) - 1
    ids = np.tile(np.arange(count), trees)
    tree_ids, forks = np.repeat(np.arange(trees), count), ids < inner
    return single(
        "TreeEnsembleRegressor",
        [noise(rows, 32)],
        domain="ai.onnx.ml",
        n_targets=1,
        nodes_treeids=tree_ids.tolist(),
        nodes_nodeids=ids.tolist(),
        nodes_featureids=below(32, ids.size).tolist(),
        nodes_values=noise(ids.size).tolist(),
        nodes_modes=np.where(forks, "BRANCH_LEQ", "LEAF").tolist(),
        nodes_truenodeids=np.where(forks, 2 * ids + 1, 0).tolist(),
        nodes_falsenodeids=np.where(forks, 2 * ids + 2, 0).tolist(),
        target_treeids=tree_ids[~forks].tolist(),
        target_nodeids=ids[~forks].tolist(),
        target_ids=[0] * (trees * (inner + 1)),
        target_weights=noise(trees * (inner + 1)).tolist(),
    )


def loop(trips: int, state: np.ndarray, step: Sequence[onnx.NodeProto], weights: Arrays) -> Case:
    """Repeat nodes that turn "state" into "next", and may read the trip's number "i"."""
    flags = [helper.make_tensor_value_info(name, TensorProto.BOOL, []) for name in ("go", "on")]
    body = helper.make_graph(
        [*step, make_node("Identity", ["go"], ["on"])],
        "body",
        [describe("i", np.array(0)), flags[0], describe("state", state)],
        [flags[1], describe("next", state)],
    )
    node = make_node("Loop", ["trips", "", "x"], ["y"], body=body)
    model, feeds = graph([node], {"trips": np.array(trips), "x": state}, weights)
    model.graph.output[0].CopyFrom(describe("y", state))
    return model, feeds


def loop_of_small_steps() -> Case:
    step = [make_node("MatMul", ["state", "w"], ["p"]), make_node("Tanh", ["p"], ["next"])]
    return loop(2000, noise(1, 32), step, {"w": noise(32, 32) / 8})


def dft_of_open_length() -> Case:
    model, feeds = single("DFT", [noise(1, 16384, 1)])
    for value in (model.graph.input[0], model.graph.output[0]):
        value.type.tensor_type.shape.dim[1].dim_param = "length"
    return model, feeds


def attention_one_query() -> Case:
    """A decoder's step over its cache of keys and values."""
    nodes = [
        make_node("Transpose", ["k"], ["turned"], perm=[0, 1, 3, 2]),
        make_node("MatMul", ["q", "turned"], ["scores"]),
        make_node("Softmax", ["scores"], ["weights"]),
        make_node("MatMul", ["weights", "v"], ["y"]),
    ]
    cache = {name: noise(1, 16, 2048, 64, seed=n) for n, name in enumerate("kv")}
    return graph(nodes, {"q": noise(1, 16, 1, 64), **cache}, {})


CASES: dict[str, Callable[[], Case]] = {
    "top_k_50_of_vocabulary": partial(top_k, 8, 128000, 50),
    "top_k_2_of_8_experts": partial(top_k, 16384, 8, 2),
    "top_k_sort": partial(top_k, 1, 100000, 100000),
    "nms_one_class": partial(suppression, 5000, 1, 1000, 0.05),
    "scatter_nd_rows": scatter_rows,
    "scatter_elements_add": scatter_add_edges,
    "gather_last_axis": lambda: single("Gather", [noise(512, 4096), below(4096, 1024)], axis=1),
    "cumsum_last_axis": lambda: single("CumSum", [noise(32, 32000)], [np.array(1)]),
    "nonzero_sparse": lambda: single("NonZero", [noise(1024, 1024) > 0.98]),
    "unique_few_values": lambda: single("Unique", [below(100, 200000)], outputs=4),
    "resize_cubic": partial(resize, (1, 3, 128, 128), 2, "cubic"),
    "resize_linear": partial(resize, (1, 21, 128, 128), 4, "linear"),
    "resize_antialias": partial(resize, (1, 3, 1080, 1920), 0.2, "linear", antialias=1),
    "grid_sample": lambda: single("GridSample", [noise(1, 32, 128, 128), noise(1, 128, 128, 2)]),
    "roi_align": roi_align,
    "dft_1024": lambda: single("DFT", [noise(64, 1024, 1)]),
    "dft_open_length": dft_of_open_length,
    "dft_prime_length": lambda: single("DFT", [noise(1, 4999, 1)]),
    "stft_512": partial(stft, 512, 128),
    "conv_3d": partial(conv, "Conv", (1, 16, 16, 32, 32), (32, 16, 3, 3, 3), pads=[1] * 6),
    "conv_dilated": partial(
        conv, "Conv", (1, 128, 33, 33), (128, 128, 3, 3), dilations=[12, 12], pads=[12] * 4
    ),
    "conv_32_groups": partial(
        conv, "Conv", (1, 128, 56, 56), (128, 4, 3, 3), group=32, pads=[1] * 4
    ),
    "conv_depthwise_31": partial(
        conv, "Conv", (1, 64, 28, 28), (64, 1, 31, 31), group=64, pads=[15] * 4
    ),
    "conv_weights_as_input": lambda: single("Conv", [noise(1, 64, 56, 56), noise(64, 64, 3, 3)]),
    "conv_transpose_2d": partial(
        conv, "ConvTranspose", (1, 128, 32, 32), (128, 64, 4, 4), strides=[2, 2], pads=[1] * 4
    ),
    "col2im": lambda: single(
        "Col2Im", [noise(1, 16 * 49, 29 * 29)], [ints(91, 91), ints(7, 7)], strides=[3, 3]
    ),
    "max_pool_13": lambda: single(
        "MaxPool", [noise(1, 256, 20, 20)], kernel_shape=[13, 13], pads=[6] * 4
    ),
    "lstm_both_ways": partial(recurrent, "LSTM", 4, 100, 1, 256, 2),
    "gru_batch_32": partial(recurrent, "GRU", 3, 50, 32, 128),
    "einsum_heads": partial(einsum, "bqhd,bkhd->bhqk", (1, 256, 8, 64), (1, 256, 8, 64)),
    "matmul_batch_of_4x4": partial(product, (20000, 4, 4), (20000, 4, 4)),
    "matmul_two_inputs": partial(product, (768, 768), (768, 768)),
    "matmul_row_by_input": partial(product, (1, 2048), (2048, 2048)),
    "matmul_long_sum": partial(product, (16, 100000), (100000, 16)),
    "matmul_float64": partial(product, (384, 384), (384, 384), np.float64),
    "matmul_float16": partial(product, (256, 512), (512, 512), np.float16),
    "matmul_int32": partial(product, (256, 256), (256, 256), np.int32),
    "determinant": lambda: single("Det", [noise(256, 256) / 6]),
    "attention_one_query": attention_one_query,
    "transpose_2d": lambda: single("Transpose", [noise(2048, 2048)]),
    "transpose_to_nhwc": lambda: single("Transpose", [noise(1, 256, 64, 64)], perm=[0, 2, 3, 1]),
    "transpose_rank_6": lambda: single(
        "Transpose", [noise(8, 12, 10, 14, 9, 16)], perm=[5, 2, 0, 4, 1, 3]
    ),
    "reduce_sum_first_axis": lambda: single("ReduceSum", [noise(4096, 1024)], [ints(0)]),
    "reduce_mean_of_tokens": lambda: single("ReduceMean", [noise(8, 512, 768)], [ints(1)]),
    "reduce_mean_odd_axes": lambda: single("ReduceMean", [noise(32, 48, 56, 20)], [ints(0, 2)]),
    "argmax_vocabulary": lambda: single("ArgMax", [noise(16, 128000)], axis=1),
    "pad_reflect": lambda: single(
        "Pad", [noise(1, 32, 256, 256)], [ints(0, 0, 3, 3, 0, 0, 3, 3)], mode="reflect"
    ),
    "tile": lambda: single("Tile", [noise(64, 100, 30)], [ints(1, 3, 5)]),
    "instance_norm": partial(normalization, "InstanceNormalization", (1, 64, 128, 128)),
    "group_norm": partial(normalization, "GroupNormalization", (1, 320, 64, 64), num_groups=32),
    "tanh_float64": lambda: single("Tanh", [noise(500000, dtype=np.float64)]),
    "forest_1000_rows": partial(forest, 100, 6, 1000),
    "loop_of_small_steps": loop_of_small_steps,
}
