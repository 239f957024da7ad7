// ONNX nodes, before their shapes are inferred.
module attributes {stepwell.weights = #sym.store<"model.onnx", "9f86d081884c7d65">} {
  func.func @main(%x: !sym.tensor<[n, 3, 8], f32>, %flag: !sym.tensor<[], bool>) -> !onnx.unknown {
    %w = sym.constant stored "conv.weight" : !sym.tensor<[4, 3, 3], f32>
    %y = onnx.Conv(%x, %w) {pads = [1, 1]} : !sym.tensor<[n, 4, 8], f32> loc("conv1")
    %none = onnx.none
    %six = sym.constant f32 [6.0] : !sym.tensor<[], f32>
    %clipped = onnx.Clip(%y, %none, %six)
    %z = onnx.If(%flag) else_branch {
      onnx.yield(%clipped)
    } then_branch {
      %swish = onnx.custom "com.acme" "Swish"(%y) {beta = 1.5}
      onnx.yield(%swish)
    }
    func.return %z : !onnx.unknown
  }
  func.func @text(%words: !onnx.strings<[n]>, %counts: !onnx.map<string, f32>,
                  %scores: !onnx.maps<n, ["cat", "dog"]>) {
    func.return
  }
  func.func @other_types(%items: !onnx.sequence<[?, 3], f32>, %any: !onnx.unranked<f32>,
                         %shape: !onnx.optional<!sym.tensor<[2], i64>>) {
    %given = onnx.OptionalGetElement(%shape)
    %ones = onnx.ConstantOfShape(%given) {value = tensor f32 [1.0] : !sym.tensor<[1], f32>}
    func.return
  }
}
