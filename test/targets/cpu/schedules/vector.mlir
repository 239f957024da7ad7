// RUN: stepwell-opt %s -p schedule-kernels --target cpu:x86-64-v3 | FileCheck %s

// CHECK-LABEL: kern.kernel @whole_vectors [] (%in: memref<?xf32>, %out: memref<?xf32>, %task: index) tasks 1 {
// CHECK:      %[[X:.*]] = vector.load %in[%[[AT:.*]]] : memref<?xf32>, vector<8xf32>
// CHECK-NEXT: %[[Y:.*]] = arith.negf %[[X]]
// CHECK-NEXT: vector.store %[[Y]], %out[%[[AT]]]
// CHECK-NOT:  mask
// CHECK:      loop.return
kern.kernel @whole_vectors [] (%in: !kern.buffer<[4, 16], f32>, %out: !kern.buffer<[4, 16], f32>) {
  lin.generic [i0 < 4, i1 < 16] {
    %x = lin.read %in[i0, i1] : f32
    %y = arith.negf %x : f32
    lin.write %y, %out[i0, i1]
  }
}

// CHECK-LABEL: kern.kernel @masked_tail [n0] (%in: memref<?xf32>, %out: memref<?xf32>, %n0: index, %task: index)
// CHECK:      vector.store
// CHECK:      %[[REST:.*]] = arith.remui
// CHECK:      %[[MASK:.*]] = vector.create_mask %[[REST]] : vector<8xi1>
// CHECK:      %[[X:.*]] = vector.maskedload %in[%[[AT:.*]]], %[[MASK]],
// CHECK-NEXT: %[[Y:.*]] = arith.negf %[[X]]
// CHECK-NEXT: vector.maskedstore %out[%[[AT]]], %[[MASK]], %[[Y]]
kern.kernel @masked_tail [n0] (%in: !kern.buffer<[n0], f32>, %out: !kern.buffer<[n0], f32>) {
  lin.generic [i0 < n0] {
    %x = lin.read %in[i0] : f32
    %y = arith.negf %x : f32
    lin.write %y, %out[i0]
  }
}

// The sum is computed in four vectors, once for a row, ahead of the loop over its elements.
// CHECK-LABEL: kern.kernel @row_reduction
// CHECK:      %[[PARTS:.*]] = scf.for {{.*}} iter_args(%[[SO_FAR:.*]] = %{{.*}}) -> (vector<32xf32>)
// CHECK:        %[[TERM:.*]] = vector.load %in
// CHECK-NEXT:   arith.addf %[[SO_FAR]], %[[TERM]]
// CHECK-COUNT-4: vector.shuffle %[[PARTS]], %[[PARTS]]
// CHECK:      %[[SUM:.*]] = vector.reduction <add>, %{{.*}} : vector<8xf32>
// CHECK-NEXT: %[[SUMS:.*]] = vector.broadcast %[[SUM]]
// CHECK-NEXT: scf.for
// CHECK:        %[[X:.*]] = vector.load %in
// CHECK-NEXT:   arith.divf %[[X]], %[[SUMS]]
kern.kernel @row_reduction [] (%in: !kern.buffer<[3, 256], f32>, %out: !kern.buffer<[3, 256], f32>) {
  lin.generic [i0 < 3, i1 < 256] {
    %sum = lin.reduce add [k0 < 256] : f32 {
      %term = lin.read %in[i0, k0] : f32
      lin.yield %term
    }
    %x = lin.read %in[i0, i1] : f32
    %y = arith.divf %x, %sum : f32
    lin.write %y, %out[i0, i1]
  }
}

// Each lane has a sum of its own, so lanes are never combined.
// CHECK-LABEL: kern.kernel @column_reduction
// CHECK:     %[[SUMS:.*]] = scf.for {{.*}} -> (vector<8xf32>)
// CHECK:       vector.load %in
// CHECK:     vector.store %[[SUMS]], %out
kern.kernel @column_reduction [] (%in: !kern.buffer<[100, 64], f32>, %out: !kern.buffer<[64], f32>) {
  lin.generic [i0 < 64] {
    %sum = lin.reduce add [k0 < 100] : f32 {
      %term = lin.read %in[k0, i0] : f32
      lin.yield %term
    }
    lin.write %sum, %out[i0]
  }
}

