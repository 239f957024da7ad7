// RUN: stepwell-opt %s -p merge-products | FileCheck %s

// CHECK-LABEL: @one_input(
// CHECK: %[[W:.*]] = lin.concat(%wq, %wv) axis 1 : !sym.tensor<[8, 48], f32>
// CHECK-NEXT: %q = lin.generic [i0 < n, i1 < 48]
// CHECK: lin.read %[[W]][k0, i1]
// CHECK-NOT: lin.reduce
// CHECK: lin.read %q[i0, 2*i1]
// CHECK-NEXT: lin.read %q[i0, 47 - i1]
func.func @one_input(%x: !sym.tensor<[n, 8], f32>, %z: !sym.tensor<[n, 8], f32>) -> !sym.tensor<[n, 16], f32> {
  %wq = sym.constant stored "wq" : !sym.tensor<[8, 32], f32>
  %q = lin.generic [i0 < n, i1 < 32] : !sym.tensor<[n, 32], f32> {
    %sum = lin.reduce add [k0 < 8] : f32 {
      %a = lin.read %x[i0, k0] : f32
      %b = lin.read %wq[k0, i1] : f32
      %term = arith.mulf %a, %b : f32
      lin.yield %term
    }
    lin.yield %sum
  }
  %wv = sym.constant stored "wv" : !sym.tensor<[8, 16], f32>
  %v = lin.generic [i0 < n, i1 < 16] : !sym.tensor<[n, 16], f32> {
    %sum = lin.reduce add [k0 < 8] : f32 {
      %a = lin.read %x[i0, k0] : f32
      %b = lin.read %wv[k0, i1] : f32
      %term = arith.mulf %a, %b : f32
      lin.yield %term
    }
    lin.yield %sum
  }
  %y = lin.generic [i0 < n, i1 < 16] : !sym.tensor<[n, 16], f32> {
    %0 = lin.read %q[i0, 2*i1] : f32
    %1 = lin.read %v[i0, 15 - i1] : f32
    %2 = arith.addf %0, %1 : f32
    lin.yield %2
  }
  func.return %y : !sym.tensor<[n, 16], f32>
}

// CHECK-LABEL: @two_inputs(
// CHECK-NOT: lin.concat
// CHECK: lin.read %v[i0, 15 - i1]
func.func @two_inputs(%x: !sym.tensor<[n, 8], f32>, %z: !sym.tensor<[n, 8], f32>) -> !sym.tensor<[n, 16], f32> {
  %wq = sym.constant stored "wq" : !sym.tensor<[8, 32], f32>
  %q = lin.generic [i0 < n, i1 < 32] : !sym.tensor<[n, 32], f32> {
    %sum = lin.reduce add [k0 < 8] : f32 {
      %a = lin.read %x[i0, k0] : f32
      %b = lin.read %wq[k0, i1] : f32
      %term = arith.mulf %a, %b : f32
      lin.yield %term
    }
    lin.yield %sum
  }
  %wv = sym.constant stored "wv" : !sym.tensor<[8, 16], f32>
  %v = lin.generic [i0 < n, i1 < 16] : !sym.tensor<[n, 16], f32> {
    %sum = lin.reduce add [k0 < 8] : f32 {
      %a = lin.read %z[i0, k0] : f32
      %b = lin.read %wv[k0, i1] : f32
      %term = arith.mulf %a, %b : f32
      lin.yield %term
    }
    lin.yield %sum
  }
  %y = lin.generic [i0 < n, i1 < 16] : !sym.tensor<[n, 16], f32> {
    %0 = lin.read %q[i0, 2*i1] : f32
    %1 = lin.read %v[i0, 15 - i1] : f32
    %2 = arith.addf %0, %1 : f32
    lin.yield %2
  }
  func.return %y : !sym.tensor<[n, 16], f32>
}
