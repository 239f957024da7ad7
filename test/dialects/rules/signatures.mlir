// RUN: stepwell-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{it takes memrefs, an index for each size, and its task}}
kern.kernel @size_is_missing [n0] (%x: memref<?xf32>, %task: index) tasks 1 {
}

// -----

// expected-error @below {{its body ends in loop.return}}
kern.kernel @no_end [] (%task: index) tasks 1 {
  %0 = arith.constant 0 : i64
}

// -----

// expected-error @below {{a block has at most 1024 threads}}
kern.kernel @large_block [] (%task: index) on gpu tasks 1 threads 2048 shared 0 {
}

// -----

// expected-error @below {{and an index for each symbol}}
func.func @symbol_is_missing(%x: memref<?xf32>) attributes {signature = (!kern.buffer<[n], f32>) -> ()} {
  func.return
}

// -----

kern.kernel @k [] () {
  lin.routine [] () {
    %no = arith.constant false
    lin.assert %no else 0
  }
}
func.func @error_without_a_text() {
  // expected-error @below {{one of 'errors' for each lin.assert of @k}}
  kern.launch @k [] reads() writes()
  func.return
}

// -----

// expected-error @below {{has 0 inputs, but 1 names}}
func.func @name_without_an_input() attributes {inputs = ["x"]} {
  func.return
}
