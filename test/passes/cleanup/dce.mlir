// RUN: stepwell-opt %s --split-input-file -p dce | FileCheck %s

// CHECK-LABEL: @unused_nodes(
// CHECK-NEXT: onnx.RandomUniformLike
// CHECK-NEXT: %y = onnx.Neg(%x)
// CHECK-NEXT: func.return %y
func.func @unused_nodes(%x: !sym.tensor<[n], f32>) -> !onnx.unknown {
  %a = onnx.Relu(%x)
  %b = onnx.Exp(%a)
  %moves_the_count_on = onnx.RandomUniformLike(%x)
  %y = onnx.Neg(%x)
  func.return %y : !onnx.unknown
}

// -----

// CHECK-LABEL: @a_symbol_is_a_use(
// CHECK-NEXT: ctrl.bind [v0] = %count
// CHECK-NEXT: %y = lin.generic [i0 < v0]
// CHECK-NEXT:   %id = lin.read %count[0]
// CHECK-NEXT:   lin.index j0 < 4 = %id
// CHECK-NEXT:   %v = lin.read %x[j0]
// CHECK-NEXT:   lin.yield %v
func.func @a_symbol_is_a_use(%x: !sym.tensor<[4], f32>, %count: !sym.tensor<[1], i64>) -> !sym.tensor<[], f32> {
  ctrl.bind [v0] = %count
  ctrl.bind [v1] = %count
  %y = lin.generic [i0 < v0] : !sym.tensor<[v0], f32> {
    %id = lin.read %count[0] : i64
    lin.index j0 < 4 = %id
    lin.index j1 < 4 = %id
    %v = lin.read %x[j0] : f32
    %w = lin.read %x[j1] : f32
    lin.yield %v
  }
  %z = lin.generic [] : !sym.tensor<[], f32> {
    %sum = lin.reduce add [k0 < v0] : f32 {
      %v = lin.read %y[k0] : f32
      lin.yield %v
    }
    lin.yield %sum
  }
  func.return %z : !sym.tensor<[], f32>
}

// CHECK-LABEL: @checks_stay(
// CHECK-NEXT: sym.check n <= 4
// CHECK-NEXT: %checked = lin.generic
// CHECK:        lin.assert
// CHECK:      ctrl.if n
// CHECK-NEXT:   sym.check n == 1
func.func @checks_stay(%x: !sym.tensor<[n], bool>) {
  sym.check n <= 4 else "too long"
  %checked = lin.generic [i0 < n] : !sym.tensor<[n], bool> {
    %v = lin.read %x[i0] : i1
    lin.assert %v else "false"
    lin.yield %v
  }
  ctrl.if n [] {
    sym.check n == 1 else "not one"
    ctrl.yield() []
  } else {
    ctrl.yield() []
  }
  func.return
}

// -----

// CHECK-LABEL: kern.kernel @writes_stay
// CHECK-NEXT: lin.routine
// CHECK-NEXT:   lin.for [k0 < 4]
// CHECK-NEXT:     %v = lin.load %out[0]
// CHECK-NEXT:     lin.write %v, %out[k0]
kern.kernel @writes_stay [] (%out: !kern.buffer<[4], f32>) {
  lin.routine [] () {
    %unused = lin.variable : !kern.buffer<[], f32>
    lin.for [k0 < 4] {
      %v = lin.load %out[0] : f32
      %w = lin.load %out[1] : f32
      lin.write %v, %out[k0]
    }
  }
}

// CHECK-LABEL: @launches_stay(
// CHECK-NEXT: ctrl.if n
// CHECK-NEXT:   kern.launch @writes_stay
func.func @launches_stay(%x: !kern.buffer<[n], f32>, %y: !kern.buffer<[4], f32>) {
  %unused = kern.alloc : !kern.buffer<[n], f32>
  ctrl.if n [] {
    kern.launch @writes_stay [] reads() writes(%y)
    ctrl.yield() []
  } else {
    ctrl.yield() []
  }
  func.return
}

// -----

// CHECK-LABEL: kern.kernel @terminators_stay
// CHECK-NOT:  vector.load
// CHECK:      scf.for
// CHECK-NEXT:   %v = memref.load
// CHECK-NEXT:   memref.store %v
// CHECK-NEXT:   scf.yield %v
// CHECK-NOT:  scf.for
// CHECK:      loop.return
kern.kernel @terminators_stay [] (%x: memref<?xf32>, %task: index) tasks 8 {
  %0 = arith.constant 0 : index
  %1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %unused = vector.load %x[%task] : memref<?xf32>, vector<8xf32>
  %last = scf.for %i = %0 to %task step %1 iter_args(%a = %zero) -> (f32) {
    %v = memref.load %x[%i] : memref<?xf32>
    memref.store %v, %x[%task] : memref<?xf32>
    scf.yield %v : f32
  }
  %sum = scf.for %i = %0 to %task step %1 iter_args(%a = %zero) -> (f32) {
    %b = arith.addf %a, %a : f32
    scf.yield %b : f32
  }
  %ok = arith.constant 0 : i64
  loop.return %ok
}
