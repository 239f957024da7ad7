// The last row ends with its buffer, so no load of eight lanes may lose its mask.
// RUN: stepwell compile %s --target cpu:x86-64-v4 --disable pack-operands --disable block-channels --emit asm | FileCheck %s
// CHECK-NOT: vmovups (%r{{[a-z0-9, %]*}}), %ymm{{[0-9]+$}}
// CHECK: vfmadd
// CHECK-NOT: vmovups (%r{{[a-z0-9, %]*}}), %ymm{{[0-9]+$}}
func.func @main(%x: !sym.tensor<[15, 7, 7], f32>, %v: !sym.tensor<[15, 7, 1], f32>) -> !onnx.unknown {
  %y = onnx.MatMul(%x, %v)
  func.return %y : !onnx.unknown
}
