// RUN: stepwell-opt %s -p pack-operands,narrow-weights --split-input-file --target cpu:x86-64-v3 \
// RUN:   | FileCheck %s

// There may be just one row.
// CHECK:      %[[P:.*]] = lin.generic {{.*}} : !sym.tensor<[4, 512, 16], bf16>
// CHECK:      lin.read %[[P]][i1/16, k0, i1 mod 16] : f32
func.func @main(%x: !sym.tensor<[n, 512], f32>) -> !sym.tensor<[n, 64], f32> {
  %w = sym.constant stored "w" : !sym.tensor<[512, 64], bf16>
  %y = lin.generic [i0 < n, i1 < 64] : !sym.tensor<[n, 64], f32> {
    %sum = lin.reduce add [k0 < 512] : f32 {
      %a = lin.read %x[i0, k0] : f32
      %b = lin.read %w[k0, i1] : f32
      %term = arith.mulf %a, %b : f32
      lin.yield %term
    }
    lin.yield %sum
  }
  func.return %y : !sym.tensor<[n, 64], f32>
}

// -----

// There are always many.
// CHECK:      lin.generic {{.*}} : !sym.tensor<[4, 512, 16], f32>
func.func @main(%x: !sym.tensor<[512, 512], f32>) -> !sym.tensor<[512, 64], f32> {
  %w = sym.constant stored "w" : !sym.tensor<[512, 64], bf16>
  %y = lin.generic [i0 < 512, i1 < 64] : !sym.tensor<[512, 64], f32> {
    %sum = lin.reduce add [k0 < 512] : f32 {
      %a = lin.read %x[i0, k0] : f32
      %b = lin.read %w[k0, i1] : f32
      %term = arith.mulf %a, %b : f32
      lin.yield %term
    }
    lin.yield %sum
  }
  func.return %y : !sym.tensor<[512, 64], f32>
}
