// RUN: stepwell-opt %s | stepwell-opt | FileCheck %s

// CHECK-LABEL: kern.kernel @memory
// CHECK:      %lanes = loop.step : vector<4xindex>
// CHECK-NEXT: %v = loop.gather %in, %lanes, %mask, %padding : vector<4xf32>
// CHECK-NEXT: loop.scatter %out, %lanes, %mask, %v
// CHECK-NEXT: loop.prefetch %in, %task
// CHECK:      loop.return %status
kern.kernel @memory [] (%in: memref<?xf32>, %out: memref<?xf32>, %task: index) tasks 1 {
  %mask = vector.create_mask %task : vector<4xi1>
  %padding = vector.load %in[%task] : memref<?xf32>, vector<4xf32>
  %lanes = loop.step : vector<4xindex>
  %v = loop.gather %in, %lanes, %mask, %padding : vector<4xf32>
  loop.scatter %out, %lanes, %mask, %v
  loop.prefetch %in, %task
  %status = arith.constant 0 : i64
  loop.return %status
}

// CHECK-LABEL: @lanewise
// CHECK:      %less = loop.cmpf olt, %a, %b : vector<4xi1>
// CHECK-NEXT: %least = loop.select %less, %a, %b : vector<4xf32>
// CHECK-NEXT: %signed = loop.fptosi %least : vector<4xi32>
// CHECK-NEXT: %unsigned = loop.fptoui %least : vector<4xi32>
// CHECK-NEXT: %above = loop.cmpi ugt, %signed, %unsigned : vector<4xi1>
// CHECK-NEXT: %wide = loop.extsi %signed : vector<4xi64>
// CHECK-NEXT: %flag = loop.extui %above : vector<4xi8>
// CHECK-NEXT: %narrow = loop.trunci %wide : vector<4xi16>
// CHECK-NEXT: %at = loop.index_cast %wide : vector<4xindex>
// CHECK-NEXT: %c = loop.sitofp %narrow : vector<4xf32>
// CHECK-NEXT: %d = loop.uitofp %flag : vector<4xf64>
kern.kernel @lanewise [] (%x: memref<?xf32>, %y: memref<?xf32>, %task: index) tasks 1 {
  %a = vector.load %x[%task] : memref<?xf32>, vector<4xf32>
  %b = vector.load %y[%task] : memref<?xf32>, vector<4xf32>
  %less = loop.cmpf olt, %a, %b : vector<4xi1>
  %least = loop.select %less, %a, %b : vector<4xf32>
  %signed = loop.fptosi %least : vector<4xi32>
  %unsigned = loop.fptoui %least : vector<4xi32>
  %above = loop.cmpi ugt, %signed, %unsigned : vector<4xi1>
  %wide = loop.extsi %signed : vector<4xi64>
  %flag = loop.extui %above : vector<4xi8>
  %narrow = loop.trunci %wide : vector<4xi16>
  %at = loop.index_cast %wide : vector<4xindex>
  %c = loop.sitofp %narrow : vector<4xf32>
  %d = loop.uitofp %flag : vector<4xf64>
  %status = arith.constant 0 : i64
  loop.return %status
}
