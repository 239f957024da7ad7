// RUN: stepwell-opt %s --split-input-file --verify-diagnostics

func.func @not_carried(%past: !sym.tensor<[n], f32>, %row: !sym.tensor<[1], f32>) -> !sym.tensor<[n + 1], f32> {
  // expected-error @below {{'lin.update': it takes an input that 'carry' gives an axis, and gives its output}}
  %present = lin.update %past from n with %row : !sym.tensor<[n + 1], f32>
  func.return %present : !sym.tensor<[n + 1], f32>
}

// -----

func.func @another_output(%past: !kern.buffer<[n], f32>) -> (!kern.buffer<[n], f32>, !kern.buffer<[n], f32>)
    attributes {carry = [{output = "output0", input = "input0", axis = 0}]} {
  %other = kern.alloc : !kern.buffer<[n], f32>
  // expected-error @below {{'kern.update': it takes an input that 'carry' gives an axis, and gives its output}}
  %present = kern.update %past from n to n : !kern.buffer<[n], f32>
  func.return %other, %present : !kern.buffer<[n], f32>, !kern.buffer<[n], f32>
}

// -----

func.func @a_gap(%past: !sym.tensor<[n], f32>, %row: !sym.tensor<[1], f32>) -> !sym.tensor<[n + 2], f32>
    attributes {carry = [{output = "output0", input = "input0", axis = 0}]} {
  // expected-error @below {{'lin.update': the new rows must start within the state, and end within the result}}
  %present = lin.update %past from n + 1 with %row : !sym.tensor<[n + 2], f32>
  func.return %present : !sym.tensor<[n + 2], f32>
}

// -----

// expected-error @below {{state 'input0' has no axis 1}}
func.func @no_such_axis(%past: !sym.tensor<[n], f32>) -> !sym.tensor<[n], f32>
    attributes {carry = [{output = "output0", input = "input0", axis = 1}]} {
  func.return %past : !sym.tensor<[n], f32>
}

// -----

// expected-error @below {{'carry' is a list like}}
func.func @another_form(%past: !sym.tensor<[n], f32>) -> !sym.tensor<[n], f32> attributes {carry = ["input0"]} {
  func.return %past : !sym.tensor<[n], f32>
}
