// RUN: stepwell-opt %s -p infer-shapes,convert-onnx-to-linalg,widen-storage | FileCheck %s

// CHECK-LABEL: @only_intermediates_widen(
// CHECK-SAME: %x: !sym.tensor<[n], f16>) -> !sym.tensor<[n], f16>
// CHECK: %t = lin.generic [i0 < n] : !sym.tensor<[n], f32>
// CHECK: %y = lin.generic [i0 < n] : !sym.tensor<[n], f16>
func.func @only_intermediates_widen(%x: !sym.tensor<[n], f16>) -> !onnx.unknown {
  %t = onnx.Exp(%x)
  %y = onnx.Neg(%t)
  func.return %y : !onnx.unknown
}

// CHECK-LABEL: @cast_still_rounds(
// CHECK: %t = lin.generic [i0 < n] : !sym.tensor<[n], f32>
// CHECK:   %[[ROUNDED:.*]] = lin.round %{{.*}} to bf16
// CHECK:   lin.yield %[[ROUNDED]]
func.func @cast_still_rounds(%x: !sym.tensor<[n], f32>) -> !onnx.unknown {
  %t = onnx.Cast(%x) {to = 16}
  %y = onnx.Cast(%t) {to = 1}
  func.return %y : !onnx.unknown
}

// CHECK-LABEL: @concat_widens_with_its_parts(
// CHECK: %t = lin.generic [i0 < n] : !sym.tensor<[n], f32>
// CHECK: lin.concat(%t, %t) axis 0 : !sym.tensor<[2*n], f32>
func.func @concat_widens_with_its_parts(%x: !sym.tensor<[n], f16>) -> !onnx.unknown {
  %t = onnx.Exp(%x)
  %both = onnx.Concat(%t, %t) {axis = 0}
  %y = onnx.Neg(%both)
  func.return %y : !onnx.unknown
}

// CHECK-LABEL: @not_in_a_concat_with_an_input(
// CHECK: %t = lin.generic [i0 < n] : !sym.tensor<[n], f16>
// CHECK: lin.concat(%t, %x) axis 0 : !sym.tensor<[2*n], f16>
func.func @not_in_a_concat_with_an_input(%x: !sym.tensor<[n], f16>) -> !onnx.unknown {
  %t = onnx.Exp(%x)
  %both = onnx.Concat(%t, %x) {axis = 0}
  %y = onnx.Neg(%both)
  func.return %y : !onnx.unknown
}

// CHECK-LABEL: @not_integers(
// CHECK: %t = lin.generic [i0 < n] : !sym.tensor<[n], i16>
func.func @not_integers(%x: !sym.tensor<[n], i16>) -> !onnx.unknown {
  %t = onnx.Abs(%x)
  %y = onnx.Neg(%t)
  func.return %y : !onnx.unknown
}
