// A state whose first element each run sets to 1, as calls of the runtime.
kern.kernel @one [] (%out: memref<?xf32>, %task: index) tasks 1 {
  %one = arith.constant 1.0 : f32
  memref.store %one, %out[%task] : memref<?xf32>
  %passed = arith.constant 0 : i64
  loop.return %passed
}

func.func @main(%past: memref<?xf32>) -> (memref<?xf32>, index)
    attributes {signature = (!kern.buffer<[4], f32>) -> !kern.buffer<[4], f32>, inputs = ["past"], outputs = ["present"], carry = [{output = "present", input = "past", axis = 0}]} {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %four = arith.constant 4 : index
  %bytes = arith.constant 16 : index
  %present = host.update %past, %bytes, %zero, %four, %bytes : memref<?xf32>
  host.launch @one tasks %one (%present)
  func.return %present, %four : memref<?xf32>, index
}
