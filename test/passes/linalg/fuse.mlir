// RUN: stepwell-opt %s -p infer-shapes,convert-onnx-to-linalg,fuse | FileCheck %s

// A generic's location lists the nodes that were fused into it.

// CHECK-LABEL: @conv_bias_silu_residual(
// CHECK-NEXT: %y = lin.generic
// CHECK-DAG:    %[[SUM:.*]] = lin.reduce add
// CHECK-DAG:    %[[BIAS:.*]] = lin.read %b[i1]
// CHECK:        %[[CONV:.*]] = arith.addf %[[SUM]], %[[BIAS]]
// CHECK:        %[[GATE:.*]] = lin.logistic %[[CONV]]
// CHECK:        %[[SILU:.*]] = arith.mulf %[[CONV]], %[[GATE]]
// CHECK:        %[[SKIP:.*]] = lin.read %x[i0, i1, i2, i3]
// CHECK:        %[[Y:.*]] = arith.addf %[[SILU]], %[[SKIP]]
// CHECK-NEXT:   lin.yield %[[Y]]
// CHECK-NEXT: } loc(fused["conv", "sigmoid", "mul", "add"])
// CHECK-NEXT: func.return %y
func.func @conv_bias_silu_residual(%x: !sym.tensor<[n, 8, 7, 7], f32>, %w: !sym.tensor<[8, 8, 3, 3], f32>,
                                   %b: !sym.tensor<[8], f32>) -> !onnx.unknown {
  %conv = onnx.Conv(%x, %w, %b) {pads = [1, 1, 1, 1]} loc("conv")
  %gate = onnx.Sigmoid(%conv) loc("sigmoid")
  %silu = onnx.Mul(%conv, %gate) loc("mul")
  %y = onnx.Add(%silu, %x) loc("add")
  func.return %y : !onnx.unknown
}

// The two reductions stand side by side, so that the mean is computed once for a row.
// CHECK-LABEL: @decomposed_layer_norm(
// CHECK-NEXT: %y = lin.generic [i0 < n, i1 < 32]
// CHECK:        %[[SUM:.*]] = lin.reduce add [k{{[0-9]}} < 32]
// CHECK-NEXT:     %[[X:.*]] = lin.read %x[i0, k{{[0-9]}}]
// CHECK-NEXT:     lin.yield %[[X]]
// CHECK:        %[[MEAN:.*]] = arith.divf %[[SUM]],
// CHECK:        lin.reduce add
// CHECK-NOT:      lin.reduce
// CHECK:          %[[CENTRED:.*]] = arith.subf %{{.*}}, %[[MEAN]]
// CHECK-NEXT:     arith.mulf %[[CENTRED]], %[[CENTRED]]
// CHECK-NOT:    {{lin.generic|lin.reduce}}
// CHECK:      func.return %y
func.func @decomposed_layer_norm(%x: !sym.tensor<[n, 32], f32>, %scale: !sym.tensor<[32], f32>) -> !onnx.unknown {
  %axes = sym.constant i64 [-1] : !sym.tensor<[1], i64>
  %epsilon = sym.constant f32 [1.0e-5] : !sym.tensor<[], f32>
  %mean = onnx.ReduceMean(%x, %axes)
  %centred = onnx.Sub(%x, %mean)
  %square = onnx.Mul(%centred, %centred)
  %variance = onnx.ReduceMean(%square, %axes)
  %padded = onnx.Add(%variance, %epsilon)
  %deviation = onnx.Sqrt(%padded)
  %normal = onnx.Div(%centred, %deviation)
  %y = onnx.Mul(%normal, %scale)
  func.return %y : !onnx.unknown
}

// CHECK-LABEL: @views_become_indices_even_of_a_factor(
// CHECK-NEXT: %y = lin.generic
// CHECK-NEXT:   lin.reduce add [k0 < 8]
// CHECK-NEXT:     lin.read %x[8*i0 + k0]
// CHECK-NEXT:     lin.read %w[i1, k0]
func.func @views_become_indices_even_of_a_factor(%x: !sym.tensor<[32], f32>, %w: !sym.tensor<[6, 8], f32>) -> !onnx.unknown {
  %shape = sym.constant i64 [4, 8] : !sym.tensor<[2], i64>
  %rows = onnx.Reshape(%x, %shape)
  %columns = onnx.Transpose(%w)
  %y = onnx.MatMul(%rows, %columns)
  func.return %y : !onnx.unknown
}

// CHECK-LABEL: @returned_view_is_inlined_and_kept(
// CHECK-NEXT: %view = lin.generic
// CHECK:      %y = lin.generic
// CHECK-NEXT:   lin.read %x[i1, i0]
func.func @returned_view_is_inlined_and_kept(%x: !sym.tensor<[4, 8], f32>) -> (!onnx.unknown, !onnx.unknown) {
  %view = onnx.Transpose(%x)
  %y = onnx.Exp(%view)
  func.return %view, %y : !onnx.unknown, !onnx.unknown
}

// CHECK-LABEL: @not_a_returned_tensor(
// CHECK:      %y = lin.generic
// CHECK-NEXT:   lin.read %e[i0]
func.func @not_a_returned_tensor(%x: !sym.tensor<[n], f32>) -> (!onnx.unknown, !onnx.unknown) {
  %e = onnx.Exp(%x)
  %y = onnx.Neg(%e)
  func.return %e, %y : !onnx.unknown, !onnx.unknown
}

