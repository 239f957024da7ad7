// RUN: stepwell-opt %s --target cpu:x86-64-v3 -p infer-shapes,convert-onnx-to-linalg,fuse,block-channels,winograd \
// RUN:   | stepwell-opt | FileCheck %s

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
func.func @a_large_image_takes_tiles_of_four(%x: !sym.tensor<[1, 64, 56, 56], f32>) -> !onnx.unknown {
  %w = sym.constant stored "w" : !sym.tensor<[64, 64, 3, 3], f32>
  %y = onnx.Conv(%x, %w) {pads = [1, 1, 1, 1]}
  func.return %y : !onnx.unknown
}

// CHECK-LABEL: @a_small_one_would_wait_for_large_weights(
// CHECK: lin.winograd [k0 < 512, k1 < 4, k2 < 4] along [i2, i3] tile [2, 2]
func.func @a_small_one_would_wait_for_large_weights(%x: !sym.tensor<[1, 512, 7, 7], f32>) -> !onnx.unknown {
  %w = sym.constant stored "w" : !sym.tensor<[512, 512, 3, 3], f32>
  %y = onnx.Conv(%x, %w) {pads = [1, 1, 1, 1]}
  func.return %y : !onnx.unknown
}

// CHECK-LABEL: @a_stride_of_two(
// CHECK: lin.winograd [k0 < 64, k1 < 9, k2 < 9] along [i2, i3] tile [4, 4] stride [2, 2]
func.func @a_stride_of_two(%x: !sym.tensor<[1, 64, 160, 160], f32>) -> !onnx.unknown {
  %w = sym.constant stored "w" : !sym.tensor<[128, 64, 3, 3], f32>
  %y = onnx.Conv(%x, %w) {pads = [1, 1, 1, 1], strides = [2, 2]}
  func.return %y : !onnx.unknown
}

// CHECK-LABEL: @not_along_a_causal_axis(
// CHECK: lin.winograd [k0 < 64, k1 < 3, k2 < 6] along [i2, i3] tile [1, 4]
func.func @not_along_a_causal_axis(%x: !sym.tensor<[1, 64, t, 56], f32>) -> !onnx.unknown {
  %w = sym.constant stored "w" : !sym.tensor<[64, 64, 3, 3], f32>
  %y = onnx.Conv(%x, %w) {pads = [2, 1, 0, 1]}
  func.return %y : !onnx.unknown
}

// CHECK-LABEL: @not_dilated_nor_weights_that_are_inputs(
// CHECK-NOT: lin.winograd
func.func @not_dilated_nor_weights_that_are_inputs(%x: !sym.tensor<[1, 64, 56, 56], f32>, %v: !sym.tensor<[64, 64, 3, 3], f32>) -> !onnx.unknown {
  %w = sym.constant stored "w" : !sym.tensor<[64, 64, 3, 3], f32>
  %a = onnx.Conv(%x, %w) {dilations = [2, 2]}
  %y = onnx.Conv(%a, %v)
  func.return %y : !onnx.unknown
}

// With tiles of 4 by 4, the sums of 128 channels could overflow.
// CHECK-LABEL: @integers_stay_exact(
// CHECK: lin.winograd [k0 < 128, k1 < 5, k2 < 6] along [i2, i3] tile [3, 4]
// CHECK: lin.read %{{.*}}[i1/16, k1, k2, k0/2, i1 mod 16, k0 mod 2] : i16
// CHECK-NOT: lin.guard
func.func @integers_stay_exact(%x: !sym.tensor<[1, 128, 48, 48], u8>) -> !onnx.unknown {
  %w = sym.constant stored "w" : !sym.tensor<[64, 128, 3, 3], i8>
  %y = onnx.ConvInteger(%x, %w) {pads = [1, 1, 1, 1]}
  func.return %y : !onnx.unknown
}
