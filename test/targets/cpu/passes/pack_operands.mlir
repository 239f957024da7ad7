// RUN: stepwell-opt %s --target cpu:x86-64-v3 -p pack-operands | FileCheck %s

// CHECK-LABEL: @weights_go_into_panels(
// CHECK:      %[[PANELS:.*]] = lin.generic [i0 < 2, i1 < 5, i2 < 16] : !sym.tensor<[2, 5, 16], f32>
// CHECK-NEXT:   lin.read %w[i1, 16*i0 + i2] : f32
// CHECK:      schedule #cpu.register_tile<columns = i1, width = 16>
// CHECK-NEXT: lin.reduce add [k0 < 5]
// CHECK-NEXT:   %[[X:.*]] = lin.read %x[i0, k0]
// CHECK-NEXT:   %[[W:.*]] = lin.read %[[PANELS]][i1/16, k0, i1 mod 16]
// CHECK-NEXT:   arith.mulf %[[X]], %[[W]]
func.func @weights_go_into_panels(%x: !sym.tensor<[n, 5], f32>) -> !sym.tensor<[n, 32], f32> {
  %w = sym.constant stored "w" : !sym.tensor<[5, 32], f32>
  %y = lin.generic [i0 < n, i1 < 32] : !sym.tensor<[n, 32], f32> {
    %0 = lin.reduce add [k0 < 5] : f32 {
      %1 = lin.read %x[i0, k0] : f32
      %2 = lin.read %w[k0, i1] : f32
      %3 = arith.mulf %1, %2 : f32
      lin.yield %3
    }
    lin.yield %0
  }
  func.return %y : !sym.tensor<[n, 32], f32>
}

// CHECK-LABEL: @last_panel_is_widened_and_filled_with_zeros(
// CHECK:      lin.generic {{.*}} : !sym.tensor<[2, 5, 16], f32>
// CHECK-NEXT:   %[[ZERO:.*]] = arith.constant 0.0{{0*}}e+00 : f32
// CHECK-NEXT:   lin.read %w[i1, 16*i0 + i2] else %[[ZERO]]
func.func @last_panel_is_widened_and_filled_with_zeros(%x: !sym.tensor<[n, 5], f16>)
    -> !sym.tensor<[n, 30], f16> {
  %w = sym.constant stored "w" : !sym.tensor<[5, 30], f16>
  %y = lin.generic [i0 < n, i1 < 30] : !sym.tensor<[n, 30], f16> {
    %0 = lin.reduce add [k0 < 5] : f32 {
      %1 = lin.read %x[i0, k0] : f32
      %2 = lin.read %w[k0, i1] : f32
      %3 = arith.mulf %1, %2 : f32
      lin.yield %3
    }
    lin.yield %0
  }
  func.return %y : !sym.tensor<[n, 30], f16>
}

// CHECK-LABEL: @each_batch_has_its_own_panels(
// CHECK:      %[[PANELS:.*]] = lin.generic {{.*}} : !sym.tensor<[3, 2, 5, 16], f32>
// CHECK-NEXT:   lin.read %b[i0, i2, 16*i1 + i3]
// CHECK:      lin.read %[[PANELS]][i0, i2/16, k0, i2 mod 16]
func.func @each_batch_has_its_own_panels(%a: !sym.tensor<[3, n, 5], f32>, %b: !sym.tensor<[3, 5, 32], f32>)
    -> !sym.tensor<[3, n, 32], f32> {
  %y = lin.generic [i0 < 3, i1 < n, i2 < 32] : !sym.tensor<[3, n, 32], f32> {
    %0 = lin.reduce add [k0 < 5] : f32 {
      %1 = lin.read %a[i0, i1, k0] : f32
      %2 = lin.read %b[i0, k0, i2] : f32
      %3 = arith.mulf %1, %2 : f32
      lin.yield %3
    }
    lin.yield %0
  }
  func.return %y : !sym.tensor<[3, n, 32], f32>
}

