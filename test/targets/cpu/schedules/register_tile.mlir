// The depth, 101, is prime, so the loop over it is not unrolled and holds one FMA per accumulator.
// The work is small, so it makes only two tasks.

// 16 registers hold 6 rows of 2 vectors.
// RUN: stepwell-opt %s -p onnx-to-linalg,linalg-to-kernels,schedule-kernels --target cpu:x86-64-v3 \
// RUN:   | FileCheck %s --check-prefix=V3
// V3-LABEL: kern.kernel @contraction{{.*}} tasks 2 {
// V3: iter_args
// V3: loop.prefetch %in1,
// V3-COUNT-2: vector.load %in1[{{.*}}, vector<8xf32>
// V3-COUNT-12: math.fma {{.*}} : vector<8xf32>
// V3-NOT: math.fma
// V3: scf.yield
// V3: %[[NEGATED:.*]] = arith.negf {{.*}} : vector<8xf32>
// V3: vector.store %[[NEGATED]], %out[

// 32 registers hold 8 rows of 3 vectors.
// RUN: stepwell-opt %s -p onnx-to-linalg,linalg-to-kernels,schedule-kernels --target cpu:x86-64-v4 \
// RUN:   | FileCheck %s --check-prefix=V4
// V4-LABEL: kern.kernel @contraction{{.*}} tasks 2 {
// V4: iter_args
// V4: loop.prefetch %in1,
// V4-COUNT-3: vector.load %in1[{{.*}}, vector<16xf32>
// V4-COUNT-24: math.fma {{.*}} : vector<16xf32>
// V4-NOT: math.fma
// V4: scf.yield
// V4: %[[NEGATED:.*]] = arith.negf {{.*}} : vector<16xf32>
// V4: vector.store %[[NEGATED]], %out[

// RUN: stepwell-opt %s -p onnx-to-linalg,linalg-to-kernels,schedule-kernels --target cpu:aarch64 \
// RUN:   | FileCheck %s --check-prefix=NEON
// NEON-LABEL: kern.kernel @contraction{{.*}} tasks 2 {
// NEON: iter_args
// NEON: loop.prefetch %in1,
// NEON-COUNT-3: vector.load %in1[{{.*}}, vector<4xf32>
// NEON-COUNT-24: math.fma {{.*}} : vector<4xf32>
// NEON-NOT: math.fma
// NEON: scf.yield
// NEON: %[[NEGATED:.*]] = arith.negf {{.*}} : vector<4xf32>
// NEON: vector.store %[[NEGATED]], %out[

func.func @main(%x: !sym.tensor<[24, 101], f32>) -> !onnx.unknown {
  %w = sym.constant stored "w" : !sym.tensor<[101, 192], f32>
  %product = onnx.MatMul(%x, %w)
  %y = onnx.Neg(%product)
  func.return %y : !onnx.unknown
}
