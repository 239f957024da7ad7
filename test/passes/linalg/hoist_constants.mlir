// RUN: stepwell-opt %s -p infer-shapes,convert-onnx-to-linalg,hoist-constants --split-input-file | FileCheck %s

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
func.func @main(%x: !sym.tensor<[128], f32>) -> !onnx.unknown {
  %w = sym.constant stored "w" : !sym.tensor<[128], f32>
  %bias = sym.constant stored "bias" : !sym.tensor<[128], f32>
  %root = onnx.Sqrt(%w)
  %scale = onnx.Neg(%root)
  %scaled = onnx.Mul(%x, %scale)
  %y = onnx.Add(%scaled, %bias)
  func.return %y : !onnx.unknown
}

// -----

// Not what depends on a size.
// CHECK-LABEL: builtin.module
// CHECK-NEXT:  func.func @main(%sized:
// CHECK:       %y = lin.generic [i0 < n, i1 < 128]
func.func @main(%sized: !sym.tensor<[n, 128], f32>) -> !onnx.unknown {
  %w = sym.constant stored "w" : !sym.tensor<[128], f32>
  %shape = onnx.Shape(%sized)
  %y = onnx.Expand(%w, %shape)
  func.return %y : !onnx.unknown
}

// -----

// Not what is far larger than its sources.
// CHECK-LABEL: builtin.module
// CHECK-NEXT:  func.func @main()
// CHECK:       %y = lin.generic [i0 < 1000000, i1 < 128]
func.func @main() -> !onnx.unknown {
  %w = sym.constant stored "w" : !sym.tensor<[128], f32>
  %shape = sym.constant i64 [1000000, 128] : !sym.tensor<[2], i64>
  %y = onnx.Expand(%w, %shape)
  func.return %y : !onnx.unknown
}
