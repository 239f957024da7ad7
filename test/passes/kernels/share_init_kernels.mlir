// RUN: stepwell-opt %s -p share-init-kernels | FileCheck %s

// CHECK:      kern.kernel @first [n0, n1] (%in: !kern.buffer<[n0, 16], f32>, %out: !kern.buffer<[n0, 16], f32>)
// CHECK-NEXT:   lin.generic [i0 < n0, i1 < 16]
// CHECK:          sym.size n1
// CHECK-NOT:  kern.kernel @second
kern.kernel @first [] (%in: !kern.buffer<[3, 16], f32>, %out: !kern.buffer<[3, 16], f32>) {
  lin.generic [i0 < 3, i1 < 16] {
    %x = lin.read %in[i0, i1] : f32
    %c = arith.constant 1.0 : f32
    %y = arith.mulf %x, %c : f32
    lin.write %y, %out[i0, i1]
  }
}
kern.kernel @second [] (%in: !kern.buffer<[5, 16], f32>, %out: !kern.buffer<[5, 16], f32>) {
  lin.generic [i0 < 5, i1 < 16] {
    %x = lin.read %in[i0, i1] : f32
    %c = arith.constant 2.0 : f32
    %y = arith.mulf %x, %c : f32
    lin.write %y, %out[i0, i1]
  }
}

// It computes something else.
// CHECK:      kern.kernel @other []
kern.kernel @other [] (%in: !kern.buffer<[7, 16], f32>, %out: !kern.buffer<[7, 16], f32>) {
  lin.generic [i0 < 7, i1 < 16] {
    %x = lin.read %in[i0, i1] : f32
    %c = arith.constant 2.0 : f32
    %y = arith.addf %x, %c : f32
    lin.write %y, %out[i0, i1]
  }
}

// A run launches it too.
// CHECK:      kern.kernel @of_main []
kern.kernel @of_main [] (%in: !kern.buffer<[9, 16], f32>, %out: !kern.buffer<[9, 16], f32>) {
  lin.generic [i0 < 9, i1 < 16] {
    %x = lin.read %in[i0, i1] : f32
    %c = arith.constant 2.0 : f32
    %y = arith.mulf %x, %c : f32
    lin.write %y, %out[i0, i1]
  }
}

// CHECK:      kern.launch @first [3, 1065353216]
// CHECK:      kern.launch @first [5, 1073741824]
// CHECK:      kern.launch @other []
// CHECK:      kern.launch @of_main []
func.func @init() -> (!kern.buffer<[3, 16], f32>, !kern.buffer<[5, 16], f32>, !kern.buffer<[7, 16], f32>, !kern.buffer<[9, 16], f32>) {
  %w0 = sym.constant stored "w0" : !kern.buffer<[3, 16], f32>
  %p0 = kern.alloc : !kern.buffer<[3, 16], f32>
  kern.launch @first [] reads(%w0) writes(%p0)
  %w1 = sym.constant stored "w1" : !kern.buffer<[5, 16], f32>
  %p1 = kern.alloc : !kern.buffer<[5, 16], f32>
  kern.launch @second [] reads(%w1) writes(%p1)
  %w2 = sym.constant stored "w2" : !kern.buffer<[7, 16], f32>
  %p2 = kern.alloc : !kern.buffer<[7, 16], f32>
  kern.launch @other [] reads(%w2) writes(%p2)
  %w3 = sym.constant stored "w3" : !kern.buffer<[9, 16], f32>
  %p3 = kern.alloc : !kern.buffer<[9, 16], f32>
  kern.launch @of_main [] reads(%w3) writes(%p3)
  func.return %p0, %p1, %p2, %p3 : !kern.buffer<[3, 16], f32>, !kern.buffer<[5, 16], f32>, !kern.buffer<[7, 16], f32>, !kern.buffer<[9, 16], f32>
}
func.func @main(%x: !kern.buffer<[9, 16], f32>) -> !kern.buffer<[9, 16], f32> {
  %y = kern.alloc : !kern.buffer<[9, 16], f32>
  kern.launch @of_main [] reads(%x) writes(%y)
  func.return %y : !kern.buffer<[9, 16], f32>
}
