// RUN: stepwell-opt %s -p write-halos | FileCheck %s
// RUN: stepwell-opt %s -p write-halos,write-halos | FileCheck %s

// The margins of the first axis include the corners.
// CHECK-LABEL: kern.kernel @both_axes
// CHECK:      lin.write %one, %out[i0, i1]
// CHECK:      lin.generic [i0 < 2, i1 < 10] {
// CHECK-NEXT:   %[[ZERO:.*]] = arith.constant 0.0{{0*}}e+00 : f32
// CHECK-NEXT:   lin.write %[[ZERO]], %out[5*i0 - 1, i1 - 1]
// CHECK:      lin.generic [i0 < 4, i1 < 2] {
// CHECK:        lin.write %{{.*}}, %out[i0, 9*i1 - 1]
// CHECK-NOT:  lin.generic
kern.kernel @both_axes [] (%out: !kern.buffer<[4, 8], f32, at 10*d0 + d1, halo [1:1, 1:1]>) {
  lin.generic [i0 < 4, i1 < 8] {
    %one = arith.constant 1.0 : f32
    lin.write %one, %out[i0, i1]
  }
}

// CHECK-LABEL: kern.kernel @one_side
// CHECK:      lin.generic [i0 < 2] {
// CHECK-NEXT:   %[[ZERO:.*]] = arith.constant 0 : i32
// CHECK-NEXT:   lin.write %[[ZERO]], %out[i0 + n0]
kern.kernel @one_side [n0] (%out: !kern.buffer<[n0], i32, halo [0:2]>) {
  lin.generic [i0 < n0] {
    %one = arith.constant 1 : i32
    lin.write %one, %out[i0]
  }
}

// CHECK-LABEL: kern.kernel @not_what_is_only_read
// CHECK:     lin.write %v, %out[i0]
// CHECK-NOT: lin.write
kern.kernel @not_what_is_only_read [] (%in: !kern.buffer<[8], f32, halo [1:1]>, %out: !kern.buffer<[8], f32>) {
  lin.generic [i0 < 8] {
    %v = lin.read %in[i0 - 1] : f32
    lin.write %v, %out[i0]
  }
}
