// RUN: stepwell-opt %s -p fuse-attention | stepwell-opt | FileCheck %s

// CHECK-LABEL: @the_mask_stays_with_the_score(
// CHECK-NEXT: lin.generic [i0 < n, i1 < 16]
// CHECK-NEXT:   %[[SUM:.*]], %[[TOTAL:.*]] = lin.attend [k0 < m]
// CHECK-NEXT:     %[[DOT:.*]] = lin.reduce add [k1 < 8]
// CHECK-NEXT:       lin.read %q[i0, k1]
// CHECK-NEXT:       lin.read %k[k1, k0]
// CHECK:          %[[MASK:.*]] = lin.read %mask[k0]
// CHECK-NEXT:     %[[SCORE:.*]] = arith.addf %[[DOT]], %[[MASK]]
// CHECK-NEXT:     %[[V:.*]] = lin.read %v[k0, i1]
// CHECK-NEXT:     lin.weigh %[[V]] by %[[SCORE]]
// CHECK:        %[[INVERSE:.*]] = arith.divf %{{.*}}, %[[TOTAL]]
// CHECK-NEXT:   arith.mulf %[[SUM]], %[[INVERSE]]
// CHECK-NOT:  lin.generic
// CHECK:      func.return
func.func @the_mask_stays_with_the_score(%q: !sym.tensor<[n, 8], f32>, %k: !sym.tensor<[8, m], f32>, %v: !sym.tensor<[m, 16], f32>, %mask: !sym.tensor<[m], f32>)
    -> !sym.tensor<[n, 16], f32> {
  %scores = lin.generic [i0 < n, i1 < m] : !sym.tensor<[n, m], f32> {
    %0 = lin.reduce add [k0 < 8] : f32 {
      %1 = lin.read %q[i0, k0] : f32
      %2 = lin.read %k[k0, i1] : f32
      %3 = arith.mulf %1, %2 : f32
      lin.yield %3
    }
    %4 = lin.read %mask[i1] : f32
    %5 = arith.addf %0, %4 : f32
    lin.yield %5
  }
  %p = lin.generic [i0 < n, i1 < m] : !sym.tensor<[n, m], f32> {
    %6 = lin.reduce maximumf [k0 < m] : f32 {
      %7 = lin.read %scores[i0, k0] : f32
      lin.yield %7
    }
    %8 = lin.read %scores[i0, i1] : f32
    %9 = arith.subf %8, %6 : f32
    %10 = lin.reduce add [k1 < m] : f32 {
      %11 = lin.read %scores[i0, k1] : f32
      %12 = arith.subf %11, %6 : f32
      %13 = math.exp %12 : f32
      lin.yield %13
    }
    %14 = arith.constant 1.000000e+00 : f32
    %15 = arith.divf %14, %10 : f32
    %16 = math.exp %9 : f32
    %17 = arith.mulf %16, %15 : f32
    lin.yield %17
  }
  %y = lin.generic [i0 < n, i1 < 16] : !sym.tensor<[n, 16], f32> {
    %18 = lin.reduce add [k0 < m] : f32 {
      %19 = lin.read %p[i0, k0] : f32
      %20 = lin.read %v[k0, i1] : f32
      %21 = arith.mulf %19, %20 : f32
      lin.yield %21
    }
    lin.yield %18
  }
  func.return %y : !sym.tensor<[n, 16], f32>
}

// CHECK-LABEL: @not_a_softmax_along_the_queries(
// CHECK-NOT: lin.attend
func.func @not_a_softmax_along_the_queries(%q: !sym.tensor<[n, 8], f32>, %k: !sym.tensor<[8, n], f32>, %v: !sym.tensor<[n, 16], f32>)
    -> !sym.tensor<[n, 16], f32> {
  %scores = lin.generic [i0 < n, i1 < n] : !sym.tensor<[n, n], f32> {
    %0 = lin.reduce add [k0 < 8] : f32 {
      %1 = lin.read %q[i0, k0] : f32
      %2 = lin.read %k[k0, i1] : f32
      %3 = arith.mulf %1, %2 : f32
      lin.yield %3
    }
    lin.yield %0
  }
  %p = lin.generic [i0 < n, i1 < n] : !sym.tensor<[n, n], f32> {
    %4 = lin.reduce maximumf [k0 < n] : f32 {
      %5 = lin.read %scores[k0, i1] : f32
      lin.yield %5
    }
    %6 = lin.read %scores[i0, i1] : f32
    %7 = arith.subf %6, %4 : f32
    %8 = lin.reduce add [k1 < n] : f32 {
      %9 = lin.read %scores[k1, i1] : f32
      %10 = arith.subf %9, %4 : f32
      %11 = math.exp %10 : f32
      lin.yield %11
    }
    %12 = arith.constant 1.000000e+00 : f32
    %13 = arith.divf %12, %8 : f32
    %14 = math.exp %7 : f32
    %15 = arith.mulf %14, %13 : f32
    lin.yield %15
  }
  %y = lin.generic [i0 < n, i1 < 16] : !sym.tensor<[n, 16], f32> {
    %16 = lin.reduce add [k0 < n] : f32 {
      %17 = lin.read %p[i0, k0] : f32
      %18 = lin.read %v[k0, i1] : f32
      %19 = arith.mulf %17, %18 : f32
      lin.yield %19
    }
    lin.yield %16
  }
  func.return %y : !sym.tensor<[n, 16], f32>
}

