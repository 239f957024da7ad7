// RUN: stepwell-opt %s -p schedule-kernels{vectorize=false},add-polls,add-polls | FileCheck %s

// CHECK-LABEL: kern.kernel @open_sum
// CHECK:      %[[TOTAL:.*]] = scf.for %[[FIRST:.*]] = %{{.*}} to %[[N:.*]] step %[[CHUNK:.*]] iter_args(%[[SO_FAR:.*]] =
// CHECK-NEXT:   %[[NEXT:.*]] = arith.addi %[[FIRST]], %[[CHUNK]]
// CHECK-NEXT:   %[[END:.*]] = arith.minsi %[[NEXT]], %[[N]]
// CHECK-NEXT:   %[[SUM:.*]] = scf.for %{{.*}} = %[[FIRST]] to %[[END]] step %{{.*}} iter_args(%{{.*}} = %[[SO_FAR]])
// CHECK-NOT:      loop.poll
// CHECK:          scf.yield
// CHECK:        loop.poll
// CHECK-NEXT:   scf.yield %[[SUM]]
// CHECK-NOT:  loop.poll
// CHECK:      memref.store %[[TOTAL]]
kern.kernel @open_sum [n] (%in: !kern.buffer<[n], i64>, %out: !kern.buffer<[], i64>) {
  lin.generic [] {
    %sum = lin.reduce add [k0 < n] : i64 {
      %x = lin.read %in[k0] : i64
      lin.yield %x
    }
    lin.write %sum, %out[]
  }
}

// CHECK-LABEL: kern.kernel @long_sum
// CHECK: loop.poll
kern.kernel @long_sum [] (%in: !kern.buffer<[100000000], i64>, %out: !kern.buffer<[], i64>) {
  lin.generic [] {
    %sum = lin.reduce add [k0 < 100000000] : i64 {
      %x = lin.read %in[k0] : i64
      lin.yield %x
    }
    lin.write %sum, %out[]
  }
}

// CHECK-LABEL: kern.kernel @routine
// CHECK:      scf.while
// CHECK:        %[[PLACE:.*]] = arith.andi %{{.*}}, %[[LAST:.*]] : index
// CHECK-NEXT:   %[[ENDS:.*]] = arith.cmpi eq, %[[PLACE]], %[[LAST]]
// CHECK:        scf.if %[[ENDS]] {
// CHECK-NEXT:     loop.poll
kern.kernel @routine [n] (%in: !kern.buffer<[n], i64>, %out: !kern.buffer<[], i64>) {
  lin.routine [] () {
    lin.for [k0 < n] {
      %x = lin.read %in[k0] : i64
      %zero = arith.constant 0 : i64
      %is_zero = arith.cmpi eq, %x, %zero : i64
      lin.exit_if %is_zero
      lin.write %x, %out[]
    }
  }
}

// CHECK-LABEL: kern.kernel @not_a_short_sum
// CHECK-NOT: loop.poll
// CHECK:     loop.return
kern.kernel @not_a_short_sum [] (%in: !kern.buffer<[5000], i64>, %out: !kern.buffer<[], i64>) {
  lin.generic [] {
    %sum = lin.reduce add [k0 < 5000] : i64 {
      %x = lin.read %in[k0] : i64
      lin.yield %x
    }
    lin.write %sum, %out[]
  }
}
