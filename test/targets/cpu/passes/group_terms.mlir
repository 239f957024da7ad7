// RUN: stepwell-opt %s -p convert-onnx-to-linalg,byte-products,fuse,select-tiles,group-terms --split-input-file --target cpu:znver4 | FileCheck %s

// CHECK-LABEL: @three_channels(
// CHECK: %[[X:.*]] = lin.generic {{.*}} : !sym.tensor<[1, 4, 24], u8, block d1 by 4>
// CHECK-NEXT: %[[ZERO:.*]] = arith.constant 7 : i8
// CHECK-NEXT: lin.read %x[0, i1, i2 - 2] else %[[ZERO]]
// CHECK: %[[W:.*]] = lin.generic {{.*}} : !sym.tensor<[16, 4, 5], i8>
// CHECK-NEXT: arith.constant 0 : i8
// CHECK: lin.reduce add [k0 < 4, k1 < 5]
// CHECK-NEXT: lin.read %[[X]][0, k0, i2 + k1] : i8
// CHECK: lin.read %[[W]][i1, k0, k1] : i8
func.func @three_channels(%x: !sym.tensor<[1, 3, 20], u8>) -> !onnx.unknown {
  %w = sym.constant stored "w" : !sym.tensor<[16, 3, 5], i8>
  %z = sym.constant u8 [7] : !sym.tensor<[], u8>
  %y = onnx.ConvInteger(%x, %w, %z) {pads = [2, 2]}
  func.return %y : !onnx.unknown
}

// -----

// CHECK-LABEL: @open_depth(
// CHECK: lin.reduce add [k0 < 4*((k + 3)/4)]
func.func @open_depth(%x: !sym.tensor<[8, k], u8>, %w: !sym.tensor<[k, 16], i8>) -> !onnx.unknown {
  %y = onnx.MatMulInteger(%x, %w)
  func.return %y : !onnx.unknown
}

// -----

// CHECK-LABEL: @side_by_side_already(
// CHECK: lin.generic
// CHECK-NEXT: lin.reduce add [k0 < 32]
// CHECK-NEXT: lin.read %x[i0, k0]
// CHECK-NOT: lin.generic
func.func @side_by_side_already(%x: !sym.tensor<[n, 32], u8>) -> !onnx.unknown {
  %w = sym.constant stored "w" : !sym.tensor<[32, 16], i8>
  %y = onnx.MatMulInteger(%x, %w)
  func.return %y : !onnx.unknown
}
