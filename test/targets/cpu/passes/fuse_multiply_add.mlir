// RUN: stepwell-opt %s -p onnx-to-linalg,linalg-to-kernels,fuse-multiply-add --split-input-file | FileCheck %s

// CHECK: %[[SUM:.*]] = lin.reduce add
// CHECK-DAG: %[[SCALE:.*]] = lin.read %in{{.}}[i1]
// CHECK-DAG: %[[Y:.*]] = math.fma %[[SUM]], %[[SCALE]], %[[SCALE]]
// CHECK: lin.write %[[Y]]
func.func @main(%x: !sym.tensor<[n, 8], f32>, %s: !sym.tensor<[16], f32>) -> !onnx.unknown {
  %w = sym.constant stored "w" : !sym.tensor<[8, 16], f32>
  %sums = onnx.MatMul(%x, %w)
  %scaled = onnx.Mul(%sums, %s)
  %y = onnx.Add(%scaled, %s)
  func.return %y : !onnx.unknown
}

// -----

// This product does not depend on the contraction.
// CHECK: // -----
// CHECK-NOT: math.fma
func.func @main(%x: !sym.tensor<[n, 8], f32>, %s: !sym.tensor<[n, 16], f32>) -> !onnx.unknown {
  %w = sym.constant stored "w" : !sym.tensor<[8, 16], f32>
  %sums = onnx.MatMul(%x, %w)
  %square = onnx.Mul(%s, %s)
  %y = onnx.Add(%sums, %square)
  func.return %y : !onnx.unknown
}
