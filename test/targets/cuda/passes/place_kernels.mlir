// RUN: stepwell-opt %s --target cuda:sm_80 -p place-kernels | stepwell-opt | FileCheck %s
// RUN: stepwell-opt %s -p place-kernels | FileCheck %s --check-prefix CPU

// CPU-NOT: {{on gpu|kern.download}}

// CHECK: kern.kernel @negate {{.*}} on gpu {
kern.kernel @negate [] (%in: !kern.buffer<[3], f64>, %out: !kern.buffer<[3], f64>) {
  lin.generic [i0 < 3] {
    %x = lin.read %in[i0] : f64
    %y = arith.negf %x : f64
    lin.write %y, %out[i0]
  }
}

// Its result starts 24 bytes into a buffer.
// CHECK: kern.kernel @absolute {{.*}} on gpu misaligned [1] {
kern.kernel @absolute [] (%in: !kern.buffer<[3], f64>, %out: !kern.buffer<[3], f64>) {
  lin.generic [i0 < 3] {
    %x = lin.read %in[i0] : f64
    %y = math.absf %x : f64
    lin.write %y, %out[i0]
  }
}

// Not what needs the C library.
// CHECK: kern.kernel @sine [] (%in: !kern.buffer<[6], f64, host>, %out: !kern.buffer<[6], f64, host>) {
kern.kernel @sine [] (%in: !kern.buffer<[6], f64>, %out: !kern.buffer<[6], f64>) {
  lin.generic [i0 < 6] {
    %x = lin.read %in[i0] : f64
    %y = math.sin %x : f64
    lin.write %y, %out[i0]
  }
}

// CHECK:      kern.launch @negate [] reads(%x) writes(%a)
// CHECK:      kern.launch @absolute [] reads(%x) writes(%b)
// CHECK:      %[[IN:.*]] = kern.download %both : !kern.buffer<[6], f64, host>
// CHECK-NEXT: %[[OUT:.*]] = kern.download %y :
// CHECK-NEXT: kern.launch @sine [] reads(%[[IN]]) writes(%[[OUT]])
// CHECK-NEXT: kern.upload %[[OUT]], %y
// CHECK-NEXT: func.return %y
func.func @main(%x: !kern.buffer<[3], f64>) -> !kern.buffer<[6], f64> {
  %both = kern.alloc : !kern.buffer<[6], f64>
  %a = kern.view %both from 0 : !kern.buffer<[3], f64>
  kern.launch @negate [] reads(%x) writes(%a)
  %b = kern.view %both from 3 : !kern.buffer<[3], f64>
  kern.launch @absolute [] reads(%x) writes(%b)
  %y = kern.alloc : !kern.buffer<[6], f64>
  kern.launch @sine [] reads(%both) writes(%y)
  func.return %y : !kern.buffer<[6], f64>
}
