// RUN: stepwell-opt %s --plugin %S/../../examples/accelerator.py --target acme:x86-64-v3 \
// RUN:   -p offload,select-tiles,linalg-to-kernels,select-schedules --remarks -o %t.mlir 2>&1 \
// RUN:   | FileCheck %s --check-prefix=REMARK
// RUN: FileCheck %s < %t.mlir
// RUN: stepwell-opt %t.mlir --plugin %S/../../examples/accelerator.py -p kernels-to-loops \
// RUN:   | FileCheck %s --check-prefix=LOOPS

// REMARK: node 'long': left to the CPU: its sums have 2000 terms, and the unit takes up to 1024

// CHECK: stepwell.target = "acme:x86-64-v3"
// CHECK: lin.generic [i0 < n0, i1 < 16] schedule #acme.matrix<tiles = 4>
// CHECK: lin.generic [i0 < n0, i1 < 16] schedule #cpu.register_tile<

// LOOPS:     kern.kernel @contraction0
// LOOPS:       acme.multiply
// LOOPS:     kern.kernel @contraction1
// LOOPS-NOT:   acme.multiply
// LOOPS:       math.fma
func.func @main(%x: !sym.tensor<[n, 2000], f32>, %w: !sym.tensor<[2000, 16], f32>)
    -> (!sym.tensor<[n, 16], f32>, !sym.tensor<[n, 16], f32>) {
  %short = lin.generic [i0 < n, i1 < 16] : !sym.tensor<[n, 16], f32> {
    %sum = lin.reduce add [k0 < 20] : f32 {
      %a = lin.read %x[i0, k0] : f32
      %b = lin.read %w[k0, i1] : f32
      %term = arith.mulf %a, %b : f32
      lin.yield %term
    }
    lin.yield %sum
  } loc("short")
  %long = lin.generic [i0 < n, i1 < 16] : !sym.tensor<[n, 16], f32> {
    %sum = lin.reduce add [k0 < 2000] : f32 {
      %a = lin.read %x[i0, k0] : f32
      %b = lin.read %w[k0, i1] : f32
      %term = arith.mulf %a, %b : f32
      lin.yield %term
    }
    lin.yield %sum
  } loc("long")
  func.return %short, %long : !sym.tensor<[n, 16], f32>, !sym.tensor<[n, 16], f32>
}