// CHECK-LABEL: kern.kernel @gather
// CHECK:      %[[LAST:.*]] = arith.constant 99 : index
// CHECK:      %[[LASTS:.*]] = vector.broadcast %[[LAST]]
// CHECK:      %[[IDS:.*]] = vector.load %ids
// CHECK-NEXT: %[[INDICES:.*]] = loop.index_cast %[[IDS]]
// CHECK-NEXT: %[[BELOW:.*]] = arith.minsi %[[INDICES]], %[[LASTS]]
// CHECK-NEXT: %[[CLAMPED:.*]] = arith.maxsi %[[BELOW]],
// CHECK-NEXT: %[[X:.*]] = loop.gather %table, %[[CLAMPED]],
// CHECK-NEXT: vector.store %[[X]], %out
kern.kernel @gather [] (%ids: !kern.buffer<[64], i64>, %table: !kern.buffer<[100], f32>, %out: !kern.buffer<[64], f32>) {
  lin.generic [i0 < 64] {
    %id = lin.read %ids[i0] : i64
    lin.index j0 < 100 = %id
    %x = lin.read %table[j0] : f32
    lin.write %x, %out[i0]
  }
}

// A failed assertion becomes the task's status.
// CHECK-LABEL: kern.kernel @whole_rows_need_no_gather
// CHECK:      %[[STATUS:.*]] = loop.alloca : memref<1xi64>
// CHECK:      %[[FAILED:.*]] = arith.constant 1 : i64
// CHECK:      %[[ID:.*]] = memref.load %ids
// CHECK:      %[[INSIDE:.*]] = arith.cmpi ult, %[[ID]],
// CHECK:      %[[NEW:.*]] = arith.select %[[INSIDE]], %{{.*}}, %[[FAILED]]
// CHECK-NEXT: memref.store %[[NEW]], %[[STATUS]]
// CHECK:      %[[X:.*]] = vector.load %table
// CHECK:      vector.store %[[X]], %out
// CHECK:      %[[RESULT:.*]] = memref.load %[[STATUS]]
// CHECK-NEXT: loop.return %[[RESULT]]
kern.kernel @whole_rows_need_no_gather [] (%ids: !kern.buffer<[3], i64>, %table: !kern.buffer<[100, 64], f32>, %out: !kern.buffer<[3, 64], f32>) {
  lin.generic [i0 < 3, i1 < 64] {
    %id = lin.read %ids[i0] : i64
    %size = sym.size 100
    %inside = arith.cmpi ult, %id, %size : i64
    lin.assert %inside else 0
    lin.index j0 < 100 = %id
    %x = lin.read %table[j0, i1] : f32
    lin.write %x, %out[i0, i1]
  }
}

// A square is loaded row by row, and shuffled.
// CHECK-LABEL: kern.kernel @transpose
// CHECK-COUNT-8: vector.load %in{{.*}} vector<8xf32>
// CHECK:         vector.shuffle
// CHECK-NOT:     loop.{{gather|scatter}}
// CHECK:         loop.return
kern.kernel @transpose [] (%in: !kern.buffer<[64, 32], f32>, %out: !kern.buffer<[32, 64], f32>) {
  lin.generic [i0 < 32, i1 < 64] {
    %x = lin.read %in[i1, i0] : f32
    lin.write %x, %out[i0, i1]
  }
}

// CHECK-LABEL: kern.kernel @independent_iterations
// CHECK:     vector.store {{.*}} vector<8xf32>
// CHECK-LABEL: kern.kernel @dependent_iterations
// CHECK-NOT: vector.store
kern.kernel @independent_iterations [] (%in: !kern.buffer<[64], f32>, %out: !kern.buffer<[64], f32>) {
  lin.routine [] () {
    lin.for independent [k0 < 64] {
      %x = lin.read %in[k0] : f32
      lin.write %x, %out[k0]
    }
  }
}
kern.kernel @dependent_iterations [] (%in: !kern.buffer<[64], f32>, %out: !kern.buffer<[64], f32>) {
  lin.routine [] () {
    lin.for [k0 < 64] {
      %x = lin.read %in[k0] : f32
      lin.write %x, %out[k0]
    }
  }
}
