// RUN: stepwell-opt %s -p widen-storage | FileCheck %s

// CHECK-LABEL: @only_intermediates_widen(
// CHECK-SAME: %x: !sym.tensor<[n], f16>) -> !sym.tensor<[n], f16>
// CHECK: %t = lin.generic [i0 < n] : !sym.tensor<[n], f32>
// CHECK: %y = lin.generic [i0 < n] : !sym.tensor<[n], f16>
func.func @only_intermediates_widen(%x: !sym.tensor<[n], f16>) -> !sym.tensor<[n], f16> {
  %t = lin.generic [i0 < n] : !sym.tensor<[n], f16> {
    %0 = lin.read %x[i0] : f32
    %1 = math.exp %0 : f32
    lin.yield %1
  }
  %y = lin.generic [i0 < n] : !sym.tensor<[n], f16> {
    %2 = lin.read %t[i0] : f32
    %3 = arith.negf %2 : f32
    lin.yield %3
  }
  func.return %y : !sym.tensor<[n], f16>
}

// CHECK-LABEL: @cast_still_rounds(
// CHECK: %t = lin.generic [i0 < n] : !sym.tensor<[n], f32>
// CHECK:   %[[ROUNDED:.*]] = lin.round %{{.*}} to bf16
// CHECK:   lin.yield %[[ROUNDED]]
func.func @cast_still_rounds(%x: !sym.tensor<[n], f32>) -> !sym.tensor<[n], f32> {
  %t = lin.generic [i0 < n] : !sym.tensor<[n], bf16> {
    %0 = lin.read %x[i0] : f32
    %1 = lin.round %0 to bf16
    lin.yield %1
  }
  %y = lin.generic [i0 < n] : !sym.tensor<[n], f32> {
    %2 = lin.read %t[i0] : f32
    %3 = lin.round %2 to bf16
    lin.yield %3
  }
  func.return %y : !sym.tensor<[n], f32>
}

// CHECK-LABEL: @concat_widens_with_its_parts(
// CHECK: %t = lin.generic [i0 < n] : !sym.tensor<[n], f32>
// CHECK: lin.concat(%t, %t) axis 0 : !sym.tensor<[2*n], f32>
func.func @concat_widens_with_its_parts(%x: !sym.tensor<[n], f16>) -> !sym.tensor<[2*n], f16> {
  %t = lin.generic [i0 < n] : !sym.tensor<[n], f16> {
    %0 = lin.read %x[i0] : f32
    %1 = math.exp %0 : f32
    lin.yield %1
  }
  %both = lin.concat(%t, %t) axis 0 : !sym.tensor<[2*n], f16>
  %y = lin.generic [i0 < 2*n] : !sym.tensor<[2*n], f16> {
    %2 = lin.read %both[i0] : f32
    %3 = arith.negf %2 : f32
    lin.yield %3
  }
  func.return %y : !sym.tensor<[2*n], f16>
}

// CHECK-LABEL: @not_in_a_concat_with_an_input(
// CHECK: %t = lin.generic [i0 < n] : !sym.tensor<[n], f16>
// CHECK: lin.concat(%t, %x) axis 0 : !sym.tensor<[2*n], f16>
func.func @not_in_a_concat_with_an_input(%x: !sym.tensor<[n], f16>) -> !sym.tensor<[2*n], f16> {
  %t = lin.generic [i0 < n] : !sym.tensor<[n], f16> {
    %0 = lin.read %x[i0] : f32
    %1 = math.exp %0 : f32
    lin.yield %1
  }
  %both = lin.concat(%t, %x) axis 0 : !sym.tensor<[2*n], f16>
  %y = lin.generic [i0 < 2*n] : !sym.tensor<[2*n], f16> {
    %2 = lin.read %both[i0] : f32
    %3 = arith.negf %2 : f32
    lin.yield %3
  }
  func.return %y : !sym.tensor<[2*n], f16>
}

// CHECK-LABEL: @not_integers(
// CHECK: %t = lin.generic [i0 < n] : !sym.tensor<[n], i16>
func.func @not_integers(%x: !sym.tensor<[n], i16>) -> !sym.tensor<[n], i16> {
  %t = lin.generic [i0 < n] : !sym.tensor<[n], i16> {
    %0 = lin.read %x[i0] : i16
    %1 = math.absi %0 : i16
    lin.yield %1
  }
  %y = lin.generic [i0 < n] : !sym.tensor<[n], i16> {
    %2 = lin.read %t[i0] : i16
    %3 = arith.constant 0 : i16
    %4 = arith.subi %3, %2 : i16
    lin.yield %4
  }
  func.return %y : !sym.tensor<[n], i16>
}
