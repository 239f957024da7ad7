// RUN: stepwell-opt %s -p infer-shapes,convert-onnx-to-linalg,block-channels --target cpu:x86-64-v3 | FileCheck %s
// RUN: stepwell-opt %s -p infer-shapes,convert-onnx-to-linalg,block-channels --target cpu:x86-64-v4 \
// RUN:   | FileCheck %s --check-prefix=V4

// CHECK-LABEL: @layout_spreads_up_to_the_output(
// CHECK: %conv = lin.generic {{.*}} : !sym.tensor<[1, 32, w], f32, block d1 by 8>
// CHECK: %relu = lin.generic {{.*}} : !sym.tensor<[1, 32, w], f32, block d1 by 8>
// CHECK: %y = lin.generic {{.*}} : !sym.tensor<[1, 32, w], f32>
// V4-LABEL: @layout_spreads_up_to_the_output(
// V4: %conv = lin.generic {{.*}} : !sym.tensor<[1, 32, w], f32, block d1 by 16>
func.func @layout_spreads_up_to_the_output(%x: !sym.tensor<[1, 8, w], f32>) -> !onnx.unknown {
  %w = sym.constant stored "w" : !sym.tensor<[32, 8, 1], f32>
  %conv = onnx.Conv(%x, %w)
  %relu = onnx.Relu(%conv)
  %y = onnx.Neg(%relu)
  func.return %y : !onnx.unknown
}

// CHECK-LABEL: @odd_channels_go_last_and_an_output_is_copied(
// CHECK:      %conv = lin.generic {{.*}} : !sym.tensor<[1, 20, 9], f32, block d1 by 20>
// CHECK:      %[[COPY:.*]] = lin.generic {{.*}} : !sym.tensor<[1, 20, 9], f32>
// CHECK-NEXT:   lin.read %conv[0, i1, i2]
// CHECK:      func.return %[[COPY]]
func.func @odd_channels_go_last_and_an_output_is_copied(%x: !sym.tensor<[1, 8, 9], f32>) -> !onnx.unknown {
  %w = sym.constant stored "w" : !sym.tensor<[20, 8, 1], f32>
  %conv = onnx.Conv(%x, %w)
  func.return %conv : !onnx.unknown
}

// CHECK-LABEL: @parts_follow_their_concat(
// CHECK: %other = lin.generic {{.*}} : !sym.tensor<[1, 8, 9], f32, block d1 by 8>
// CHECK: lin.concat(%conv, %other) axis 1 : !sym.tensor<[1, 24, 9], f32, block d1 by 8>
func.func @parts_follow_their_concat(%x: !sym.tensor<[1, 8, 9], f32>) -> !onnx.unknown {
  %w = sym.constant stored "w" : !sym.tensor<[16, 8, 1], f32>
  %conv = onnx.Conv(%x, %w)
  %other = onnx.Neg(%x)
  %both = onnx.Concat(%conv, %other) {axis = 1}
  %y = onnx.Neg(%both)
  func.return %y : !onnx.unknown
}

// Its vectors run along the last axis already.
// CHECK-LABEL: @not_a_matmul(
// CHECK: %product = lin.generic {{.*}} : !sym.tensor<[n, 32], f32>
func.func @not_a_matmul(%x: !sym.tensor<[n, 8], f32>) -> !onnx.unknown {
  %w = sym.constant stored "w" : !sym.tensor<[8, 32], f32>
  %product = onnx.MatMul(%x, %w)
  %y = onnx.Neg(%product)
  func.return %y : !onnx.unknown
}
