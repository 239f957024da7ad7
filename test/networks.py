"""Small networks with the structure of real ones, as exporters write them."""

import numpy as np
from graphs import Graph


def detector(dtype=np.float32, size=(1, 3, "h", "w")):
    """A stem, a CSP block, pyramid pooling, an upsampling neck and a head, as in YOLOv5."""
    g = Graph(17)

    def conv(x, channels, filters, size=1, stride=1):
        w, bias = (
            g.weight(filters, channels, size, size, dtype=dtype),
            g.weight(filters, dtype=dtype),
        )
        return g.silu(g.Conv(x, w, bias, pads=[size // 2] * 4, strides=[stride] * 2))

    stem = conv(g.input(*size, dtype=dtype), 3, 32, 3, 2)
    left, right = conv(stem, 32, 16), conv(stem, 32, 16)
    left = g.Add(left, conv(conv(left, 16, 16), 16, 16, 3))
    fine = conv(g.Concat(left, right, axis=1), 32, 32)
    coarse = conv(fine, 32, 16, 3, 2)
    pooled = g.MaxPool(coarse, kernel_shape=[5, 5], pads=[2] * 4)
    coarse = conv(g.Concat(coarse, pooled, axis=1), 32, 16)
    modes = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    neck = g.Concat(g.Resize(coarse, "", np.float32([1, 1, 2, 2]), **modes), fine, axis=1)
    head = g.Reshape(conv(neck, 48, 21), [1, 3, 7, -1])
    boxes, scores = g.Split(
        g.Sigmoid(g.Transpose(head, perm=[0, 1, 3, 2])), [4, 3], axis=3, outputs=2
    )
    rows = g.Concat(g.Mul(boxes, np.array(8, dtype)), scores, axis=3)
    return g, g.Reshape(rows, [1, -1, 7])


def attention(queries="n", keys="m", size=16, features=None, dtype=np.float32, form="plain"):
    """Two heads with a scale and a mask, around a form of softmax that exporters write."""
    g = Graph(23)
    q, k = g.input(1, 2, queries, size, dtype=dtype), g.input(1, 2, keys, size, dtype=dtype)
    v, mask = g.input(1, 2, keys, features or size, dtype=dtype), g.input(queries, keys, dtype=bool)
    if form == "op":
        return g, g.Attention(q, k, v, mask)
    scores = g.MatMul(q, g.Transpose(k, perm=[0, 1, 3, 2]))
    scores = g.Where(mask, g.Mul(scores, np.array(size**-0.5, dtype)), np.array(-np.inf, dtype))
    weights = g.Softmax(scores)
    if form == "guarded":
        weights = g.Where(g.IsNaN(weights), np.array(0, dtype), weights)
    return g, g.MatMul(weights, v)


def attention_by_numpy(feeds, form):
    q, k, v, mask = (x.astype(np.float64) for x in feeds.values())
    weights = np.exp(q @ k.swapaxes(2, 3) / np.sqrt(q.shape[3])) * mask
    with np.errstate(invalid="ignore"):
        weights /= weights.sum(-1, keepdims=True)
    return ((weights if form == "plain" else np.nan_to_num(weights)) @ v).astype(feeds["x0"].dtype)


def layer_norm(g, x, width):
    deviation = g.Sub(x, g.ReduceMean(x, axes=[-1]))
    variance = g.ReduceMean(g.Pow(deviation, 2.0), axes=[-1])
    normal = g.Div(deviation, g.Sqrt(g.Add(variance, 1e-5)))
    return g.Add(g.Mul(normal, g.weight(width)), g.weight(width))


def encoder(layers=2, width=48, heads=3):
    """A BERT encoder at opset 11, with decomposed LayerNorm and GELU, and shape arithmetic."""
    g = Graph(11)
    ids, mask = g.input("batch", "length", dtype=np.int64), g.input("batch", "length")

    def dense(x, inputs, outputs):
        return g.Add(g.MatMul(x, g.weight(inputs, outputs)), g.weight(outputs))

    def reshape(x, *last):
        sizes = [g.Unsqueeze(g.Gather(g.Shape(x), np.int64(axis)), axes=[0]) for axis in (0, 1)]
        return g.Reshape(x, g.Concat(*sizes, list(last), axis=0))

    length = g.Slice(g.Shape(ids), [1], [2])
    positions = g.Slice(g.weight(1, 100, width), [0], length, [1])
    x = layer_norm(g, g.Add(g.Gather(g.weight(30, width), ids), positions), width)
    bias = g.Mul(g.Sub(1.0, g.Unsqueeze(mask, axes=[1, 2])), -5.0)
    for _ in range(layers):
        q, k, v = (
            g.Transpose(reshape(dense(x, width, width), heads, -1), perm=order)
            for order in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
        )
        shares = g.Softmax(g.Add(g.Div(g.MatMul(q, k), 4.0), bias), axis=3)
        context = reshape(g.Transpose(g.MatMul(shares, v), perm=[0, 2, 1, 3]), width)
        x = layer_norm(g, g.Add(dense(context, width, width), x), width)
        up = dense(x, width, 2 * width)
        gelu = g.Mul(g.Mul(up, g.Add(g.Erf(g.Div(up, 2**0.5)), 1.0)), 0.5)
        x = layer_norm(g, g.Add(dense(gelu, 2 * width, width), x), width)
    return g, x


def with_c_functions():
    """Tiles, a size from data, a check, and ops that some processors leave to the C library."""
    g = Graph()
    image, rows = g.input("n", 8, "h", 24), g.input("n", dtype=np.int64)
    scores = g.Reshape(g.silu(g.conv(g.conv(image, 8, 32), 32, 16)), [-1])
    kept = g.Compress(scores, g.Greater(scores, 1.5), axis=0)
    wide = g.Cast(image, to=11)
    power = g.Pow(g.Abs(wide), wide)
    remainder = g.Mod(image, np.float32(0.3), fmod=1)
    rounded = g.Round(image), g.Round(wide), g.Floor(image), g.Ceil(image)
    return g.model(kept, g.Gather(g.weight(5, 3), rows, name="pick"), power, remainder, *rounded)
