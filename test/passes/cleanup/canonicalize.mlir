// RUN: stepwell-opt %s --split-input-file -p canonicalize | FileCheck %s

// CHECK-LABEL: @constants(
// CHECK-NEXT: lin.generic
// CHECK-NEXT:   %v = lin.read
// CHECK-NEXT:   %zero = arith.constant 0.0
// CHECK-NEXT:   %c = arith.constant 3.0
// CHECK-NEXT:   %p = arith.mulf %v, %c
// CHECK-NEXT:   %d = arith.subf %c, %p
// Adding 0 turns -0 into 0.
// CHECK-NEXT:   %s = arith.addf %d, %zero
// CHECK-NEXT:   %huge = arith.constant 0x7{{[fF]}}800000
// CHECK:      } loc("scale")
func.func @constants(%x: !sym.tensor<[n], f32>) -> !sym.tensor<[n], f32> {
  %y = lin.generic [i0 < n] : !sym.tensor<[n], f32> {
    %v = lin.read %x[i0] : f32
    %zero = arith.constant 0.0 : f32
    %one = arith.constant 1.0 : f32
    %two = arith.constant 2.0 : f32
    %large = arith.constant 1.0e30 : f32
    %c = arith.addf %one, %two : f32
    %p = arith.mulf %c, %v : f32
    %d = arith.subf %c, %p : f32
    %s = arith.addf %zero, %d : f32
    %huge = arith.mulf %large, %large : f32
    %m = arith.minimumf %s, %huge : f32
    lin.yield %m
  } loc("scale")
  func.return %y : !sym.tensor<[n], f32>
}

// CHECK-LABEL: @indices(
// CHECK:      %a = lin.read %x[i0] : f32
// CHECK-NEXT: %b = lin.read %x[i0 + 1] else %zero : f32
func.func @indices(%x: !sym.tensor<[8], f32>) -> !sym.tensor<[8], f32> {
  %y = lin.generic [i0 < 8] : !sym.tensor<[8], f32> {
    %zero = arith.constant 0.0 : f32
    %a = lin.read %x[i0 mod 8] else %zero : f32
    %b = lin.read %x[i0 + 1] else %zero : f32
    %s = arith.addf %a, %b : f32
    lin.yield %s
  }
  func.return %y : !sym.tensor<[8], f32>
}

// CHECK-LABEL: @checks(
// CHECK-NEXT: sym.check n <= 8
// CHECK-NEXT: sym.check n == n + 1
// CHECK-NEXT: func.return
func.func @checks(%x: !sym.tensor<[n], f32>) {
  sym.check min(n, 8) <= n else "always holds"
  sym.check n <= 8 else "may fail"
  sym.check n == n + 1 else "always fails"
  func.return
}

// -----

// CHECK-LABEL: kern.kernel @loop_that_runs_once
// CHECK-NEXT: %zero = arith.constant 0.0
// CHECK-NEXT: memref.store %zero, %x[%task]
kern.kernel @loop_that_runs_once [] (%x: memref<?xf32>, %task: index) tasks 8 {
  %0 = arith.constant 0 : index
  %1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  scf.for %i = %0 to %1 step %1 {
    %at = arith.addi %i, %task : index
    memref.store %zero, %x[%at] : memref<?xf32>
  }
  %ok = arith.constant 0 : i64
  loop.return %ok
}