// CHECK-LABEL: @not_weights_that_are_returned(
// CHECK-NOT: lin.attend
func.func @not_weights_that_are_returned(%q: !sym.tensor<[n, 8], f32>, %k: !sym.tensor<[8, m], f32>, %v: !sym.tensor<[m, 16], f32>)
    -> (!sym.tensor<[n, 16], f32>, !sym.tensor<[n, m], f32>) {
  %scores = lin.generic [i0 < n, i1 < m] : !sym.tensor<[n, m], f32> {
    %0 = lin.reduce add [k0 < 8] : f32 {
      %1 = lin.read %q[i0, k0] : f32
      %2 = lin.read %k[k0, i1] : f32
      %3 = arith.mulf %1, %2 : f32
      lin.yield %3
    }
    lin.yield %0
  }
  %p = lin.generic [i0 < n, i1 < m] : !sym.tensor<[n, m], f32> {
    %4 = lin.reduce maximumf [k0 < m] : f32 {
      %5 = lin.read %scores[i0, k0] : f32
      lin.yield %5
    }
    %6 = lin.read %scores[i0, i1] : f32
    %7 = arith.subf %6, %4 : f32
    %8 = lin.reduce add [k1 < m] : f32 {
      %9 = lin.read %scores[i0, k1] : f32
      %10 = arith.subf %9, %4 : f32
      %11 = math.exp %10 : f32
      lin.yield %11
    }
    %12 = arith.constant 1.000000e+00 : f32
    %13 = arith.divf %12, %8 : f32
    %14 = math.exp %7 : f32
    %15 = arith.mulf %14, %13 : f32
    lin.yield %15
  }
  %y = lin.generic [i0 < n, i1 < 16] : !sym.tensor<[n, 16], f32> {
    %16 = lin.reduce add [k0 < m] : f32 {
      %17 = lin.read %p[i0, k0] : f32
      %18 = lin.read %v[k0, i1] : f32
      %19 = arith.mulf %17, %18 : f32
      lin.yield %19
    }
    lin.yield %16
  }
  func.return %y, %p : !sym.tensor<[n, 16], f32>, !sym.tensor<[n, m], f32>
}

// CHECK-LABEL: @not_heads_of_open_size(
// CHECK-NOT: lin.attend
func.func @not_heads_of_open_size(%q: !sym.tensor<[n, d], f32>, %k: !sym.tensor<[d, m], f32>, %v: !sym.tensor<[m, 16], f32>)
    -> !sym.tensor<[n, 16], f32> {
  %scores = lin.generic [i0 < n, i1 < m] : !sym.tensor<[n, m], f32> {
    %0 = lin.reduce add [k0 < d] : f32 {
      %1 = lin.read %q[i0, k0] : f32
      %2 = lin.read %k[k0, i1] : f32
      %3 = arith.mulf %1, %2 : f32
      lin.yield %3
    }
    lin.yield %0
  }
  %p = lin.generic [i0 < n, i1 < m] : !sym.tensor<[n, m], f32> {
    %4 = lin.reduce maximumf [k0 < m] : f32 {
      %5 = lin.read %scores[i0, k0] : f32
      lin.yield %5
    }
    %6 = lin.read %scores[i0, i1] : f32
    %7 = arith.subf %6, %4 : f32
    %8 = lin.reduce add [k1 < m] : f32 {
      %9 = lin.read %scores[i0, k1] : f32
      %10 = arith.subf %9, %4 : f32
      %11 = math.exp %10 : f32
      lin.yield %11
    }
    %12 = arith.constant 1.000000e+00 : f32
    %13 = arith.divf %12, %8 : f32
    %14 = math.exp %7 : f32
    %15 = arith.mulf %14, %13 : f32
    lin.yield %15
  }
  %y = lin.generic [i0 < n, i1 < 16] : !sym.tensor<[n, 16], f32> {
    %16 = lin.reduce add [k0 < m] : f32 {
      %17 = lin.read %p[i0, k0] : f32
      %18 = lin.read %v[k0, i1] : f32
      %19 = arith.mulf %17, %18 : f32
      lin.yield %19
    }
    lin.yield %16
  }
  func.return %y : !sym.tensor<[n, 16], f32>
}

