"""If, Loop, Scan, functions, routines, and sizes that come from data."""

import numpy as np
import onnx.parser
import pytest
import stepwell
from graphs import assert_close, lowered, noise, reference, through_text
from stepwell.dialects.kern import ExtendOp
from stepwell.dtypes import i64


def parse(text, opset=18):
    return onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": {opset}, "my": 1]> {text}')


def check(proto, *cases):
    model = through_text(proto)
    for case in cases:
        feeds = dict(zip((info.name for info in model.inputs), map(np.asarray, case), strict=True))
        assert_close(model.run(feeds).values(), reference(proto, feeds))
    return model


def test_branches_that_capture_values_and_differ_in_size():
    proto = parse("""g (bool c, float[n] x) => (y, z) {
        t = Tanh(x)
        u, z = If(c) <
            then_branch = a () => (p, q) { p = Concat<axis = 0>(t, x)  q = Identity(t) },
            else_branch = b () => (r, s) { r = Neg(t)  s = Identity(x) }>
        y = Abs(u)
    }""")
    check(proto, (True, noise(3)), (False, noise(20)), (True, noise(0)))


SQUEEZE = """
    last = Shape<start = -1>(x)
    one = Constant<value_ints = [1]>()
    axis = Constant<value_ints = [-1]>()
    c = Equal(last, one)
    t = If(c) <then_branch = a () => (p) { p = Squeeze(x, axis) },
               else_branch = b () => (q) { q = Identity(x) }>
"""


def test_branches_of_different_rank_that_both_fit_the_rest():
    proto = parse(f"g (float[2, n] x) => (y) {{ {SQUEEZE} y = ReduceSum<keepdims = 0>(t) }}")
    check(proto, [noise(2, 1)], [noise(2, 5)])


def test_branches_of_different_rank_of_which_one_fits_the_rest():
    proto = parse(f"g (float[2, 3, n] x) => (y) {{ {SQUEEZE} y = Gemm<transB = 1>(t, t) }}")
    model = check(proto, [noise(2, 3, 1)])
    with pytest.raises(
        stepwell.Error, match=r"\(If\): .* cannot run: .*Gemm.* the second exactly 2"
    ):
        model.run({"x": noise(2, 3, 2)})


def test_a_loop_whose_value_grows_until_a_condition_ends_it():
    proto = parse("""g (int64 most, float[1, 3] first, float[3, 3] w) => (rows, sums)
        <bool go = {1}, float limit = {20}, int64[1] axes = {0}> {
        rows, sums = Loop(most, go, first) <
            body = b (int64 i, bool c, float[p, 3] seen) => (more, grown, sum) {
                product = MatMul(seen, w)
                row = ReduceMax(product, axes)
                grown = Concat<axis = 0>(seen, row)
                size = Abs(grown)
                sum = ReduceSum<keepdims = 0>(size)
                more = Less(sum, limit)
            }>
    }""")
    check(proto, *((most, noise(1, 3), noise(3, 3, seed=2)) for most in (0, 1, 5, 2**63 - 1)))


def test_nested_loops_that_swap_and_pass_on_their_values():
    proto = parse("""g (int64 n, float[4] x, float[4] y) => (a, b, c, all) {
        a, b, c, all = Loop(n, "", x, y, x) <
            body = o (int64 i, bool go, float[4] p, float[4] q, float[4] r) => (on, q2, s, r2, s2) {
                on = Identity(go)  q2 = Identity(q)  r2 = Identity(r)
                s = Loop(i, "", p) <body = i (int64 j, bool inner, float[4] t) => (still, u) {
                    still = Identity(inner)  u = Add(t, q)
                }>
                s2 = Identity(s)
            }>
    }""")
    check(proto, (1, noise(4), noise(4, seed=1)), (6, noise(4), noise(4, seed=1)))


SCAN_OPTIONS = {
    8: "directions = [1]",
    18: "scan_input_axes = [1], scan_input_directions = [1], "
    "scan_output_axes = [-1], scan_output_directions = [1]",
}


@pytest.mark.parametrize("opset", SCAN_OPTIONS)
def test_scan_appends_its_outputs_in_place(opset):
    lengths = '"", ' * (opset == 8)
    text = f"""g (float[2, 3] h, float[2, t, 3] x) => (last, all) {{
        last, all = Scan({lengths}h, x) <num_scan_inputs = 1, {SCAN_OPTIONS[opset]},
            body = b (s, row) => (next, out) {{
                sum = Add(s, row)  next = Tanh(sum)  out = Neg(next)
            }}>
    }}"""
    proto = parse(text, opset)
    check(proto, (noise(2, 3), noise(2, 1, 3)), (noise(2, 3), noise(2, 40, 3)))
    assert any(isinstance(op, ExtendOp) for op in lowered(proto, "onnx-to-linalg,bufferize").walk())


