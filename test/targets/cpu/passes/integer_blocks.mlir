// RUN: stepwell-opt %s -p infer-shapes,integer-blocks --target cpu:x86-64-v3 | FileCheck %s
// RUN: stepwell-opt %s -p onnx-to-linalg,linalg-to-kernels,kernels-to-loops --target cpu:znver4 \
// RUN:   | FileCheck %s --check-prefix=VNNI
// RUN: stepwell-opt %s -p onnx-to-linalg,linalg-to-kernels,kernels-to-loops --target cpu:x86-64-v3 \
// RUN:   | FileCheck %s --check-prefix=AVX2
// RUN: stepwell-opt %s -p onnx-to-linalg,linalg-to-kernels,kernels-to-loops --target cpu:neoverse-n1 \
// RUN:   | FileCheck %s --check-prefix=ARM

// VNNI: loop.usdot {{.*}} : vector<16xi32>
// AVX2: loop.pair_dot {{.*}} : vector<16xi16>
// ARM: loop.sdot {{.*}} : vector<4xi32>
// CHECK-LABEL: @main(
// CHECK: onnx.custom "stepwell" "IntegerBlocksMatMul"(%x, %w, %s) {K = 64, N = 16, bits = 4, block_size = 32}
func.func @main(%x: !sym.tensor<[n, 64], f32>) -> !onnx.unknown {
  %w = sym.constant stored "w" : !sym.tensor<[16, 2, 16], u8>
  %s = sym.constant stored "s" : !sym.tensor<[16, 2], f32>
  %y = onnx.custom "com.microsoft" "MatMulNBits"(%x, %w, %s) {K = 64, N = 16, block_size = 32, accuracy_level = 4}
  func.return %y : !onnx.unknown
}

// CHECK-LABEL: @a_finer_level(
// CHECK: "MatMulNBits"
func.func @a_finer_level(%x: !sym.tensor<[n, 64], f32>) -> !onnx.unknown {
  %w = sym.constant stored "w" : !sym.tensor<[16, 2, 16], u8>
  %s = sym.constant stored "s" : !sym.tensor<[16, 2], f32>
  %y = onnx.custom "com.microsoft" "MatMulNBits"(%x, %w, %s) {K = 64, N = 16, block_size = 32, accuracy_level = 1}
  func.return %y : !onnx.unknown
}

// CHECK-LABEL: @zero_points_that_are_floats(
// CHECK: "MatMulNBits"
func.func @zero_points_that_are_floats(%x: !sym.tensor<[n, 64], f32>) -> !onnx.unknown {
  %w = sym.constant stored "w" : !sym.tensor<[16, 2, 16], u8>
  %s = sym.constant stored "s" : !sym.tensor<[16, 2], f32>
  %z = sym.constant stored "z" : !sym.tensor<[16, 2], f32>
  %y = onnx.custom "com.microsoft" "MatMulNBits"(%x, %w, %s, %z) {K = 64, N = 16, block_size = 32, accuracy_level = 4}
  func.return %y : !onnx.unknown
}
