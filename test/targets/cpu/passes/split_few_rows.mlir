// RUN: stepwell-opt %s -p select-tiles,split-few-rows --split-input-file --target cpu:x86-64-v3 \
// RUN:   | FileCheck %s

// CHECK:      ctrl.if max(n - 4, 0) []
// CHECK-NEXT:   lin.generic {{.*}} #cpu.register_tile<
// CHECK:      } else {
// CHECK-NEXT:   lin.generic {{.*}} #cpu.vector<>
func.func @main(%x: !sym.tensor<[n, 1024], f32>, %w: !sym.tensor<[1024, 1024], f32>) -> !sym.tensor<[n, 1024], f32> {
  %y = lin.generic [i0 < n, i1 < 1024] : !sym.tensor<[n, 1024], f32> {
    %sum = lin.reduce add [k0 < 1024] : f32 {
      %a = lin.read %x[i0, k0] : f32
      %b = lin.read %w[k0, i1] : f32
      %term = arith.mulf %a, %b : f32
      lin.yield %term
    }
    lin.yield %sum
  }
  func.return %y : !sym.tensor<[n, 1024], f32>
}

// -----

// Weights are packed only once.
// CHECK:     // -----
// CHECK-NOT: ctrl.if
func.func @main(%x: !sym.tensor<[n, 1024], f32>) -> !sym.tensor<[n, 1024], f32> {
  %w = sym.constant stored "w" : !sym.tensor<[1024, 1024], f32>
  %y = lin.generic [i0 < n, i1 < 1024] : !sym.tensor<[n, 1024], f32> {
    %sum = lin.reduce add [k0 < 1024] : f32 {
      %a = lin.read %x[i0, k0] : f32
      %b = lin.read %w[k0, i1] : f32
      %term = arith.mulf %a, %b : f32
      lin.yield %term
    }
    lin.yield %sum
  }
  func.return %y : !sym.tensor<[n, 1024], f32>
}

// -----

// A small input is soon packed.
func.func @main(%x: !sym.tensor<[n, 64], f32>, %w: !sym.tensor<[64, 64], f32>) -> !sym.tensor<[n, 64], f32> {
  %y = lin.generic [i0 < n, i1 < 64] : !sym.tensor<[n, 64], f32> {
    %sum = lin.reduce add [k0 < 64] : f32 {
      %a = lin.read %x[i0, k0] : f32
      %b = lin.read %w[k0, i1] : f32
      %term = arith.mulf %a, %b : f32
      lin.yield %term
    }
    lin.yield %sum
  }
  func.return %y : !sym.tensor<[n, 64], f32>
}
