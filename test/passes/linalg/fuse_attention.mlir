// RUN: stepwell-opt %s -p infer-shapes,convert-onnx-to-linalg,fuse,fuse-attention | stepwell-opt | FileCheck %s

// CHECK-LABEL: @the_mask_stays_with_the_score(
// CHECK-NEXT: lin.generic [i0 < n, i1 < 16]
// CHECK-NEXT:   %[[SUM:.*]], %[[TOTAL:.*]] = lin.attend [k0 < m]
// CHECK-NEXT:     %[[DOT:.*]] = lin.reduce add [k1 < 8]
// CHECK-NEXT:       lin.read %q[i0, k1]
// CHECK-NEXT:       lin.read %k[k1, k0]
// CHECK:          %[[MASK:.*]] = lin.read %mask[k0]
// CHECK-NEXT:     %[[SCORE:.*]] = arith.addf %[[DOT]], %[[MASK]]
// CHECK-NEXT:     %[[V:.*]] = lin.read %v[k0, i1]
// CHECK-NEXT:     lin.weigh %[[V]] by %[[SCORE]]
// CHECK:        %[[INVERSE:.*]] = arith.divf %{{.*}}, %[[TOTAL]]
// CHECK-NEXT:   arith.mulf %[[SUM]], %[[INVERSE]]
// CHECK-NOT:  lin.generic
// CHECK:      func.return
func.func @the_mask_stays_with_the_score(%q: !sym.tensor<[n, 8], f32>, %k: !sym.tensor<[8, m], f32>, %v: !sym.tensor<[m, 16], f32>, %mask: !sym.tensor<[m], f32>) -> !onnx.unknown {
  %dots = onnx.MatMul(%q, %k)
  %scores = onnx.Add(%dots, %mask)
  %p = onnx.Softmax(%scores)
  %y = onnx.MatMul(%p, %v)
  func.return %y : !onnx.unknown
}

// CHECK-LABEL: @not_a_softmax_along_the_queries(
// CHECK-NOT: lin.attend
func.func @not_a_softmax_along_the_queries(%q: !sym.tensor<[n, 8], f32>, %k: !sym.tensor<[8, n], f32>, %v: !sym.tensor<[n, 16], f32>) -> !onnx.unknown {
  %scores = onnx.MatMul(%q, %k)
  %p = onnx.Softmax(%scores) {axis = 0}
  %y = onnx.MatMul(%p, %v)
  func.return %y : !onnx.unknown
}

// CHECK-LABEL: @not_weights_that_are_returned(
// CHECK-NOT: lin.attend
func.func @not_weights_that_are_returned(%q: !sym.tensor<[n, 8], f32>, %k: !sym.tensor<[8, m], f32>, %v: !sym.tensor<[m, 16], f32>) -> (!onnx.unknown, !onnx.unknown) {
  %scores = onnx.MatMul(%q, %k)
  %p = onnx.Softmax(%scores)
  %y = onnx.MatMul(%p, %v)
  func.return %y, %p : !onnx.unknown, !onnx.unknown
}

// CHECK-LABEL: @not_heads_of_open_size(
// CHECK-NOT: lin.attend
func.func @not_heads_of_open_size(%q: !sym.tensor<[n, d], f32>, %k: !sym.tensor<[d, m], f32>, %v: !sym.tensor<[m, 16], f32>) -> !onnx.unknown {
  %scores = onnx.MatMul(%q, %k)
  %p = onnx.Softmax(%scores)
  %y = onnx.MatMul(%p, %v)
  func.return %y : !onnx.unknown
}
