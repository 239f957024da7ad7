// RUN: stepwell-opt %s --split-input-file --verify-diagnostics

module attributes {stepwell.level = "linalg"} {
  func.func @node_at_the_linalg_level(%x: !sym.tensor<[4], f32>) {
    // expected-error @below {{it cannot be in a function at the linalg level, which holds lin.generic}}
    %y = onnx.Relu(%x)
    func.return
  }
}

// -----

module attributes {stepwell.level = "onnx"} {
  func.func @concat_at_the_onnx_level(%x: !sym.tensor<[4], f32>) {
    // expected-error @below {{it cannot be in a function at the onnx level, which holds onnx.*}}
    %y = lin.concat(%x) axis 0 : !sym.tensor<[4], f32>
    func.return
  }
}

// -----

module attributes {stepwell.level = "kernels"} {
  // expected-error @below {{whose types are !kern.buffer}}
  func.func @tensor_at_the_kernels_level(%x: !sym.tensor<[4], f32>) {
    func.return
  }
}

// -----

module attributes {stepwell.level = "linalg"} {
  // expected-error @below {{it cannot be in a module at this level, which holds func.func}}
  kern.kernel @kernel_at_the_linalg_level [] () {
  }
}

// -----

module attributes {stepwell.level = "loops"} {
  // expected-error @below {{at the loops level, every kernel has tasks}}
  kern.kernel @unscheduled_kernel [] () {
  }
}

// -----

func.func @vector_in_a_generic(%x: !sym.tensor<[4], f32>) {
  %y = lin.generic [] : !sym.tensor<[], f32> {
    %v = lin.read %x[0] : f32
    // expected-error @below {{it cannot be in a lin.generic, which holds arith.*}}
    %w = vector.broadcast %v : f32 to vector<4xf32>
    lin.yield %v
  }
  func.return
}

// -----

kern.kernel @generic_in_a_task [] (%x: memref<?xf32>, %task: index) tasks 4 {
  // expected-error @below {{it cannot be in a kernel with tasks}}
  lin.routine [] () {
    %v = arith.constant 0.0 : f32
  }
  %ok = arith.constant 0 : i64
  loop.return %ok
}

// -----

// expected-error @below {{for tensor<?x4xf32>, write !sym.tensor<[n0, 4], f32>}}
func.func @standard_tensor(%x: tensor<?x4xf32>) {
  func.return
}
