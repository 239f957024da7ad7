// RUN: not stepwell translate %s --to mlir --plugin %S/../../../examples/accelerator.py 2>&1 | FileCheck %s

// CHECK: plugin_op.mlir:7:3: 'acme.multiply' has no form in upstream MLIR
kern.kernel @product [] (%x: memref<?xf32>, %task: index) tasks 1 {
  %ok = arith.constant 0 : i64
  %m = vector.load %x[%task] : memref<?xf32>, vector<64xf32>
  %p = acme.multiply %m, %m, %m
  loop.return %ok
}
