// RUN: stepwell-opt %s -p unroll-layers | FileCheck %s

// CHECK-LABEL: @each_layer_gets_its_own(
// CHECK-NEXT: %[[W0:.*]] = sym.constant f32 [1.0] :
// CHECK-NEXT: ctrl.bind [v1] = %a
// CHECK-NEXT: sym.check v1 <= 4 else "node 'first' (Pad): too long"
// CHECK-NEXT: %[[Y0:.*]] = lin.generic [i0 < n]
// CHECK-NEXT: lin.read %x[i0]
// CHECK-NEXT: lin.read %[[W0]][0]
// CHECK: loc("first")
// CHECK-NEXT: %[[W1:.*]] = sym.constant f32 [2.0] :
// CHECK-NEXT: ctrl.bind [v2] = %b
// CHECK-NEXT: sym.check v2 <= 4 else "node 'second' (Pad): too long"
// CHECK-NEXT: %[[Y1:.*]] = lin.generic [i0 < n]
// CHECK-NEXT: lin.read %[[Y0]][i0]
// CHECK-NEXT: lin.read %[[W1]][0]
// CHECK: loc("second")
// CHECK-NEXT: func.return %[[Y1]], %[[Y0]]
func.func @each_layer_gets_its_own(%x: !sym.tensor<[n], f32>, %a: !sym.tensor<[1], i64>, %b: !sym.tensor<[1], i64>)
    -> (!sym.tensor<[n], f32>, !sym.tensor<[n], f32>) {
  %last, %y0, %y1 = ctrl.repeat 2 (%in = %x) each (%count = [%a, %b])
      : !sym.tensor<[n], f32>, !sym.tensor<[n], f32>, !sym.tensor<[n], f32> nodes [["first", "second"]] {
    %w = sym.constant [f32 [1.0], f32 [2.0]] : !sym.tensor<[1], f32>
    ctrl.bind [v0] = %count
    sym.check v0 <= 4 else "node 'first' (Pad): too long"
    %out = lin.generic [i0 < n] : !sym.tensor<[n], f32> {
      %0 = lin.read %in[i0] : f32
      %1 = lin.read %w[0] : f32
      %2 = arith.mulf %0, %1 : f32
      lin.yield %2
    } loc("first")
    ctrl.yield(%out, %out) []
  }
  func.return %last, %y0 : !sym.tensor<[n], f32>, !sym.tensor<[n], f32>
}

// CHECK-LABEL: @a_loop_stays(
// CHECK-NEXT: ctrl.loop v0 < 2
func.func @a_loop_stays(%x: !sym.tensor<[n], f32>) -> !sym.tensor<[n], f32> {
  %y = ctrl.loop v0 < 2 [] (%in = %x) : !sym.tensor<[n], f32> {
    ctrl.yield(%in) []
  }
  func.return %y : !sym.tensor<[n], f32>
}