// CHECK-LABEL: @not_into_two_readers(
// CHECK-NEXT: %e = lin.generic
// CHECK:      %a = lin.generic
// CHECK-NEXT:   lin.read %e[i0]
// CHECK:      %b = lin.generic
// CHECK-NEXT:   lin.read %e[i0]
func.func @not_into_two_readers(%x: !sym.tensor<[n], f32>) -> (!onnx.unknown, !onnx.unknown) {
  %e = onnx.Exp(%x)
  %a = onnx.Neg(%e)
  %b = onnx.Abs(%e)
  func.return %a, %b : !onnx.unknown, !onnx.unknown
}

// CHECK-LABEL: @not_if_every_row_would_repeat_it(
// CHECK-NEXT: %e = lin.generic
// CHECK:      %y = lin.generic
// CHECK:        lin.read %e[i1]
func.func @not_if_every_row_would_repeat_it(%x: !sym.tensor<[n, 32], f32>, %row: !sym.tensor<[32], f32>) -> !onnx.unknown {
  %e = onnx.Exp(%row)
  %y = onnx.Add(%x, %e)
  func.return %y : !onnx.unknown
}

// CHECK-LABEL: @not_into_a_factor(
// CHECK-NEXT: %e = lin.generic
// CHECK:      %y = lin.generic
// CHECK:        lin.read %e[i0, k0]
func.func @not_into_a_factor(%x: !sym.tensor<[n, 8], f32>, %w: !sym.tensor<[8, 8], f32>) -> !onnx.unknown {
  %e = onnx.Exp(%x)
  %y = onnx.MatMul(%e, %w)
  func.return %y : !onnx.unknown
}

// CHECK-LABEL: @not_two_contractions(
// CHECK:     lin.reduce
// CHECK:     %y = lin.generic
// CHECK:       lin.reduce
// CHECK-NOT:   lin.reduce
// CHECK:     func.return %y
func.func @not_two_contractions(%x: !sym.tensor<[n, 8], f32>, %v: !sym.tensor<[8, 8], f32>, %w: !sym.tensor<[8, 8], f32>) -> !onnx.unknown {
  %a = onnx.MatMul(%x, %v)
  %b = onnx.MatMul(%x, %w)
  %y = onnx.Add(%a, %b)
  func.return %y : !onnx.unknown
}

// CHECK-LABEL: @not_a_contraction_into_a_softmax(
// CHECK-NEXT: %scores = lin.generic
// CHECK:      %y = lin.generic
// CHECK:        lin.read %scores[i0, k{{[0-9]}}]
func.func @not_a_contraction_into_a_softmax(%x: !sym.tensor<[n, 8], f32>, %w: !sym.tensor<[8, 8], f32>) -> !onnx.unknown {
  %scores = onnx.MatMul(%x, %w)
  %y = onnx.Softmax(%scores)
  func.return %y : !onnx.unknown
}

// CHECK-LABEL: @not_through_padding(
// CHECK-NEXT: %t = lin.generic
// CHECK:      %y = lin.generic
// CHECK:        lin.read %t[{{.*}}] else
func.func @not_through_padding(%x: !sym.tensor<[1, 8, 4], f32>) -> !onnx.unknown {
  %t = onnx.Transpose(%x) {perm = [0, 2, 1]}
  %y = onnx.MaxPool(%t) {kernel_shape = [3], pads = [1, 1]}
  func.return %y : !onnx.unknown
}

// CHECK-LABEL: @not_what_depends_only_on_weights(
// CHECK: %e = lin.generic
// CHECK: %y = lin.generic
// CHECK:   lin.read %e[i0]
func.func @not_what_depends_only_on_weights(%x: !sym.tensor<[128], f32>) -> !onnx.unknown {
  %w = sym.constant stored "w" : !sym.tensor<[128], f32>
  %e = onnx.Exp(%w)
  %y = onnx.Add(%x, %e)
  func.return %y : !onnx.unknown
}

// Each reflection mentions its index four times.
// CHECK-LABEL: @two_reflections_are_one_generic(
// CHECK-NOT: %once = lin.generic
// CHECK:     lin.read %x[
// CHECK-NOT: lin.generic
// CHECK:     func.return
func.func @two_reflections_are_one_generic(%x: !sym.tensor<[8], f32>) -> !onnx.unknown {
  %pads = sym.constant i64 [1, 1] : !sym.tensor<[2], i64>
  %once = onnx.Pad(%x, %pads) {mode = "reflect"}
  %twice = onnx.Pad(%once, %pads) {mode = "reflect"}
  func.return %twice : !onnx.unknown
}

// CHECK-LABEL: @not_at_long_indices(
// CHECK: %once = lin.generic
// CHECK: %thrice = lin.generic
// CHECK:   lin.read %once[
func.func @not_at_long_indices(%x: !sym.tensor<[8], f32>) -> !onnx.unknown {
  %pads = sym.constant i64 [1, 1] : !sym.tensor<[2], i64>
  %once = onnx.Pad(%x, %pads) {mode = "reflect"}
  %twice = onnx.Pad(%once, %pads) {mode = "reflect"}
  %thrice = onnx.Pad(%twice, %pads) {mode = "reflect"}
  func.return %thrice : !onnx.unknown
}
