// RUN: stepwell-opt %s --split-input-file --verify-diagnostics | FileCheck %s

// CHECK:      @round_trip(%s: !onnx.sequence<[?, 3], f32>, %any: !onnx.optional<!onnx.sequence<*, i64>>, %o: !onnx.optional<!sym.tensor<[n], f16>>)
// CHECK-NEXT: onnx.Optional() {type = !onnx.sequence<[], bool>}
// An optional binds the sizes of its tensor.
// CHECK-NEXT: onnx.Neg(%o) : !sym.tensor<[n], f16>
func.func @round_trip(%s: !onnx.sequence<[?, 3], f32>, %any: !onnx.optional<!onnx.sequence<*, i64>>, %o: !onnx.optional<!sym.tensor<[n], f16>>) {
  %none = onnx.Optional() {type = !onnx.sequence<[], bool>}
  %y = onnx.Neg(%o) : !sym.tensor<[n], f16>
  func.return
}

// -----

// expected-error @below {{an optional holds a tensor or a sequence}}
func.func @nested(%o: !onnx.optional<!onnx.optional<!sym.tensor<[], f32>>>) {
  func.return
}

// -----

func.func @sequence_for_tensor(%s: !onnx.sequence<*, f32>) {
  // expected-error @below {{input 0 (X) is a sequence, but must be a tensor}}
  %y = onnx.Neg(%s)
  func.return
}

// -----

func.func @tensor_for_sequence(%x: !sym.tensor<[4], f32>) {
  // expected-error @below {{is a tensor, but must be a sequence}}
  %y = onnx.SequenceLength(%x)
  func.return
}
