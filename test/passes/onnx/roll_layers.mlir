// RUN: stepwell-opt %s --split-input-file -p infer-shapes,roll-layers | FileCheck %s

// CHECK-LABEL: @three_layers(
// CHECK-NEXT: %[[Y:.*]] = ctrl.repeat 3 (%[[X:.*]] = %x0) each () : !sym.tensor<[n, 128], f32>
// CHECK-SAME: ["product0", "product1", "product2"], ["bend0", "bend1", "bend2"]
// CHECK-NEXT: %[[W:.*]] = sym.constant [stored "w0", stored "w1", stored "w2"]
// CHECK-NEXT: onnx.MatMul(%[[X]], %[[W]])
// CHECK-NOT: onnx.MatMul
// CHECK: %[[NEXT:.*]] = onnx.Add(%[[X]], %g0)
// CHECK-NEXT: ctrl.yield(%[[NEXT]]) []
// CHECK: func.return %[[Y]]
func.func @three_layers(%x0: !sym.tensor<[n, 128], f32>) -> !onnx.unknown {
  %w0 = sym.constant stored "w0" : !sym.tensor<[128, 128], f32>
  %a0 = onnx.MatMul(%x0, %w0) loc("product0")
  %b0 = onnx.LeakyRelu(%a0) {alpha = 0.5} loc("bend0")
  %c0 = onnx.Tanh(%b0)
  %d0 = onnx.Neg(%c0)
  %e0 = onnx.Exp(%d0)
  %f0 = onnx.Sqrt(%e0)
  %g0 = onnx.Sin(%f0)
  %x1 = onnx.Add(%x0, %g0)
  %w1 = sym.constant stored "w1" : !sym.tensor<[128, 128], f32>
  %a1 = onnx.MatMul(%x1, %w1) loc("product1")
  %b1 = onnx.LeakyRelu(%a1) {alpha = 0.5} loc("bend1")
  %c1 = onnx.Tanh(%b1)
  %d1 = onnx.Neg(%c1)
  %e1 = onnx.Exp(%d1)
  %f1 = onnx.Sqrt(%e1)
  %g1 = onnx.Sin(%f1)
  %x2 = onnx.Add(%x1, %g1)
  %w2 = sym.constant stored "w2" : !sym.tensor<[128, 128], f32>
  %a2 = onnx.MatMul(%x2, %w2) loc("product2")
  %b2 = onnx.LeakyRelu(%a2) {alpha = 0.5} loc("bend2")
  %c2 = onnx.Tanh(%b2)
  %d2 = onnx.Neg(%c2)
  %e2 = onnx.Exp(%d2)
  %f2 = onnx.Sqrt(%e2)
  %g2 = onnx.Sin(%f2)
  %x3 = onnx.Add(%x2, %g2)
  func.return %x3 : !onnx.unknown
}

// -----

// CHECK-LABEL: @one_differs_in_an_attribute(
// CHECK-NOT: ctrl.repeat
// CHECK: func.return
func.func @one_differs_in_an_attribute(%x0: !sym.tensor<[n, 128], f32>) -> !onnx.unknown {
  %w0 = sym.constant stored "w0" : !sym.tensor<[128, 128], f32>
  %a0 = onnx.MatMul(%x0, %w0) loc("product0")
  %b0 = onnx.LeakyRelu(%a0) {alpha = 0.5} loc("bend0")
  %c0 = onnx.Tanh(%b0)
  %d0 = onnx.Neg(%c0)
  %e0 = onnx.Exp(%d0)
  %f0 = onnx.Sqrt(%e0)
  %g0 = onnx.Sin(%f0)
  %x1 = onnx.Add(%x0, %g0)
  %w1 = sym.constant stored "w1" : !sym.tensor<[128, 128], f32>
  %a1 = onnx.MatMul(%x1, %w1) loc("product1")
  %b1 = onnx.LeakyRelu(%a1) {alpha = 0.25} loc("bend1")
  %c1 = onnx.Tanh(%b1)
  %d1 = onnx.Neg(%c1)
  %e1 = onnx.Exp(%d1)
  %f1 = onnx.Sqrt(%e1)
  %g1 = onnx.Sin(%f1)
  %x2 = onnx.Add(%x1, %g1)
  %w2 = sym.constant stored "w2" : !sym.tensor<[128, 128], f32>
  %a2 = onnx.MatMul(%x2, %w2) loc("product2")
  %b2 = onnx.LeakyRelu(%a2) {alpha = 0.5} loc("bend2")
  %c2 = onnx.Tanh(%b2)
  %d2 = onnx.Neg(%c2)
  %e2 = onnx.Exp(%d2)
  %f2 = onnx.Sqrt(%e2)
  %g2 = onnx.Sin(%f2)
  %x3 = onnx.Add(%x2, %g2)
  func.return %x3 : !onnx.unknown
}
