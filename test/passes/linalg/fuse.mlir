// RUN: stepwell-opt %s -p fuse | FileCheck %s

// A generic's location lists the nodes that were fused into it.

// CHECK-LABEL: @conv_bias_silu_residual(
// CHECK-NEXT: %y = lin.generic
// CHECK-DAG:    %[[SUM:.*]] = lin.reduce add
// CHECK-DAG:    %[[BIAS:.*]] = lin.read %b[i1]
// CHECK:        %[[CONV:.*]] = arith.addf %[[SUM]], %[[BIAS]]
// CHECK:        %[[GATE:.*]] = lin.logistic %[[CONV]]
// CHECK:        %[[SILU:.*]] = arith.mulf %[[CONV]], %[[GATE]]
// CHECK:        %[[SKIP:.*]] = lin.read %x[i0, i1, i2, i3]
// CHECK:        %[[Y:.*]] = arith.addf %[[SILU]], %[[SKIP]]
// CHECK-NEXT:   lin.yield %[[Y]]
// CHECK-NEXT: } loc(fused["conv", "sigmoid", "mul", "add"])
// CHECK-NEXT: func.return %y
func.func @conv_bias_silu_residual(%x: !sym.tensor<[n, 8, 7, 7], f32>, %w: !sym.tensor<[8, 8, 3, 3], f32>, %b: !sym.tensor<[8], f32>)
    -> !sym.tensor<[n, 8, 7, 7], f32> {
  %0 = lin.generic [i0 < n, i1 < 8, i2 < 7, i3 < 7] : !sym.tensor<[n, 8, 7, 7], f32> {
    %1 = arith.constant 0.000000e+00 : f32
    %2 = lin.reduce add [k0 < 8, k1 < 3, k2 < 3] : f32 {
      %3 = lin.read %x[i0, k0, i2 + k1 - 1, i3 + k2 - 1] else %1 : f32
      %4 = lin.read %w[i1, k0, k1, k2] : f32
      %5 = arith.mulf %3, %4 : f32
      lin.yield %5
    }
    lin.yield %2
  } loc("conv")
  %6 = lin.generic [i0 < 8, i1 < 1, i2 < 1] : !sym.tensor<[8, 1, 1], f32> {
    %7 = lin.read %b[i0] : f32
    lin.yield %7
  } loc("conv")
  %conv = lin.generic [i0 < n, i1 < 8, i2 < 7, i3 < 7] : !sym.tensor<[n, 8, 7, 7], f32> {
    %8 = lin.read %0[i0, i1, i2, i3] : f32
    %9 = lin.read %6[i1, 0, 0] : f32
    %10 = arith.addf %8, %9 : f32
    lin.yield %10
  } loc("conv")
  %gate = lin.generic [i0 < n, i1 < 8, i2 < 7, i3 < 7] : !sym.tensor<[n, 8, 7, 7], f32> {
    %11 = lin.read %conv[i0, i1, i2, i3] : f32
    %12 = lin.logistic %11
    lin.yield %12
  } loc("sigmoid")
  %silu = lin.generic [i0 < n, i1 < 8, i2 < 7, i3 < 7] : !sym.tensor<[n, 8, 7, 7], f32> {
    %13 = lin.read %conv[i0, i1, i2, i3] : f32
    %14 = lin.read %gate[i0, i1, i2, i3] : f32
    %15 = arith.mulf %13, %14 : f32
    lin.yield %15
  } loc("mul")
  %y = lin.generic [i0 < n, i1 < 8, i2 < 7, i3 < 7] : !sym.tensor<[n, 8, 7, 7], f32> {
    %16 = lin.read %silu[i0, i1, i2, i3] : f32
    %17 = lin.read %x[i0, i1, i2, i3] : f32
    %18 = arith.addf %16, %17 : f32
    lin.yield %18
  } loc("add")
  func.return %y : !sym.tensor<[n, 8, 7, 7], f32>
}

