"""An op of one's own: `stepwell run examples/swish.onnxtxt --plugin examples/swish.py`."""

import stepwell


@stepwell.op("com.acme", "NormalizedSwish")
def normalized_swish(b, x, gain, *, beta=1.0):
    b.require_shape(gain, x.shape[-1:], "the gain")
    y = x * b.sigmoid(beta * x)
    return y * gain / b.sqrt(b.mean(y * y, [-1]) + 1e-6)
