// RUN: stepwell-opt %s --split-input-file --verify-diagnostics -p infer-shapes,infer-shapes

func.func @right(%x: !sym.tensor<[n, 4], f32>) {
  %y = onnx.Transpose(%x) : !sym.tensor<[4, n], f32>
  %z = onnx.NonZero(%x) binds [found] : !sym.tensor<[2, found], i64>
  func.return
}

// -----

func.func @wrong_size(%x: !sym.tensor<[n, m], f32>) {
  // expected-error @below {{node 'turn' (Transpose): result 0 is !sym.tensor<[m, n], f32>, not}}
  %y = onnx.Transpose(%x) : !sym.tensor<[n, m], f32> loc("turn")
  func.return
}

// -----

func.func @wrong_type_of_a_node_that_folds(%x: !sym.tensor<[n], f32>) {
  // expected-error @below {{result 0 is !sym.tensor<[1], i64>, not !sym.tensor<[1], i32>}}
  %y = onnx.Shape(%x) : !sym.tensor<[1], i32>
  func.return
}
