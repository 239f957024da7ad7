// RUN: stepwell-opt %s --split-input-file | stepwell-opt --split-input-file | FileCheck %s

// CHECK-LABEL: @contraction(
// CHECK-NEXT: %y = lin.generic [i0 < n, i1 < 16] : !sym.tensor<[n, 16], f32> schedule #cpu.register_tile<columns = i1, width = 8> {
// CHECK-NEXT:   %sum = lin.reduce add [k0 < 4] : f32 {
// CHECK-NEXT:     %a = lin.read %x[i0, k0] : f32
// CHECK-NEXT:     %b = lin.read %w[i1/8, k0, i1 mod 8] : f32
// CHECK-NEXT:     %p = arith.mulf %a, %b : f32
// CHECK-NEXT:     lin.yield %p
// CHECK-NEXT:   }
// CHECK-NEXT:   %gate = lin.logistic %sum
// CHECK-NEXT:   %rounded = lin.round %gate to bf16
// CHECK-NEXT:   lin.yield %rounded
// CHECK-NEXT: } loc(fused["fc", "σ"])
func.func @contraction(%x: !sym.tensor<[n, 4], f16>, %w: !sym.tensor<[2, 4, 8], f32>) {
  %y = lin.generic [i0 < n, i1 < 16] : !sym.tensor<[n, 16], f32> schedule #cpu.register_tile<columns = i1, width = 8> {
    %sum = lin.reduce add [k0 < 4] : f32 {
      %a = lin.read %x[i0, k0] : f32
      %b = lin.read %w[i1/8, k0, i1 mod 8] : f32
      %p = arith.mulf %a, %b : f32
      lin.yield %p
    }
    %gate = lin.logistic %sum
    %rounded = lin.round %gate to bf16
    lin.yield %rounded
  } loc(fused["fc", "σ"])
  func.return
}

// CHECK-LABEL: @indices_from_data(
// CHECK:      lin.assert %ok else "nœud \22g\22: out of range"
// CHECK-NEXT: lin.assert %ok else 1
// CHECK-NEXT: lin.index j0 < m = %id
// CHECK:      lin.read %table[j0 - 1] else %padding : f32
func.func @indices_from_data(%table: !sym.tensor<[m], f32>, %ids: !sym.tensor<[n], i64>) {
  %y = lin.generic [i0 < n] : !sym.tensor<[n], f32> {
    %id = lin.read %ids[i0] : i64
    %size = sym.size m
    %ok = arith.cmpi ult, %id, %size : i64
    lin.assert %ok else "nœud \"g\": out of range"
    lin.assert %ok else 1
    lin.index j0 < m = %id
    %padding = arith.constant 0.0 : f32
    %v = lin.read %table[j0 - 1] else %padding : f32
    lin.yield %v
  }
  func.return
}

// -----

// CHECK-LABEL: @special_floats_on_buffers(
// CHECK-NEXT: lin.generic [] {
// CHECK-NEXT:   %low = arith.constant 0x{{ff800000|FF800000}} : f32
// CHECK-NEXT:   %undefined = arith.constant 0x{{7fc00000|7FC00000}} : f32
// CHECK-NEXT:   %zero = arith.constant -0.000000e+00 : f32
// CHECK-NEXT:   lin.write %zero, %y[]
func.func @special_floats_on_buffers(%y: !kern.buffer<[], f32>) {
  lin.generic [] {
    %low = arith.constant 0xFF800000 : f32
    %undefined = arith.constant 0x7FC00000 : f32
    %zero = arith.constant -0.0 : f32
    lin.write %zero, %y[]
  }
  func.return
}

// -----

// CHECK-LABEL: @concat(
// CHECK-NEXT: %y = lin.concat(%a, %b, %a) axis 1 : !sym.tensor<[2, 2*n + 3], f32>
func.func @concat(%a: !sym.tensor<[2, n], f32>, %b: !sym.tensor<[2, 3], f32>) {
  %y = lin.concat(%a, %b, %a) axis 1 : !sym.tensor<[2, n + 3 + n], f32>
  func.return
}
