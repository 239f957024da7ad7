// RUN: stepwell-opt %s -p convert-onnx-to-linalg,narrow-concats,fuse --split-input-file | FileCheck %s

// CHECK-LABEL: @one_scale(
// CHECK: %[[A:.*]] = lin.generic [i0 < n, i1 < 1] : !sym.tensor<[n, 1], u8>
// CHECK: lin.read %a[i0, 0]
// CHECK: %[[B:.*]] = lin.generic [i0 < n, i1 < 7] : !sym.tensor<[n, 7], u8>
// CHECK: %y = lin.concat(%[[A]], %[[B]]) axis 1 : !sym.tensor<[n, 8], u8>
func.func @one_scale(%a: !sym.tensor<[n, 1], f32>, %b: !sym.tensor<[n, 7], f32>, %s: !sym.tensor<[], f32>) -> !onnx.unknown {
  %c = onnx.Concat(%a, %b) {axis = 1}
  %y = onnx.QuantizeLinear(%c, %s)
  func.return %y : !onnx.unknown
}

// -----

// CHECK-LABEL: @scales_along_the_concat(
// CHECK-NEXT: lin.concat(%a, %b) axis 1 : !sym.tensor<[n, 8], f32>
func.func @scales_along_the_concat(%a: !sym.tensor<[n, 1], f32>, %b: !sym.tensor<[n, 7], f32>, %s: !sym.tensor<[8], f32>) -> !onnx.unknown {
  %c = onnx.Concat(%a, %b) {axis = 1}
  %y = onnx.QuantizeLinear(%c, %s)
  func.return %y : !onnx.unknown
}

// -----

// CHECK-LABEL: @floats_are_needed_too(
// CHECK-NEXT: lin.concat(%a, %b) axis 1 : !sym.tensor<[n, 8], f32>
// CHECK-NOT: lin.concat
func.func @floats_are_needed_too(%a: !sym.tensor<[n, 1], f32>, %b: !sym.tensor<[n, 7], f32>, %s: !sym.tensor<[], f32>) -> (!onnx.unknown, !onnx.unknown) {
  %c = onnx.Concat(%a, %b) {axis = 1}
  %y = onnx.QuantizeLinear(%c, %s)
  func.return %y, %c : !onnx.unknown, !onnx.unknown
}
