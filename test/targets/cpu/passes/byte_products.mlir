// RUN: stepwell-opt %s -p convert-onnx-to-linalg,byte-products --split-input-file --target cpu:znver4 | FileCheck %s
// RUN: stepwell-opt %s -p convert-onnx-to-linalg,byte-products --split-input-file --target cpu:cortex-a76 | FileCheck %s --check-prefix=ARM
// RUN: stepwell-opt %s -p convert-onnx-to-linalg,byte-products --split-input-file --target cpu:x86-64-v3 | FileCheck %s --check-prefix=AVX2

// CHECK-LABEL: @without_zero_points(
// CHECK-NEXT: lin.generic [i0 < n, i1 < 16] : !sym.tensor<[n, 16], i32>
// CHECK-NEXT: lin.reduce add [k0 < 32]
// CHECK-NEXT: %[[X:.*]] = lin.read %x[i0, k0] : i8
// CHECK-NEXT: arith.extui %[[X]] : i8 to i32
// CHECK-NEXT: %[[W:.*]] = lin.read %w[k0, i1] : i8
// CHECK-NEXT: arith.extsi %[[W]] : i8 to i32
// CHECK-NOT: lin.generic

// Arm's factors are both signed, which gives %x a zero point.
// ARM-LABEL: @without_zero_points(
// ARM: lin.generic [i0 < n, i1 < 32] : !sym.tensor<[n, 32], i8>
// ARM: lin.generic [i0 < 1, i1 < 16] : !sym.tensor<[1, 16], i32>
// ARM: arith.constant -128 : i32

// AVX2-LABEL: @without_zero_points(
// AVX2-COUNT-2: arith.extsi {{.*}} : i16 to i32
func.func @without_zero_points(%x: !sym.tensor<[n, 32], u8>, %w: !sym.tensor<[32, 16], i8>) -> !onnx.unknown {
  %y = onnx.MatMulInteger(%x, %w)
  func.return %y : !onnx.unknown
}

// -----

// CHECK-LABEL: @padded_with_the_zero_point(
// CHECK: %[[ZERO:.*]] = arith.constant 7 : i8
// CHECK: lin.read %x[0, k0, i2 + k1 - 1] else %[[ZERO]] : i8
// CHECK: lin.generic [i0 < 1, i1 < 16, i2 < 1] : !sym.tensor<[1, 16, 1], i32>
// CHECK: arith.constant 7 : i32
// CHECK: arith.subi
func.func @padded_with_the_zero_point(%x: !sym.tensor<[1, 8, n], u8>, %w: !sym.tensor<[16, 8, 3], i8>) -> !onnx.unknown {
  %z = sym.constant u8 [7] : !sym.tensor<[], u8>
  %y = onnx.ConvInteger(%x, %w, %z) {pads = [1, 1]}
  func.return %y : !onnx.unknown
}

// -----

// AVX2-LABEL: @one_difference_for_two_readers(
// AVX2: : !sym.tensor<[n, 32], i16>
// AVX2-NOT: : !sym.tensor<[n, 32], i16>
func.func @one_difference_for_two_readers(%x: !sym.tensor<[n, 32], u8>, %z: !sym.tensor<[], u8>, %s: !sym.tensor<[], f32>, %w: !sym.tensor<[32, 16], i8>) -> (!onnx.unknown, !onnx.unknown) {
  %y = onnx.MatMulInteger(%x, %w, %z)
  %real = onnx.DequantizeLinear(%x, %s, %z)
  func.return %y, %real : !onnx.unknown, !onnx.unknown
}

// -----

// The sum of %x would differ from filter to filter.
// CHECK-LABEL: @groups_whose_weights_have_a_zero_point(
// CHECK-COUNT-2: arith.extsi {{.*}} : i16 to i32
func.func @groups_whose_weights_have_a_zero_point(%x: !sym.tensor<[1, 16, n], u8>, %w: !sym.tensor<[16, 8, 3], i8>, %a: !sym.tensor<[], u8>, %b: !sym.tensor<[], i8>) -> !onnx.unknown {
  %y = onnx.ConvInteger(%x, %w, %a, %b) {group = 2}
  func.return %y : !onnx.unknown
}
