// RUN: stepwell-opt %s -p pack-operands,pair-products --target cpu:x86-64-v3 | FileCheck %s

// CHECK-LABEL: @a_gate(
// CHECK-NOT: %gate =
// CHECK: %y = lin.generic [i0 < n, i1 < 32] {{.*}} schedule #cpu.register_tile
// CHECK-NEXT: %sum = lin.reduce add
// CHECK: %[[GATE:.*]] = lin.reduce add
// CHECK: arith.mulf %[[GATE]], %sum
func.func @a_gate(%x: !sym.tensor<[n, 8], f32>) -> !sym.tensor<[n, 32], f32> {
  %wg = sym.constant stored "wg" : !sym.tensor<[8, 32], f32>
  %gate = lin.generic [i0 < n, i1 < 32] : !sym.tensor<[n, 32], f32> {
    %sum = lin.reduce add [k0 < 8] : f32 {
      %a = lin.read %x[i0, k0] : f32
      %b = lin.read %wg[k0, i1] : f32
      %term = arith.mulf %a, %b : f32
      lin.yield %term
    }
    lin.yield %sum
  }
  %wu = sym.constant stored "wu" : !sym.tensor<[8, 32], f32>
  %y = lin.generic [i0 < n, i1 < 32] : !sym.tensor<[n, 32], f32> {
    %sum = lin.reduce add [k0 < 8] : f32 {
      %a = lin.read %x[i0, k0] : f32
      %b = lin.read %wu[k0, i1] : f32
      %term = arith.mulf %a, %b : f32
      lin.yield %term
    }
    %g = lin.read %gate[i0, i1] : f32
    %both = arith.mulf %g, %sum : f32
    lin.yield %both
  }
  func.return %y : !sym.tensor<[n, 32], f32>
}

// CHECK-LABEL: @other_columns_are_in_other_tiles(
// CHECK: lin.read %gate[i0, 31 - i1]
func.func @other_columns_are_in_other_tiles(%x: !sym.tensor<[n, 8], f32>) -> !sym.tensor<[n, 32], f32> {
  %wg = sym.constant stored "wg" : !sym.tensor<[8, 32], f32>
  %gate = lin.generic [i0 < n, i1 < 32] : !sym.tensor<[n, 32], f32> {
    %sum = lin.reduce add [k0 < 8] : f32 {
      %a = lin.read %x[i0, k0] : f32
      %b = lin.read %wg[k0, i1] : f32
      %term = arith.mulf %a, %b : f32
      lin.yield %term
    }
    lin.yield %sum
  }
  %wu = sym.constant stored "wu" : !sym.tensor<[8, 32], f32>
  %y = lin.generic [i0 < n, i1 < 32] : !sym.tensor<[n, 32], f32> {
    %sum = lin.reduce add [k0 < 8] : f32 {
      %a = lin.read %x[i0, k0] : f32
      %b = lin.read %wu[k0, i1] : f32
      %term = arith.mulf %a, %b : f32
      lin.yield %term
    }
    %g = lin.read %gate[i0, 31 - i1] : f32
    %both = arith.mulf %g, %sum : f32
    lin.yield %both
  }
  func.return %y : !sym.tensor<[n, 32], f32>
}
