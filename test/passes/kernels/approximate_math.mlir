// RUN: stepwell-opt %s -p approximate-math | FileCheck %s

// CHECK-LABEL: kern.kernel @exp
// CHECK-NOT: math.exp
// CHECK:     math.fma
// CHECK:     arith.shli
// CHECK-NOT: math.exp
// CHECK:     lin.write
kern.kernel @exp [] (%in: !kern.buffer<[8], f32>, %out: !kern.buffer<[8], f32>) {
  lin.generic [i0 < 8] {
    %x = lin.read %in[i0] : f32
    %y = math.exp %x : f32
    lin.write %y, %out[i0]
  }
}

// CHECK-LABEL: kern.kernel @logistic
// CHECK-NOT:  {{lin.logistic|math.exp}}
// CHECK:      math.fma
// CHECK:      %[[Y:.*]] = arith.divf
// CHECK-NEXT: lin.write %[[Y]], %out[i0]
kern.kernel @logistic [] (%in: !kern.buffer<[8], f32>, %out: !kern.buffer<[8], f32>) {
  lin.generic [i0 < 8] {
    %x = lin.read %in[i0] : f32
    %y = lin.logistic %x
    lin.write %y, %out[i0]
  }
}

// CHECK-LABEL: kern.kernel @erf
// CHECK:     arith.mulf %x, %x
// CHECK:     arith.divf
// CHECK-NOT: math.erf
// CHECK:     lin.write
kern.kernel @erf [] (%in: !kern.buffer<[8], f32>, %out: !kern.buffer<[8], f32>) {
  lin.generic [i0 < 8] {
    %x = lin.read %in[i0] : f32
    %y = math.erf %x : f32
    lin.write %y, %out[i0]
  }
}

// CHECK-LABEL: kern.kernel @tanh
// CHECK:     arith.mulf %x, %x
// CHECK:     arith.divf
// CHECK-NOT: math.tanh
// CHECK:     lin.write
kern.kernel @tanh [] (%in: !kern.buffer<[8], f32>, %out: !kern.buffer<[8], f32>) {
  lin.generic [i0 < 8] {
    %x = lin.read %in[i0] : f32
    %y = math.tanh %x : f32
    lin.write %y, %out[i0]
  }
}

// CHECK-LABEL: kern.kernel @sin
// CHECK:     lin.drop_turns %x
// CHECK-NOT: math.sin
// CHECK:     lin.write
kern.kernel @sin [] (%in: !kern.buffer<[8], f32>, %out: !kern.buffer<[8], f32>) {
  lin.generic [i0 < 8] {
    %x = lin.read %in[i0] : f32
    %y = math.sin %x : f32
    lin.write %y, %out[i0]
  }
}

// CHECK-LABEL: kern.kernel @float64
// CHECK-NOT: math.exp
// CHECK:     math.fma {{.*}} : f64
kern.kernel @float64 [] (%in: !kern.buffer<[8], f64>, %out: !kern.buffer<[8], f64>) {
  lin.generic [i0 < 8] {
    %x = lin.read %in[i0] : f64
    %y = math.exp %x : f64
    lin.write %y, %out[i0]
  }
}

// CHECK-LABEL: kern.kernel @not_a_rare_function_of_float64
// CHECK: %y = math.erf %x : f64
kern.kernel @not_a_rare_function_of_float64 [] (%in: !kern.buffer<[8], f64>, %out: !kern.buffer<[8], f64>) {
  lin.generic [i0 < 8] {
    %x = lin.read %in[i0] : f64
    %y = math.erf %x : f64
    lin.write %y, %out[i0]
  }
}

// CHECK-LABEL: kern.kernel @not_other_functions
// CHECK: %y = math.sqrt %x : f32
kern.kernel @not_other_functions [] (%in: !kern.buffer<[8], f32>, %out: !kern.buffer<[8], f32>) {
  lin.generic [i0 < 8] {
    %x = lin.read %in[i0] : f32
    %y = math.sqrt %x : f32
    lin.write %y, %out[i0]
  }
}
