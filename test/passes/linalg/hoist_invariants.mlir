// RUN: stepwell-opt %s -p hoist-invariants | FileCheck %s

// CHECK-LABEL: @only_what_all_layers_share_moves(
// CHECK-NEXT: ctrl.bind [v0] = %count
// CHECK-NEXT: %shared = lin.generic [i0 < v0]
// CHECK: ctrl.repeat 2
// CHECK-NEXT: %w = sym.constant
// CHECK-NEXT: %of_weight = lin.generic
// CHECK: ctrl.draw [v1]
// CHECK-NEXT: %drawn = lin.generic
// CHECK: %out = lin.generic
func.func @only_what_all_layers_share_moves(%x: !sym.tensor<[n], f32>, %count: !sym.tensor<[1], i64>) -> !sym.tensor<[n], f32> {
  %y = ctrl.repeat 2 (%in = %x) each () : !sym.tensor<[n], f32> nodes [] {
    %w = sym.constant [f32 [1.0], f32 [2.0]] : !sym.tensor<[1], f32>
    ctrl.bind [v0] = %count
    %shared = lin.generic [i0 < v0] : !sym.tensor<[v0], i64> {
      %0 = sym.size i0
      lin.yield %0
    }
    %of_weight = lin.generic [] : !sym.tensor<[], f32> {
      %0 = lin.read %w[0] : f32
      lin.yield %0
    }
    ctrl.draw [v1]
    %drawn = lin.generic [] : !sym.tensor<[], i64> {
      %0 = sym.size v1
      lin.yield %0
    }
    %out = lin.generic [i0 < n] : !sym.tensor<[n], f32> {
      %0 = lin.read %in[i0] : f32
      lin.yield %0
    }
    ctrl.yield(%out) []
  }
  func.return %y : !sym.tensor<[n], f32>
}
