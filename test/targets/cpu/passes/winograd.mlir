// RUN: stepwell-opt %s --target cpu:x86-64-v3 -p winograd | stepwell-opt | FileCheck %s

// CHECK-LABEL: @a_large_image_takes_tiles_of_four(
// CHECK: %[[X:.*]] = lin.generic {{.*}} : !sym.tensor<[1, 64, 56, 56], f32, block d1 by 8>
// CHECK: %[[U:.*]] = lin.generic {{.*}} : !sym.tensor<[4, 6, 6, 64, 16], f32>
// CHECK: lin.winograd [k0 < 64, k1 < 6, k2 < 6] along [i2, i3] tile [4, 4] stride [1, 1] {
// CHECK:   lin.read %[[X]][0, k0, 4*(i2/4) + k1 - 1, 4*(i3/4) + k2 - 1] else
// CHECK:   lin.read %[[U]][i1/16, k1, k2, k0, i1 mod 16]
// CHECK:   %[[PLAIN:.*]] = lin.read %{{.*}}[i1/16, k1, k2, k0, i1 mod 16] else
// CHECK:   %[[USAGE:.*]] = lin.read %{{.*}}[k0] : f32
// CHECK:   %[[LEARNED:.*]] = lin.read %{{.*}}[i1/16, i1 mod 16] : i1
// CHECK:   lin.guard %[[PLAIN]], %[[USAGE]] if %[[LEARNED]]
func.func @a_large_image_takes_tiles_of_four(%x: !sym.tensor<[1, 64, 56, 56], f32>)
    -> !sym.tensor<[1, 64, 56, 56], f32> {
  %w = sym.constant stored "w" : !sym.tensor<[64, 64, 3, 3], f32>
  %y = lin.generic [i0 < 1, i1 < 64, i2 < 56, i3 < 56] : !sym.tensor<[1, 64, 56, 56], f32, block d1 by 8> {
    %0 = arith.constant 0.000000e+00 : f32
    %1 = lin.reduce add [k0 < 64, k1 < 3, k2 < 3] : f32 {
      %2 = lin.read %x[0, k0, i2 + k1 - 1, i3 + k2 - 1] else %0 : f32
      %3 = lin.read %w[i1, k0, k1, k2] : f32
      %4 = arith.mulf %2, %3 : f32
      lin.yield %4
    }
    lin.yield %1
  }
  %y_1 = lin.generic [i0 < 1, i1 < 64, i2 < 56, i3 < 56] : !sym.tensor<[1, 64, 56, 56], f32> {
    %5 = lin.read %y[0, i1, i2, i3] : f32
    lin.yield %5
  }
  func.return %y_1 : !sym.tensor<[1, 64, 56, 56], f32>
}

// CHECK-LABEL: @a_small_one_would_wait_for_large_weights(
// CHECK: lin.winograd [k0 < 512, k1 < 4, k2 < 4] along [i2, i3] tile [2, 2]
func.func @a_small_one_would_wait_for_large_weights(%x: !sym.tensor<[1, 512, 7, 7], f32>)
    -> !sym.tensor<[1, 512, 7, 7], f32> {
  %w = sym.constant stored "w" : !sym.tensor<[512, 512, 3, 3], f32>
  %y = lin.generic [i0 < 1, i1 < 512, i2 < 7, i3 < 7] : !sym.tensor<[1, 512, 7, 7], f32, block d1 by 8> {
    %0 = arith.constant 0.000000e+00 : f32
    %1 = lin.reduce add [k0 < 512, k1 < 3, k2 < 3] : f32 {
      %2 = lin.read %x[0, k0, i2 + k1 - 1, i3 + k2 - 1] else %0 : f32
      %3 = lin.read %w[i1, k0, k1, k2] : f32
      %4 = arith.mulf %2, %3 : f32
      lin.yield %4
    }
    lin.yield %1
  }
  %y_1 = lin.generic [i0 < 1, i1 < 512, i2 < 7, i3 < 7] : !sym.tensor<[1, 512, 7, 7], f32> {
    %5 = lin.read %y[0, i1, i2, i3] : f32
    lin.yield %5
  }
  func.return %y_1 : !sym.tensor<[1, 512, 7, 7], f32>
}

// CHECK-LABEL: @a_stride_of_two(
// CHECK: lin.winograd [k0 < 64, k1 < 9, k2 < 9] along [i2, i3] tile [4, 4] stride [2, 2]
func.func @a_stride_of_two(%x: !sym.tensor<[1, 64, 160, 160], f32>) -> !sym.tensor<[1, 128, 80, 80], f32> {
  %w = sym.constant stored "w" : !sym.tensor<[128, 64, 3, 3], f32>
  %y = lin.generic [i0 < 1, i1 < 128, i2 < 80, i3 < 80] : !sym.tensor<[1, 128, 80, 80], f32, block d1 by 8> {
    %0 = arith.constant 0.000000e+00 : f32
    %1 = lin.reduce add [k0 < 64, k1 < 3, k2 < 3] : f32 {
      %2 = lin.read %x[0, k0, 2*i2 + k1 - 1, 2*i3 + k2 - 1] else %0 : f32
      %3 = lin.read %w[i1, k0, k1, k2] : f32
      %4 = arith.mulf %2, %3 : f32
      lin.yield %4
    }
    lin.yield %1
  }
  %y_1 = lin.generic [i0 < 1, i1 < 128, i2 < 80, i3 < 80] : !sym.tensor<[1, 128, 80, 80], f32> {
    %5 = lin.read %y[0, i1, i2, i3] : f32
    lin.yield %5
  }
  func.return %y_1 : !sym.tensor<[1, 128, 80, 80], f32>
}

