// RUN: stepwell opt %s -p infer-shapes | stepwell opt | filecheck %s --check-prefix=TYPES
// RUN: stepwell opt %s -p onnx-to-linalg | stepwell opt | filecheck %s
// RUN: stepwell opt %s -p onnx-to-linalg,linalg-to-kernels | stepwell opt -p kernels-to-loops | stepwell opt | filecheck %s --check-prefix=HOST

builtin.module attributes {stepwell.version = 2 : i64, stepwell.level = "onnx", stepwell.target = "cpu"} {
  func.func @main(%words: !onnx.strings<[n]>, %counts: !onnx.map<string, f32>) -> (!onnx.unknown, !onnx.unknown) {
    %matches = onnx.RegexFullMatch(%words) {pattern = "a+"}
    %row = onnx.custom "ai.onnx.ml" "DictVectorizer"(%counts) {string_vocabulary = ["a", "b"]}
    %maps = onnx.custom "ai.onnx.ml" "ZipMap"(%row) {classlabels_strings = ["x", "y"]}
    func.return %matches, %maps : !onnx.unknown, !onnx.unknown
  }
}

// TYPES: onnx.RegexFullMatch(%words) {pattern = "a+"} : !sym.tensor<[n], bool>
// TYPES: : !onnx.maps<1, ["x", "y"]>

// Strings are their ends and their text. Only the pattern needs a library; the keys are hashed.
// CHECK:      func.func @main(%{{.*}}: !sym.tensor<[n], i64>, %{{.*}}: !sym.tensor<[p0], u8>,
// CHECK-SAME:   interface = (!onnx.strings<[n]>, !onnx.map<string, f32>)
// CHECK:      ctrl.call [v{{[0-9]+}}] = "full_match" ["a+"] (%{{.*}}, %{{.*}}) : !sym.tensor<[v{{[0-9]+}}], bool>
// CHECK-NOT:  ctrl.call

// HOST: host.call "full_match" ["a+"] (%{{.*}}) : memref<?xi8>, index
