// RUN: stepwell-opt %s -p add-halos --target cpu:x86-64-v3 | FileCheck %s

// CHECK-LABEL: @readers_share_the_widest_halo(
// CHECK: %t = lin.generic {{.*}} : !sym.tensor<[1, 4, 9], f32, halo [0:0, 0:0, 2:1]>
// CHECK: lin.read %t[0, k0, i2 + k1 - 1] : f32
// CHECK: lin.read %t[0, k0, i2 + k1 - 2] : f32
func.func @readers_share_the_widest_halo(%x: !sym.tensor<[1, 4, 9], f32>, %w: !sym.tensor<[8, 4, 3], f32>)
    -> (!sym.tensor<[1, 8, 9], f32>, !sym.tensor<[1, 8, 9], f32>) {
  %t = lin.generic [i0 < 1, i1 < 4, i2 < 9] : !sym.tensor<[1, 4, 9], f32> {
    %0 = lin.read %x[0, i1, i2] : f32
    %1 = arith.constant 0.000000e+00 : f32
    %2 = arith.cmpf olt, %0, %1 : f32
    %3 = arith.select %2, %1, %0 : f32
    lin.yield %3
  }
  %centred = lin.generic [i0 < 1, i1 < 8, i2 < 9] : !sym.tensor<[1, 8, 9], f32> {
    %4 = arith.constant 0.000000e+00 : f32
    %5 = lin.reduce add [k0 < 4, k1 < 3] : f32 {
      %6 = lin.read %t[0, k0, i2 + k1 - 1] else %4 : f32
      %7 = lin.read %w[i1, k0, k1] : f32
      %8 = arith.mulf %6, %7 : f32
      lin.yield %8
    }
    lin.yield %5
  }
  %causal = lin.generic [i0 < 1, i1 < 8, i2 < 9] : !sym.tensor<[1, 8, 9], f32> {
    %9 = arith.constant 0.000000e+00 : f32
    %10 = lin.reduce add [k0 < 4, k1 < 3] : f32 {
      %11 = lin.read %t[0, k0, i2 + k1 - 2] else %9 : f32
      %12 = lin.read %w[i1, k0, k1] : f32
      %13 = arith.mulf %11, %12 : f32
      lin.yield %13
    }
    lin.yield %10
  }
  func.return %centred, %causal : !sym.tensor<[1, 8, 9], f32>, !sym.tensor<[1, 8, 9], f32>
}

// CHECK-LABEL: @input_is_copied(
// CHECK-SAME: %x: !sym.tensor<[1, 4, n], f32>,
// CHECK:      %[[COPY:.*]] = lin.generic {{.*}} : !sym.tensor<[1, 4, n], f32, halo [0:0, 0:0, 1:1]>
// CHECK-NEXT:   lin.read %x[0, i1, i2]
// CHECK:      lin.read %[[COPY]][0, k0, i2 + k1 - 1] : f32
func.func @input_is_copied(%x: !sym.tensor<[1, 4, n], f32>, %w: !sym.tensor<[8, 4, 3], f32>)
    -> !sym.tensor<[1, 8, n], f32> {
  %y = lin.generic [i0 < 1, i1 < 8, i2 < n] : !sym.tensor<[1, 8, n], f32> {
    %0 = arith.constant 0.000000e+00 : f32
    %1 = lin.reduce add [k0 < 4, k1 < 3] : f32 {
      %2 = lin.read %x[0, k0, i2 + k1 - 1] else %0 : f32
      %3 = lin.read %w[i1, k0, k1] : f32
      %4 = arith.mulf %2, %3 : f32
      lin.yield %4
    }
    lin.yield %1
  }
  func.return %y : !sym.tensor<[1, 8, n], f32>
}