// The two reductions stand side by side, so that the mean is computed once for a row.
// CHECK-LABEL: @decomposed_layer_norm(
// CHECK-NEXT: %y = lin.generic [i0 < n, i1 < 32]
// CHECK:        %[[SUM:.*]] = lin.reduce add [k{{[0-9]}} < 32]
// CHECK-NEXT:     %[[X:.*]] = lin.read %x[i0, k{{[0-9]}}]
// CHECK-NEXT:     lin.yield %[[X]]
// CHECK:        %[[MEAN:.*]] = arith.divf %[[SUM]],
// CHECK:        lin.reduce add
// CHECK-NOT:      lin.reduce
// CHECK:          %[[CENTRED:.*]] = arith.subf %{{.*}}, %[[MEAN]]
// CHECK-NEXT:     arith.mulf %[[CENTRED]], %[[CENTRED]]
// CHECK-NOT:    {{lin.generic|lin.reduce}}
// CHECK:      func.return %y
func.func @decomposed_layer_norm(%x: !sym.tensor<[n, 32], f32>, %scale: !sym.tensor<[32], f32>)
    -> !sym.tensor<[n, 32], f32> {
  %0 = lin.generic [i0 < n, i1 < 1] : !sym.tensor<[n, 1], f32> {
    %1 = lin.reduce add [k0 < 32] : f32 {
      %2 = lin.read %x[i0, k0] : f32
      lin.yield %2
    }
    lin.yield %1
  }
  %mean = lin.generic [i0 < n, i1 < 1] : !sym.tensor<[n, 1], f32> {
    %3 = lin.read %0[i0, 0] : f32
    %4 = arith.constant 3.200000e+01 : f32
    %5 = arith.divf %3, %4 : f32
    lin.yield %5
  }
  %centred = lin.generic [i0 < n, i1 < 32] : !sym.tensor<[n, 32], f32> {
    %6 = lin.read %x[i0, i1] : f32
    %7 = lin.read %mean[i0, 0] : f32
    %8 = arith.subf %6, %7 : f32
    lin.yield %8
  }
  %square = lin.generic [i0 < n, i1 < 32] : !sym.tensor<[n, 32], f32> {
    %9 = lin.read %centred[i0, i1] : f32
    %10 = arith.mulf %9, %9 : f32
    lin.yield %10
  }
  %11 = lin.generic [i0 < n, i1 < 1] : !sym.tensor<[n, 1], f32> {
    %12 = lin.reduce add [k0 < 32] : f32 {
      %13 = lin.read %square[i0, k0] : f32
      lin.yield %13
    }
    lin.yield %12
  }
  %variance = lin.generic [i0 < n, i1 < 1] : !sym.tensor<[n, 1], f32> {
    %14 = lin.read %11[i0, 0] : f32
    %15 = arith.constant 3.200000e+01 : f32
    %16 = arith.divf %14, %15 : f32
    lin.yield %16
  }
  %padded = lin.generic [i0 < n, i1 < 1] : !sym.tensor<[n, 1], f32> {
    %17 = lin.read %variance[i0, 0] : f32
    %18 = arith.constant 1.000000e-05 : f32
    %19 = arith.addf %17, %18 : f32
    lin.yield %19
  }
  %deviation = lin.generic [i0 < n, i1 < 1] : !sym.tensor<[n, 1], f32> {
    %20 = lin.read %padded[i0, 0] : f32
    %21 = math.sqrt %20 : f32
    lin.yield %21
  }
  %normal = lin.generic [i0 < n, i1 < 32] : !sym.tensor<[n, 32], f32> {
    %22 = lin.read %centred[i0, i1] : f32
    %23 = lin.read %deviation[i0, 0] : f32
    %24 = arith.divf %22, %23 : f32
    lin.yield %24
  }
  %y = lin.generic [i0 < n, i1 < 32] : !sym.tensor<[n, 32], f32> {
    %25 = lin.read %normal[i0, i1] : f32
    %26 = lin.read %scale[i1] : f32
    %27 = arith.mulf %25, %26 : f32
    lin.yield %27
  }
  func.return %y : !sym.tensor<[n, 32], f32>
}

