// RUN: stepwell-opt %s | stepwell-opt | FileCheck %s

// CHECK: stepwell.weights = #sym.store<"modèle \22v2\22.onnx", "9f86d0">
builtin.module attributes {stepwell.weights = #sym.store<"modèle \"v2\".onnx", "9f86d0">} {

// CHECK-LABEL: @types(
// CHECK-SAME: %scalar: !sym.tensor<[], bf16>
// CHECK-SAME: %empty: !sym.tensor<[0, n], u8>
// CHECK-SAME: %laid_out: !sym.tensor<[n, 32, 7], f32, block d1 by 16, halo [0:0, 0:0, 1:2]>
func.func @types(%scalar: !sym.tensor<[], bf16>, %empty: !sym.tensor<[0, n], u8>,
                 %laid_out: !sym.tensor<[n, 32, 7], f32, halo [0:0, 0:0, 1:2], block d1 by 16>) {
  func.return
}

// CHECK-LABEL: @constants(
// CHECK-NEXT: %special = sym.constant f32 [inf, -inf, nan, -0.0, 0.0] : !sym.tensor<[5], f32>
// CHECK-NEXT: %shortest = sym.constant f32 [0.1, 1.0e-45, 3.4028235e+38, 2.0] : !sym.tensor<[2, 2], f32>
// CHECK-NEXT: %double = sym.constant f64 [0.10000000001] : !sym.tensor<[], f64>
// CHECK-NEXT: %limits = sym.constant i64 [-9223372036854775808, 9223372036854775807]
// CHECK-NEXT: %sizes = sym.constant i64 [n, 2*n + 1] : !sym.tensor<[2], i64>
// CHECK-NEXT: %empty = sym.constant f32 [] : !sym.tensor<[0], f32>
// CHECK-NEXT: %stored = sym.constant stored "权重 \22w\22" : !sym.tensor<[64, 3], f16>
// CHECK-NEXT: %computed = sym.constant computed 3 : !sym.tensor<[128], f32>
func.func @constants(%x: !sym.tensor<[n], f32>) {
  %special = sym.constant f32 [inf, -inf, nan, -0.0, 0.0] : !sym.tensor<[5], f32>
  %shortest = sym.constant f32 [0.10000000001, 1.4e-45, 3.40282347e+38, 2] : !sym.tensor<[2, 2], f32>
  %double = sym.constant f64 [0.10000000001] : !sym.tensor<[], f64>
  %limits = sym.constant i64 [-9223372036854775808, 9223372036854775807] : !sym.tensor<[2], i64>
  %sizes = sym.constant i64 [n, 1 + n + n] : !sym.tensor<[2], i64>
  %empty = sym.constant f32 [] : !sym.tensor<[0], f32>
  %stored = sym.constant stored "权重 \"w\"" : !sym.tensor<[64, 3], f16>
  %computed = sym.constant computed 3 : !sym.tensor<[128], f32>
  func.return
}

// CHECK-LABEL: @checks(
// CHECK-NEXT: sym.check n == m else "they differ"{{$}}
// CHECK-NEXT: sym.check n <= 512 else "nœud \22é\22: {} of {}\0A" [n, 512] loc("nœud \22é\22")
// CHECK-NEXT: sym.check 1 <= m else "empty" loc(fused["层/0", "a\5Cb"])
func.func @checks(%x: !sym.tensor<[n, m], f32>) {
  sym.check n == m else "they differ"
  sym.check n <= 512 else "nœud \"é\": {} of {}\n" [n, 512] loc("nœud \"é\"")
  sym.check 1 <= m else "empty" loc(fused["层/0", "a\\b"])
  func.return
}

}