// The second convolution walks through its blocked input: block, tap, channel within the block.
// CHECK-LABEL: @reduction_follows_the_layout(
// CHECK:      lin.reduce add [k0 < 2, k1 < 3, k2 < 8]
// CHECK-NEXT:   lin.read %a[0, 8*k0 + k2, i2 + k1]
func.func @reduction_follows_the_layout(%x: !sym.tensor<[1, 16, 20], f32>) -> !sym.tensor<[1, 16, 16], f32> {
  %w = sym.constant stored "w" : !sym.tensor<[16, 16, 3], f32>
  %a = lin.generic [i0 < 1, i1 < 16, i2 < 18] : !sym.tensor<[1, 16, 18], f32, block d1 by 8> {
    %0 = lin.reduce add [k0 < 16, k1 < 3] : f32 {
      %1 = lin.read %x[0, k0, i2 + k1] : f32
      %2 = lin.read %w[i1, k0, k1] : f32
      %3 = arith.mulf %1, %2 : f32
      lin.yield %3
    }
    lin.yield %0
  }
  %y = lin.generic [i0 < 1, i1 < 16, i2 < 16] : !sym.tensor<[1, 16, 16], f32, block d1 by 8> {
    %4 = lin.reduce add [k0 < 16, k1 < 3] : f32 {
      %5 = lin.read %a[0, k0, i2 + k1] : f32
      %6 = lin.read %w[i1, k0, k1] : f32
      %7 = arith.mulf %5, %6 : f32
      lin.yield %7
    }
    lin.yield %4
  }
  %y_1 = lin.generic [i0 < 1, i1 < 16, i2 < 16] : !sym.tensor<[1, 16, 16], f32> {
    %8 = lin.read %y[0, i1, i2] : f32
    lin.yield %8
  }
  func.return %y_1 : !sym.tensor<[1, 16, 16], f32>
}

// CHECK-LABEL: @depthwise_filter_is_blocked_but_not_packed(
// CHECK:      %[[FILTER:.*]] = lin.generic {{.*}} : !sym.tensor<[16, 1, 3], f32, block d0 by 8>
// CHECK-NEXT:   lin.read %filter[i0, 0, i2]
// CHECK:      %b = lin.generic
// CHECK-NOT:    schedule
// CHECK:        lin.read %[[FILTER]][i1, 0, k{{[0-9]}}]
func.func @depthwise_filter_is_blocked_but_not_packed(%x: !sym.tensor<[1, 16, 20], f32>)
    -> !sym.tensor<[1, 16, 18], f32> {
  %w = sym.constant stored "w" : !sym.tensor<[16, 16, 1], f32>
  %a = lin.generic [i0 < 1, i1 < 16, i2 < 20] : !sym.tensor<[1, 16, 20], f32, block d1 by 8> {
    %0 = lin.reduce add [k0 < 16] : f32 {
      %1 = lin.read %x[0, k0, i2] : f32
      %2 = lin.read %w[i1, k0, 0] : f32
      %3 = arith.mulf %1, %2 : f32
      lin.yield %3
    }
    lin.yield %0
  }
  %filter = sym.constant stored "filter" : !sym.tensor<[16, 1, 3], f32>
  %b = lin.generic [i0 < 1, i1 < 16, i2 < 18] : !sym.tensor<[1, 16, 18], f32, block d1 by 8> {
    %4 = lin.reduce add [k0 < 3] : f32 {
      %5 = lin.read %a[0, i1, i2 + k0] : f32
      %6 = lin.read %filter[i1, 0, k0] : f32
      %7 = arith.mulf %5, %6 : f32
      lin.yield %7
    }
    lin.yield %4
  }
  %y = lin.generic [i0 < 1, i1 < 16, i2 < 18] : !sym.tensor<[1, 16, 18], f32> {
    %8 = lin.read %b[0, i1, i2] : f32
    %9 = arith.negf %8 : f32
    lin.yield %9
  }
  func.return %y : !sym.tensor<[1, 16, 18], f32>
}

// Packing would copy at run time what is read only once.
// CHECK-LABEL: @not_an_input_for_one_row(
// CHECK-NEXT: %y = lin.generic
// CHECK-NEXT:   lin.reduce add [k0 < 5] : f32
func.func @not_an_input_for_one_row(%x: !sym.tensor<[1, 5], f32>, %w: !sym.tensor<[5, 32], f32>)
    -> !sym.tensor<[1, 32], f32> {
  %y = lin.generic [i0 < 1, i1 < 32] : !sym.tensor<[1, 32], f32> {
    %0 = lin.reduce add [k0 < 5] : f32 {
      %1 = lin.read %x[0, k0] : f32
      %2 = lin.read %w[k0, i1] : f32
      %3 = arith.mulf %1, %2 : f32
      lin.yield %3
    }
    lin.yield %0
  }
  func.return %y : !sym.tensor<[1, 32], f32>
}
