"""What each ONNX op means, as a short function on a tensor builder.

One definition gives an op's shape rule, its constant folding and its lowering. Importing this
package registers the built-in families.
"""

from . import (
    convolution,
    elementwise,
    gather,
    matmul,
    normalization,
    pooling,
    reduction,
    resize,
    shapes,
)

__all__ = [
    "convolution",
    "elementwise",
    "gather",
    "matmul",
    "normalization",
    "pooling",
    "reduction",
    "resize",
    "shapes",
]
