// RUN: stepwell-opt %s --split-input-file --verify-diagnostics

kern.kernel @float_mask [] (%x: memref<?xf32>, %task: index) tasks 4 {
  %v = vector.load %x[%task] : memref<?xf32>, vector<4xf32>
  // expected-error @below {{it takes a mask of i1 and two values of its result's type}}
  %r = loop.select %v, %v, %v : vector<4xf32>
  %ok = arith.constant 0 : i64
  loop.return %ok
}

// -----

kern.kernel @integer_comparison_of_floats [] (%x: memref<?xf32>, %task: index) tasks 4 {
  %v = vector.load %x[%task] : memref<?xf32>, vector<4xf32>
  // expected-error @below {{it takes two integers of one type}}
  %r = loop.cmpi eq, %v, %v : vector<4xi1>
  %ok = arith.constant 0 : i64
  loop.return %ok
}

// -----

kern.kernel @extension_that_narrows [] (%x: memref<?xf32>, %task: index) tasks 4 {
  %v = vector.load %x[%task] : memref<?xf32>, vector<4xf32>
  %i = loop.fptosi %v : vector<4xi32>
  // expected-error @below {{it takes an integer and gives a wider one}}
  %r = loop.extsi %i : vector<4xi8>
  %ok = arith.constant 0 : i64
  loop.return %ok
}

// -----

kern.kernel @conversion_to_a_float [] (%x: memref<?xf32>, %task: index) tasks 4 {
  %v = vector.load %x[%task] : memref<?xf32>, vector<4xf32>
  // expected-error @below {{it takes a float and gives an integer}}
  %r = loop.fptosi %v : vector<4xf32>
  %ok = arith.constant 0 : i64
  loop.return %ok
}

// -----

kern.kernel @gather_of_another_type [] (%x: memref<?xf32>, %task: index) tasks 4 {
  %v = vector.load %x[%task] : memref<?xf32>, vector<4xf32>
  %at = loop.step : vector<4xindex>
  %mask = vector.create_mask %task : vector<4xi1>
  // expected-error @below {{which have the memory's elements}}
  %r = loop.gather %x, %at, %mask, %v : vector<4xi32>
  %ok = arith.constant 0 : i64
  loop.return %ok
}

// -----

kern.kernel @negative_lane [] (%x: memref<?xf32>, %task: index) tasks 4 {
  %v = vector.load %x[%task] : memref<?xf32>, vector<4xf32>
  // expected-error @below {{no negative lane}}
  %r = vector.shuffle %v, %v [-1, 0] : vector<4xf32>, vector<4xf32>
  %ok = arith.constant 0 : i64
  loop.return %ok
}

// -----

kern.kernel @integer_reduction_of_floats [] (%x: memref<?xf32>, %task: index) tasks 4 {
  %v = vector.load %x[%task] : memref<?xf32>, vector<4xf32>
  // expected-error @below {{one of the kinds add, mul, maximumf, minimumf}}
  %r = vector.reduction <and>, %v : vector<4xf32> into f32
  %ok = arith.constant 0 : i64
  loop.return %ok
}

// -----

kern.kernel @matrix [] (%x: memref<?xf32>, %task: index) tasks 4 {
  %v = arith.constant 0.0 : f32
  // expected-error @below {{vector<2x2xf32> has no LLVM type}}
  %r = vector.broadcast %v : f32 to vector<2x2xf32>
  %ok = arith.constant 0 : i64
  loop.return %ok
}

// -----

kern.kernel @endless_loop [] (%x: memref<?xf32>, %task: index) tasks 4 {
  %0 = arith.constant 0 : index
  // expected-error @below {{a step of at least 1}}
  scf.for %i = %0 to %task step %0 {
  }
  %ok = arith.constant 0 : i64
  loop.return %ok
}
