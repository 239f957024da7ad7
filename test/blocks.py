"""Weights in blocks of a few bits, and what their products must give."""

import numpy as np
from graphs import codes, noise


class Blocks:
    """The weights of one MatMulNBits."""

    def __init__(self, depth, columns, bits=4, block=32, has_zeros=False, seed=0):
        self.sizes = {"K": depth, "N": columns, "bits": bits, "block_size": block}
        blocks = -(-depth // block)
        self.bytes = codes(columns, blocks, block * bits // 8, dtype=np.uint8, seed=seed)
        self.scales = noise(columns, blocks, seed=seed) * np.float32(2.0**-bits / 4)
        self.zeros = None
        if has_zeros:
            self.zeros = codes(columns, -(-blocks * bits // 8), dtype=np.uint8, seed=seed + 1)

    def multiply(self, g, x, level=4, inputs=None):
        zeros = [] if self.zeros is None else [self.zeros]
        inputs = inputs or [self.bytes, self.scales, *zeros]
        return g.MatMulNBits(x, *inputs, domain="com.microsoft", accuracy_level=level, **self.sizes)

    def floats(self):
        """[columns, blocks, block], in float64."""
        bits = self.sizes["bits"]
        zeros = 2 ** (bits - 1)
        if self.zeros is not None:
            zeros = _fields(self.zeros, bits)[:, : self.scales.shape[1], None]
        return (_fields(self.bytes, bits) - zeros) * self.scales[..., None].astype(np.float64)

    def product(self, x, rounds=True):
        """With each block of `x` rounded to 8 bits, as accuracy level 4 has it."""
        weights = self.floats()
        padding = [(0, 0)] * (x.ndim - 1) + [(0, weights[0].size - x.shape[-1])]
        x = np.pad(x, padding).reshape(*x.shape[:-1], *weights.shape[1:])
        if rounds:
            unit = np.abs(x).max(-1, keepdims=True) / np.float32(127)
            with np.errstate(divide="ignore"):
                x = np.rint(x * np.where(unit > 0, 1 / unit, 0)).astype(np.float64) * unit
        return np.einsum("...bk,nbk->...n", x, weights).astype(np.float32)


def _fields(bytes, bits):
    fields = bytes[..., None] >> np.arange(0, 8, bits) & 2**bits - 1
    return fields.reshape(*bytes.shape[:-1], -1).astype(np.float64)
