// RUN: stepwell-opt %s --target cuda:sm_75 -p align-operands | FileCheck %s

// CHECK-LABEL: @three_channels_are_padded_and_go_last(
// CHECK:      %[[X:.*]] = lin.generic [i0 < 1, i1 < 40, i2 < 8] : !sym.tensor<[1, 40, 8], f16>
// CHECK:        lin.read %x[0, i2, i1] else
// CHECK:      %[[W:.*]] = lin.generic [i0 < 16, i1 < 5, i2 < 8]
// CHECK:        lin.read %w[i0, i2, i1] else
// CHECK:      %a = lin.generic {{.*}} block d1 by 16>
// CHECK-NEXT:   lin.reduce add [k0 < 5, k1 < 8] : f32
// CHECK-NEXT:     lin.read %[[X]][0, i2 + k0, k1]
// CHECK-NEXT:     lin.read %[[W]][i1, k0, k1]
// The second input is channels last as it is, and the output stays row-major.
// CHECK:      %y = lin.generic {{.*}} : !sym.tensor<[1, 8, 34], f16>
// CHECK-NEXT:   lin.reduce add [k0 < 3, k1 < 16] : f32
// CHECK-NEXT:     lin.read %a[0, k1, i2 + k0]
func.func @three_channels_are_padded_and_go_last(%x: !sym.tensor<[1, 3, 40], f16>) -> !sym.tensor<[1, 8, 34], f16> {
  %w = sym.constant stored "w" : !sym.tensor<[16, 3, 5], f16>
  %v = sym.constant stored "v" : !sym.tensor<[8, 16, 3], f16>
  %a = lin.generic [i0 < 1, i1 < 16, i2 < 36] : !sym.tensor<[1, 16, 36], f16, block d1 by 16> {
    %sum = lin.reduce add [k0 < 3, k1 < 5] : f32 {
      %l = lin.read %x[0, k0, i2 + k1] : f32
      %r = lin.read %w[i1, k0, k1] : f32
      %p = arith.mulf %l, %r : f32
      lin.yield %p
    }
    lin.yield %sum
  }
  %y = lin.generic [i0 < 1, i1 < 8, i2 < 34] : !sym.tensor<[1, 8, 34], f16> {
    %sum = lin.reduce add [k0 < 16, k1 < 3] : f32 {
      %l = lin.read %a[0, k0, i2 + k1] : f32
      %r = lin.read %v[i1, k0, k1] : f32
      %p = arith.mulf %l, %r : f32
      lin.yield %p
    }
    lin.yield %sum
  }
  func.return %y : !sym.tensor<[1, 8, 34], f16>
}

// CHECK-LABEL: @weights_are_copied_in_the_order_of_the_sum(
// CHECK:      %[[W:.*]] = lin.generic [i0 < 32, i1 < 16]
// CHECK-NEXT:   lin.read %w[i1, i0]
// CHECK:      lin.reduce add [k0 < 16] : f32
// CHECK:        lin.read %[[W]][i1, k0]
func.func @weights_are_copied_in_the_order_of_the_sum(%x: !sym.tensor<[n, 16], f32>) -> !sym.tensor<[n, 32], f32> {
  %w = sym.constant stored "w" : !sym.tensor<[16, 32], f32>
  %y = lin.generic [i0 < n, i1 < 32] : !sym.tensor<[n, 32], f32> {
    %sum = lin.reduce add [k0 < 16] : f32 {
      %l = lin.read %x[i0, k0] : f32
      %r = lin.read %w[k0, i1] : f32
      %p = arith.mulf %l, %r : f32
      lin.yield %p
    }
    lin.yield %sum
  }
  func.return %y : !sym.tensor<[n, 32], f32>
}

// CHECK-LABEL: @inputs_are_not_copied(
// CHECK-NEXT: lin.generic
// CHECK-NEXT:   lin.reduce add [k0 < 16] : f32
func.func @inputs_are_not_copied(%x: !sym.tensor<[n, 16], f32>, %w: !sym.tensor<[16, 32], f32>) -> !sym.tensor<[n, 32], f32> {
  %y = lin.generic [i0 < n, i1 < 32] : !sym.tensor<[n, 32], f32> {
    %sum = lin.reduce add [k0 < 16] : f32 {
      %l = lin.read %x[i0, k0] : f32
      %r = lin.read %w[k0, i1] : f32
      %p = arith.mulf %l, %r : f32
      lin.yield %p
    }
    lin.yield %sum
  }
  func.return %y : !sym.tensor<[n, 32], f32>
}

// Padding the three channels would multiply zeros by the other weights, which may be infinite.
// CHECK-LABEL: @a_part_of_wider_weights_is_not_padded(
// CHECK:      lin.reduce add [k0 < 3, k1 < 5]
func.func @a_part_of_wider_weights_is_not_padded(%x: !sym.tensor<[3, 40], f32>) -> !sym.tensor<[16, 36], f32> {
  %w = sym.constant stored "w" : !sym.tensor<[16, 4, 5], f32>
  %y = lin.generic [i0 < 16, i1 < 36] : !sym.tensor<[16, 36], f32> {
    %sum = lin.reduce add [k0 < 3, k1 < 5] : f32 {
      %a = lin.read %x[k0, i1 + k1] : f32
      %b = lin.read %w[i0, k0, k1] : f32
      %p = arith.mulf %a, %b : f32
      lin.yield %p
    }
    lin.yield %sum
  }
  func.return %y : !sym.tensor<[16, 36], f32>
}
