// RUN: stepwell-opt %s -p onnx-to-linalg,linalg-to-kernels,kernels-to-loops --split-input-file --target cpu:x86-64-v3 | FileCheck %s

// Three rows are shuffled into one store.
// CHECK-COUNT-3: vector.load {{.*}} vector<8xf32>
// CHECK: vector.store {{.*}} vector<24xf32>
// CHECK-NOT: loop.{{gather|scatter}}
func.func @main(%x: !sym.tensor<[3, 64], f32>) -> !onnx.unknown {
  %y = onnx.Transpose(%x)
  func.return %y : !onnx.unknown
}

// -----

// Five are too many for one store.
// CHECK: // -----
// CHECK-NOT: vector<40xf32>
func.func @main(%x: !sym.tensor<[5, 64], f32>) -> !onnx.unknown {
  %y = onnx.Transpose(%x)
  func.return %y : !onnx.unknown
}
