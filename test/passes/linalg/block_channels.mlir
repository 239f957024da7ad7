// RUN: stepwell-opt %s -p block-channels --target cpu:x86-64-v3 | FileCheck %s
// RUN: stepwell-opt %s -p block-channels --target cpu:x86-64-v4 | FileCheck %s --check-prefix=V4

// CHECK-LABEL: @layout_spreads_up_to_the_output(
// CHECK: %conv = lin.generic {{.*}} : !sym.tensor<[1, 32, w], f32, block d1 by 8>
// CHECK: %relu = lin.generic {{.*}} : !sym.tensor<[1, 32, w], f32, block d1 by 8>
// CHECK: %y = lin.generic {{.*}} : !sym.tensor<[1, 32, w], f32>
// V4-LABEL: @layout_spreads_up_to_the_output(
// V4: %conv = lin.generic {{.*}} : !sym.tensor<[1, 32, w], f32, block d1 by 16>
func.func @layout_spreads_up_to_the_output(%x: !sym.tensor<[1, 8, w], f32>) -> !sym.tensor<[1, 32, w], f32> {
  %w = sym.constant stored "w" : !sym.tensor<[32, 8, 1], f32>
  %conv = lin.generic [i0 < 1, i1 < 32, i2 < w] : !sym.tensor<[1, 32, w], f32> {
    %0 = lin.reduce add [k0 < 8] : f32 {
      %1 = lin.read %x[0, k0, i2] : f32
      %2 = lin.read %w[i1, k0, 0] : f32
      %3 = arith.mulf %1, %2 : f32
      lin.yield %3
    }
    lin.yield %0
  }
  %relu = lin.generic [i0 < 1, i1 < 32, i2 < w] : !sym.tensor<[1, 32, w], f32> {
    %4 = lin.read %conv[0, i1, i2] : f32
    %5 = arith.constant 0.000000e+00 : f32
    %6 = arith.cmpf olt, %4, %5 : f32
    %7 = arith.select %6, %5, %4 : f32
    lin.yield %7
  }
  %y = lin.generic [i0 < 1, i1 < 32, i2 < w] : !sym.tensor<[1, 32, w], f32> {
    %8 = lin.read %relu[0, i1, i2] : f32
    %9 = arith.negf %8 : f32
    lin.yield %9
  }
  func.return %y : !sym.tensor<[1, 32, w], f32>
}

// CHECK-LABEL: @odd_channels_go_last_and_an_output_is_copied(
// CHECK:      %conv = lin.generic {{.*}} : !sym.tensor<[1, 20, 9], f32, block d1 by 20>
// CHECK:      %[[COPY:.*]] = lin.generic {{.*}} : !sym.tensor<[1, 20, 9], f32>
// CHECK-NEXT:   lin.read %conv[0, i1, i2]
// CHECK:      func.return %[[COPY]]
func.func @odd_channels_go_last_and_an_output_is_copied(%x: !sym.tensor<[1, 8, 9], f32>)
    -> !sym.tensor<[1, 20, 9], f32> {
  %w = sym.constant stored "w" : !sym.tensor<[20, 8, 1], f32>
  %conv = lin.generic [i0 < 1, i1 < 20, i2 < 9] : !sym.tensor<[1, 20, 9], f32> {
    %0 = lin.reduce add [k0 < 8] : f32 {
      %1 = lin.read %x[0, k0, i2] : f32
      %2 = lin.read %w[i1, k0, 0] : f32
      %3 = arith.mulf %1, %2 : f32
      lin.yield %3
    }
    lin.yield %0
  }
  func.return %conv : !sym.tensor<[1, 20, 9], f32>
}

