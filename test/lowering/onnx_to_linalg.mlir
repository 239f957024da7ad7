// RUN: stepwell-opt %s -p infer-shapes,convert-onnx-to-linalg --split-input-file --verify-diagnostics \
// RUN:   | FileCheck %s

// CHECK-LABEL: @broadcast(
// CHECK-NEXT: %y = lin.generic [i0 < n, i1 < 4] : !sym.tensor<[n, 4], f32> {
// CHECK-DAG:    %[[A:.*]] = lin.read %a[i0, 0] : f32
// CHECK-DAG:    %[[B:.*]] = lin.read %b[i1] : f32
// CHECK:        %[[D:.*]] = arith.subf %[[A]], %[[B]] : f32
// CHECK-NEXT:   lin.yield %[[D]]
// CHECK-NEXT: } loc("difference")
func.func @broadcast(%a: !sym.tensor<[n, 1], f32>, %b: !sym.tensor<[4], f32>) -> !onnx.unknown {
  %y = onnx.Sub(%a, %b) loc("difference")
  func.return %y : !onnx.unknown
}

// CHECK-LABEL: @sizes_that_must_agree_at_run_time(
// CHECK-NEXT: sym.check {{k == m|m == k}} else "node 'product'
// CHECK:      lin.reduce add [k0 < {{k|m}}]
// CHECK-DAG:    %[[A:.*]] = lin.read %a[i0, k0]
// CHECK-DAG:    %[[B:.*]] = lin.read %b[k0, i1]
// CHECK:        arith.mulf %[[A]], %[[B]]
func.func @sizes_that_must_agree_at_run_time(%a: !sym.tensor<[2, k], f32>, %b: !sym.tensor<[m, 3], f32>) -> !onnx.unknown {
  %y = onnx.MatMul(%a, %b) loc("product")
  func.return %y : !onnx.unknown
}

// CHECK-LABEL: @sizes_that_agree_need_no_check(
// CHECK-NOT: sym.check
// CHECK:     func.return
func.func @sizes_that_agree_need_no_check(%a: !sym.tensor<[2, k], f32>, %b: !sym.tensor<[k, 3], f32>) -> !onnx.unknown {
  %y = onnx.MatMul(%a, %b)
  func.return %y : !onnx.unknown
}

// CHECK-LABEL: @gather_checks_its_indices(
// CHECK: lin.assert %{{.*}} else "node 'embed'
// CHECK: lin.index j0 < 100 =
// CHECK: lin.read %table[j0, i1]
func.func @gather_checks_its_indices(%table: !sym.tensor<[100, 8], f32>, %ids: !sym.tensor<[n], i64>) -> !onnx.unknown {
  %y = onnx.Gather(%table, %ids) loc("embed")
  func.return %y : !onnx.unknown
}

// CHECK-LABEL: @returned_shape_is_computed(
// CHECK-NEXT: lin.generic
// CHECK:      sym.size n
func.func @returned_shape_is_computed(%x: !sym.tensor<[n], f32>) -> !onnx.unknown {
  %y = onnx.Shape(%x)
  func.return %y : !onnx.unknown
}

// -----

func.func @unsupported(%x: !sym.tensor<[4], f32>) -> !onnx.unknown {
  // expected-error @below {{com.acme.Swish: node 'first' with inputs float32[4], and 1 more}}
  %a = onnx.custom "com.acme" "Swish"(%x) loc("first")
  %b = onnx.custom "com.acme" "Swish"(%a) loc("second")
  func.return %b : !onnx.unknown
}

// -----

func.func @sizes_that_cannot_agree(%a: !sym.tensor<[3], f32>, %b: !sym.tensor<[4], f32>) -> !onnx.unknown {
  // expected-error @below {{node 'sum' (Add)}}
  %y = onnx.Add(%a, %b) loc("sum")
  func.return %y : !onnx.unknown
}
