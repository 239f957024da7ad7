// A state to which each run appends a 1, on buffers.
kern.kernel @one [] (%out: !kern.buffer<[1], f32>) {
  lin.generic [i0 < 1] {
    %one = arith.constant 1.0 : f32
    lin.write %one, %out[0]
  }
}

func.func @main(%past: !kern.buffer<[n], f32>) -> !kern.buffer<[n + 1], f32>
    attributes {inputs = ["past"], outputs = ["present"], carry = [{output = "present", input = "past", axis = 0}]} {
  %present = kern.update %past from n to n + 1 : !kern.buffer<[n + 1], f32>
  %end = kern.view %present from n : !kern.buffer<[1], f32>
  kern.launch @one [] reads() writes(%end)
  func.return %present : !kern.buffer<[n + 1], f32>
}