// CHECK-LABEL: @views_become_indices_even_of_a_factor(
// CHECK-NEXT: %y = lin.generic
// CHECK-NEXT:   lin.reduce add [k0 < 8]
// CHECK-NEXT:     lin.read %x[8*i0 + k0]
// CHECK-NEXT:     lin.read %w[i1, k0]
func.func @views_become_indices_even_of_a_factor(%x: !sym.tensor<[32], f32>, %w: !sym.tensor<[6, 8], f32>)
    -> !sym.tensor<[4, 6], f32> {
  %rows = lin.generic [i0 < 4, i1 < 8] : !sym.tensor<[4, 8], f32> {
    %0 = lin.read %x[8*i0 + i1] : f32
    lin.yield %0
  }
  %columns = lin.generic [i0 < 8, i1 < 6] : !sym.tensor<[8, 6], f32> {
    %1 = lin.read %w[i1, i0] : f32
    lin.yield %1
  }
  %y = lin.generic [i0 < 4, i1 < 6] : !sym.tensor<[4, 6], f32> {
    %2 = lin.reduce add [k0 < 8] : f32 {
      %3 = lin.read %rows[i0, k0] : f32
      %4 = lin.read %columns[k0, i1] : f32
      %5 = arith.mulf %3, %4 : f32
      lin.yield %5
    }
    lin.yield %2
  }
  func.return %y : !sym.tensor<[4, 6], f32>
}

// CHECK-LABEL: @returned_view_is_inlined_and_kept(
// CHECK-NEXT: %view = lin.generic
// CHECK:      %y = lin.generic
// CHECK-NEXT:   lin.read %x[i1, i0]
func.func @returned_view_is_inlined_and_kept(%x: !sym.tensor<[4, 8], f32>)
    -> (!sym.tensor<[8, 4], f32>, !sym.tensor<[8, 4], f32>) {
  %view = lin.generic [i0 < 8, i1 < 4] : !sym.tensor<[8, 4], f32> {
    %0 = lin.read %x[i1, i0] : f32
    lin.yield %0
  }
  %y = lin.generic [i0 < 8, i1 < 4] : !sym.tensor<[8, 4], f32> {
    %1 = lin.read %view[i0, i1] : f32
    %2 = math.exp %1 : f32
    lin.yield %2
  }
  func.return %view, %y : !sym.tensor<[8, 4], f32>, !sym.tensor<[8, 4], f32>
}

// CHECK-LABEL: @not_a_returned_tensor(
// CHECK:      %y = lin.generic
// CHECK-NEXT:   lin.read %e[i0]
func.func @not_a_returned_tensor(%x: !sym.tensor<[n], f32>)
    -> (!sym.tensor<[n], f32>, !sym.tensor<[n], f32>) {
  %e = lin.generic [i0 < n] : !sym.tensor<[n], f32> {
    %0 = lin.read %x[i0] : f32
    %1 = math.exp %0 : f32
    lin.yield %1
  }
  %y = lin.generic [i0 < n] : !sym.tensor<[n], f32> {
    %2 = lin.read %e[i0] : f32
    %3 = arith.negf %2 : f32
    lin.yield %3
  }
  func.return %e, %y : !sym.tensor<[n], f32>, !sym.tensor<[n], f32>
}

// CHECK-LABEL: @not_into_two_readers(
// CHECK-NEXT: %e = lin.generic
// CHECK:      %a = lin.generic
// CHECK-NEXT:   lin.read %e[i0]
// CHECK:      %b = lin.generic
// CHECK-NEXT:   lin.read %e[i0]
func.func @not_into_two_readers(%x: !sym.tensor<[n], f32>) -> (!sym.tensor<[n], f32>, !sym.tensor<[n], f32>) {
  %e = lin.generic [i0 < n] : !sym.tensor<[n], f32> {
    %0 = lin.read %x[i0] : f32
    %1 = math.exp %0 : f32
    lin.yield %1
  }
  %a = lin.generic [i0 < n] : !sym.tensor<[n], f32> {
    %2 = lin.read %e[i0] : f32
    %3 = arith.negf %2 : f32
    lin.yield %3
  }
  %b = lin.generic [i0 < n] : !sym.tensor<[n], f32> {
    %4 = lin.read %e[i0] : f32
    %5 = math.absf %4 : f32
    lin.yield %5
  }
  func.return %a, %b : !sym.tensor<[n], f32>, !sym.tensor<[n], f32>
}

// CHECK-LABEL: @not_if_every_row_would_repeat_it(
// CHECK-NEXT: %e = lin.generic
// CHECK:      %y = lin.generic
// CHECK:        lin.read %e[i1]
func.func @not_if_every_row_would_repeat_it(%x: !sym.tensor<[n, 32], f32>, %row: !sym.tensor<[32], f32>)
    -> !sym.tensor<[n, 32], f32> {
  %e = lin.generic [i0 < 32] : !sym.tensor<[32], f32> {
    %0 = lin.read %row[i0] : f32
    %1 = math.exp %0 : f32
    lin.yield %1
  }
  %y = lin.generic [i0 < n, i1 < 32] : !sym.tensor<[n, 32], f32> {
    %2 = lin.read %x[i0, i1] : f32
    %3 = lin.read %e[i1] : f32
    %4 = arith.addf %2, %3 : f32
    lin.yield %4
  }
  func.return %y : !sym.tensor<[n, 32], f32>
}

