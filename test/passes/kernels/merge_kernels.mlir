// RUN: stepwell-opt %s --split-input-file \
// RUN:   -p infer-shapes,convert-onnx-to-linalg,bufferize,outline-kernels,merge-kernels | FileCheck %s

// CHECK:       kern.kernel @map0
// CHECK-NOT:   kern.kernel
// CHECK-LABEL: @same_code_at_other_symbols(
// CHECK:       kern.launch @map0 [n] reads(%x) writes(%a) loc("first")
// CHECK:       kern.launch @map0 [m] reads(%y) writes(%b) loc("second")
func.func @same_code_at_other_symbols(%x: !sym.tensor<[n], f32>, %y: !sym.tensor<[m], f32>) -> (!onnx.unknown, !onnx.unknown) {
  %a = onnx.Neg(%x) loc("first")
  %b = onnx.Neg(%y) loc("second")
  func.return %a, %b : !onnx.unknown, !onnx.unknown
}

// -----

// CHECK-LABEL: @not_at_other_fixed_sizes(
// CHECK: kern.launch @map0 [] reads(%x)
// CHECK: kern.launch @map1 [] reads(%y)
func.func @not_at_other_fixed_sizes(%x: !sym.tensor<[4], f32>, %y: !sym.tensor<[5], f32>) -> (!onnx.unknown, !onnx.unknown) {
  %a = onnx.Neg(%x)
  %b = onnx.Neg(%y)
  func.return %a, %b : !onnx.unknown, !onnx.unknown
}

// -----

kern.kernel @positive [] (%out: !kern.buffer<[], f32>) {
  lin.generic [] {
    %zero = arith.constant 0.0 : f32
    lin.write %zero, %out[]
  }
}
kern.kernel @negative [] (%out: !kern.buffer<[], f32>) {
  lin.generic [] {
    %zero = arith.constant -0.0 : f32
    lin.write %zero, %out[]
  }
}
// CHECK-LABEL: @not_with_the_other_zero(
// CHECK-NEXT: kern.launch @positive
// CHECK-NEXT: kern.launch @negative
func.func @not_with_the_other_zero(%y: !kern.buffer<[], f32>) {
  kern.launch @positive [] reads() writes(%y)
  kern.launch @negative [] reads() writes(%y)
  func.return
}

// -----

// An empty body stands for compiled code, of which nothing is known.
// CHECK: kern.kernel @compiled
// CHECK: kern.kernel @also_compiled
kern.kernel @compiled [] (%task: index) tasks 1 {
}
kern.kernel @also_compiled [] (%task: index) tasks 1 {
}
