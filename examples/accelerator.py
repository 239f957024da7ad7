"""A target for a made-up accelerator: a CPU with a unit that multiplies matrices of 8 by 8.

    stepwell run examples/digits.onnx --plugin examples/accelerator.py --target acme

The unit takes the float32 products that are short enough, and the CPU runs all other kernels.
"""

from dataclasses import dataclass

from stepwell.extend import (
    CpuTarget,
    Declined,
    Emitters,
    FunctionPass,
    KernelInfo,
    Level,
    Schedule,
    ceil_div,
    count_of,
    generics,
    minimum,
    number,
    product_in,
    remark,
    require,
)
from xdsl.dialects.builtin import VectorType, f32
from xdsl.ir import Dialect
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, result_def, traits_def
from xdsl.traits import Pure

SIDE = 8
# A matrix, row by row.
MATRIX = VectorType(f32, [SIDE * SIDE])
# The unit adds its terms one after another, so a longer sum would lose digits.
MAX_TERMS = 1024


# The op


@irdl_op_definition
class MultiplyOp(IRDLOperation):
    """`total + left @ right`"""

    name = "acme.multiply"
    left = operand_def(MATRIX)
    right = operand_def(MATRIX)
    total = operand_def(MATRIX)
    result = result_def(MATRIX)
    traits = traits_def(Pure())
    assembly_format = "$left `,` $right `,` $total attr-dict"


# Its lowering to LLVM. With real hardware, this would be a call of the vendor's library.

INTRINSICS = Emitters(CpuTarget.intrinsics)


@INTRINSICS.emits("acme.multiply")
def write_multiply(w, op):
    """Each step adds the outer product of a column and a row."""
    matrix = f"<{SIDE * SIDE} x float>"
    places = [(row, column) for row in range(SIDE) for column in range(SIDE)]

    def pick(value, lanes):
        pattern = f"<{len(lanes)} x i32> <{', '.join(f'i32 {lane}' for lane in lanes)}>"
        return w.let(f"shufflevector {w.typed(value)}, {matrix} poison, {pattern}")

    total = w[op.total]
    for step in range(SIDE):
        left = pick(op.left, [row * SIDE + step for row, _ in places])
        right = pick(op.right, [step * SIDE + column for _, column in places])
        term = w.let(f"fmul {matrix} {left}, {right}")
        total = w.let(f"fadd {matrix} {total}, {term}")
    return total


# The schedule


def product_for_the_unit(kernel):
    """The kernel as a batch of matrix products, or why the unit cannot take it."""
    product = product_in(kernel)
    if isinstance(product, Declined):
        return product
    if product.reduce.result.type != f32:
        return Declined("the unit multiplies only float32")
    terms = count_of(product.reduce.loops)
    if not isinstance(terms, int) or terms > MAX_TERMS:
        return Declined(f"its sums have {terms} terms, and the unit takes up to {MAX_TERMS}")
    return product


class Matrix(Schedule):
    """Tiles of 8 by 8, whose factors are copied into the unit's memory."""

    name = "acme.matrix"

    tiles = number(1, 64, "the tiles of a task, one below another")

    @classmethod
    def select(cls, kernel, target, given):
        product = product_for_the_unit(kernel)
        if isinstance(product, Declined):
            return product
        return (given or cls.of()).filled(tiles=4)

    def check(self, kernel, target):
        product = product_for_the_unit(kernel)
        if isinstance(product, Declined):
            require(False, product.reason)

    def choices(self, kernel):
        return {"tiles": (1, 4, 16)}

    def grid(self, product):
        """The loops that tasks are the iterations of."""
        down = ceil_div(count_of(product.rows), SIDE * self.tiles)
        across = ceil_div(count_of(product.columns), SIDE)
        return (*product.batch, ("down", down), ("across", across))

    def tasks(self, kernel):
        return count_of(self.grid(product_in(kernel)))

    def emit(self, body, task):
        b = body.b
        kernel = body.info
        product = product_in(kernel)
        indices = b.locate_in(task, self.grid(product))
        top = indices.pop("down") * SIDE * self.tiles
        left = indices.pop("across") * SIDE
        body = body.entering(kernel.nest(kernel.generic)).at(indices)
        tiles = minimum(ceil_div(count_of(product.rows) - top, SIDE), self.tiles)
        b.repeat(tiles, lambda tile: emit_tile(body, product, top + tile * SIDE, left))


def emit_tile(body, product, top, left):
    b = body.b
    terms = body.info.nest(product.reduce)
    in_the_sum = body.entering(terms)

    def step(number, totals):
        first = number * SIDE
        rows = load(in_the_sum, product.left, (product.rows, top), (terms.loops, first))
        columns = load(in_the_sum, product.right, (terms.loops, first), (product.columns, left))
        return [b.pure(MultiplyOp, [rows, columns, *totals], MATRIX)]

    steps = ceil_div(count_of(terms.loops), SIDE)
    [total] = b.fold(steps, [b.zero(f32, SIDE * SIDE)], step)
    results = b.stack(f32, SIDE * SIDE)
    b.store(total, results, 0)

    def finish(at, place):
        at.finish({product.reduce.result: b.load(results, place)})

    each_element(body, (product.rows, top), (product.columns, left), finish)


def load(body, factor, down, across):
    """A matrix of a factor's values, with zeros past its ends."""
    b = body.b
    memory = b.stack(f32, SIDE * SIDE)
    b.store(b.zero(f32, SIDE * SIDE), memory, 0)
    each_element(body, down, across, lambda at, place: b.store(at.evaluate(factor), memory, place))
    return b.load(memory, 0, SIDE * SIDE)


def each_element(body, down, across, visit):
    """Call `visit(the body there, place in the matrix)`. A side is loops, and where to start."""
    b = body.b

    def along(side, run):
        loops, first = side
        count = minimum(count_of(loops) - first, SIDE)
        b.repeat(count, lambda offset: run(offset, b.locate_in(first + offset, loops)))

    def row(y, outer):
        along(across, lambda x, inner: visit(body.at(outer | inner), y * SIDE + x))

    along(down, row)


# The pass, and the target


@dataclass(frozen=True)
class Offload(FunctionPass):
    """Give the unit its products, before the CPU's passes pack their weights."""

    name = "offload"
    level = Level.LINALG

    def rewrite(self, block, processor):
        for generic in generics(block):
            is_a_sum = any(
                op.name == "lin.reduce" and op.kind.data == "add" for op in generic.walk()
            )
            if generic.schedule or not is_a_sum:
                continue
            product = product_for_the_unit(KernelInfo(generic, processor))
            if isinstance(product, Declined):
                remark(generic, "left to the CPU", product)
            else:
                generic.set_schedule(Matrix.of())


class Acme(CpuTarget):
    """`acme` is this machine with the unit, and `acme:cortex-a72` that processor with it."""

    name = "acme"
    dialects = (Dialect("acme", [MultiplyOp], [Matrix]),)
    schedules = (Matrix, *CpuTarget.schedules)
    intrinsics = INTRINSICS

    def pipeline(self, level):
        passes = super().pipeline(level)
        if level is Level.LINALG:
            names = [one.name for one in passes]
            passes.insert(names.index("select-tiles"), Offload())
        return passes
