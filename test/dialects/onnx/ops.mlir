// RUN: stepwell-opt %s | stepwell-opt | FileCheck %s

// CHECK-LABEL: @attributes_are_sorted(
// CHECK-NEXT: %y = onnx.Conv(%x, %w) {auto_pad = "NOTSET", group = 1, pads = [1, 1]} : !sym.tensor<[n, 8, 5], f32> loc("/bloc.0/\22é\22")
func.func @attributes_are_sorted(%x: !sym.tensor<[n, 3, 5], f32>, %w: !sym.tensor<[8, 3, 3], f32>) {
  %y = onnx.Conv(%x, %w) {pads = [1, 1], group = 1, auto_pad = "NOTSET"} : !sym.tensor<[n, 8, 5], f32> loc("/bloc.0/\"é\"")
  func.return
}

// CHECK-LABEL: @unknown_types_and_omitted_inputs(
// CHECK-NEXT: %none = onnx.none
// CHECK-NEXT: %y = onnx.Clip(%x, %none, %high){{$}}
// CHECK-NEXT: %a, %b = onnx.Split(%y) {num_outputs = 2} : !onnx.unknown, !onnx.unknown
func.func @unknown_types_and_omitted_inputs(%x: !sym.tensor<[4], f32>, %high: !sym.tensor<[], f32>) {
  %none = onnx.none
  %y = onnx.Clip(%x, %none, %high)
  %a, %b = onnx.Split(%y) {num_outputs = 2} : !onnx.unknown, !onnx.unknown
  func.return
}

// CHECK-LABEL: @tensor_attribute(
// CHECK-NEXT: onnx.ConstantOfShape(%shape) {value = tensor f32 [-inf] : !sym.tensor<[1], f32>}
func.func @tensor_attribute(%shape: !sym.tensor<[2], i64>) {
  %y = onnx.ConstantOfShape(%shape) {value = tensor f32 [-inf] : !sym.tensor<[1], f32>}
  func.return
}

// CHECK-LABEL: @custom(
// CHECK-NEXT: onnx.custom "com.acme" "Größe"(%x) {"odd name" = ["é", "\22"], values = [inf, nan, -0.0, 1.5]}
func.func @custom(%x: !sym.tensor<[4], f32>) {
  %y = onnx.custom "com.acme" "Größe"(%x) {values = [inf, nan, -0.0, 1.5], "odd name" = ["é", "\""]}
  func.return
}

// CHECK-LABEL: @subgraphs(
// CHECK-NEXT: %y = onnx.If(%c) else_branch {
// CHECK-NEXT:   onnx.yield(%x)
// CHECK-NEXT: } then_branch {
// CHECK-NEXT:   %negated = onnx.Neg(%x)
// CHECK-NEXT:   onnx.yield(%negated)
// CHECK-NEXT: } loc("choose")
func.func @subgraphs(%c: !sym.tensor<[], bool>, %x: !sym.tensor<[4], f32>) {
  %y = onnx.If(%c) else_branch {
    onnx.yield(%x)
  } then_branch {
    %negated = onnx.Neg(%x)
    onnx.yield(%negated)
  } loc("choose")
  func.return
}
