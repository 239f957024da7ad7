// RUN: stepwell-opt %s -p lower-host --split-input-file --verify-diagnostics | FileCheck %s

kern.kernel @k [n0] (%in: memref<?xf32>, %out: memref<?xf32>, %n0: index, %task: index) tasks n0/8 {
}

// Symbols follow the inputs, and each result is followed by its sizes.
// CHECK-LABEL: func.func @launch(
// CHECK-SAME: %x: memref<?xf32>, %[[N:.*]]: index) -> (memref<?xf32>, index, index)
// CHECK-SAME: signature = (!kern.buffer<[n, 3], f32>) -> !kern.buffer<[n, 3], f32>
// CHECK-NEXT: %[[LIMIT:.*]] = arith.constant 512 : index
// CHECK-NEXT: %[[FITS:.*]] = arith.cmpi sle, %[[N]], %[[LIMIT]]
// CHECK-NEXT: host.check %[[FITS]] else "{} rows are too many" (%[[N]])
// CHECK-NEXT: %[[ROW:.*]] = arith.constant 12 : index
// CHECK-NEXT: %[[BYTES:.*]] = arith.muli %[[N]], %[[ROW]]
// CHECK-NEXT: %[[Y:.*]] = host.allocate %[[BYTES]] : memref<?xf32> loc("node")
// CHECK-NEXT: %[[EIGHT:.*]] = arith.constant 8 : index
// CHECK-NEXT: %[[TASKS:.*]] = arith.divui %[[N]], %[[EIGHT]]
// CHECK-NEXT: host.launch @k tasks %[[TASKS]] (%x, %[[Y]], %[[N]]) errors ["out of range"] loc("node")
// CHECK-NEXT: %[[THREE:.*]] = arith.constant 3 : index
// CHECK-NEXT: func.return %[[Y]], %[[N]], %[[THREE]]
func.func @launch(%x: !kern.buffer<[n, 3], f32>) -> !kern.buffer<[n, 3], f32> {
  sym.check n <= 512 else "{} rows are too many" [n]
  %y = kern.alloc : !kern.buffer<[n, 3], f32> loc("node")
  kern.launch @k [n] reads(%x) writes(%y) errors ["out of range"] loc("node")
  func.return %y : !kern.buffer<[n, 3], f32>
}

// CHECK-LABEL: func.func @slots_are_aligned(
// CHECK-NEXT: host.constant stored "w" bytes 200 : memref<?xi16>
// CHECK-NEXT: %[[TOTAL:.*]] = arith.constant 128 : index
// CHECK-NEXT: %[[ARENA:.*]] = host.arena %[[TOTAL]]
// CHECK-NEXT: %[[SECOND:.*]] = arith.constant 64 : index
// CHECK-NEXT: %[[A:.*]] = host.offset %[[ARENA]], %[[SECOND]] : memref<?xf32>
// CHECK-NEXT: %[[SKIPPED:.*]] = arith.constant 12 : index
// CHECK-NEXT: %[[TAIL:.*]] = host.offset %[[A]], %[[SKIPPED]]
// CHECK:      host.launch @k tasks %{{.*}} (%[[A]], %[[TAIL]],
func.func @slots_are_aligned() {
  %w = sym.constant stored "w" : !kern.buffer<[100], f16>
  %s, %t = kern.arena [20, 40]
  %a = kern.slot %t : !kern.buffer<[10], f32>
  %tail = kern.view %a from 3 : !kern.buffer<[7], f32>
  %same = kern.view %a from 0 : !kern.buffer<[2, 5], f32>
  kern.launch @k [16] reads(%same) writes(%tail)
  func.return
}

// -----

// expected-error @below {{takes IR at the loops level, but this is at the kernels level}}
builtin.module {
  kern.kernel @k [] () {
  }
  func.func @not_scheduled() {
    kern.launch @k [] reads() writes()
    func.return
  }
}

// -----

builtin.module attributes {stepwell.level = "loops"} {
  func.func @returns_its_input(%x: !kern.buffer<[4], f32>) -> !kern.buffer<[4], f32> {
    // expected-error @below {{each result must have memory of its own}}
    func.return %x : !kern.buffer<[4], f32>
  }
}