// CHECK-LABEL: @not_into_a_factor(
// CHECK-NEXT: %e = lin.generic
// CHECK:      %y = lin.generic
// CHECK:        lin.read %e[i0, k0]
func.func @not_into_a_factor(%x: !sym.tensor<[n, 8], f32>, %w: !sym.tensor<[8, 8], f32>)
    -> !sym.tensor<[n, 8], f32> {
  %e = lin.generic [i0 < n, i1 < 8] : !sym.tensor<[n, 8], f32> {
    %0 = lin.read %x[i0, i1] : f32
    %1 = math.exp %0 : f32
    lin.yield %1
  }
  %y = lin.generic [i0 < n, i1 < 8] : !sym.tensor<[n, 8], f32> {
    %2 = lin.reduce add [k0 < 8] : f32 {
      %3 = lin.read %e[i0, k0] : f32
      %4 = lin.read %w[k0, i1] : f32
      %5 = arith.mulf %3, %4 : f32
      lin.yield %5
    }
    lin.yield %2
  }
  func.return %y : !sym.tensor<[n, 8], f32>
}

// CHECK-LABEL: @not_two_contractions(
// CHECK:     lin.reduce
// CHECK:     %y = lin.generic
// CHECK:       lin.reduce
// CHECK-NOT:   lin.reduce
// CHECK:     func.return %y
func.func @not_two_contractions(%x: !sym.tensor<[n, 8], f32>, %v: !sym.tensor<[8, 8], f32>, %w: !sym.tensor<[8, 8], f32>)
    -> !sym.tensor<[n, 8], f32> {
  %a = lin.generic [i0 < n, i1 < 8] : !sym.tensor<[n, 8], f32> {
    %0 = lin.reduce add [k0 < 8] : f32 {
      %1 = lin.read %x[i0, k0] : f32
      %2 = lin.read %v[k0, i1] : f32
      %3 = arith.mulf %1, %2 : f32
      lin.yield %3
    }
    lin.yield %0
  }
  %b = lin.generic [i0 < n, i1 < 8] : !sym.tensor<[n, 8], f32> {
    %4 = lin.reduce add [k0 < 8] : f32 {
      %5 = lin.read %x[i0, k0] : f32
      %6 = lin.read %w[k0, i1] : f32
      %7 = arith.mulf %5, %6 : f32
      lin.yield %7
    }
    lin.yield %4
  }
  %y = lin.generic [i0 < n, i1 < 8] : !sym.tensor<[n, 8], f32> {
    %8 = lin.read %a[i0, i1] : f32
    %9 = lin.read %b[i0, i1] : f32
    %10 = arith.addf %8, %9 : f32
    lin.yield %10
  }
  func.return %y : !sym.tensor<[n, 8], f32>
}

