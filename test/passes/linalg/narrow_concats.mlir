// RUN: stepwell-opt %s -p narrow-concats --split-input-file | FileCheck %s

// CHECK-LABEL: @one_scale(
// CHECK: lin.read %a[i0, 0]
// CHECK: lin.read %b[i0, i1]
// CHECK: %[[A:.*]] = lin.generic [i0 < n, i1 < 1] : !sym.tensor<[n, 1], u8>
// CHECK: %[[B:.*]] = lin.generic [i0 < n, i1 < 7] : !sym.tensor<[n, 7], u8>
// CHECK: %y = lin.concat(%[[A]], %[[B]]) axis 1 : !sym.tensor<[n, 8], u8>
func.func @one_scale(%a: !sym.tensor<[n, 1], f32>, %b: !sym.tensor<[n, 7], f32>, %s: !sym.tensor<[], f32>)
    -> !sym.tensor<[n, 8], u8> {
  %c = lin.concat(%a, %b) axis 1 : !sym.tensor<[n, 8], f32>
  %0 = lin.generic [i0 < n, i1 < 8] : !sym.tensor<[n, 8], f32> {
    %1 = lin.read %c[i0, i1] : f32
    %2 = lin.read %s[] : f32
    %3 = arith.divf %1, %2 : f32
    lin.yield %3
  }
  %y = lin.generic [i0 < n, i1 < 8] : !sym.tensor<[n, 8], u8> {
    %4 = lin.read %0[i0, i1] : f32
    %5 = arith.constant 0.000000e+00 : f32
    %6 = arith.cmpf olt, %5, %4 : f32
    %7 = arith.select %6, %4, %5 : f32
    %8 = arith.constant 2.550000e+02 : f32
    %9 = arith.cmpf olt, %7, %8 : f32
    %10 = arith.select %9, %7, %8 : f32
    %11 = math.roundeven %10 : f32
    %12 = arith.fptosi %11 : f32 to i32
    %13 = arith.trunci %12 : i32 to i8
    lin.yield %13
  }
  func.return %y : !sym.tensor<[n, 8], u8>
}

// -----

// CHECK-LABEL: @scales_along_the_concat(
// CHECK-NEXT: lin.concat(%a, %b) axis 1 : !sym.tensor<[n, 8], f32>
func.func @scales_along_the_concat(%a: !sym.tensor<[n, 1], f32>, %b: !sym.tensor<[n, 7], f32>, %s: !sym.tensor<[8], f32>)
    -> !sym.tensor<[n, 8], u8> {
  %c = lin.concat(%a, %b) axis 1 : !sym.tensor<[n, 8], f32>
  %0 = lin.generic [i0 < n, i1 < 8] : !sym.tensor<[n, 8], f32> {
    %1 = lin.read %c[i0, i1] : f32
    %2 = lin.read %s[i1] : f32
    %3 = arith.divf %1, %2 : f32
    lin.yield %3
  }
  %y = lin.generic [i0 < n, i1 < 8] : !sym.tensor<[n, 8], u8> {
    %4 = lin.read %0[i0, i1] : f32
    %5 = arith.constant 0.000000e+00 : f32
    %6 = arith.cmpf olt, %5, %4 : f32
    %7 = arith.select %6, %4, %5 : f32
    %8 = arith.constant 2.550000e+02 : f32
    %9 = arith.cmpf olt, %7, %8 : f32
    %10 = arith.select %9, %7, %8 : f32
    %11 = math.roundeven %10 : f32
    %12 = arith.fptosi %11 : f32 to i32
    %13 = arith.trunci %12 : i32 to i8
    lin.yield %13
  }
  func.return %y : !sym.tensor<[n, 8], u8>
}

// -----

// CHECK-LABEL: @floats_are_needed_too(
// CHECK-NEXT: lin.concat(%a, %b) axis 1 : !sym.tensor<[n, 8], f32>
// CHECK-NOT: lin.concat
func.func @floats_are_needed_too(%a: !sym.tensor<[n, 1], f32>, %b: !sym.tensor<[n, 7], f32>, %s: !sym.tensor<[], f32>)
    -> (!sym.tensor<[n, 8], u8>, !sym.tensor<[n, 8], f32>) {
  %c = lin.concat(%a, %b) axis 1 : !sym.tensor<[n, 8], f32>
  %0 = lin.generic [i0 < n, i1 < 8] : !sym.tensor<[n, 8], f32> {
    %1 = lin.read %c[i0, i1] : f32
    %2 = lin.read %s[] : f32
    %3 = arith.divf %1, %2 : f32
    lin.yield %3
  }
  %y = lin.generic [i0 < n, i1 < 8] : !sym.tensor<[n, 8], u8> {
    %4 = lin.read %0[i0, i1] : f32
    %5 = arith.constant 0.000000e+00 : f32
    %6 = arith.cmpf olt, %5, %4 : f32
    %7 = arith.select %6, %4, %5 : f32
    %8 = arith.constant 2.550000e+02 : f32
    %9 = arith.cmpf olt, %7, %8 : f32
    %10 = arith.select %9, %7, %8 : f32
    %11 = math.roundeven %10 : f32
    %12 = arith.fptosi %11 : f32 to i32
    %13 = arith.trunci %12 : i32 to i8
    lin.yield %13
  }
  func.return %y, %c : !sym.tensor<[n, 8], u8>, !sym.tensor<[n, 8], f32>
}