// CHECK-LABEL: @not_along_a_causal_axis(
// CHECK: lin.winograd [k0 < 64, k1 < 3, k2 < 6] along [i2, i3] tile [1, 4]
func.func @not_along_a_causal_axis(%x: !sym.tensor<[1, 64, t, 56], f32>) -> !sym.tensor<[1, 64, t, 56], f32> {
  %w = sym.constant stored "w" : !sym.tensor<[64, 64, 3, 3], f32>
  %y = lin.generic [i0 < 1, i1 < 64, i2 < t, i3 < 56] : !sym.tensor<[1, 64, t, 56], f32, block d1 by 8> {
    %0 = arith.constant 0.000000e+00 : f32
    %1 = lin.reduce add [k0 < 64, k1 < 3, k2 < 3] : f32 {
      %2 = lin.read %x[0, k0, i2 + k1 - 2, i3 + k2 - 1] else %0 : f32
      %3 = lin.read %w[i1, k0, k1, k2] : f32
      %4 = arith.mulf %2, %3 : f32
      lin.yield %4
    }
    lin.yield %1
  }
  %y_1 = lin.generic [i0 < 1, i1 < 64, i2 < t, i3 < 56] : !sym.tensor<[1, 64, t, 56], f32> {
    %5 = lin.read %y[0, i1, i2, i3] : f32
    lin.yield %5
  }
  func.return %y_1 : !sym.tensor<[1, 64, t, 56], f32>
}

// CHECK-LABEL: @not_dilated_nor_weights_that_are_inputs(
// CHECK-NOT: lin.winograd
func.func @not_dilated_nor_weights_that_are_inputs(%x: !sym.tensor<[1, 64, 56, 56], f32>, %v: !sym.tensor<[64, 64, 3, 3], f32>)
    -> !sym.tensor<[1, 64, 50, 50], f32> {
  %w = sym.constant stored "w" : !sym.tensor<[64, 64, 3, 3], f32>
  %a = lin.generic [i0 < 1, i1 < 64, i2 < 52, i3 < 52] : !sym.tensor<[1, 64, 52, 52], f32, block d1 by 8> {
    %0 = lin.reduce add [k0 < 64, k1 < 3, k2 < 3] : f32 {
      %1 = lin.read %x[0, k0, i2 + 2*k1, i3 + 2*k2] : f32
      %2 = lin.read %w[i1, k0, k1, k2] : f32
      %3 = arith.mulf %1, %2 : f32
      lin.yield %3
    }
    lin.yield %0
  }
  %y = lin.generic [i0 < 1, i1 < 64, i2 < 50, i3 < 50] : !sym.tensor<[1, 64, 50, 50], f32> {
    %4 = lin.reduce add [k0 < 64, k1 < 3, k2 < 3] : f32 {
      %5 = lin.read %a[0, k0, i2 + k1, i3 + k2] : f32
      %6 = lin.read %v[i1, k0, k1, k2] : f32
      %7 = arith.mulf %5, %6 : f32
      lin.yield %7
    }
    lin.yield %4
  }
  func.return %y : !sym.tensor<[1, 64, 50, 50], f32>
}

// With tiles of 4 by 4, the sums of 128 channels could overflow.
// CHECK-LABEL: @integers_stay_exact(
// CHECK: lin.winograd [k0 < 128, k1 < 5, k2 < 6] along [i2, i3] tile [3, 4]
// CHECK: lin.read %{{.*}}[i1/16, k1, k2, k0/2, i1 mod 16, k0 mod 2] : i16
// CHECK-NOT: lin.guard
func.func @integers_stay_exact(%x: !sym.tensor<[1, 128, 48, 48], u8>) -> !sym.tensor<[1, 64, 48, 48], i32> {
  %0 = lin.generic [i0 < 1, i1 < 128, i2 < 48, i3 < 48] : !sym.tensor<[1, 128, 48, 48], i16> {
    %1 = lin.read %x[0, i1, i2, i3] : i8
    %2 = arith.extui %1 : i8 to i16
    lin.yield %2
  }
  %w = sym.constant stored "w" : !sym.tensor<[64, 128, 3, 3], i8>
  %3 = lin.generic [i0 < 64, i1 < 128, i2 < 3, i3 < 3] : !sym.tensor<[64, 128, 3, 3], i16> {
    %4 = lin.read %w[i0, i1, i2, i3] : i8
    %5 = arith.extsi %4 : i8 to i16
    lin.yield %5
  }
  %y = lin.generic [i0 < 1, i1 < 64, i2 < 48, i3 < 48] : !sym.tensor<[1, 64, 48, 48], i32, block d1 by 8> {
    %6 = arith.constant 0 : i16
    %7 = lin.reduce add [k0 < 128, k1 < 3, k2 < 3] : i32 {
      %8 = lin.read %0[0, k0, i2 + k1 - 1, i3 + k2 - 1] else %6 : i16
      %9 = lin.read %3[i1, k0, k1, k2] : i16
      %10 = arith.extsi %8 : i16 to i32
      %11 = arith.extsi %9 : i16 to i32
      %12 = arith.muli %10, %11 : i32
      lin.yield %12
    }
    lin.yield %7
  }
  %y_1 = lin.generic [i0 < 1, i1 < 64, i2 < 48, i3 < 48] : !sym.tensor<[1, 64, 48, 48], i32> {
    %13 = lin.read %y[0, i1, i2, i3] : i32
    lin.yield %13
  }
  func.return %y_1 : !sym.tensor<[1, 64, 48, 48], i32>
}
