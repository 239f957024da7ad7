// RUN: stepwell-opt %s -p infer-shapes,convert-onnx-to-linalg,add-halos --target cpu:x86-64-v3 | FileCheck %s

// CHECK-LABEL: @readers_share_the_widest_halo(
// CHECK: %t = lin.generic {{.*}} : !sym.tensor<[1, 4, 9], f32, halo [0:0, 0:0, 2:1]>
// CHECK: lin.read %t[0, k0, i2 + k1 - 1] : f32
// CHECK: lin.read %t[0, k0, i2 + k1 - 2] : f32
func.func @readers_share_the_widest_halo(%x: !sym.tensor<[1, 4, 9], f32>, %w: !sym.tensor<[8, 4, 3], f32>)
    -> (!onnx.unknown, !onnx.unknown) {
  %t = onnx.Relu(%x)
  %centred = onnx.Conv(%t, %w) {pads = [1, 1]}
  %causal = onnx.Conv(%t, %w) {pads = [2, 0]}
  func.return %centred, %causal : !onnx.unknown, !onnx.unknown
}

// CHECK-LABEL: @input_is_copied(
// CHECK-SAME: %x: !sym.tensor<[1, 4, n], f32>,
// CHECK:      %[[COPY:.*]] = lin.generic {{.*}} : !sym.tensor<[1, 4, n], f32, halo [0:0, 0:0, 1:1]>
// CHECK-NEXT:   lin.read %x[0, i1, i2]
// CHECK:      lin.read %[[COPY]][0, k0, i2 + k1 - 1] : f32
func.func @input_is_copied(%x: !sym.tensor<[1, 4, n], f32>, %w: !sym.tensor<[8, 4, 3], f32>) -> !onnx.unknown {
  %y = onnx.Conv(%x, %w) {pads = [1, 1]}
  func.return %y : !onnx.unknown
}

// CHECK-LABEL: @parts_get_the_halo_of_their_concat(
// CHECK: %a = lin.generic {{.*}} : !sym.tensor<[1, 2, 9], f32, halo [0:0, 0:0, 1:1]>
// CHECK: %b = lin.generic {{.*}} : !sym.tensor<[1, 2, 9], f32, halo [0:0, 0:0, 1:1]>
// CHECK: lin.concat(%a, %b) axis 1 : !sym.tensor<[1, 4, 9], f32, halo [0:0, 0:0, 1:1]>
func.func @parts_get_the_halo_of_their_concat(%x: !sym.tensor<[1, 2, 9], f32>, %w: !sym.tensor<[8, 4, 3], f32>) -> !onnx.unknown {
  %a = onnx.Relu(%x)
  %b = onnx.Neg(%x)
  %both = onnx.Concat(%a, %b) {axis = 1}
  %y = onnx.Conv(%both, %w) {pads = [1, 1]}
  func.return %y : !onnx.unknown
}

// CHECK-LABEL: @not_on_the_axis_that_a_concat_joins(
// CHECK:      %both = lin.concat(%a, %a) axis 2 : !sym.tensor<[1, 4, 18], f32>
// CHECK-NEXT: lin.generic {{.*}} : !sym.tensor<[1, 4, 18], f32, halo [0:0, 0:0, 1:1]>
// CHECK-NEXT:   lin.read %both[0, i1, i2]
func.func @not_on_the_axis_that_a_concat_joins(%x: !sym.tensor<[1, 4, 9], f32>, %w: !sym.tensor<[8, 4, 3], f32>) -> !onnx.unknown {
  %a = onnx.Relu(%x)
  %both = onnx.Concat(%a, %a) {axis = 2}
  %y = onnx.Conv(%both, %w) {pads = [1, 1]}
  func.return %y : !onnx.unknown
}

// CHECK-LABEL: @not_for_pooling(
// CHECK: %t = lin.generic {{.*}} : !sym.tensor<[1, 4, 9], f32>
// CHECK: lin.read %t[0, i1, i2 + k0 - 1] else
func.func @not_for_pooling(%x: !sym.tensor<[1, 4, 9], f32>) -> !onnx.unknown {
  %t = onnx.Relu(%x)
  %y = onnx.MaxPool(%t) {kernel_shape = [3], pads = [1, 1]}
  func.return %y : !onnx.unknown
}
