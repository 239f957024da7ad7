// RUN: stepwell-opt %s --split-input-file --verify-diagnostics

func.func @loops_too_short(%x: !sym.tensor<[4], f32>) {
  // expected-error @below {{the loops must span the result, [4]}}
  %y = lin.generic [i0 < 3] : !sym.tensor<[4], f32> {
    %v = lin.read %x[i0] : f32
    lin.yield %v
  }
  func.return
}

// -----

func.func @yields_another_type(%x: !sym.tensor<[4], f32>) {
  // expected-error @below {{the body must end by yielding i32}}
  %y = lin.generic [i0 < 4] : !sym.tensor<[4], i32> {
    %v = lin.read %x[i0] : f32
    lin.yield %v
  }
  func.return
}

// -----

func.func @neither_result_nor_write(%x: !sym.tensor<[4], f32>) {
  // expected-error @below {{without a result, the body must end in lin.write}}
  lin.generic [i0 < 4] {
    %v = lin.read %x[i0] : f32
  }
  func.return
}

// -----

func.func @too_many_indices(%x: !sym.tensor<[4], f32>) {
  %y = lin.generic [i0 < 4] : !sym.tensor<[4], f32> {
    // expected-error @below {{2 indices for 1 axes}}
    %v = lin.read %x[i0, 0] : f32
    lin.yield %v
  }
  func.return
}

// -----

func.func @narrow_floats_are_read_widened(%x: !sym.tensor<[4], f16>) {
  %y = lin.generic [i0 < 4] : !sym.tensor<[4], f32> {
    // expected-error @below {{elements of f16 are f32, not f16}}
    %v = lin.read %x[i0] : f16
    lin.yield %v
  }
  func.return
}

// -----

func.func @reads_a_scalar(%x: f32) {
  %y = lin.generic [i0 < 4] : !sym.tensor<[4], f32> {
    // expected-error @below {{expected a tensor or a buffer, not f32}}
    %v = lin.read %x[i0] : f32
    lin.yield %v
  }
  func.return
}

// -----

func.func @writes_a_tensor(%x: !sym.tensor<[4], f32>) {
  lin.generic [i0 < 4] {
    %v = lin.read %x[i0] : f32
    // expected-error @below {{tensors are immutable}}
    lin.write %v, %x[i0]
  }
  func.return
}

// -----

func.func @integer_reduction_of_floats(%x: !sym.tensor<[4], f32>) {
  %y = lin.generic [] : !sym.tensor<[], f32> {
    // expected-error @below {{a reduction of f32 is one of add, mul, maximumf, minimumf}}
    %r = lin.reduce maxsi [k0 < 4] : f32 {
      %v = lin.read %x[k0] : f32
      lin.yield %v
    }
    lin.yield %r
  }
  func.return
}

// -----

func.func @concat_of_the_wrong_length(%x: !sym.tensor<[n], f32>) {
  // expected-error @below {{the parts must add up to the result along axis 0}}
  %y = lin.concat(%x, %x) axis 0 : !sym.tensor<[n], f32>
  func.return
}

// -----

func.func @concat_of_mixed_types(%x: !sym.tensor<[4], f32>, %h: !sym.tensor<[4], f16>) {
  // expected-error @below {{the parts must have the result's rank and element type}}
  %y = lin.concat(%x, %h) axis 0 : !sym.tensor<[8], f32>
  func.return
}

// -----

func.func @rounds_to_an_integer(%x: !sym.tensor<[4], f32>) {
  %y = lin.generic [i0 < 4] : !sym.tensor<[4], f32> {
    %v = lin.read %x[i0] : f32
    %rest = lin.remf %v, %v : f32
    %narrow = lin.round %rest to f8e5m2
    // expected-error @below {{i4 is no float type that is narrower than f32}}
    %r = lin.round %narrow to i4
    lin.yield %r
  }
  func.return
}
