// RUN: stepwell-opt %s -p pack-operands,balance-weights --split-input-file --target cpu:znver5 \
// RUN:   | FileCheck %s

// CHECK:      %[[P:.*]] = lin.generic {{.*}} : !sym.tensor<[8, 384, 48], f32>
// CHECK:      %[[SCALES:.*]] = lin.generic {{.*}} : !sym.tensor<[8, 48], f32>
// CHECK:      %[[USAGE:.*]] = lin.generic {{.*}} : !sym.tensor<[384], f32>
// CHECK:      %[[FLAGS:.*]] = lin.generic {{.*}} : !sym.tensor<[8], bool>
// CHECK:      %[[Q:.*]] = lin.generic {{.*}} : !sym.tensor<[8, 384, 48], f32>
// CHECK:      schedule #cpu.register_tile
// CHECK:      %[[W:.*]] = lin.read %[[Q]][i1/48, k0, i1 mod 48]
// CHECK-NEXT: %[[S:.*]] = lin.read %[[SCALES]][i1/48, i1 mod 48]
// CHECK-NEXT: %[[U:.*]] = lin.read %[[USAGE]][k0]
// CHECK-NEXT: %[[F:.*]] = lin.read %[[FLAGS]][i1/48]
// CHECK-NEXT: lin.balanced %[[W]] by %[[S]] usage %[[U]] if %[[F]]
func.func @main(%x: !sym.tensor<[128, 384], f32>) -> !sym.tensor<[128, 384], f32> {
  %w = sym.constant stored "w" : !sym.tensor<[384, 384], f32>
  %y = lin.generic [i0 < 128, i1 < 384] : !sym.tensor<[128, 384], f32> {
    %sum = lin.reduce add [k0 < 384] : f32 {
      %a = lin.read %x[i0, k0] : f32
      %b = lin.read %w[k0, i1] : f32
      %term = arith.mulf %a, %b : f32
      lin.yield %term
    }
    lin.yield %sum
  }
  func.return %y : !sym.tensor<[128, 384], f32>
}

// -----

// So few columns do not repay staging the rows.
// CHECK:     // -----
// CHECK-NOT: lin.balanced
func.func @main(%x: !sym.tensor<[4096, 384], f32>) -> !sym.tensor<[4096, 16], f32> {
  %w = sym.constant stored "w" : !sym.tensor<[384, 16], f32>
  %y = lin.generic [i0 < 4096, i1 < 16] : !sym.tensor<[4096, 16], f32> {
    %sum = lin.reduce add [k0 < 384] : f32 {
      %a = lin.read %x[i0, k0] : f32
      %b = lin.read %w[k0, i1] : f32
      %term = arith.mulf %a, %b : f32
      lin.yield %term
    }
    lin.yield %sum
  }
  func.return %y : !sym.tensor<[4096, 16], f32>
}

// -----

// An input is not known at compile time.
func.func @main(%x: !sym.tensor<[128, 384], f32>, %w: !sym.tensor<[384, 384], f32>) -> !sym.tensor<[128, 384], f32> {
  %y = lin.generic [i0 < 128, i1 < 384] : !sym.tensor<[128, 384], f32> {
    %sum = lin.reduce add [k0 < 384] : f32 {
      %a = lin.read %x[i0, k0] : f32
      %b = lin.read %w[k0, i1] : f32
      %term = arith.mulf %a, %b : f32
      lin.yield %term
    }
    lin.yield %sum
  }
  func.return %y : !sym.tensor<[128, 384], f32>
}
