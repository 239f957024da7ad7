// RUN: stepwell-opt %s -p bufferize | FileCheck %s

// A carried tensor grows in place once it has been read. Its initial value may be read too.
// CHECK-LABEL: @read_before(
// CHECK:       ctrl.loop
// CHECK:       lin.read %so_far
// CHECK:       kern.extend
func.func @read_before(%x: !sym.tensor<[1], f32>) -> !sym.tensor<[v1], f32> {
  %all = ctrl.loop v0 < 9 [v1 = 1] (%so_far = %x) : !sym.tensor<[v1], f32> {
    %next = lin.generic [i0 < 1] : !sym.tensor<[1], f32> {
      %0 = lin.read %so_far[v1 - 1] : f32
      %1 = lin.read %x[0] : f32
      %2 = arith.addf %0, %1 : f32
      lin.yield %2
    }
    %more = lin.concat(%so_far, %next) axis 0 : !sym.tensor<[v1 + 1], f32>
    ctrl.yield(%more) [v1 + 1]
  }
  func.return %all : !sym.tensor<[v1], f32>
}

// CHECK-LABEL: @read_after(
// CHECK-NOT:   kern.extend
func.func @read_after(%x: !sym.tensor<[1], f32>) -> !sym.tensor<[v1], f32> {
  %all, %last = ctrl.loop v0 < 9 [v1 = 1] (%so_far = %x, %old = %x) : !sym.tensor<[v1], f32>, !sym.tensor<[1], f32> {
    %more = lin.concat(%so_far, %old) axis 0 : !sym.tensor<[v1 + 1], f32>
    %next = lin.generic [i0 < 1] : !sym.tensor<[1], f32> {
      %0 = lin.read %so_far[v1 - 1] : f32
      lin.yield %0
    }
    ctrl.yield(%more, %next) [v1 + 1]
  }
  func.return %all : !sym.tensor<[v1], f32>
}
