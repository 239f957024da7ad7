// RUN: stepwell-opt %s --split-input-file -p cse | FileCheck %s

// CHECK-LABEL: @nodes(
// CHECK-NEXT: %a = onnx.Elu(%x) loc(fused["first", "second"])
// CHECK-NEXT: %c = onnx.Elu(%x) {alpha = 2.0}
// CHECK-NEXT: %r = onnx.RandomUniformLike(%x)
// CHECK-NEXT: %s = onnx.RandomUniformLike(%x)
// CHECK-NEXT: onnx.Sum(%a, %a, %c, %r, %s)
func.func @nodes(%x: !sym.tensor<[n], f32>) -> !onnx.unknown {
  %a = onnx.Elu(%x) loc("first")
  %b = onnx.Elu(%x) loc("second")
  %c = onnx.Elu(%x) {alpha = 2.0}
  %r = onnx.RandomUniformLike(%x)
  %s = onnx.RandomUniformLike(%x)
  %y = onnx.Sum(%a, %b, %c, %r, %s)
  func.return %y : !onnx.unknown
}

// -----

// The names of loops do not matter, but which loop an index names does.
// CHECK-LABEL: @generics(
// CHECK-NEXT: %a = lin.generic
// CHECK:      } loc(fused["first", "second"])
// CHECK-NEXT: %c = lin.generic
// CHECK:      func.return %a, %a, %c
func.func @generics(%x: !sym.tensor<[n, n], f32>) -> (!sym.tensor<[n, n], f32>, !sym.tensor<[n, n], f32>, !sym.tensor<[n, n], f32>) {
  %a = lin.generic [i0 < n, i1 < n] : !sym.tensor<[n, n], f32> {
    %v = lin.read %x[i1, i0] : f32
    lin.yield %v
  } loc("first")
  %b = lin.generic [row < n, column < n] : !sym.tensor<[n, n], f32> {
    %v = lin.read %x[column, row] : f32
    lin.yield %v
  } loc("second")
  %c = lin.generic [i1 < n, i0 < n] : !sym.tensor<[n, n], f32> {
    %v = lin.read %x[i1, i0] : f32
    lin.yield %v
  }
  func.return %a, %b, %c : !sym.tensor<[n, n], f32>, !sym.tensor<[n, n], f32>, !sym.tensor<[n, n], f32>
}

// CHECK-LABEL: @reductions(
// CHECK:      %a = lin.reduce add [k0 < 4]
// CHECK-NOT:  [k1 < 4]
// CHECK:      %c = lin.reduce add [k2 < 3]
// CHECK:      arith.mulf %a, %a
func.func @reductions(%x: !sym.tensor<[4], f32>) -> !sym.tensor<[], f32> {
  %y = lin.generic [] : !sym.tensor<[], f32> {
    %a = lin.reduce add [k0 < 4] : f32 {
      %v = lin.read %x[k0] : f32
      lin.yield %v
    }
    %b = lin.reduce add [k1 < 4] : f32 {
      %v = lin.read %x[k1] : f32
      lin.yield %v
    }
    %c = lin.reduce add [k2 < 3] : f32 {
      %v = lin.read %x[k2] : f32
      lin.yield %v
    }
    %p = arith.mulf %a, %b : f32
    %q = arith.mulf %p, %c : f32
    lin.yield %q
  }
  func.return %y : !sym.tensor<[], f32>
}

// CHECK-LABEL: @binders_stay(
// CHECK-NEXT: ctrl.bind [v0]
// CHECK-NEXT: ctrl.bind [v1]
// CHECK-NEXT: sym.check v0 == v1
// CHECK-NEXT: func.return
func.func @binders_stay(%count: !sym.tensor<[1], i64>) {
  ctrl.bind [v0] = %count
  ctrl.bind [v1] = %count
  sym.check v0 == v1 else "they differ"
  sym.check v0 == v1 else "they differ"
  func.return
}

// -----

// CHECK-LABEL: kern.kernel @loads_and_writes_stay
// CHECK:      %a = lin.load %out[0]
// CHECK-NEXT: %b = arith.negf %a
// CHECK-NEXT: lin.write %b, %out[0]
// CHECK-NEXT: %c = lin.load %out[0]
// CHECK-NEXT: lin.write %c, %out[1]
// CHECK-NEXT: lin.write %b, %out[0]
kern.kernel @loads_and_writes_stay [] (%out: !kern.buffer<[2], f32>) {
  lin.routine [] () {
    %a = lin.load %out[0] : f32
    %b = arith.negf %a : f32
    lin.write %b, %out[0]
    %c = lin.load %out[0] : f32
    lin.write %c, %out[1]
    %d = arith.negf %a : f32
    lin.write %d, %out[0]
  }
}

// CHECK-LABEL: @memory_stays_apart(
// CHECK-NEXT: %a = kern.alloc
// CHECK-NEXT: %b = kern.alloc
// CHECK-NEXT: kern.launch
// CHECK-NEXT: kern.launch
func.func @memory_stays_apart() {
  %a = kern.alloc : !kern.buffer<[2], f32>
  %b = kern.alloc : !kern.buffer<[2], f32>
  kern.launch @loads_and_writes_stay [] reads() writes(%a)
  kern.launch @loads_and_writes_stay [] reads() writes(%a)
  func.return
}

// -----

// What a branch computes is not there after it, and -0 is not 0.
// CHECK-LABEL: kern.kernel @loops
// CHECK:      scf.if
// CHECK-NEXT:   %inner = arith.addi %twice, %task
// CHECK:      %after = arith.addi %twice, %task
// CHECK-NEXT: arith.constant -0.0
kern.kernel @loops [] (%x: memref<?xf32>, %task: index) tasks 8 {
  %zero = arith.constant 0.0 : f32
  %twice = arith.addi %task, %task : index
  %first = arith.cmpi eq, %twice, %task : index
  scf.if %first {
    %again = arith.addi %task, %task : index
    %inner = arith.addi %again, %task : index
    memref.store %zero, %x[%inner] : memref<?xf32>
  }
  %after = arith.addi %twice, %task : index
  %negative = arith.constant -0.0 : f32
  memref.store %negative, %x[%after] : memref<?xf32>
  %ok = arith.constant 0 : i64
  loop.return %ok
}
