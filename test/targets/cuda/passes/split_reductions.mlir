// RUN: stepwell-opt %s --target cuda:sm_80 -p infer-shapes,convert-onnx-to-linalg,fuse,split-reductions | FileCheck %s

// CHECK-LABEL: @the_epilogue_follows_the_parts(
// CHECK-NEXT: %[[PARTS:.*]] = lin.generic [i0 < 4, i1 < 16, i2 < 16] : !sym.tensor<[4, 16, 16], f32>
// CHECK-NEXT:   lin.reduce add [k0 < 512]
// CHECK-NEXT:     lin.read %a[i1, 512*i0 + k0]
// CHECK:      %y = lin.generic [i0 < 16, i1 < 16] : !sym.tensor<[16, 16], f16>
// CHECK-NEXT:   %[[SUM:.*]] = lin.reduce add [k0 < 4]
// CHECK-NEXT:     lin.read %[[PARTS]][k0, i0, i1]
// CHECK:        math.tanh %[[SUM]]
func.func @the_epilogue_follows_the_parts(%a: !sym.tensor<[16, 2048], f16>, %b: !sym.tensor<[2048, 16], f16>) -> !onnx.unknown {
  %p = onnx.MatMul(%a, %b)
  %y = onnx.Tanh(%p)
  func.return %y : !onnx.unknown
}

// CHECK-LABEL: @the_last_part_may_be_short(
// CHECK-NEXT: lin.generic [i0 < 2, i1 < 1]
// CHECK-NEXT:   lin.reduce maximumf [k0 < 8*max(min(1125 - 564*i0, 564), 0)]
func.func @the_last_part_may_be_short(%x: !sym.tensor<[9000], f32>) -> !onnx.unknown {
  %y = onnx.ReduceMax(%x)
  func.return %y : !onnx.unknown
}

// CHECK-LABEL: @not_with_enough_results(
// CHECK-NEXT: %y = lin.generic [i0 < 512, i1 < 512]
// CHECK-NEXT:   lin.reduce add [k0 < 2048]
func.func @not_with_enough_results(%a: !sym.tensor<[512, 2048], f32>, %b: !sym.tensor<[2048, 512], f32>) -> !onnx.unknown {
  %y = onnx.MatMul(%a, %b)
  func.return %y : !onnx.unknown
}
