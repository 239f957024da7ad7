// RUN: stepwell-opt %s -p infer-shapes,convert-onnx-to-linalg,round-halves > %t.cpu
// RUN: FileCheck %s --check-prefixes=CHECK,CPU < %t.cpu
// RUN: stepwell-opt %s --target cuda:sm_80 -p infer-shapes,convert-onnx-to-linalg,round-halves \
// RUN:   | FileCheck %s --check-prefixes=CHECK,GPU

// CHECK-LABEL: @one_arithmetic_reader_needs_no_rounding(
// CHECK: %t = lin.generic [i0 < n] : !sym.tensor<[n], f32>
// CHECK-NOT: lin.round
// CHECK: %y = lin.generic [i0 < n] : !sym.tensor<[n], f16>
// CHECK: lin.round
func.func @one_arithmetic_reader_needs_no_rounding(%x: !sym.tensor<[n], f16>) -> !onnx.unknown {
  %t = onnx.Mul(%x, %x)
  %y = onnx.Sqrt(%t)
  func.return %y : !onnx.unknown
}

// CHECK-LABEL: @two_readers_do(
// CHECK: %t = lin.generic [i0 < n] : !sym.tensor<[n], bf16>
// CHECK:   %[[ROUNDED:.*]] = lin.round %{{.*}} to bf16
// CHECK:   lin.yield %[[ROUNDED]]
// CHECK: %s = lin.generic
func.func @two_readers_do(%x: !sym.tensor<[n], bf16>) -> !onnx.unknown {
  %t = onnx.Mul(%x, %x)
  %s = onnx.Sqrt(%t)
  %y = onnx.Add(%s, %t)
  func.return %y : !onnx.unknown
}

// CHECK-LABEL: @a_test_rounds_back_to_the_last_sum(
// CHECK: %square = lin.generic [i0 < n] : !sym.tensor<[n], f32>
// CHECK-NOT: lin.round
// CHECK: %sum = lin.generic [] : !sym.tensor<[], f16>
// CHECK:   lin.round
// CHECK: %root = lin.generic [] : !sym.tensor<[], f16>
// CHECK:   lin.round
// CHECK: %y = lin.generic
func.func @a_test_rounds_back_to_the_last_sum(%x: !sym.tensor<[n], f16>) -> !onnx.unknown {
  %square = onnx.Mul(%x, %x)
  %sum = onnx.MatMul(%square, %x)
  %root = onnx.Sqrt(%sum)
  %y = onnx.IsInf(%root)
  func.return %y : !onnx.unknown
}

// CHECK-LABEL: @views_choices_and_casts_of_narrow_values_stay_as_they_are(
// CHECK-NOT: lin.round
// CHECK: %r = lin.generic [i0 < 4, i1 < n] : !sym.tensor<[4, n], f16>
// CHECK-NOT: lin.round
// CHECK: func.return
func.func @views_choices_and_casts_of_narrow_values_stay_as_they_are(%x: !sym.tensor<[n, 4], f16>) -> !onnx.unknown {
  %t = onnx.Transpose(%x)
  %r = onnx.Relu(%t)
  %y = onnx.Cast(%r) {to = 1}
  func.return %y : !onnx.unknown
}

// CHECK-LABEL: @only_tensor_cores_need_narrow_factors(
// CPU: %e = lin.generic {{.*}} : !sym.tensor<[8, 8], f32>
// CPU: %t = lin.generic {{.*}} : !sym.tensor<[8, 8], f32>
// GPU: %e = lin.generic {{.*}} : !sym.tensor<[8, 8], f16>
// GPU:   lin.round
// GPU: %t = lin.generic {{.*}} : !sym.tensor<[8, 8], f16>
// CHECK-NOT: lin.round
// CHECK: %y = lin.generic
func.func @only_tensor_cores_need_narrow_factors(%x: !sym.tensor<[8, 8], f16>) -> !onnx.unknown {
  %e = onnx.Exp(%x)
  %t = onnx.Transpose(%e)
  %y = onnx.MatMul(%t, %x)
  func.return %y : !onnx.unknown
}
