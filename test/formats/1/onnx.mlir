builtin.module {
  func.func @main(%x: !sym.tensor<[n, 4], f32>, %row: !sym.tensor<[1], i64>) -> (!sym.tensor<[n, 2], f32>, !sym.tensor<[v0], f32>, !sym.tensor<[1, 2], f32>) attributes {inputs = ["x", "row"], outputs = ["y", "positive", "picked"]} {
    %w = sym.constant f32 [1.0, -1.0, 2.0, 0.0, 0.0, 3.0, -2.0, 1.0] : !sym.tensor<[4, 2], f32>
    %product = onnx.MatMul(%x, %w) : !sym.tensor<[n, 2], f32> loc("MatMul->product")
    %y = onnx.Softmax(%product) : !sym.tensor<[n, 2], f32> loc("Softmax->y")
    %flat = sym.constant i64 [-1] : !sym.tensor<[1], i64>
    %all = onnx.Reshape(%product, %flat) : !sym.tensor<[2*n], f32> loc("Reshape->all")
    %zero = sym.constant f32 [0.0] : !sym.tensor<[], f32>
    %keep = onnx.Greater(%all, %zero) : !sym.tensor<[2*n], bool> loc("Greater->keep")
    %positive = onnx.Compress(%all, %keep) binds [v0] : !sym.tensor<[v0], f32> loc("Compress->positive")
    %picked = onnx.Gather(%product, %row) : !sym.tensor<[1, 2], f32> loc("Gather->picked")
    func.return %y, %positive, %picked : !sym.tensor<[n, 2], f32>, !sym.tensor<[v0], f32>, !sym.tensor<[1, 2], f32>
  }
}
