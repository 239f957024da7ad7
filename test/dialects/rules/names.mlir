// RUN: stepwell-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{a size cannot be named 'd1'}}
func.func @size_named_as_an_axis(%x: !sym.tensor<[d1, 4], f32>) {
  func.return
}

// -----

kern.kernel @loop_named_as_a_size [] (%out: !kern.buffer<[4], f32>) {
  // expected-error @below {{a loop cannot be named 'n0'}}
  lin.routine [n0 < 4] () {
    %v = arith.constant 0.0 : f32
  }
}

// -----

func.func @other_names(%x: !sym.tensor<[n0, k], f32>) {
  %y = lin.generic [row < n0, i < k] : !sym.tensor<[n0, k], f32> {
    %v = lin.read %x[row, i] : f32
    lin.yield %v
  }
  func.return
}
