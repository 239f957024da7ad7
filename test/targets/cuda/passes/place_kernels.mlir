// RUN: stepwell-opt %s --target cuda:sm_80 -p onnx-to-linalg,linalg-to-kernels | stepwell-opt | FileCheck %s
// RUN: stepwell-opt %s -p onnx-to-linalg,linalg-to-kernels | FileCheck %s --check-prefix CPU

// CHECK:      kern.kernel @[[NEG:map[0-9]+]] {{.*}} on gpu {
// CHECK:        arith.negf
// CHECK:      kern.kernel @[[ABS:map[0-9]+]] {{.*}} on gpu misaligned [1] {
// CHECK:        math.absf
// CHECK:      kern.kernel @[[LOG:map[0-9]+]] [] (%in0: !kern.buffer<[6], f64, host>, %out: !kern.buffer<[6], f64, host>) {
// CHECK:        math.log
// CHECK:      func.func @main
// CHECK:        kern.launch @[[NEG]]
// CHECK:        kern.launch @[[ABS]]
// CHECK:        %[[IN:.*]] = kern.download %{{.*}} : !kern.buffer<[6], f64, host>
// CHECK-NEXT:   %[[OUT:.*]] = kern.download %[[Y:.*]] :
// CHECK-NEXT:   kern.launch @[[LOG]] [] reads(%[[IN]]) writes(%[[OUT]])
// CHECK-NEXT:   kern.release %[[IN]]
// CHECK-NEXT:   kern.upload %[[OUT]], %[[Y]]
// CHECK-NEXT:   kern.release %[[OUT]]
// CHECK-NEXT:   func.return %[[Y]]

// CPU-NOT: {{on gpu|kern.download}}
func.func @main(%x: !sym.tensor<[3], f64>) -> !onnx.unknown {
  %a = onnx.Neg(%x)
  %b = onnx.Abs(%x)
  %both = onnx.Concat(%a, %b) {axis = 0}
  %y = onnx.Log(%both)
  func.return %y : !onnx.unknown
}
