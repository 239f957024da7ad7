// RUN: stepwell-opt %s -p infer-shapes | FileCheck %s --check-prefix=TYPES
// RUN: stepwell-opt %s -p convert-onnx-to-linalg | stepwell-opt | FileCheck %s

// TYPES: onnx.SequenceInsert(%s, %x) : !onnx.sequence<[?, 3], f32>
// CHECK:      @ports(%{{.*}}: !sym.tensor<[p0], f32>, %{{.*}}: !sym.tensor<[p1, 10], i64>, %{{.*}}: !sym.tensor<[p2], bool>, %{{.*}}: !sym.tensor<[n, 3], f32>)
// CHECK-SAME: -> (!sym.tensor<[{{.*}}], f32>, !sym.tensor<[p1 + 1, 10], i64>)
// CHECK-SAME: interface = (!onnx.sequence<[2, 3], f32>, !onnx.optional<!sym.tensor<[n, 3], f32>>) -> !onnx.sequence<[?, 3], f32>
// CHECK:      sym.check {{.*}}an optional is empty
func.func @ports(%s: !onnx.sequence<[2, 3], f32>, %x: !onnx.optional<!sym.tensor<[n, 3], f32>>) -> !onnx.unknown {
  %y = onnx.SequenceInsert(%s, %x)
  func.return %y : !onnx.unknown
}

// A sequence that stays inside leaves nothing behind.
// CHECK:      @inside(%x: !sym.tensor<[n], f32>) -> !sym.tensor<[n], f32> {
// CHECK-NEXT: func.return %x
func.func @inside(%x: !sym.tensor<[n], f32>) -> !onnx.unknown {
  %last = sym.constant i64 [-1] : !sym.tensor<[], i64>
  %s = onnx.SequenceConstruct(%x, %x)
  %y = onnx.SequenceAt(%s, %last)
  func.return %y : !onnx.unknown
}

// A result of open rank has its highest rank, and is followed by a vector as long as its rank.
// CHECK-LABEL: @open_rank(
// CHECK-SAME: -> (!sym.tensor<[v1, 3], f32>, !sym.tensor<[v0 + 1], bool>)
// CHECK-SAME: interface = (!sym.tensor<[n, 3], f32>) -> !onnx.unranked<f32>
// CHECK: ctrl.let [v0] = min(max(
func.func @open_rank(%x: !sym.tensor<[n, 3], f32>) -> !onnx.unknown {
  %y = onnx.Squeeze(%x)
  func.return %y : !onnx.unknown
}