// CHECK-LABEL: @a_sink_joins_after_the_loop(
// CHECK:      %[[SINK:.*]] = lin.read %sinks[i0, 0]
// CHECK-NEXT: %{{.*}}, %{{.*}}, %[[PEAK:.*]], %{{.*}} = lin.attend with_peak [k0 < m]
// CHECK:        lin.weigh
// CHECK:      arith.maximumf %[[SINK]], %[[PEAK]]
func.func @a_sink_joins_after_the_loop(%q: !sym.tensor<[n, 8], f32>, %k: !sym.tensor<[8, m], f32>, %v: !sym.tensor<[m, 16], f32>, %sinks: !sym.tensor<[n, m], f32>)
    -> !sym.tensor<[n, 16], f32> {
  %scores = lin.generic [i0 < n, i1 < m] : !sym.tensor<[n, m], f32> {
    %0 = lin.reduce add [k0 < 8] : f32 {
      %1 = lin.read %q[i0, k0] : f32
      %2 = lin.read %k[k0, i1] : f32
      %3 = arith.mulf %1, %2 : f32
      lin.yield %3
    }
    lin.yield %0
  }
  %p = lin.generic [i0 < n, i1 < m] : !sym.tensor<[n, m], f32> {
    %4 = lin.reduce maximumf [k0 < m] : f32 {
      %5 = lin.read %scores[i0, k0] : f32
      lin.yield %5
    }
    %sink = lin.read %sinks[i0, 0] : f32
    %peak = arith.maximumf %4, %sink : f32
    %6 = lin.read %scores[i0, i1] : f32
    %7 = arith.subf %6, %peak : f32
    %8 = lin.reduce add [k1 < m] : f32 {
      %9 = lin.read %scores[i0, k1] : f32
      %10 = arith.subf %9, %peak : f32
      %11 = math.exp %10 : f32
      lin.yield %11
    }
    %below = arith.subf %sink, %peak : f32
    %sunk = math.exp %below : f32
    %total = arith.addf %8, %sunk : f32
    %12 = arith.constant 1.000000e+00 : f32
    %13 = arith.divf %12, %total : f32
    %14 = math.exp %7 : f32
    %15 = arith.mulf %14, %13 : f32
    lin.yield %15
  }
  %y = lin.generic [i0 < n, i1 < 16] : !sym.tensor<[n, 16], f32> {
    %16 = lin.reduce add [k0 < m] : f32 {
      %17 = lin.read %p[i0, k0] : f32
      %18 = lin.read %v[k0, i1] : f32
      %19 = arith.mulf %17, %18 : f32
      lin.yield %19
    }
    lin.yield %16
  }
  func.return %y : !sym.tensor<[n, 16], f32>
}

// CHECK-LABEL: @not_a_sink_that_changes_along_the_row(
// CHECK-NOT: lin.attend
func.func @not_a_sink_that_changes_along_the_row(%q: !sym.tensor<[n, 8], f32>, %k: !sym.tensor<[8, m], f32>, %v: !sym.tensor<[m, 16], f32>, %sinks: !sym.tensor<[n, m], f32>)
    -> !sym.tensor<[n, 16], f32> {
  %scores = lin.generic [i0 < n, i1 < m] : !sym.tensor<[n, m], f32> {
    %0 = lin.reduce add [k0 < 8] : f32 {
      %1 = lin.read %q[i0, k0] : f32
      %2 = lin.read %k[k0, i1] : f32
      %3 = arith.mulf %1, %2 : f32
      lin.yield %3
    }
    lin.yield %0
  }
  %p = lin.generic [i0 < n, i1 < m] : !sym.tensor<[n, m], f32> {
    %4 = lin.reduce maximumf [k0 < m] : f32 {
      %5 = lin.read %scores[i0, k0] : f32
      lin.yield %5
    }
    %sink = lin.read %sinks[i0, i1] : f32
    %peak = arith.maximumf %4, %sink : f32
    %6 = lin.read %scores[i0, i1] : f32
    %7 = arith.subf %6, %peak : f32
    %8 = lin.reduce add [k1 < m] : f32 {
      %9 = lin.read %scores[i0, k1] : f32
      %10 = arith.subf %9, %peak : f32
      %11 = math.exp %10 : f32
      lin.yield %11
    }
    %below = arith.subf %sink, %peak : f32
    %sunk = math.exp %below : f32
    %total = arith.addf %8, %sunk : f32
    %12 = arith.constant 1.000000e+00 : f32
    %13 = arith.divf %12, %total : f32
    %14 = math.exp %7 : f32
    %15 = arith.mulf %14, %13 : f32
    lin.yield %15
  }
  %y = lin.generic [i0 < n, i1 < 16] : !sym.tensor<[n, 16], f32> {
    %16 = lin.reduce add [k0 < m] : f32 {
      %17 = lin.read %p[i0, k0] : f32
      %18 = lin.read %v[k0, i1] : f32
      %19 = arith.mulf %17, %18 : f32
      lin.yield %19
    }
    lin.yield %16
  }
  func.return %y : !sym.tensor<[n, 16], f32>
}
