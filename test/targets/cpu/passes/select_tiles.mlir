// RUN: stepwell-opt %s --target cpu:x86-64-v4 -p select-tiles | FileCheck %s

// CHECK-LABEL: @few_rows_and_a_panel_beyond_l1(
// CHECK: schedule #cpu.register_tile<columns = i1, width = 32>
func.func @few_rows_and_a_panel_beyond_l1(%x: !sym.tensor<[49, 1024], f32>) -> !sym.tensor<[49, 256], f32> {
  %w = sym.constant stored "w" : !sym.tensor<[1024, 256], f32>
  %y = lin.generic [i0 < 49, i1 < 256] : !sym.tensor<[49, 256], f32> {
    %0 = lin.reduce add [k0 < 1024] : f32 {
      %1 = lin.read %x[i0, k0] : f32
      %2 = lin.read %w[k0, i1] : f32
      %3 = arith.mulf %1, %2 : f32
      lin.yield %3
    }
    lin.yield %0
  }
  func.return %y : !sym.tensor<[49, 256], f32>
}

// CHECK-LABEL: @many_rows(
// CHECK: schedule #cpu.register_tile<columns = i1, width = 64>
func.func @many_rows(%x: !sym.tensor<[4096, 1024], f32>) -> !sym.tensor<[4096, 256], f32> {
  %w = sym.constant stored "w" : !sym.tensor<[1024, 256], f32>
  %y = lin.generic [i0 < 4096, i1 < 256] : !sym.tensor<[4096, 256], f32> {
    %0 = lin.reduce add [k0 < 1024] : f32 {
      %1 = lin.read %x[i0, k0] : f32
      %2 = lin.read %w[k0, i1] : f32
      %3 = arith.mulf %1, %2 : f32
      lin.yield %3
    }
    lin.yield %0
  }
  func.return %y : !sym.tensor<[4096, 256], f32>
}

// Packing would copy at run time what is read only once.
// CHECK-LABEL: @not_an_input_for_one_row(
// CHECK-NOT: schedule
// CHECK: func.return
func.func @not_an_input_for_one_row(%x: !sym.tensor<[64], f32>, %w: !sym.tensor<[64, 32], f32>) -> !sym.tensor<[32], f32> {
  %y = lin.generic [i0 < 32] : !sym.tensor<[32], f32> {
    %0 = lin.reduce add [k0 < 64] : f32 {
      %1 = lin.read %x[k0] : f32
      %2 = lin.read %w[k0, i0] : f32
      %3 = arith.mulf %1, %2 : f32
      lin.yield %3
    }
    lin.yield %0
  }
  func.return %y : !sym.tensor<[32], f32>
}

// CHECK-LABEL: @winograd_keeps_a_point_in_l1(
// CHECK: schedule #cpu.winograd<columns = i1, width = 32, tile = [4, 4]>
func.func @winograd_keeps_a_point_in_l1(%x: !sym.tensor<[1, 256, 56, 56], f32>)
    -> !sym.tensor<[1, 64, 54, 54], f32> {
  %w = sym.constant stored "w" : !sym.tensor<[64, 256, 3, 3], f32>
  %y = lin.generic [i0 < 1, i1 < 64, i2 < 54, i3 < 54] : !sym.tensor<[1, 64, 54, 54], f32> {
    %0 = lin.reduce add [k0 < 256, k1 < 3, k2 < 3] : f32 {
      %1 = lin.read %x[0, k0, i2 + k1, i3 + k2] : f32
      %2 = lin.read %w[i1, k0, k1, k2] : f32
      %3 = arith.mulf %1, %2 : f32
      lin.yield %3
    }
    lin.yield %0
  }
  func.return %y : !sym.tensor<[1, 64, 54, 54], f32>
}
