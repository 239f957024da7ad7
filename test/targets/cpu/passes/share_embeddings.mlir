// RUN: stepwell-opt %s -p pack-operands,share-embeddings --split-input-file --target cpu:x86-64-v3 \
// RUN:   | FileCheck %s

// CHECK: %[[P:.*]] = lin.generic {{.*}} : !sym.tensor<[2500, 8, 16], f32>
// CHECK: lin.read %[[P]][j0/16, i1, j0 mod 16]
// CHECK: lin.read %[[P]][i1/16, k0, i1 mod 16]
func.func @main(%ids: !sym.tensor<[n], i64>) -> !sym.tensor<[n, 40000], f32> {
  %w = sym.constant stored "w" : !sym.tensor<[40000, 8], f32>
  %x = lin.generic [i0 < n, i1 < 8] : !sym.tensor<[n, 8], f32> {
    %id = lin.read %ids[i0] : i64
    lin.index j0 < 40000 = %id
    %0 = lin.read %w[j0, i1] : f32
    lin.yield %0
  }
  %y = lin.generic [i0 < n, i1 < 40000] : !sym.tensor<[n, 40000], f32> {
    %sum = lin.reduce add [k0 < 8] : f32 {
      %a = lin.read %x[i0, k0] : f32
      %b = lin.read %w[i1, k0] : f32
      %term = arith.mulf %a, %b : f32
      lin.yield %term
    }
    lin.yield %sum
  }
  func.return %y : !sym.tensor<[n, 40000], f32>
}

// -----

// The product has only some of the rows.
// CHECK: lin.read %w[j0, i1]
func.func @main(%ids: !sym.tensor<[n], i64>) -> !sym.tensor<[n, 32000], f32> {
  %w = sym.constant stored "w" : !sym.tensor<[40000, 8], f32>
  %x = lin.generic [i0 < n, i1 < 8] : !sym.tensor<[n, 8], f32> {
    %id = lin.read %ids[i0] : i64
    lin.index j0 < 40000 = %id
    %0 = lin.read %w[j0, i1] : f32
    lin.yield %0
  }
  %y = lin.generic [i0 < n, i1 < 32000] : !sym.tensor<[n, 32000], f32> {
    %sum = lin.reduce add [k0 < 8] : f32 {
      %a = lin.read %x[i0, k0] : f32
      %b = lin.read %w[i1, k0] : f32
      %term = arith.mulf %a, %b : f32
      lin.yield %term
    }
    lin.yield %sum
  }
  func.return %y : !sym.tensor<[n, 32000], f32>
}
