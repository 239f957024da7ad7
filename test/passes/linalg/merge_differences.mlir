// RUN: stepwell-opt %s -p merge-differences --target cuda:sm_80 | FileCheck %s

// The third has another zero point.
// CHECK:     %first = lin.generic
// CHECK-NOT: %second
// CHECK:     %third = lin.generic
// CHECK:     func.return %first, %first, %third
func.func @main(%x: !sym.tensor<[n], u8>)
    -> (!sym.tensor<[n], i16>, !sym.tensor<[n], i16>, !sym.tensor<[n], i16>) {
  %first = lin.generic [i0 < n] : !sym.tensor<[n], i16> {
    %code = lin.read %x[i0] : i8
    %wide = arith.extui %code : i8 to i16
    %zero = arith.constant 3 : i16
    %difference = arith.subi %wide, %zero : i16
    lin.yield %difference
  }
  %second = lin.generic [i0 < n] : !sym.tensor<[n], i16> {
    %code = lin.read %x[i0] : i8
    %wide = arith.extui %code : i8 to i16
    %zero = arith.constant 3 : i16
    %difference = arith.subi %wide, %zero : i16
    lin.yield %difference
  }
  %third = lin.generic [i0 < n] : !sym.tensor<[n], i16> {
    %code = lin.read %x[i0] : i8
    %wide = arith.extui %code : i8 to i16
    %zero = arith.constant 4 : i16
    %difference = arith.subi %wide, %zero : i16
    lin.yield %difference
  }
  func.return %first, %second, %third
      : !sym.tensor<[n], i16>, !sym.tensor<[n], i16>, !sym.tensor<[n], i16>
}
