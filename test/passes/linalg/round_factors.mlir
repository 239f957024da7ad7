// RUN: stepwell-opt %s -p select-tiles,round-factors --target cpu:znver5+bf16 | FileCheck %s
// RUN: stepwell-opt %s -p select-tiles,round-factors --target cpu:znver5 | FileCheck %s --check-prefix=DEFAULT

// DEFAULT-NOT: bf16

// CHECK-LABEL: @only_a_product_reads_it
// CHECK: %[[W:.*]] = lin.generic {{.*}} : !sym.tensor<[64, 64], bf16>
// CHECK: %t = lin.generic {{.*}} : !sym.tensor<[n, 64], bf16>
// CHECK: %y = lin.generic {{.*}} : !sym.tensor<[n, 64], f32>
// CHECK: lin.read %t[
// CHECK: lin.read %[[W]][
func.func @only_a_product_reads_it(%x: !sym.tensor<[n, 64], f32>) -> !sym.tensor<[n, 64], f32> {
  %w = sym.constant stored "w" : !sym.tensor<[64, 64], f32>
  %t = lin.generic [i0 < n, i1 < 64] : !sym.tensor<[n, 64], f32> {
    %0 = lin.read %x[i0, i1] : f32
    %1 = arith.negf %0 : f32
    lin.yield %1
  }
  %y = lin.generic [i0 < n, i1 < 64] : !sym.tensor<[n, 64], f32> {
    %sum = lin.reduce add [k0 < 64] : f32 {
      %a = lin.read %t[i0, k0] : f32
      %b = lin.read %w[k0, i1] : f32
      %term = arith.mulf %a, %b : f32
      lin.yield %term
    }
    lin.yield %sum
  }
  func.return %y : !sym.tensor<[n, 64], f32>
}

// CHECK-LABEL: @another_reader_keeps_its_digits
// CHECK: %t = lin.generic {{.*}} : !sym.tensor<[n, 64], f32>
// CHECK: %[[COPY:.*]] = lin.generic {{.*}} : !sym.tensor<[n, 64], bf16>
// CHECK: lin.read %[[COPY]][
// CHECK: %z = lin.generic
// CHECK-NEXT: lin.read %t[
func.func @another_reader_keeps_its_digits(%x: !sym.tensor<[n, 64], f32>) -> (!sym.tensor<[n, 64], f32>, !sym.tensor<[n, 64], f32>) {
  %w = sym.constant stored "w" : !sym.tensor<[64, 64], f32>
  %t = lin.generic [i0 < n, i1 < 64] : !sym.tensor<[n, 64], f32> {
    %0 = lin.read %x[i0, i1] : f32
    %1 = arith.negf %0 : f32
    lin.yield %1
  }
  %y = lin.generic [i0 < n, i1 < 64] : !sym.tensor<[n, 64], f32> {
    %sum = lin.reduce add [k0 < 64] : f32 {
      %a = lin.read %t[i0, k0] : f32
      %b = lin.read %w[k0, i1] : f32
      %term = arith.mulf %a, %b : f32
      lin.yield %term
    }
    lin.yield %sum
  }
  %z = lin.generic [i0 < n, i1 < 64] : !sym.tensor<[n, 64], f32> {
    %0 = lin.read %t[i0, i1] : f32
    %1 = arith.negf %0 : f32
    lin.yield %1
  }
  func.return %y, %z : !sym.tensor<[n, 64], f32>, !sym.tensor<[n, 64], f32>
}