// CHECK-LABEL: @parts_get_the_halo_of_their_concat(
// CHECK: %a = lin.generic {{.*}} : !sym.tensor<[1, 2, 9], f32, halo [0:0, 0:0, 1:1]>
// CHECK: %b = lin.generic {{.*}} : !sym.tensor<[1, 2, 9], f32, halo [0:0, 0:0, 1:1]>
// CHECK: lin.concat(%a, %b) axis 1 : !sym.tensor<[1, 4, 9], f32, halo [0:0, 0:0, 1:1]>
func.func @parts_get_the_halo_of_their_concat(%x: !sym.tensor<[1, 2, 9], f32>, %w: !sym.tensor<[8, 4, 3], f32>)
    -> !sym.tensor<[1, 8, 9], f32> {
  %a = lin.generic [i0 < 1, i1 < 2, i2 < 9] : !sym.tensor<[1, 2, 9], f32> {
    %0 = lin.read %x[0, i1, i2] : f32
    %1 = arith.constant 0.000000e+00 : f32
    %2 = arith.cmpf olt, %0, %1 : f32
    %3 = arith.select %2, %1, %0 : f32
    lin.yield %3
  }
  %b = lin.generic [i0 < 1, i1 < 2, i2 < 9] : !sym.tensor<[1, 2, 9], f32> {
    %4 = lin.read %x[0, i1, i2] : f32
    %5 = arith.negf %4 : f32
    lin.yield %5
  }
  %both = lin.concat(%a, %b) axis 1 : !sym.tensor<[1, 4, 9], f32>
  %y = lin.generic [i0 < 1, i1 < 8, i2 < 9] : !sym.tensor<[1, 8, 9], f32> {
    %6 = arith.constant 0.000000e+00 : f32
    %7 = lin.reduce add [k0 < 4, k1 < 3] : f32 {
      %8 = lin.read %both[0, k0, i2 + k1 - 1] else %6 : f32
      %9 = lin.read %w[i1, k0, k1] : f32
      %10 = arith.mulf %8, %9 : f32
      lin.yield %10
    }
    lin.yield %7
  }
  func.return %y : !sym.tensor<[1, 8, 9], f32>
}

// CHECK-LABEL: @not_on_the_axis_that_a_concat_joins(
// CHECK:      %both = lin.concat(%a, %a) axis 2 : !sym.tensor<[1, 4, 18], f32>
// CHECK-NEXT: lin.generic {{.*}} : !sym.tensor<[1, 4, 18], f32, halo [0:0, 0:0, 1:1]>
// CHECK-NEXT:   lin.read %both[0, i1, i2]
func.func @not_on_the_axis_that_a_concat_joins(%x: !sym.tensor<[1, 4, 9], f32>, %w: !sym.tensor<[8, 4, 3], f32>)
    -> !sym.tensor<[1, 8, 18], f32> {
  %a = lin.generic [i0 < 1, i1 < 4, i2 < 9] : !sym.tensor<[1, 4, 9], f32> {
    %0 = lin.read %x[0, i1, i2] : f32
    %1 = arith.constant 0.000000e+00 : f32
    %2 = arith.cmpf olt, %0, %1 : f32
    %3 = arith.select %2, %1, %0 : f32
    lin.yield %3
  }
  %both = lin.concat(%a, %a) axis 2 : !sym.tensor<[1, 4, 18], f32>
  %y = lin.generic [i0 < 1, i1 < 8, i2 < 18] : !sym.tensor<[1, 8, 18], f32> {
    %4 = arith.constant 0.000000e+00 : f32
    %5 = lin.reduce add [k0 < 4, k1 < 3] : f32 {
      %6 = lin.read %both[0, k0, i2 + k1 - 1] else %4 : f32
      %7 = lin.read %w[i1, k0, k1] : f32
      %8 = arith.mulf %6, %7 : f32
      lin.yield %8
    }
    lin.yield %5
  }
  func.return %y : !sym.tensor<[1, 8, 18], f32>
}

// CHECK-LABEL: @not_for_pooling(
// CHECK: %t = lin.generic {{.*}} : !sym.tensor<[1, 4, 9], f32>
// CHECK: lin.read %t[0, i1, i2 + k0 - 1] else
func.func @not_for_pooling(%x: !sym.tensor<[1, 4, 9], f32>) -> !sym.tensor<[1, 4, 9], f32> {
  %t = lin.generic [i0 < 1, i1 < 4, i2 < 9] : !sym.tensor<[1, 4, 9], f32> {
    %0 = lin.read %x[0, i1, i2] : f32
    %1 = arith.constant 0.000000e+00 : f32
    %2 = arith.cmpf olt, %0, %1 : f32
    %3 = arith.select %2, %1, %0 : f32
    lin.yield %3
  }
  %y = lin.generic [i0 < 1, i1 < 4, i2 < 9] : !sym.tensor<[1, 4, 9], f32> {
    %4 = arith.constant 0xff800000 : f32
    %5 = lin.reduce maximumf [k0 < 3] : f32 {
      %6 = lin.read %t[0, i1, i2 + k0 - 1] else %4 : f32
      lin.yield %6
    }
    lin.yield %5
  }
  func.return %y : !sym.tensor<[1, 4, 9], f32>
}
