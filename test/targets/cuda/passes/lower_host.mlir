// RUN: stepwell-opt %s --target cuda:sm_80 -p schedule-kernels,lower-host --split-input-file \
// RUN:   --verify-diagnostics | FileCheck %s

// CHECK: host.enqueue @fill
kern.kernel @fill [] (%out: !kern.buffer<[4], f32>) on gpu {
  lin.generic [i0 < 4] {
    %one = arith.constant 1.0 : f32
    lin.write %one, %out[i0]
  }
}
func.func @main() -> !kern.buffer<[4], f32> {
  %y = kern.alloc : !kern.buffer<[4], f32>
  kern.launch @fill [] reads() writes(%y)
  func.return %y : !kern.buffer<[4], f32>
}

// -----

kern.kernel @fill [] (%out: !kern.buffer<[4], f32>) {
  lin.generic [i0 < 4] {
    %one = arith.constant 1.0 : f32
    lin.write %one, %out[i0]
  }
}
func.func @main() -> !kern.buffer<[4], f32> {
  %y = kern.alloc : !kern.buffer<[4], f32>
  // expected-error @+1 {{the host cannot reach the GPU's memory; run place-kernels first}}
  kern.launch @fill [] reads() writes(%y)
  func.return %y : !kern.buffer<[4], f32>
}
