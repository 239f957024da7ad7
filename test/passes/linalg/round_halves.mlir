// RUN: stepwell-opt %s -p round-halves > %t.cpu
// RUN: FileCheck %s --check-prefixes=CHECK,CPU < %t.cpu
// RUN: stepwell-opt %s --target cuda:sm_80 -p round-halves \
// RUN:   | FileCheck %s --check-prefixes=CHECK,GPU

// CHECK-LABEL: @one_arithmetic_reader_needs_no_rounding(
// CHECK: %t = lin.generic [i0 < n] : !sym.tensor<[n], f32>
// CHECK-NOT: lin.round
// CHECK: %y = lin.generic [i0 < n] : !sym.tensor<[n], f16>
// CHECK: lin.round
func.func @one_arithmetic_reader_needs_no_rounding(%x: !sym.tensor<[n], f16>) -> !sym.tensor<[n], f16> {
  %t = lin.generic [i0 < n] : !sym.tensor<[n], f16> {
    %0 = lin.read %x[i0] : f32
    %1 = arith.mulf %0, %0 : f32
    lin.yield %1
  }
  %y = lin.generic [i0 < n] : !sym.tensor<[n], f16> {
    %2 = lin.read %t[i0] : f32
    %3 = math.sqrt %2 : f32
    lin.yield %3
  }
  func.return %y : !sym.tensor<[n], f16>
}

// CHECK-LABEL: @two_readers_do(
// CHECK: %t = lin.generic [i0 < n] : !sym.tensor<[n], bf16>
// CHECK:   %[[ROUNDED:.*]] = lin.round %{{.*}} to bf16
// CHECK:   lin.yield %[[ROUNDED]]
// CHECK: %s = lin.generic
func.func @two_readers_do(%x: !sym.tensor<[n], bf16>) -> !sym.tensor<[n], bf16> {
  %t = lin.generic [i0 < n] : !sym.tensor<[n], bf16> {
    %0 = lin.read %x[i0] : f32
    %1 = arith.mulf %0, %0 : f32
    lin.yield %1
  }
  %s = lin.generic [i0 < n] : !sym.tensor<[n], bf16> {
    %2 = lin.read %t[i0] : f32
    %3 = math.sqrt %2 : f32
    lin.yield %3
  }
  %y = lin.generic [i0 < n] : !sym.tensor<[n], bf16> {
    %4 = lin.read %s[i0] : f32
    %5 = lin.read %t[i0] : f32
    %6 = arith.addf %4, %5 : f32
    lin.yield %6
  }
  func.return %y : !sym.tensor<[n], bf16>
}

// CHECK-LABEL: @a_test_rounds_back_to_the_last_sum(
// CHECK: %square = lin.generic [i0 < n] : !sym.tensor<[n], f32>
// CHECK-NOT: lin.round
// CHECK: %sum = lin.generic [] : !sym.tensor<[], f16>
// CHECK:   lin.round
// CHECK: %root = lin.generic [] : !sym.tensor<[], f16>
// CHECK:   lin.round
// CHECK: %y = lin.generic
func.func @a_test_rounds_back_to_the_last_sum(%x: !sym.tensor<[n], f16>) -> !sym.tensor<[], bool> {
  %square = lin.generic [i0 < n] : !sym.tensor<[n], f16> {
    %0 = lin.read %x[i0] : f32
    %1 = arith.mulf %0, %0 : f32
    lin.yield %1
  }
  %sum = lin.generic [] : !sym.tensor<[], f16> {
    %2 = lin.reduce add [k0 < n] : f32 {
      %3 = lin.read %square[k0] : f32
      %4 = lin.read %x[k0] : f32
      %5 = arith.mulf %3, %4 : f32
      lin.yield %5
    }
    lin.yield %2
  }
  %root = lin.generic [] : !sym.tensor<[], f16> {
    %6 = lin.read %sum[] : f32
    %7 = math.sqrt %6 : f32
    lin.yield %7
  }
  %y = lin.generic [] : !sym.tensor<[], bool> {
    %8 = lin.read %root[] : f32
    %9 = arith.constant 0xff800000 : f32
    %10 = arith.cmpf oeq, %8, %9 : f32
    %11 = arith.constant 0x7f800000 : f32
    %12 = arith.cmpf oeq, %8, %11 : f32
    %13 = arith.constant true
    %14 = arith.andi %10, %13 : i1
    %15 = arith.andi %12, %13 : i1
    %16 = arith.ori %14, %15 : i1
    lin.yield %16
  }
  func.return %y : !sym.tensor<[], bool>
}

// CHECK-LABEL: @views_choices_and_casts_of_narrow_values_stay_as_they_are(
// CHECK-NOT: lin.round
// CHECK: %r = lin.generic [i0 < 4, i1 < n] : !sym.tensor<[4, n], f16>
// CHECK-NOT: lin.round
// CHECK: func.return
func.func @views_choices_and_casts_of_narrow_values_stay_as_they_are(%x: !sym.tensor<[n, 4], f16>)
    -> !sym.tensor<[4, n], f32> {
  %t = lin.generic [i0 < 4, i1 < n] : !sym.tensor<[4, n], f16> {
    %0 = lin.read %x[i1, i0] : f32
    lin.yield %0
  }
  %r = lin.generic [i0 < 4, i1 < n] : !sym.tensor<[4, n], f16> {
    %1 = lin.read %t[i0, i1] : f32
    %2 = arith.constant 0.000000e+00 : f32
    %3 = arith.cmpf olt, %1, %2 : f32
    %4 = arith.select %3, %2, %1 : f32
    lin.yield %4
  }
  %y = lin.generic [i0 < 4, i1 < n] : !sym.tensor<[4, n], f32> {
    %5 = lin.read %r[i0, i1] : f32
    %6 = lin.round %5 to f16
    lin.yield %6
  }
  func.return %y : !sym.tensor<[4, n], f32>
}

// CHECK-LABEL: @only_tensor_cores_need_narrow_factors(
// CPU: %e = lin.generic {{.*}} : !sym.tensor<[8, 8], f32>
// CPU: %t = lin.generic {{.*}} : !sym.tensor<[8, 8], f32>
// GPU: %e = lin.generic {{.*}} : !sym.tensor<[8, 8], f16>
// GPU:   lin.round
// GPU: %t = lin.generic {{.*}} : !sym.tensor<[8, 8], f16>
// CHECK-NOT: lin.round
// CHECK: %y = lin.generic
func.func @only_tensor_cores_need_narrow_factors(%x: !sym.tensor<[8, 8], f16>) -> !sym.tensor<[8, 8], f16> {
  %e = lin.generic [i0 < 8, i1 < 8] : !sym.tensor<[8, 8], f16> {
    %0 = lin.read %x[i0, i1] : f32
    %1 = math.exp %0 : f32
    lin.yield %1
  }
  %t = lin.generic [i0 < 8, i1 < 8] : !sym.tensor<[8, 8], f16> {
    %2 = lin.read %e[i1, i0] : f32
    lin.yield %2
  }
  %y = lin.generic [i0 < 8, i1 < 8] : !sym.tensor<[8, 8], f16> {
    %3 = lin.reduce add [k0 < 8] : f32 {
      %4 = lin.read %t[i0, k0] : f32
      %5 = lin.read %x[k0, i1] : f32
      %6 = arith.mulf %4, %5 : f32
      lin.yield %6
    }
    lin.yield %3
  }
  func.return %y : !sym.tensor<[8, 8], f16>
}
