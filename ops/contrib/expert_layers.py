"""A linear layer with a matrix for each expert, of floats or of packed integers.

    y[token, slot] = weights[chosen[token, slot]] @ x[token, slot] + bias[chosen[token, slot]]

The expert is an index from data, so only the chosen matrices are read. They are read where the
model has them, with no copy in another layout or type.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import TypeAlias

from ...builder.builder import Builder
from ...builder.scalars import Scalar, scalar
from ...builder.tensor import Tensor
from ...dialects.sym.size import Size, as_int, ceil_div, symbols_of
from ...dtypes import f32, i32, u8
from ...errors import ModelError

# The sum for one token, slot, expert and row of the matrix.
Dot: TypeAlias = Callable[[Size, Size, Size, Size], Scalar]


@dataclass(frozen=True)
class Layer:
    """`name` is fc1, fc2 or fc3, with which the names of its inputs begin."""

    name: str
    weights: Tensor
    bias: Tensor | None

    def __post_init__(self) -> None:
        if self.weights.rank != 3 or symbols_of(*self.weights.shape):
            raise ModelError(
                f"{self.name}_experts_weights is {self.weights}, but must have 3 fixed sizes"
            )

    @property
    def per_element(self) -> int:
        """How many weights an element of the tensor holds."""
        return 1

    @property
    def per_expert(self) -> int:
        return as_int(self.weights.shape[1] * self.weights.shape[2]) * self.per_element

    def apply(self, b: Builder, x: Tensor, chosen: Tensor, experts: Size, rows: int) -> Tensor:
        """`[tokens, slots, rows]`. If `x` has one slot, all of a token's experts take that."""
        dot = self._dot(b, x, self._matrices(b, experts, rows, as_int(x.shape[2])))
        if self.bias is not None:
            b.require_shape(self.bias, [experts, rows], f"{self.name}_experts_bias")

        def element(token: Size, slot: Size, row: Size) -> Scalar:
            expert = b.index(chosen[token, slot], experts)
            total = dot(token, slot % x.shape[1], expert, row)
            return total if self.bias is None else total + self.bias[expert, row].cast(f32)

        return b.map([*chosen.shape, rows], f32, element)

    def _matrices(self, b: Builder, experts: Size, rows: int, depth: int) -> Tensor:
        """Older models declare the two sizes the other way round, for the same bytes."""
        what = f"{self.name}_experts_weights"
        if not self.weights.dtype.is_float:
            raise ModelError(f"{what} is {self.weights}, but must be floats")
        sizes = (depth, rows) if self.weights.shape[1:] == (depth, rows) else (rows, depth)
        b.require_shape(self.weights, [experts, *sizes], what)
        return b.reshape(self.weights, [experts, rows, depth])

    def _dot(self, b: Builder, x: Tensor, matrices: Tensor) -> Dot:
        def dot(token: Size, slot: Size, expert: Size, row: Size) -> Scalar:
            def term(k: Size) -> Scalar:
                return x[token, slot, k].cast(f32) * matrices[expert, row, k].cast(f32)

            return b.fold("add", [x.shape[2]], term, f32)

        return dot


@dataclass(frozen=True)
class QuantizedLayer(Layer):
    """A weight is `(code - zero) * scale`. A byte holds its first code in the lowest bits.

    Each `block_size` weights of a row share a scale and a zero point, or all of them if it is 0.
    """

    scales: Tensor
    zeros: Tensor | None
    bits: int
    block_size: int

    @property
    def per_element(self) -> int:
        return 8 // self.bits

    def _matrices(self, b: Builder, experts: Size, rows: int, depth: int) -> Tensor:
        """The other order of sizes is the only sign that the codes are in CUDA's order."""
        what = f"{self.name}_experts_weights"
        if self.weights.dtype is not u8:
            raise ModelError(f"{what} is {self.weights}, but must be uint8")
        if depth % self.per_element:
            raise ModelError(f"a row of {what} has {depth} weights, which do not fill whole bytes")
        if rows != depth and self.weights.shape[1:] == (depth, ceil_div(rows, self.per_element)):
            raise ModelError(
                f"{what} is {self.weights}, as [experts, in, out], a layout of onnxruntime's CUDA "
                "kernels; export the model for the CPU, or with qmoe_weights_prepacked=0"
            )
        return b.require_shape(self.weights, [experts, rows, depth // self.per_element], what)

    def _dot(self, b: Builder, x: Tensor, matrices: Tensor) -> Dot:
        experts, rows, row_bytes = matrices.shape
        block_bytes = self.block_size // self.per_element or row_bytes
        blocks = ceil_div(row_bytes, block_bytes)
        grid = [experts, rows, blocks] if self.block_size else [experts, rows]
        self._check_grid(b, grid)
        planes = self._planes(b, x, blocks * block_bytes)
        mask = 2**self.bits - 1

        def dot(token: Size, slot: Size, expert: Size, row: Size) -> Scalar:
            def term(block: Size, offset: Size) -> Scalar:
                in_grid = [expert, row, block][: len(grid)]
                zero = self._zero(in_grid)
                position = block * block_bytes + offset
                byte = matrices.read([expert, row, position], 0).cast(i32)

                def product(field: int) -> Scalar:
                    shift = field * self.bits
                    steps = (byte & (mask << shift)) - (zero << shift)
                    return planes[token, slot, field, position] * steps.cast(f32)

                total = reduce(add, map(product, range(self.per_element)))
                return total * self.scales[in_grid].cast(f32)

            return b.fold("add", [blocks, block_bytes], term, f32)

        return dot

    def _planes(self, b: Builder, x: Tensor, length: Size) -> Tensor:
        """`x` as a row for each field of a byte, so that a vector of bytes meets vectors of `x`.

        A code is not shifted down: its row is divided by a power of two. Zeros fill the last block.
        """

        def element(token: Size, slot: Size, field: Size, position: Size) -> Scalar:
            value = x.read([token, slot, position * self.per_element + field], 0).cast(f32)
            return value / (scalar(1, i32) << scalar(field * self.bits, i32)).cast(f32)

        return b.map([*x.shape[:2], self.per_element, length], f32, element)

    def _zero(self, in_grid: list[Size]) -> Scalar:
        """Zero points are packed like codes, along the last axis of the scales."""
        if self.zeros is None:
            return scalar(2 ** (self.bits - 1), i32)
        *outer, last = in_grid
        byte = self.zeros[*outer, last // self.per_element].cast(i32)
        return (byte >> scalar(last % self.per_element * self.bits, i32)) & (2**self.bits - 1)

    def _check_grid(self, b: Builder, grid: list[Size]) -> None:
        if not self.scales.dtype.is_float:
            raise ModelError(f"{self.name}_scales is {self.scales}, but must be floats")
        form = f"(block_size is {self.block_size})"
        b.require_shape(self.scales, grid, f"{self.name}_scales {form}")
        if self.zeros is None:
            return
        if self.zeros.dtype is not u8:
            raise ModelError(f"{self.name}_zero_points is {self.zeros}, but must be uint8")
        packed = [*grid[:-1], ceil_div(grid[-1], self.per_element)]
        b.require_shape(self.zeros, packed, f"{self.name}_zero_points {form}")
