// Two layers, each of which appends to a state of its own in place.
func.func @main(%a: !sym.tensor<[n], f32>, %b: !sym.tensor<[n], f32>) -> (!sym.tensor<[n + 1], f32>, !sym.tensor<[n + 1], f32>)
    attributes {inputs = ["a", "b"], outputs = ["c", "d"], carry = [{output = "c", input = "a", axis = 0}, {output = "d", input = "b", axis = 0}]} {
  %c, %d = ctrl.repeat 2 () each (%past = [%a, %b]) : !sym.tensor<[n + 1], f32>, !sym.tensor<[n + 1], f32> nodes [["first", "second"]] {
    %row = sym.constant [f32 [1.0], f32 [2.0]] : !sym.tensor<[1], f32>
    %present = lin.update %past from n with %row : !sym.tensor<[n + 1], f32> loc("first")
    ctrl.yield(%present) []
  }
  func.return %c, %d : !sym.tensor<[n + 1], f32>, !sym.tensor<[n + 1], f32>
}