// CHECK-LABEL: @parts_follow_their_concat(
// CHECK: %other = lin.generic {{.*}} : !sym.tensor<[1, 8, 9], f32, block d1 by 8>
// CHECK: lin.concat(%conv, %other) axis 1 : !sym.tensor<[1, 24, 9], f32, block d1 by 8>
func.func @parts_follow_their_concat(%x: !sym.tensor<[1, 8, 9], f32>) -> !sym.tensor<[1, 24, 9], f32> {
  %w = sym.constant stored "w" : !sym.tensor<[16, 8, 1], f32>
  %conv = lin.generic [i0 < 1, i1 < 16, i2 < 9] : !sym.tensor<[1, 16, 9], f32> {
    %0 = lin.reduce add [k0 < 8] : f32 {
      %1 = lin.read %x[0, k0, i2] : f32
      %2 = lin.read %w[i1, k0, 0] : f32
      %3 = arith.mulf %1, %2 : f32
      lin.yield %3
    }
    lin.yield %0
  }
  %other = lin.generic [i0 < 1, i1 < 8, i2 < 9] : !sym.tensor<[1, 8, 9], f32> {
    %4 = lin.read %x[0, i1, i2] : f32
    %5 = arith.negf %4 : f32
    lin.yield %5
  }
  %both = lin.concat(%conv, %other) axis 1 : !sym.tensor<[1, 24, 9], f32>
  %y = lin.generic [i0 < 1, i1 < 24, i2 < 9] : !sym.tensor<[1, 24, 9], f32> {
    %6 = lin.read %both[0, i1, i2] : f32
    %7 = arith.negf %6 : f32
    lin.yield %7
  }
  func.return %y : !sym.tensor<[1, 24, 9], f32>
}

// Its vectors run along the last axis already.
// CHECK-LABEL: @not_a_matmul(
// CHECK: %product = lin.generic {{.*}} : !sym.tensor<[n, 32], f32>
func.func @not_a_matmul(%x: !sym.tensor<[n, 8], f32>) -> !sym.tensor<[n, 32], f32> {
  %w = sym.constant stored "w" : !sym.tensor<[8, 32], f32>
  %product = lin.generic [i0 < n, i1 < 32] : !sym.tensor<[n, 32], f32> {
    %0 = lin.reduce add [k0 < 8] : f32 {
      %1 = lin.read %x[i0, k0] : f32
      %2 = lin.read %w[k0, i1] : f32
      %3 = arith.mulf %1, %2 : f32
      lin.yield %3
    }
    lin.yield %0
  }
  %y = lin.generic [i0 < n, i1 < 32] : !sym.tensor<[n, 32], f32> {
    %4 = lin.read %product[i0, i1] : f32
    %5 = arith.negf %4 : f32
    lin.yield %5
  }
  func.return %y : !sym.tensor<[n, 32], f32>
}

// All channels of a pixel are one load, and not a gather each.
// CHECK-LABEL: @rows_from_data(
// CHECK: %picked = lin.generic {{.*}} : !sym.tensor<[32, 9], f32, block d0 by 8>
// Here the rows are contiguous as they are.
// CHECK: %plain = lin.generic {{.*}} : !sym.tensor<[9, 32], f32> {
func.func @rows_from_data(%x: !sym.tensor<[5, 32], f32>, %at: !sym.tensor<[9], i64>)
    -> (!sym.tensor<[32, 9], f32>, !sym.tensor<[9, 32], f32>) {
  %picked = lin.generic [i0 < 32, i1 < 9] : !sym.tensor<[32, 9], f32> {
    %0 = lin.read %at[i1] : i64
    lin.index j0 < 5 = %0
    %1 = lin.read %x[j0, i0] : f32
    lin.yield %1
  }
  %plain = lin.generic [i0 < 9, i1 < 32] : !sym.tensor<[9, 32], f32> {
    %2 = lin.read %at[i0] : i64
    lin.index j0 < 5 = %2
    %3 = lin.read %x[j0, i1] : f32
    lin.yield %3
  }
  func.return %picked, %plain : !sym.tensor<[32, 9], f32>, !sym.tensor<[9, 32], f32>
}