def test_shapes_and_slices_from_data():
    proto = parse("""g (float[n, 6] x, int64[3] shape, int64[1] from, int64[1] to) => (y, z)
        <float[6, 1] w = {1, 2, 3, 4, 5, 6}> {
        r = Reshape(x, shape)
        y = Softmax(r)
        s = Slice(x, from, to)
        z = MatMul(s, w)
    }""")
    x, endless = noise(4, 6), ([-(2**63)], [2**63 - 1])
    model = check(
        proto, (x, [0, -1, 2], [1], [-1]), (x, [24, 1, 1], [3], [2]), (x, [-1, 3, 8], *endless)
    )
    for shape in [5, 5, 1], [-1, -1, 1], [2**32, 2**32, 1], [7, -1, 1]:
        with pytest.raises(stepwell.Error, match=r"\(Reshape\)"):
            model.run({"x": x, "shape": shape, "from": [0], "to": [1]})


def test_a_shape_from_data_that_overflows_is_refused():
    model = stepwell.compile(parse("g (int64[2] shape) => (y) { y = ConstantOfShape(shape) }"))
    for shape, message in ([2**32, 2**32], "not available"), ([-1, 2], "negative"):
        with pytest.raises(stepwell.Error, match=message):
            model.run({"shape": shape})
    assert model.run({"shape": [0, 2]})["y"].shape == (0, 2)


def test_functions_with_attributes_and_defaults():
    proto = parse("""g (float[2] x) => (y) { y = my.Twice<slope = 0.25>(x) }
        <domain: "my", opset_import: ["": 18]>
        Leak <slope: float = 0.5> (a) => (b) { b = LeakyRelu<alpha: float = @slope>(a) }
        <domain: "my", opset_import: ["": 18, "my": 1]>
        Twice <slope> (a) => (b) { t = my.Leak<slope: float = @slope>(a)  b = my.Leak(t) }
    """)
    assert stepwell.compile(proto).run({"x": [-8.0, 8.0]})["y"].tolist() == [-1, 8]


def test_a_function_that_calls_itself_is_refused():
    proto = parse("""g (float[2] x) => (y) { y = my.F(x) }
        <domain: "my", opset_import: ["my": 1]> F (a) => (b) { b = my.F(a) }""")
    with pytest.raises(stepwell.Error, match="calls itself"):
        stepwell.compile(proto)


def test_a_routine(plugins):
    @stepwell.op("my", "SumWhileBelow")
    def sum_while_below(b, x, *, limit):
        def run(row, sums, counts):
            total = b.variable(0, x.dtype)
            with b.repeat(x.shape[1]) as k:
                total.value += x[row, k]
                b.exit_if(total.value >= limit)
                with b.when(x[row, k] > 0):
                    sums[row, counts[row]] = total.value
                    counts[row] += 1

        rows = x.shape[:1]
        sums, counts = b.routine([b.full(x.shape, 0, x.dtype), b.full(rows, 0, i64)], run, rows)
        return b.slice(sums, 1, 0, b.size_from(b.reduce("max", counts).item))

    model = through_text(parse("g (float[n, 4] x) => (y) { y = my.SumWhileBelow<limit = 9.0>(x) }"))
    assert model.run({"x": [[1, -1, 2, 3], [4, 4, 4, 4]]})["y"].tolist() == [[1, 2, 5], [4, 8, 0]]
    assert model.run({"x": [[9, 0, 0, 0]]})["y"].shape == (1, 0)


def test_sizes_survive_float_arithmetic_and_a_neighbour_from_data():
    proto = parse("""g (float[n, h] x, int64[1] k) => (y)
        <float half = {0.5}, float three = {3}> {
        shape = Shape(x)
        real = Cast<to = 1>(shape)
        scaled = Mul(real, half)
        halves = Floor(scaled)
        divided = Div(real, three)
        thirds = Ceil(divided)
        both = Concat<axis = 0>(halves, thirds)
        sizes = Cast<to = 7>(both)
        all = Concat<axis = 0>(sizes, k)
        y = ConstantOfShape(all)
    }""")
    model = check(proto, (noise(7, 9), [2]), (noise(1, 4), [0]))
    assert model.outputs[0].shape == ("n/2", "h/2", "(n + 2)/3", "(h + 2)/3", "v0")
