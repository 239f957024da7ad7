// RUN: stepwell translate %s --to mlir | FileCheck %s

module attributes {stepwell.target = "cpu:x86-64-v3"} {
  // An index that cannot be negative goes straight into its memref. The runtime's poll is gone.
  // CHECK-LABEL: func.func @plain(%x: memref<?xf32>, %n0: index, %task: index, %scratch: memref<4194304xi8>) -> i64 attributes {acme.bank = 2 : i64} {
  // CHECK-NEXT:    %[[V:.*]] = vector.load %x[%task] : memref<?xf32>, vector<4xf32>
  // CHECK-NEXT:    %[[M:.*]] = arith.cmpf olt, %[[V]], %[[V]] : vector<4xf32>
  // CHECK-NEXT:    vector.maskedstore %x[%task], %[[M]], %[[V]]
  // CHECK-NEXT:    %ok = arith.constant 0 : i64
  // CHECK-NEXT:    func.return %ok : i64
  // CHECK-LABEL: func.func @plain.tasks(%n0: index) -> index {
  // CHECK-NEXT:    %[[TWO:.*]] = arith.constant 2 : index
  // CHECK-NEXT:    %[[COUNT:.*]] = arith.muli %n0, %[[TWO]] : index
  // CHECK-NEXT:    func.return %[[COUNT]] : index
  kern.kernel @plain [n0] (%x: memref<?xf32>, %n0: index, %task: index) tasks 2*n0 {
    %v = vector.load %x[%task] : memref<?xf32>, vector<4xf32>
    %m = loop.cmpf olt, %v, %v : vector<4xi1>
    vector.maskedstore %x[%task], %m, %v : memref<?xf32>, vector<4xi1>, vector<4xf32>
    loop.poll %n0
    %ok = arith.constant 0 : i64
    loop.return %ok
  } attributes {acme.bank = 2 : i64, acme.sizes = #sym.sizes<[3]>}

  // One that may reach into a halo goes into the memory behind a view.
  // CHECK-LABEL: func.func @halo(%x: memref<?xf32, strided<[1], offset: ?>>, %y: memref<?xi8>, %task: index
  // CHECK-NEXT:    %[[BASE:.*]], %[[OFFSET:.*]], %{{.*}}, %{{.*}} = memref.extract_strided_metadata %x
  // CHECK:         %[[WHOLE:.*]] = memref.reinterpret_cast %[[BASE]] to offset: [0]
  // CHECK:         %[[AT:.*]] = arith.addi %[[OFFSET]], %before : index
  // CHECK-NEXT:    %[[X:.*]] = memref.load %[[WHOLE]][%[[AT]]] : memref<?xf32>
  // A float that does not fit the integer gives no poison.
  // CHECK-NEXT:    %[[LOW:.*]] = arith.constant -1.28{{0*}}e+02 : f32
  // CHECK-NEXT:    %[[HIGH:.*]] = arith.constant 1.28{{0*}}e+02 : f32
  // CHECK-NEXT:    %[[ABOVE:.*]] = arith.cmpf ogt, %[[X]], %[[LOW]]
  // CHECK-NEXT:    %[[BELOW:.*]] = arith.cmpf olt, %[[X]], %[[HIGH]]
  // CHECK-NEXT:    %[[FITS:.*]] = arith.andi %[[ABOVE]], %[[BELOW]]
  // CHECK-NEXT:    %[[CAST:.*]] = arith.fptosi %[[X]] : f32 to i8
  // CHECK-NEXT:    %[[LEAST:.*]] = arith.constant -128 : i8
  // CHECK-NEXT:    %[[BYTE:.*]] = arith.select %[[FITS]], %[[CAST]], %[[LEAST]]
  // CHECK-NEXT:    memref.store %[[BYTE]], %y[%task]
  kern.kernel @halo [] (%x: memref<?xf32>, %y: memref<?xi8>, %task: index) tasks 4 {
    %one = arith.constant 1 : index
    %before = arith.subi %task, %one : index
    %v = memref.load %x[%before] : memref<?xf32>
    %byte = arith.fptosi %v : f32 to i8
    memref.store %byte, %y[%task] : memref<?xi8>
    %ok = arith.constant 0 : i64
    loop.return %ok
  }
}
