// RUN: stepwell-opt %s -p infer-shapes | FileCheck %s

// CHECK-LABEL: @strides_compose(
// CHECK-NEXT: %a = onnx.Conv(%x, %w) {{.*}} : !sym.tensor<[n, 4, (h + 1)/2], f32>
// CHECK-NEXT: %b = onnx.Conv(%a, %w) {{.*}} : !sym.tensor<[n, 4, (h + 3)/4], f32>
func.func @strides_compose(%x: !sym.tensor<[n, 4, h], f32>, %w: !sym.tensor<[4, 4, 3], f32>) -> !onnx.unknown {
  %a = onnx.Conv(%x, %w) {pads = [1, 1], strides = [2]}
  %b = onnx.Conv(%a, %w) {pads = [1, 1], strides = [2]}
  func.return %b : !onnx.unknown
}

// CHECK-LABEL: @shape_chain_folds(
// CHECK-NEXT: %[[SHAPE:.*]] = sym.constant i64 [n, -1]
// CHECK-NEXT: %y = onnx.Reshape(%x, %[[SHAPE]]) : !sym.tensor<[n, 6], f32>
func.func @shape_chain_folds(%x: !sym.tensor<[n, 2, 3], f32>) -> !onnx.unknown {
  %first = sym.constant i64 [0] : !sym.tensor<[1], i64>
  %rest = sym.constant i64 [-1] : !sym.tensor<[1], i64>
  %shape = onnx.Shape(%x)
  %batch = onnx.Gather(%shape, %first)
  %flat = onnx.Concat(%batch, %rest) {axis = 0}
  %y = onnx.Reshape(%x, %flat)
  func.return %y : !onnx.unknown
}

// CHECK-LABEL: @stored_weights_do_not_fold(
// CHECK: %y = onnx.Neg(%w) : !sym.tensor<[128], f32>
func.func @stored_weights_do_not_fold() -> !onnx.unknown {
  %w = sym.constant stored "w" : !sym.tensor<[128], f32>
  %y = onnx.Neg(%w)
  func.return %y : !onnx.unknown
}

// CHECK-LABEL: @either_side_may_broadcast(
// CHECK-NEXT: %y = onnx.Add(%a, %b) : !sym.tensor<[4, broadcast(m, n)], f32>
func.func @either_side_may_broadcast(%a: !sym.tensor<[4, m], f32>, %b: !sym.tensor<[n], f32>) -> !onnx.unknown {
  %y = onnx.Add(%a, %b)
  func.return %y : !onnx.unknown
}

// CHECK-LABEL: @unknown_after_an_undefined_op(
// CHECK-NEXT: %a = onnx.Neg(%x) : !sym.tensor<[4], f32>
// CHECK-NEXT: %b = onnx.custom "com.acme" "Swish"(%a){{$}}
// CHECK-NEXT: %c = onnx.Neg(%b){{$}}
func.func @unknown_after_an_undefined_op(%x: !sym.tensor<[4], f32>) -> !onnx.unknown {
  %a = onnx.Neg(%x)
  %b = onnx.custom "com.acme" "Swish"(%a)
  %c = onnx.Neg(%b)
  func.return %c : !onnx.unknown
}
