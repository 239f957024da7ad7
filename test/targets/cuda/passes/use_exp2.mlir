// RUN: stepwell-opt %s --target cuda:sm_80 -p use-exp2 | FileCheck %s

// CHECK-LABEL: @logistic
// CHECK:     %[[NEGATED:.*]] = arith.negf %x
// CHECK:     %[[SCALED:.*]] = arith.mulf %[[NEGATED]],
// CHECK:     %[[POWER:.*]] = math.exp2 %[[SCALED]]
// CHECK:     %[[SUM:.*]] = arith.addf {{.*}}%[[POWER]]
// CHECK:     %[[Y:.*]] = arith.divf %{{.*}}, %[[SUM]]
// CHECK:     lin.write %[[Y]]
kern.kernel @logistic [] (%in: !kern.buffer<[8], f32>, %out: !kern.buffer<[8], f32>) on gpu {
  lin.generic [i0 < 8] {
    %x = lin.read %in[i0] : f32
    %y = lin.logistic %x
    lin.write %y, %out[i0]
  }
}

// The rounding of `x / ln 2` would show in a large result.
// CHECK-LABEL: @not_exp_itself
// CHECK: %y = math.exp %x
kern.kernel @not_exp_itself [] (%in: !kern.buffer<[8], f32>, %out: !kern.buffer<[8], f32>) on gpu {
  lin.generic [i0 < 8] {
    %x = lin.read %in[i0] : f32
    %y = math.exp %x : f32
    lin.write %y, %out[i0]
  }
}

// CHECK-LABEL: @not_on_the_host
// CHECK: %y = lin.logistic %x
kern.kernel @not_on_the_host [] (%in: !kern.buffer<[8], f32>, %out: !kern.buffer<[8], f32>) {
  lin.generic [i0 < 8] {
    %x = lin.read %in[i0] : f32
    %y = lin.logistic %x
    lin.write %y, %out[i0]
  }
}
