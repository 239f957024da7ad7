// RUN: stepwell-opt %s --split-input-file --verify-diagnostics

func.func @node_without_its_graphs(%c: !sym.tensor<[], bool>) {
  // expected-error @below {{it must have 2 region(s)}}
  %y = "onnx.If"(%c) : (!sym.tensor<[], bool>) -> !onnx.unknown
  func.return
}

// -----

kern.kernel @unknown_predicate [] (%x: memref<?xf32>, %task: index) tasks 4 {
  // expected-error @below {{'predicate' must be a number from 0 to 9}}
  %c = "arith.cmpi"(%task, %task) <{predicate = 10 : i64}> : (index, index) -> i1
  %ok = arith.constant 0 : i64
  loop.return %ok
}
