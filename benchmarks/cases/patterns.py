"""Ops and short runs of ops, as detectors, speech models, recommenders and others hold them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from .building import Case, Net, below, floats, ints, noise, single
from .single import conv, einsum, normalization, product, recurrent, resize, stft, suppression


def shifted_windows() -> Case:
    """A Swin block rolls its image, and cuts it into windows."""
    net = Net()
    x = net.input(noise(1, 56, 56, 96))
    for axis in ints(1), ints(2):
        parts = net.Slice(x, ints(3), ints(56), axis), net.Slice(x, ints(0), ints(3), axis)
        x = net.Concat(*parts, axis=axis.item())
    x = net.Transpose(net.Reshape(x, ints(-1, 8, 7, 8, 7, 96)), perm=[0, 1, 3, 2, 4, 5])
    net.Reshape(x, ints(-1, 49, 96))
    return net.case()


def channel_shuffle() -> Case:
    net = Net()
    x = net.Reshape(net.input(noise(1, 116, 28, 28)), ints(-1, 2, 58, 28, 28))
    net.Reshape(net.Transpose(x, perm=[0, 2, 1, 3, 4]), ints(-1, 116, 28, 28))
    return net.case()


def squeeze_and_excite() -> Case:
    net = Net()
    x = net.HardSwish(net.conv(net.input(noise(1, 24, 28, 28)), 24, 88, 1))
    x = net.HardSwish(net.conv(x, 88, 88, 5, group=88))
    squeezed = net.Relu(net.conv(net.GlobalAveragePool(x), 88, 24, 1))
    net.conv(net.Mul(x, net.HardSigmoid(net.conv(squeezed, 24, 88, 1))), 88, 40, 1)
    return net.case()


def inverted_residual() -> Case:
    net = Net()
    x = net.input(noise(1, 24, 56, 56))
    wide = net.Relu(net.conv(net.Relu(net.conv(x, 24, 144, 1)), 144, 144, 3, group=144))
    net.Add(x, net.conv(wide, 144, 24, 1))
    return net.case()


def convnext_block() -> Case:
    net = Net()
    x = net.input(noise(1, 96, 56, 56))
    y = net.Transpose(net.conv(x, 96, 96, 7, group=96), perm=[0, 2, 3, 1])
    y = net.MatMul(net.LayerNormalization(y, noise(96), noise(96)), net.weight(96, 384))
    y = net.MatMul(net.Gelu(y), net.weight(384, 96))
    net.Add(x, net.Transpose(y, perm=[0, 3, 1, 2]))
    return net.case()


def channels_first_norm() -> Case:
    net = Net()
    x = net.input(noise(1, 256, 64, 64))
    centred = net.Sub(x, net.ReduceMean(x, ints(1)))
    variance = net.ReduceMean(net.Mul(centred, centred), ints(1))
    net.Div(centred, net.Sqrt(net.Add(variance, floats(1e-6))))
    return net.case()


def masked_mean() -> Case:
    net = Net()
    x = net.input(noise(16, 256, 384))
    mask = net.input((noise(16, 256, 1) > -0.5).astype(np.float32))
    net.Div(net.ReduceSum(net.Mul(x, mask), ints(1)), net.ReduceSum(mask, ints(1)))
    return net.case()


def embedding_bag() -> Case:
    net = Net()
    rows = net.Gather(noise(100000, 64), net.input(below(100000, 256, 40)))
    net.ReduceSum(rows, ints(1))
    return net.case()


def nearest_centroid() -> Case:
    net = Net()
    difference = net.Sub(net.input(noise(2000, 1, 16)), noise(64, 16))
    net.ArgMin(net.ReduceSumSquare(difference, ints(2), keepdims=0), axis=1)
    return net.case()


def box_distribution() -> Case:
    """YOLOv8 takes each side of a box as the mean of 16 bins."""
    net = Net()
    bins = net.Transpose(net.input(noise(1, 4, 16, 8400)), perm=[0, 2, 1, 3])
    net.Conv(net.Softmax(bins, axis=1), np.arange(16, dtype=np.float32).reshape(1, 16, 1, 1))
    return net.case()


def picture_to_planes() -> Case:
    net = Net()
    x = net.Cast(net.input(below(256, 1, 720, 1280, 3, dtype=np.uint8)), to=1)
    net.Transpose(net.Div(net.Sub(x, floats(124, 116, 104)), floats(58)), perm=[0, 3, 1, 2])
    return net.case()


def rotation_of_pairs() -> Case:
    net = Net()
    x = net.input(noise(1, 16, 256, 32, 2))
    even, odd = (net.Slice(x, ints(n), ints(n + 1), ints(4)) for n in (0, 1))
    turned = net.Concat(net.Neg(odd), even, axis=4)
    net.Add(net.Mul(x, noise(256, 32, 1)), net.Mul(turned, noise(256, 32, 1, seed=1)))
    return net.case()


def snake() -> Case:
    """The activation of vocoders."""
    net = Net()
    x = net.input(noise(1, 128, 4000))
    net.Add(x, net.Pow(net.Sin(net.Mul(x, noise(128, 1))), floats(2)))
    return net.case()


def small_perceptron() -> Case:
    net = Net()
    x = net.input(noise(1, 20))
    for width, following in (20, 64), (64, 64), (64, 3):
        x = net.Relu(net.Gemm(x, net.weight(width, following), noise(following)))
    return net.case()


def pool(op: str, shape: Sequence[int], size: int, step: int, **attributes: Any) -> Case:
    axes = len(shape) - 2
    window = {"kernel_shape": [size] * axes, "strides": [step] * axes}
    return single(op, [noise(*shape)], **window, **attributes)


def along(op: str, shape: Sequence[int], axis: int) -> Case:
    return single(op, [noise(*shape)], axis=axis)


def reduced(op: str, shape: Sequence[int], *axes: int) -> Case:
    return single(op, [noise(*shape)], [ints(*axes)])


def in_float64(op: str) -> Case:
    return single(op, [abs(noise(200000, dtype=np.float64)) + 0.01])


CASES: dict[str, Callable[[], Case]] = {
    "shifted_windows": shifted_windows,
    "channel_shuffle": channel_shuffle,
    "squeeze_and_excite": squeeze_and_excite,
    "inverted_residual": inverted_residual,
    "convnext_block": convnext_block,
    "channels_first_norm": channels_first_norm,
    "masked_mean": masked_mean,
    "embedding_bag": embedding_bag,
    "nearest_centroid": nearest_centroid,
    "box_distribution": box_distribution,
    "picture_to_planes": picture_to_planes,
    "rotation_of_pairs": rotation_of_pairs,
    "snake": snake,
    "small_perceptron": small_perceptron,
    "one_addition": lambda: single("Add", [noise(1, 4), noise(1, 4)]),
    "pixel_shuffle": lambda: single(
        "DepthToSpace", [noise(1, 48, 128, 128)], blocksize=4, mode="CRD"
    ),
    "space_to_depth": lambda: single("SpaceToDepth", [noise(1, 3, 640, 640)], blocksize=2),
    "transpose_to_nchw": lambda: single("Transpose", [noise(1, 100, 100, 85)], perm=[0, 3, 1, 2]),
    "transpose_bytes": lambda: single("Transpose", [below(256, 1500, 1500, dtype=np.uint8)]),
    "reverse_rows": lambda: single(
        "Slice", [noise(512, 2000)], [ints(-1), ints(-2001), ints(1), ints(-1)]
    ),
    "concat_of_columns": lambda: single("Concat", [noise(100000, n) for n in (2, 2, 1)], axis=1),
    "pad_edge": lambda: single("Pad", [noise(1, 80, 3000)], [ints(0, 0, 5, 0, 0, 5)], mode="edge"),
    "pad_zeros": lambda: single("Pad", [noise(1, 64, 112, 112)], [ints(0, 0, 0, 0, 0, 0, 1, 1)]),
    "one_hot": lambda: single("OneHot", [below(500, 2000)], [ints(500), floats(0, 1)]),
    "upper_triangle": lambda: single("Trilu", [noise(1024, 1024)]),
    "gather_elements": lambda: single(
        "GatherElements", [noise(12, 128, 512), below(512, 12, 128, 128)], axis=2
    ),
    "gather_points": lambda: single("GatherND", [noise(480, 480, 3), below(480, 50000, 2)]),
    "compress_rows": lambda: single("Compress", [noise(25200, 85), noise(25200) > 0.5], axis=0),
    "nonzero_dense": lambda: single("NonZero", [noise(16, 128, 128) > 0]),
    "unique_ids": lambda: single("Unique", [below(10**9, 50000)], outputs=4, sorted=0),
    "top_300_of_scores": lambda: single("TopK", [noise(1, 672000)], [ints(300)], outputs=2),
    "top_k_of_neighbours": lambda: single(
        "TopK", [noise(1024, 1024)], [ints(20)], outputs=2, largest=0
    ),
    "top_k_of_channels": lambda: single("TopK", [noise(1, 80, 4096)], [ints(3)], outputs=2, axis=1),
    "nms_80_classes": partial(suppression, 2000, 80, 100, 0.7),
    "cumsum_of_rows": lambda: single("CumSum", [noise(1, 1000, 512)], [np.array(1)]),
    "softmax_of_channels": partial(along, "Softmax", (1, 21, 256, 256), 1),
    "softmax_of_pairs": partial(along, "Softmax", (200000, 2), 1),
    "log_softmax_vocabulary": partial(along, "LogSoftmax", (100, 5000), 1),
    "argmax_of_channels": partial(along, "ArgMax", (1, 150, 128, 128), 1),
    "max_of_points": partial(reduced, "ReduceMax", (8, 1024, 256), 1),
    "norm_of_triples": partial(reduced, "ReduceL2", (200000, 3), 1),
    "sum_of_all": partial(reduced, "ReduceSum", (1000, 1001), 0, 1),
    "average_pool_3": partial(pool, "AveragePool", (1, 192, 35, 35), 3, 1, pads=[1] * 4),
    "max_pool_of_time": partial(pool, "MaxPool", (1, 128, 8000), 3, 3),
    "max_pool_3d": partial(pool, "MaxPool", (1, 32, 32, 48, 48), 2, 2),
    "response_norm": lambda: single("LRN", [noise(1, 96, 55, 55)], size=5),
    "instance_norm_of_time": partial(normalization, "InstanceNormalization", (4, 512, 333)),
    "resize_nearest": partial(resize, (1, 256, 40, 40), 2, "nearest"),
    "resize_3d": partial(resize, (1, 16, 24, 24, 24), 2, "linear"),
    "resize_of_time": partial(resize, (1, 256, 500), 4, "linear"),
    "conv_of_samples": partial(conv, "Conv", (1, 1, 32000), (512, 1, 10), strides=[5]),
    "conv_dilated_of_time": partial(
        conv, "Conv", (1, 64, 4000), (64, 64, 7), dilations=[3], pads=[9, 9]
    ),
    "conv_depthwise_of_time": partial(
        conv, "Conv", (1, 256, 500), (256, 1, 31), group=256, pads=[15, 15]
    ),
    "conv_to_3_channels": partial(conv, "Conv", (1, 64, 128, 128), (3, 64, 3, 3), pads=[1] * 4),
    "conv_blur": partial(conv, "Conv", (1, 1, 720, 1280), (1, 1, 5, 5), pads=[2] * 4),
    "conv_stem": partial(
        conv, "Conv", (1, 3, 224, 224), (16, 3, 3, 3), strides=[2, 2], pads=[1] * 4
    ),
    "conv_transpose_of_time": partial(
        conv, "ConvTranspose", (1, 256, 200), (256, 128, 16), strides=[8], pads=[4, 4]
    ),
    "stft_400": partial(stft, 400, 160),
    "lstm_batch_16": partial(recurrent, "LSTM", 4, 40, 16, 256),
    "gru_one_stream": partial(recurrent, "GRU", 3, 200, 1, 96),
    "einsum_outer": partial(einsum, "bi,bj->bij", (64, 128), (64, 128)),
    "matmul_by_column": partial(product, (20000, 384), (384, 1)),
    "matmul_of_points": partial(product, (100000, 3), (3, 3)),
    "matmul_of_heads": partial(product, (192, 49, 32), (192, 32, 49)),
    "determinants_of_3x3": lambda: single("Det", [noise(20000, 3, 3)]),
    "exp_float64": partial(in_float64, "Exp"),
    "log_float64": partial(in_float64, "Log"),
    "sin_float64": partial(in_float64, "Sin"),
    "remainder_of_ids": lambda: single("Mod", [below(10**9, 200000)], [ints(1000)]),
}
