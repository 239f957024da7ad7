// RUN: stepwell-opt %s --split-input-file --verify-diagnostics

kern.kernel @past_the_stack [] (%x: memref<?xf32>, %task: index) tasks 4 {
  %stack = loop.alloca : memref<4xf32>
  %at = arith.constant 4 : index
  // expected-error @below {{element 4 is outside memory that holds the elements 0 to 3}}
  %v = memref.load %stack[%at] : memref<4xf32>
  %ok = arith.constant 0 : i64
  loop.return %ok
}

// -----

kern.kernel @last_task_fits [] (%x: memref<?xf32>, %task: index) tasks 4 {
  %eight = arith.constant 8 : index
  %at = arith.muli %task, %eight : index
  %v = vector.load %x[%at] : memref<?xf32>, vector<8xf32>
  %ok = arith.constant 0 : i64
  loop.return %ok
}
func.func @main() {
  %bytes = arith.constant 128 : index
  %tasks = arith.constant 4 : index
  %x = host.allocate %bytes : memref<?xf32>
  host.launch @last_task_fits tasks %tasks (%x)
  func.return
}

// -----

kern.kernel @last_lane_does_not [] (%x: memref<?xf32>, %task: index) tasks 4 {
  %eight = arith.constant 8 : index
  %at = arith.muli %task, %eight : index
  // expected-error @below {{8 elements from 24 on are outside memory that holds the elements 0 to 30}}
  %v = vector.load %x[%at] : memref<?xf32>, vector<8xf32>
  %ok = arith.constant 0 : i64
  loop.return %ok
}
func.func @main() {
  %bytes = arith.constant 124 : index
  %tasks = arith.constant 4 : index
  %x = host.allocate %bytes : memref<?xf32>
  host.launch @last_lane_does_not tasks %tasks (%x)
  func.return
}

// -----

kern.kernel @store_in_a_loop [] (%x: memref<?xf32>, %task: index) tasks 4 {
  %0 = arith.constant 0 : index
  %1 = arith.constant 1 : index
  %5 = arith.constant 5 : index
  %v = arith.constant 0.0 : f32
  scf.for %i = %0 to %5 step %1 {
    // expected-error @below {{element 4 is outside}}
    memref.store %v, %x[%i] : memref<?xf32>
  }
  %ok = arith.constant 0 : i64
  loop.return %ok
}
func.func @main() {
  %bytes = arith.constant 16 : index
  %tasks = arith.constant 4 : index
  %x = host.allocate %bytes : memref<?xf32>
  host.launch @store_in_a_loop tasks %tasks (%x)
  func.return
}

// -----

kern.kernel @guarded_or_never_run [] (%x: memref<?xf32>, %task: index) tasks 4 {
  %0 = arith.constant 0 : index
  %far = arith.constant 1000 : index
  %is_far = arith.cmpi eq, %task, %far : index
  scf.if %is_far {
    %v = memref.load %x[%far] : memref<?xf32>
  }
  scf.for %i = %0 to %0 step %far {
    %v = memref.load %x[%far] : memref<?xf32>
  }
  %ok = arith.constant 0 : i64
  loop.return %ok
}
func.func @main() {
  %bytes = arith.constant 16 : index
  %tasks = arith.constant 4 : index
  %x = host.allocate %bytes : memref<?xf32>
  host.launch @guarded_or_never_run tasks %tasks (%x)
  func.return
}
