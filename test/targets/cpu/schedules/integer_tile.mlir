// A step takes two terms, and the depth of 2 * 101 keeps the loop from being unrolled.
// RUN: stepwell-opt %s -p onnx-to-linalg,linalg-to-kernels,kernels-to-loops --target cpu:x86-64-v3 -o %t
// RUN: FileCheck %s < %t
// CHECK-LABEL: kern.kernel @contraction
// CHECK-COUNT-2: vector.load %in1[{{.*}}, vector<16xi16>
// CHECK-COUNT-12: loop.dot {{.*}} : vector<8xi32>
// CHECK-NOT: loop.dot

// RUN: stepwell translate %t --to asm | FileCheck %s --check-prefix=AVX2
// AVX2: vpbroadcastd
// AVX2: vpmaddwd
// AVX2-NOT: (%rsp), %ymm
// AVX2: j{{ne|l|b}}

// RUN: stepwell compile %s --target cpu:znver4 --emit asm | FileCheck %s --check-prefix=VNNI
// RUN: stepwell compile %s --target cpu:alderlake --emit asm | FileCheck %s --check-prefix=VNNI
// VNNI-COUNT-12: vpdpbusd

// RUN: stepwell compile %s --target cpu:cortex-a76 --emit asm | FileCheck %s --check-prefix=DOT
// DOT-COUNT-24: sdot

// An older Arm has no such instruction, and widens each product as it adds it.
// RUN: stepwell compile %s --target cpu:aarch64 --emit asm | FileCheck %s --check-prefix=NEON
// NEON: smlal

func.func @main(%x: !sym.tensor<[24, 202], u8>) -> !onnx.unknown {
  %w = sym.constant stored "w" : !sym.tensor<[202, 64], i8>
  %y = onnx.MatMulInteger(%x, %w)
  func.return %y : !onnx.unknown
}