// CHECK-LABEL: @not_a_contraction_into_a_softmax(
// CHECK-NEXT: %scores = lin.generic
// CHECK:      %y = lin.generic
// CHECK:        lin.read %scores[i0, k{{[0-9]}}]
func.func @not_a_contraction_into_a_softmax(%x: !sym.tensor<[n, 8], f32>, %w: !sym.tensor<[8, 8], f32>)
    -> !sym.tensor<[n, 8], f32> {
  %scores = lin.generic [i0 < n, i1 < 8] : !sym.tensor<[n, 8], f32> {
    %0 = lin.reduce add [k0 < 8] : f32 {
      %1 = lin.read %x[i0, k0] : f32
      %2 = lin.read %w[k0, i1] : f32
      %3 = arith.mulf %1, %2 : f32
      lin.yield %3
    }
    lin.yield %0
  }
  %y = lin.generic [i0 < n, i1 < 8] : !sym.tensor<[n, 8], f32> {
    %4 = lin.reduce maximumf [k0 < 8] : f32 {
      %5 = lin.read %scores[i0, k0] : f32
      lin.yield %5
    }
    %6 = lin.read %scores[i0, i1] : f32
    %7 = arith.subf %6, %4 : f32
    %8 = lin.reduce add [k1 < 8] : f32 {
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
  func.return %y : !sym.tensor<[n, 8], f32>
}

// CHECK-LABEL: @not_through_padding(
// CHECK-NEXT: %t = lin.generic
// CHECK:      %y = lin.generic
// CHECK:        lin.read %t[{{.*}}] else
func.func @not_through_padding(%x: !sym.tensor<[1, 8, 4], f32>) -> !sym.tensor<[1, 4, 8], f32> {
  %t = lin.generic [i0 < 1, i1 < 4, i2 < 8] : !sym.tensor<[1, 4, 8], f32> {
    %0 = lin.read %x[0, i2, i1] : f32
    lin.yield %0
  }
  %y = lin.generic [i0 < 1, i1 < 4, i2 < 8] : !sym.tensor<[1, 4, 8], f32> {
    %1 = arith.constant 0xff800000 : f32
    %2 = lin.reduce maximumf [k0 < 3] : f32 {
      %3 = lin.read %t[0, i1, i2 + k0 - 1] else %1 : f32
      lin.yield %3
    }
    lin.yield %2
  }
  func.return %y : !sym.tensor<[1, 4, 8], f32>
}

// CHECK-LABEL: @not_what_depends_only_on_weights(
// CHECK: %e = lin.generic
// CHECK: %y = lin.generic
// CHECK:   lin.read %e[i0]
func.func @not_what_depends_only_on_weights(%x: !sym.tensor<[128], f32>) -> !sym.tensor<[128], f32> {
  %w = sym.constant stored "w" : !sym.tensor<[128], f32>
  %e = lin.generic [i0 < 128] : !sym.tensor<[128], f32> {
    %0 = lin.read %w[i0] : f32
    %1 = math.exp %0 : f32
    lin.yield %1
  }
  %y = lin.generic [i0 < 128] : !sym.tensor<[128], f32> {
    %2 = lin.read %x[i0] : f32
    %3 = lin.read %e[i0] : f32
    %4 = arith.addf %2, %3 : f32
    lin.yield %4
  }
  func.return %y : !sym.tensor<[128], f32>
}

// Each reflection mentions its index four times.
// CHECK-LABEL: @two_reflections_are_one_generic(
// CHECK-NOT: %once = lin.generic
// CHECK:     lin.read %x[
// CHECK-NOT: lin.generic
// CHECK:     func.return
func.func @two_reflections_are_one_generic(%x: !sym.tensor<[8], f32>) -> !sym.tensor<[12], f32> {
  %once = lin.generic [i0 < 10] : !sym.tensor<[10], f32> {
    %0 = lin.read %x[min(14 - max(1 - i0, i0 - 1), max(1 - i0, i0 - 1))] : f32
    lin.yield %0
  }
  %twice = lin.generic [i0 < 12] : !sym.tensor<[12], f32> {
    %1 = lin.read %once[min(18 - max(1 - i0, i0 - 1), max(1 - i0, i0 - 1))] : f32
    lin.yield %1
  }
  func.return %twice : !sym.tensor<[12], f32>
}

// CHECK-LABEL: @not_at_long_indices(
// CHECK: %once = lin.generic
// CHECK: %thrice = lin.generic
// CHECK:   lin.read %once[
func.func @not_at_long_indices(%x: !sym.tensor<[8], f32>) -> !sym.tensor<[14], f32> {
  %once = lin.generic [i0 < 10] : !sym.tensor<[10], f32> {
    %0 = lin.read %x[min(14 - max(1 - i0, i0 - 1), max(1 - i0, i0 - 1))] : f32
    lin.yield %0
  }
  %twice = lin.generic [i0 < 12] : !sym.tensor<[12], f32> {
    %1 = lin.read %once[min(18 - max(1 - i0, i0 - 1), max(1 - i0, i0 - 1))] : f32
    lin.yield %1
  }
  %thrice = lin.generic [i0 < 14] : !sym.tensor<[14], f32> {
    %2 = lin.read %twice[min(22 - max(1 - i0, i0 - 1), max(1 - i0, i0 - 1))] : f32
    lin.yield %2
  }
  func.return %thrice : !sym.tensor<[14], f32>
}
