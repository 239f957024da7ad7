builtin.module attributes {stepwell.version = 2 : i64, stepwell.level = "onnx", stepwell.target = "cpu:x86-64-v2"} {
  func.func @main(%x: !sym.tensor<[n, 4], f32>, %row: !sym.tensor<[n], i64>) -> (!sym.tensor<[n, 2], f32>, !onnx.unranked<f32>, !sym.tensor<[2, 2], f32>) attributes {inputs = ["x", "row"], outputs = ["y", "picked", "best"]} {
    %w = sym.constant f32 [1.0, -1.0, 2.0, 0.0, 0.0, 3.0, -2.0, 1.0] : !sym.tensor<[4, 2], f32>
    %product = onnx.MatMul(%x, %w) : !sym.tensor<[n, 2], f32> loc("MatMul->product")
    %y = onnx.Softmax(%product) : !sym.tensor<[n, 2], f32> loc("Softmax->y")
    %rows = onnx.Gather(%product, %row) : !sym.tensor<[n, 2], f32> loc("Gather->rows")
    %picked = onnx.Squeeze(%rows) : !onnx.unranked<f32> loc("Squeeze->picked")
    %two = sym.constant i64 [2] : !sym.tensor<[1], i64>
    %best, %places = onnx.TopK(%product, %two) {axis = 0} : !sym.tensor<[2, 2], f32>, !sym.tensor<[2, 2], i64> loc("TopK->best")
    func.return %y, %picked, %best : !sym.tensor<[n, 2], f32>, !onnx.unranked<f32>, !sym.tensor<[2, 2], f32>
  }
}
