// The target travels with the module.
// RUN: stepwell opt %s --target cpu:aarch64 -p onnx-to-linalg,linalg-to-kernels,kernels-to-loops \
// RUN:   | stepwell translate --to asm | FileCheck %s --check-prefix=NEON
// NEON: contraction
// NEON-COUNT-24: fmla v{{[0-9]+}}.4s, v{{[0-9]+}}.4s, v{{[0-9]+}}
// NEON: stepwell_main:

// RUN: not stepwell translate %s --target cpu:aarch64 2>&1 | FileCheck %s --check-prefix=EARLY
// EARLY: translate.mlir:11:1: cannot translate this 'func.func'; run kernels-to-loops first

func.func @main(%x: !sym.tensor<[24, 101], f32>, %w: !sym.tensor<[101, 64], f32>) -> !onnx.unknown {
  %y = onnx.MatMul(%x, %w)
  func.return %y : !onnx.unknown
}
