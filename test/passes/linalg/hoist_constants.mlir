// RUN: stepwell-opt %s -p hoist-constants --split-input-file | FileCheck %s

// Only the end of a chain is kept, and a weight that is read directly stays.
// CHECK-LABEL: func.func @init() -> !sym.tensor<[128], f32> {
// CHECK-NEXT:  %[[W:.*]] = sym.constant stored "w"
// CHECK-NEXT:  %[[ROOT:.*]] = lin.generic
// CHECK-NEXT:    lin.read %[[W]][i0]
// CHECK:       %[[SCALE:.*]] = lin.generic
// CHECK-NEXT:    lin.read %[[ROOT]][i0]
// CHECK:       func.return %[[SCALE]]
// CHECK-LABEL: func.func @main(%x:
// CHECK-NEXT:  %[[COMPUTED:.*]] = sym.constant computed 0 : !sym.tensor<[128], f32>
// CHECK-NEXT:  %scaled = lin.generic
// CHECK:         lin.read %[[COMPUTED]][i0]
// CHECK:       %bias = sym.constant stored "bias"
// CHECK:         lin.read %bias[i0]
func.func @main(%x: !sym.tensor<[128], f32>) -> !sym.tensor<[128], f32> {
  %w = sym.constant stored "w" : !sym.tensor<[128], f32>
  %root = lin.generic [i0 < 128] : !sym.tensor<[128], f32> {
    %0 = lin.read %w[i0] : f32
    %1 = math.sqrt %0 : f32
    lin.yield %1
  }
  %scale = lin.generic [i0 < 128] : !sym.tensor<[128], f32> {
    %2 = lin.read %root[i0] : f32
    %3 = arith.negf %2 : f32
    lin.yield %3
  }
  %scaled = lin.generic [i0 < 128] : !sym.tensor<[128], f32> {
    %4 = lin.read %x[i0] : f32
    %5 = lin.read %scale[i0] : f32
    %6 = arith.mulf %4, %5 : f32
    lin.yield %6
  }
  %bias = sym.constant stored "bias" : !sym.tensor<[128], f32>
  %y = lin.generic [i0 < 128] : !sym.tensor<[128], f32> {
    %7 = lin.read %scaled[i0] : f32
    %8 = lin.read %bias[i0] : f32
    %9 = arith.addf %7, %8 : f32
    lin.yield %9
  }
  func.return %y : !sym.tensor<[128], f32>
}

// -----

// Not what depends on a size.
// CHECK-LABEL: builtin.module
// CHECK-NEXT:  func.func @main(%sized:
// CHECK:       %y = lin.generic [i0 < n, i1 < 128]
func.func @main(%sized: !sym.tensor<[n, 128], f32>) -> !sym.tensor<[n, 128], f32> {
  %w = sym.constant stored "w" : !sym.tensor<[128], f32>
  %y = lin.generic [i0 < n, i1 < 128] : !sym.tensor<[n, 128], f32> {
    %0 = lin.read %w[i1] : f32
    lin.yield %0
  }
  func.return %y : !sym.tensor<[n, 128], f32>
}

// -----

// Not what is far larger than its sources.
// CHECK-LABEL: builtin.module
// CHECK-NEXT:  func.func @main()
// CHECK:       %y = lin.generic [i0 < 1000000, i1 < 128]
func.func @main() -> !sym.tensor<[1000000, 128], f32> {
  %w = sym.constant stored "w" : !sym.tensor<[128], f32>
  %y = lin.generic [i0 < 1000000, i1 < 128] : !sym.tensor<[1000000, 128], f32> {
    %0 = lin.read %w[i1] : f32
    lin.yield %0
  }
  func.return %y : !sym.tensor<[1000000, 128], f32>
}
