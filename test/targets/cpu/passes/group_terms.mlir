// RUN: stepwell-opt %s -p group-terms --split-input-file --target cpu:znver4 | FileCheck %s

// CHECK-LABEL: @three_channels(
// CHECK: %[[X:.*]] = lin.generic {{.*}} : !sym.tensor<[1, 4, 24], u8, block d1 by 4>
// CHECK-NEXT: %[[ZERO:.*]] = arith.constant 7 : i8
// CHECK-NEXT: lin.read %x[0, i1, i2 - 2] else %[[ZERO]]
// CHECK: %[[W:.*]] = lin.generic {{.*}} : !sym.tensor<[16, 4, 5], i8>
// CHECK-NEXT: arith.constant 0 : i8
// CHECK: lin.reduce add [k0 < 4, k1 < 5]
// CHECK-NEXT: lin.read %[[X]][0, k0, i2 + k1] : i8
// CHECK: lin.read %[[W]][i1, k0, k1] : i8
func.func @three_channels(%x: !sym.tensor<[1, 3, 20], u8>) -> !sym.tensor<[1, 16, 20], i32> {
  %w = sym.constant stored "w" : !sym.tensor<[16, 3, 5], i8>
  %0 = lin.generic [i0 < 1, i1 < 16, i2 < 1] : !sym.tensor<[1, 16, 1], i32> {
    %1 = arith.constant 0 : i32
    %2 = lin.reduce add [k0 < 3, k1 < 5] : i32 {
      %3 = lin.read %w[i1, k0, k1] : i8
      %4 = arith.extsi %3 : i8 to i32
      %5 = arith.subi %4, %1 : i32
      lin.yield %5
    }
    %6 = arith.constant 7 : i32
    %7 = arith.muli %6, %2 : i32
    lin.yield %7
  }
  %y = lin.generic [i0 < 1, i1 < 16, i2 < 20] : !sym.tensor<[1, 16, 20], i32> schedule #cpu.register_tile<columns = i1, width = 16> {
    %8 = arith.constant 7 : i8
    %9 = lin.reduce add [k0 < 3, k1 < 5] : i32 {
      %10 = lin.read %x[0, k0, i2 + k1 - 2] else %8 : i8
      %11 = arith.extui %10 : i8 to i32
      %12 = lin.read %w[i1, k0, k1] : i8
      %13 = arith.extsi %12 : i8 to i32
      %14 = arith.muli %11, %13 : i32
      lin.yield %14
    }
    %15 = lin.read %0[0, i1, 0] : i32
    %16 = arith.subi %9, %15 : i32
    lin.yield %16
  }
  func.return %y : !sym.tensor<[1, 16, 20], i32>
}

// -----

// CHECK-LABEL: @open_depth(
// CHECK: lin.reduce add [k0 < 4*((k + 3)/4)]
func.func @open_depth(%x: !sym.tensor<[8, k], u8>, %w: !sym.tensor<[k, 16], i8>)
    -> !sym.tensor<[8, 16], i32> {
  %y = lin.generic [i0 < 8, i1 < 16] : !sym.tensor<[8, 16], i32> schedule #cpu.register_tile<columns = i1, width = 16> {
    %0 = lin.reduce add [k0 < k] : i32 {
      %1 = lin.read %x[i0, k0] : i8
      %2 = arith.extui %1 : i8 to i32
      %3 = lin.read %w[k0, i1] : i8
      %4 = arith.extsi %3 : i8 to i32
      %5 = arith.muli %2, %4 : i32
      lin.yield %5
    }
    lin.yield %0
  }
  func.return %y : !sym.tensor<[8, 16], i32>
}

// -----

// CHECK-LABEL: @side_by_side_already(
// CHECK: lin.generic
// CHECK-NEXT: lin.reduce add [k0 < 32]
// CHECK-NEXT: lin.read %x[i0, k0]
// CHECK-NOT: lin.generic
func.func @side_by_side_already(%x: !sym.tensor<[n, 32], u8>) -> !sym.tensor<[n, 16], i32> {
  %w = sym.constant stored "w" : !sym.tensor<[32, 16], i8>
  %y = lin.generic [i0 < n, i1 < 16] : !sym.tensor<[n, 16], i32> schedule #cpu.register_tile<columns = i1, width = 16> {
    %0 = lin.reduce add [k0 < 32] : i32 {
      %1 = lin.read %x[i0, k0] : i8
      %2 = arith.extui %1 : i8 to i32
      %3 = lin.read %w[k0, i1] : i8
      %4 = arith.extsi %3 : i8 to i32
      %5 = arith.muli %2, %4 : i32
      lin.yield %5
    }
    lin.yield %0
  }
  func.return %y : !sym.tensor<[n, 16], i32>
}
