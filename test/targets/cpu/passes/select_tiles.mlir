// RUN: stepwell-opt %s --target cpu:x86-64-v4 -p infer-shapes,convert-onnx-to-linalg,fuse,select-tiles \
// RUN:   | FileCheck %s

// CHECK-LABEL: @few_rows_and_a_panel_beyond_l1(
// CHECK: schedule #cpu.register_tile<columns = i1, width = 32>
func.func @few_rows_and_a_panel_beyond_l1(%x: !sym.tensor<[49, 1024], f32>) -> !onnx.unknown {
  %w = sym.constant stored "w" : !sym.tensor<[1024, 256], f32>
  %y = onnx.MatMul(%x, %w)
  func.return %y : !onnx.unknown
}

// CHECK-LABEL: @many_rows(
// CHECK: schedule #cpu.register_tile<columns = i1, width = 64>
func.func @many_rows(%x: !sym.tensor<[4096, 1024], f32>) -> !onnx.unknown {
  %w = sym.constant stored "w" : !sym.tensor<[1024, 256], f32>
  %y = onnx.MatMul(%x, %w)
  func.return %y : !onnx.unknown
}

// CHECK-LABEL: @winograd_keeps_a_point_in_l1(
// CHECK: schedule #cpu.winograd<columns = i1, width = 32, tile = [4, 4]>
func.func @winograd_keeps_a_point_in_l1(%x: !sym.tensor<[1, 256, 56, 56], f32>) -> !onnx.unknown {
  %w = sym.constant stored "w" : !sym.tensor<[64, 256, 3, 3], f32>
  %y = onnx.Conv(%x, %w)
  func.return %y : !onnx.unknown
}
