// RUN: stepwell-opt %s | stepwell-opt | FileCheck %s

kern.kernel @k [n0] (%in: memref<?xf32>, %out: memref<?xf32>, %n0: index, %task: index) tasks n0 {
}

// CHECK-LABEL: @constants(
// CHECK-NEXT: host.constant f32 [inf, -inf, nan, -0.0] bytes 16 : memref<?xf32>
// CHECK-NEXT: host.constant stored "权重 \22w\22" bytes 4096 : memref<?xi16>
// CHECK-NEXT: host.constant computed 2 bytes 64 : memref<?xf32>
func.func @constants() {
  %inline = host.constant f32 [inf, -inf, nan, -0.0] bytes 16 : memref<?xf32>
  %stored = host.constant stored "权重 \"w\"" bytes 4096 : memref<?xi16>
  %computed = host.constant computed 2 bytes 64 : memref<?xf32>
  func.return
}

// CHECK-LABEL: @runtime_calls(
// CHECK-NEXT: host.check %fits else "nœud \22é\22: {} > {}" (%n, %bytes)
// CHECK-NEXT: host.check %fits else "no values" ()
// CHECK-NEXT: %arena = host.arena %bytes : memref<?xi8>
// CHECK-NEXT: %a = host.offset %arena, %n : memref<?xf32>
// CHECK-NEXT: %b = host.allocate %bytes : memref<?xf32> loc("输出")
// CHECK-NEXT: host.launch @k tasks %bytes (%a, %b, %n) errors ["é"]
// CHECK-NEXT: host.release %b
func.func @runtime_calls(%fits: i1, %n: index, %bytes: index) {
  host.check %fits else "nœud \"é\": {} > {}" (%n, %bytes)
  host.check %fits else "no values" ()
  %arena = host.arena %bytes : memref<?xi8>
  %a = host.offset %arena, %n : memref<?xf32>
  %b = host.allocate %bytes : memref<?xf32> loc("输出")
  host.launch @k tasks %bytes (%a, %b, %n) errors ["é"]
  host.release %b
  func.return
}
