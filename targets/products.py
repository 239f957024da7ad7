"""Sees a kernel as a batch of matrix products, for the schedules that tile those."""

from __future__ import annotations

from ..analysis.declined import Declined
from ..analysis.generics import contraction_in
from ..analysis.kernel_info import KernelInfo
from ..analysis.nests import Nest
from ..analysis.products import Product
from ..dialects.lin.ops import AssertOp, GenericOp


def product_in(kernel: KernelInfo, nest: Nest | None = None) -> Product | Declined:
    """Its loops are those of `kernel.nest(kernel.generic)`, which `nest` may have reordered."""
    generic = kernel.generic
    reduce = contraction_in(generic) if isinstance(generic, GenericOp) else None
    if reduce is None:
        return Declined("it is not one sum of products that reuses a factor")
    if any(isinstance(op, AssertOp) for op in reduce.walk()):
        return Declined("its terms hold a check")
    product = Product.of(generic, reduce, nest or kernel.nest(generic))
    if not product.rows or not product.columns:
        return Declined("it has only one row or column")
    if kernel.uneven_loops(generic).difference(dict(product.batch)):
        return Declined("the length of its sum differs within a tile")
    return product
