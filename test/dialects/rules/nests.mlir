// RUN: stepwell-opt %s --split-input-file --verify-diagnostics

kern.kernel @read_of_what_is_written [] (%out: !kern.buffer<[4], f32>) {
  lin.generic [i0 < 4] {
    // expected-error @below {{what is also written needs lin.load}}
    %v = lin.read %out[3 - i0] : f32
    lin.write %v, %out[i0]
  }
}

// -----

kern.kernel @two_writes [] (%out: !kern.buffer<[4], f32>) {
  lin.generic [i0 < 2] {
    %v = arith.constant 0.0 : f32
    // expected-error @below {{a lin.generic writes once, at its end}}
    lin.write %v, %out[i0]
    lin.write %v, %out[i0 + 2]
  }
}

// -----

kern.kernel @negative_extent [] (%out: !kern.buffer<[4], f32>) {
  // expected-error @below {{the extent of i0 is negative}}
  lin.routine [i0 < -1] () {
    %v = arith.constant 0.0 : f32
  }
}

// -----

func.func @one_name_for_two_extents(%x: !sym.tensor<[4], f32>) {
  %y = lin.generic [] : !sym.tensor<[], f32> {
    %a = lin.reduce add [k0 < 4] : f32 {
      %b = lin.read %x[k0] : f32
      lin.yield %b
    }
    // expected-error @below {{this nest has a loop k0 < 4 already}}
    %v = lin.reduce add [k0 < 2] : f32 {
      lin.yield %a
    }
    lin.yield %v
  }
  func.return
}
