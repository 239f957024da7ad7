// RUN: stepwell-opt %s --split-input-file -p merge-kernels | FileCheck %s

// CHECK:       kern.kernel @map0
// CHECK-NOT:   kern.kernel
kern.kernel @map0 [n0] (%in: !kern.buffer<[n0], f32>, %out: !kern.buffer<[n0], f32>) {
  lin.generic [i0 < n0] {
    %v = lin.read %in[i0] : f32
    %r = arith.negf %v : f32
    lin.write %r, %out[i0]
  }
}
kern.kernel @map1 [n0] (%in: !kern.buffer<[n0], f32>, %out: !kern.buffer<[n0], f32>) {
  lin.generic [i0 < n0] {
    %v = lin.read %in[i0] : f32
    %r = arith.negf %v : f32
    lin.write %r, %out[i0]
  }
}
// CHECK-LABEL: @same_code_at_other_symbols(
// CHECK-NEXT:  kern.launch @map0 [n] reads(%x) writes(%a) loc("first")
// CHECK-NEXT:  kern.launch @map0 [m] reads(%y) writes(%b) loc("second")
func.func @same_code_at_other_symbols(
    %x: !kern.buffer<[n], f32>, %a: !kern.buffer<[n], f32>,
    %y: !kern.buffer<[m], f32>, %b: !kern.buffer<[m], f32>) {
  kern.launch @map0 [n] reads(%x) writes(%a) loc("first")
  kern.launch @map1 [m] reads(%y) writes(%b) loc("second")
  func.return
}

// -----

kern.kernel @map0 [] (%in: !kern.buffer<[4], f32>, %out: !kern.buffer<[4], f32>) {
  lin.generic [i0 < 4] {
    %v = lin.read %in[i0] : f32
    %r = arith.negf %v : f32
    lin.write %r, %out[i0]
  }
}
kern.kernel @map1 [] (%in: !kern.buffer<[5], f32>, %out: !kern.buffer<[5], f32>) {
  lin.generic [i0 < 5] {
    %v = lin.read %in[i0] : f32
    %r = arith.negf %v : f32
    lin.write %r, %out[i0]
  }
}
// CHECK-LABEL: @not_at_other_fixed_sizes(
// CHECK-NEXT: kern.launch @map0 [] reads(%x)
// CHECK-NEXT: kern.launch @map1 [] reads(%y)
func.func @not_at_other_fixed_sizes(
    %x: !kern.buffer<[4], f32>, %a: !kern.buffer<[4], f32>,
    %y: !kern.buffer<[5], f32>, %b: !kern.buffer<[5], f32>) {
  kern.launch @map0 [] reads(%x) writes(%a)
  kern.launch @map1 [] reads(%y) writes(%b)
  func.return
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
builtin.module attributes {stepwell.level = "kernels"} {
  kern.kernel @compiled [] (%task: index) tasks 1 {
  }
  kern.kernel @also_compiled [] (%task: index) tasks 1 {
  }
}
