// RUN: stepwell-opt %s -p outline-kernels --split-input-file | FileCheck %s

// Sizes are numbered in the kernel, and the node's name stays with the launch.
// CHECK-LABEL: kern.kernel @map0 [n0, n1] (%in0: !kern.buffer<[n1, n0], f32>, %out: !kern.buffer<[n1, n0], f32>)
// CHECK-NEXT:    lin.generic [i0 < n1, i1 < n0] {
// CHECK-NEXT:      %[[X:.*]] = lin.read %in0[i0, i1]
// CHECK-NEXT:      %[[Y:.*]] = arith.negf %[[X]]
// CHECK-NEXT:      lin.write %[[Y]], %out[i0, i1]
// CHECK-NEXT:    }{{$}}
// CHECK:       kern.launch @map0 [batch, seq] reads(%x) writes(%y) loc("negate")
func.func @sizes(%x: !kern.buffer<[seq, batch], f32>) -> !kern.buffer<[seq, batch], f32> {
  %y = kern.alloc : !kern.buffer<[seq, batch], f32> loc("negate")
  lin.generic [i0 < seq, i1 < batch] {
    %0 = lin.read %x[i0, i1] : f32
    %1 = arith.negf %0 : f32
    lin.write %1, %y[i0, i1]
  } loc("negate")
  func.return %y : !kern.buffer<[seq, batch], f32>
}

// -----

// CHECK:       lin.assert %{{.*}} else 0
// CHECK-LABEL: @messages_stay_with_the_launch(
// CHECK:       kern.launch @{{.*}} [] reads(%ids, %table) writes(%y) errors ["node 'embed'
func.func @messages_stay_with_the_launch(%table: !kern.buffer<[100], f32>, %ids: !kern.buffer<[4], i64>)
    -> !kern.buffer<[4], f32> {
  %y = kern.alloc : !kern.buffer<[4], f32> loc("embed")
  lin.generic [i0 < 4] {
    %0 = lin.read %ids[i0] : i64
    %1 = arith.constant 0 : i64
    %2 = arith.cmpi slt, %0, %1 : i64
    %3 = arith.constant 100 : i64
    %4 = arith.addi %0, %3 : i64
    %5 = arith.select %2, %4, %0 : i64
    %6 = arith.cmpi sle, %1, %5 : i64
    %7 = arith.cmpi slt, %5, %3 : i64
    %8 = arith.andi %6, %7 : i1
    lin.assert %8 else "node 'embed' (Gather): an index is out of range for an axis of size 100"
    lin.index j0 < 100 = %5
    %9 = lin.read %table[j0] : f32
    lin.write %9, %y[i0]
  } loc("embed")
  func.return %y : !kern.buffer<[4], f32>
}

// -----

// CHECK-LABEL: @names_tell_the_kind(
// CHECK: kern.launch @copy0 [] reads(%x) writes(%t)
// CHECK: kern.launch @contraction1 [] reads(%x, %t) writes(%p)
// CHECK: kern.launch @reduction2 [] reads(%p) writes(%y)
func.func @names_tell_the_kind(%x: !kern.buffer<[4, 8], f32>) -> !kern.buffer<[1, 1], f32> {
  %t = kern.alloc : !kern.buffer<[8, 4], f32>
  lin.generic [i0 < 8, i1 < 4] {
    %0 = lin.read %x[i1, i0] : f32
    lin.write %0, %t[i0, i1]
  }
  %p = kern.alloc : !kern.buffer<[4, 4], f32>
  lin.generic [i0 < 4, i1 < 4] {
    %1 = lin.reduce add [k0 < 8] : f32 {
      %2 = lin.read %x[i0, k0] : f32
      %3 = lin.read %t[k0, i1] : f32
      %4 = arith.mulf %2, %3 : f32
      lin.yield %4
    }
    lin.write %1, %p[i0, i1]
  }
  %y = kern.alloc : !kern.buffer<[1, 1], f32>
  lin.generic [i0 < 1, i1 < 1] {
    %5 = lin.reduce maximumf [k0 < 4, k1 < 4] : f32 {
      %6 = lin.read %p[k0, k1] : f32
      lin.yield %6
    }
    lin.write %5, %y[0, 0]
  }
  func.return %y : !kern.buffer<[1, 1], f32>
}

// -----

// CHECK-LABEL: builtin.module
// CHECK-NEXT:  func.func @nothing_to_outline(
func.func @nothing_to_outline(%x: !kern.buffer<[4], f32>) {
  func.return
}
