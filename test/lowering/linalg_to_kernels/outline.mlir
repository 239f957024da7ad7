// RUN: stepwell-opt %s -p infer-shapes,convert-onnx-to-linalg,bufferize,outline-kernels --split-input-file \
// RUN:   | FileCheck %s

// Sizes are numbered in the kernel, and the node's name stays with the launch.
// CHECK-LABEL: kern.kernel @map0 [n0, n1] (%in0: !kern.buffer<[n1, n0], f32>, %out: !kern.buffer<[n1, n0], f32>)
// CHECK-NEXT:    lin.generic [i0 < n1, i1 < n0] {
// CHECK-NEXT:      %[[X:.*]] = lin.read %in0[i0, i1]
// CHECK-NEXT:      %[[Y:.*]] = arith.negf %[[X]]
// CHECK-NEXT:      lin.write %[[Y]], %out[i0, i1]
// CHECK-NEXT:    }{{$}}
// CHECK:       kern.launch @map0 [batch, seq] reads(%x) writes(%y) loc("negate")
func.func @sizes(%x: !sym.tensor<[seq, batch], f32>) -> !onnx.unknown {
  %y = onnx.Neg(%x) loc("negate")
  func.return %y : !onnx.unknown
}

// -----

// CHECK:       lin.assert %{{.*}} else 0
// CHECK-LABEL: @messages_stay_with_the_launch(
// CHECK:       kern.launch @{{.*}} [] reads(%ids, %table) writes(%y) errors ["node 'embed'
func.func @messages_stay_with_the_launch(%table: !sym.tensor<[100], f32>, %ids: !sym.tensor<[4], i64>) -> !onnx.unknown {
  %y = onnx.Gather(%table, %ids) loc("embed")
  func.return %y : !onnx.unknown
}

// -----

// CHECK-LABEL: @names_tell_the_kind(
// CHECK: kern.launch @copy0 [] reads(%x) writes(%t)
// CHECK: kern.launch @contraction1 [] reads(%x, %t) writes(%p)
// CHECK: kern.launch @reduction2 [] reads(%p) writes(%y)
func.func @names_tell_the_kind(%x: !sym.tensor<[4, 8], f32>) -> !onnx.unknown {
  %t = onnx.Transpose(%x)
  %p = onnx.MatMul(%x, %t)
  %y = onnx.ReduceMax(%p)
  func.return %y : !onnx.unknown
}

// -----

// CHECK-LABEL: builtin.module
// CHECK-NEXT:  func.func @nothing_to_outline(
func.func @nothing_to_outline(%x: !sym.tensor<[4], f32>) {
  func.return
}
