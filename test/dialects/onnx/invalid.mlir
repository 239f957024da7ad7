// RUN: stepwell-opt %s --split-input-file --verify-diagnostics

func.func @too_few_inputs(%x: !sym.tensor<[4], f32>) {
  // expected-error @below {{the number of inputs is 1, but must be 2}}
  %y = onnx.Add(%x)
  func.return
}

// -----

func.func @too_many_outputs(%x: !sym.tensor<[4], f32>) {
  // expected-error @below {{the number of outputs is 2, but must be 1}}
  %y, %z = onnx.Neg(%x) : !sym.tensor<[4], f32>, !sym.tensor<[4], f32>
  func.return
}

// -----

func.func @required_input_omitted(%x: !sym.tensor<[4], f32>) {
  %none = onnx.none
  // expected-error @below {{input 1 (B) is missing}}
  %y = onnx.Add(%x, %none)
  func.return
}

// -----

func.func @unknown_attribute(%x: !sym.tensor<[4], f32>) {
  // expected-error @below {{unknown attribute 'axes'; its attributes are: axis}}
  %y = onnx.Softmax(%x) {axes = 0}
  func.return
}

// -----

func.func @number_for_a_list(%x: !sym.tensor<[4], f32>) {
  // expected-error @below {{attribute 'perm' must be a list of integers}}
  %y = onnx.Transpose(%x) {perm = 0}
  func.return
}

// -----

func.func @required_attribute_omitted(%x: !sym.tensor<[4], f32>) {
  // expected-error @below {{attribute 'to' is missing}}
  %y = onnx.Cast(%x)
  func.return
}

// -----

func.func @type_not_in_the_schema(%x: !sym.tensor<[4], i32>) {
  // expected-error @below {{input 0 (X) is int32, not one of}}
  %y = onnx.Sqrt(%x)
  func.return
}

// -----

func.func @mixed_types(%x: !sym.tensor<[4], f32>, %h: !sym.tensor<[4], f16>) {
  // expected-error @below {{input 1 (B) is float16, but must have the type of input 0, float32}}
  %y = onnx.Add(%x, %h)
  func.return
}
