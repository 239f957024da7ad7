builtin.module attributes {stepwell.target = "cpu:x86-64-v3"} {
  func.func @init() -> (!sym.tensor<[2, 6, 6, 32, 16], f32>, !sym.tensor<[1, 4, 8, 2], i16>) {
    %0 = lin.generic [i0 < 9216] : !sym.tensor<[9216], f32> {
      %1 = sym.size i0
      %2 = arith.sitofp %1 : i64 to f32
      %3 = arith.constant 0.000000e+00 : f32
      %4 = arith.addf %3, %2 : f32
      %5 = math.sin %4 : f32
      lin.yield %5
    } loc(fused["Range->angles", "Sin->sines"])
    %6 = lin.generic [i0 < 2, i1 < 3, i2 < 3, i3 < 32, i4 < 16] : !sym.tensor<[2, 3, 3, 32, 16], f32> {
      %7 = lin.read %0[4608*i0 + 3*i1 + i2 + 9*i3 + 288*i4] : f32
      lin.yield %7
    } loc(fused["Reshape->filters", "Conv->y"])
    %8 = sym.constant f64 [1.1377777777777778, 0.0, 0.0, -0.6884033613445378, -0.43025210084033616, -0.2689075630252101, -0.6884033613445378, 0.43025210084033616, -0.2689075630252101, 0.11951447245564893, 0.1792717086834734, 0.2689075630252101, 0.11951447245564893, -0.1792717086834734, 0.2689075630252101, 0.0, 0.0, 1.0] : !sym.tensor<[6, 3], f64> loc(fused["Reshape->filters", "Conv->y"])
    %9 = sym.constant f64 [1.1377777777777778, 0.0, 0.0, -0.6884033613445378, -0.43025210084033616, -0.2689075630252101, -0.6884033613445378, 0.43025210084033616, -0.2689075630252101, 0.11951447245564893, 0.1792717086834734, 0.2689075630252101, 0.11951447245564893, -0.1792717086834734, 0.2689075630252101, 0.0, 0.0, 1.0] : !sym.tensor<[6, 3], f64> loc(fused["Reshape->filters", "Conv->y"])
    %10 = lin.generic [i0 < 2, i1 < 6, i2 < 6, i3 < 32, i4 < 16] : !sym.tensor<[2, 6, 6, 32, 16], f32> {
      %11 = lin.read %6[i0, 0, 0, i3, i4] : f32
      %12 = arith.extf %11 : f32 to f64
      %13 = lin.read %8[i1, 0] : f64
      %14 = lin.read %9[i2, 0] : f64
      %15 = arith.mulf %13, %14 : f64
      %16 = arith.mulf %12, %15 : f64
      %17 = lin.read %6[i0, 0, 1, i3, i4] : f32
      %18 = arith.extf %17 : f32 to f64
      %19 = lin.read %9[i2, 1] : f64
      %20 = arith.mulf %13, %19 : f64
      %21 = arith.mulf %18, %20 : f64
      %22 = lin.read %6[i0, 0, 2, i3, i4] : f32
      %23 = arith.extf %22 : f32 to f64
      %24 = lin.read %9[i2, 2] : f64
      %25 = arith.mulf %13, %24 : f64
      %26 = arith.mulf %23, %25 : f64
      %27 = lin.read %6[i0, 1, 0, i3, i4] : f32
      %28 = arith.extf %27 : f32 to f64
      %29 = lin.read %8[i1, 1] : f64
      %30 = arith.mulf %29, %14 : f64
      %31 = arith.mulf %28, %30 : f64
      %32 = lin.read %6[i0, 1, 1, i3, i4] : f32
      %33 = arith.extf %32 : f32 to f64
      %34 = arith.mulf %29, %19 : f64
      %35 = arith.mulf %33, %34 : f64
      %36 = lin.read %6[i0, 1, 2, i3, i4] : f32
      %37 = arith.extf %36 : f32 to f64
      %38 = arith.mulf %29, %24 : f64
      %39 = arith.mulf %37, %38 : f64
      %40 = lin.read %6[i0, 2, 0, i3, i4] : f32
      %41 = arith.extf %40 : f32 to f64
      %42 = lin.read %8[i1, 2] : f64
      %43 = arith.mulf %42, %14 : f64
      %44 = arith.mulf %41, %43 : f64
      %45 = lin.read %6[i0, 2, 1, i3, i4] : f32
      %46 = arith.extf %45 : f32 to f64
      %47 = arith.mulf %42, %19 : f64
      %48 = arith.mulf %46, %47 : f64
      %49 = lin.read %6[i0, 2, 2, i3, i4] : f32
      %50 = arith.extf %49 : f32 to f64
      %51 = arith.mulf %42, %24 : f64
      %52 = arith.mulf %50, %51 : f64
      %53 = arith.addf %16, %21 : f64
      %54 = arith.addf %53, %26 : f64
      %55 = arith.addf %54, %31 : f64
      %56 = arith.addf %55, %35 : f64
      %57 = arith.addf %56, %39 : f64
      %58 = arith.addf %57, %44 : f64
      %59 = arith.addf %58, %48 : f64
      %60 = arith.addf %59, %52 : f64
      %61 = arith.truncf %60 : f64 to f32
      lin.yield %61
    } loc(fused["Reshape->filters", "Conv->y"])
    %62 = sym.constant i16 [1, 2, 3, 4, 5, 6, 7, 8, -2, -4, -6, -8, -10, -12, -14, -16, 3, 6, 9, 12, 15, 18, 21, 24, -4, -8, -12, -16, -20, -24, -28, -32, 5, 10, 15, 20, 25, 30, 35, 40, -6, -12, -18, -24, -30, -36, -42, -48, 7, 14, 21, 28, 35, 42, 49, 56, -8, -16, -24, -32, -40, -48, -56, -64] : !sym.tensor<[8, 8], i16>
    %63 = lin.generic [i0 < 1, i1 < 4, i2 < 8, i3 < 2] : !sym.tensor<[1, 4, 8, 2], i16> {
      %64 = lin.read %62[2*i1 + i3, i2] : i16
      lin.yield %64
    } loc("MatMulInteger->sums")
    func.return %10, %63 : !sym.tensor<[2, 6, 6, 32, 16], f32>, !sym.tensor<[1, 4, 8, 2], i16>
  }
  func.func @main(%x: !sym.tensor<[1, 32, 24, 24], f32>, %codes: !sym.tensor<[n, 8], u8>, %left: !sym.tensor<[n, 16], f16>, %right: !sym.tensor<[16, 24], f16>) -> (!sym.tensor<[1, 32, 24, 24], f32>, !sym.tensor<[n, 8], i32>, !sym.tensor<[n, 24], f16>) attributes {inputs = ["x", "codes", "left", "right"], outputs = ["y", "sums", "product"]} {
    %0 = lin.generic [i0 < 1, i1 < 32, i2 < 24, i3 < 24] : !sym.tensor<[1, 32, 24, 24], f32, block d1 by 8> {
      %1 = lin.read %x[0, i1, i2, i3] : f32
      lin.yield %1
    } loc(fused["Reshape->filters", "Conv->y"])
    %2 = sym.constant computed 0 : !sym.tensor<[2, 6, 6, 32, 16], f32>
    %y = lin.generic [i0 < 1, i1 < 32, i2 < 24, i3 < 24] : !sym.tensor<[1, 32, 24, 24], f32, block d1 by 8> {
      %3 = lin.winograd [k0 < 32, k1 < 6, k2 < 6] along [i2, i3] tile [4, 4] stride [1, 1] panel i1 by 16 {
        %4 = arith.constant 0.000000e+00 : f32
        %5 = lin.read %0[0, k0, 4*(i2/4) + k1 - 1, 4*(i3/4) + k2 - 1] else %4 : f32
        %6 = lin.read %2[i1/16, k1, k2, k0, i1 mod 16] : f32
        %7 = arith.mulf %5, %6 : f32
        lin.yield %7
      }
      lin.yield %3
    } loc(fused["Reshape->filters", "Conv->y"])
    %y_1 = lin.generic [i0 < 1, i1 < 32, i2 < 24, i3 < 24] : !sym.tensor<[1, 32, 24, 24], f32> {
      %8 = lin.read %y[0, i1, i2, i3] : f32
      lin.yield %8
    } loc(fused["Reshape->filters", "Conv->y"])
    %9 = lin.generic [i0 < n, i1 < 8] : !sym.tensor<[n, 8], i16> {
      %10 = lin.read %codes[i0, i1] : i8
      %11 = arith.extui %10 : i8 to i16
      lin.yield %11
    } loc("MatMulInteger->sums")
    %12 = sym.constant computed 1 : !sym.tensor<[1, 4, 8, 2], i16>
    %sums = lin.generic [i0 < n, i1 < 8] : !sym.tensor<[n, 8], i32> {
      %13 = lin.reduce add [k0 < 8] panel i1 by 8 : i32 {
        %14 = lin.read %9[i0, k0] : i16
        %15 = arith.extsi %14 : i16 to i32
        %16 = lin.read %12[0, k0/2, i1, k0 mod 2] : i16
        %17 = arith.extsi %16 : i16 to i32
        %18 = arith.muli %15, %17 : i32
        lin.yield %18
      }
      lin.yield %13
    } loc("MatMulInteger->sums")
    %19 = lin.generic [i0 < 1, i1 < 16, i2 < 24] : !sym.tensor<[1, 16, 24], f32> {
      %20 = lin.read %right[i1, i2] : f32
      lin.yield %20
    } loc("MatMul->product")
    %product = lin.generic [i0 < n, i1 < 24] : !sym.tensor<[n, 24], f16> {
      %21 = lin.reduce add [k0 < 16] panel i1 by 24 : f32 {
        %22 = lin.read %left[i0, k0] : f32
        %23 = lin.read %19[0, k0, i1] : f32
        %24 = arith.mulf %22, %23 : f32
        lin.yield %24
      }
      lin.yield %21
    } loc("MatMul->product")
    func.return %y_1, %sums, %product : !sym.tensor<[1, 32, 24, 24], f32>, !sym.tensor<[n, 8], i32>, !sym.tensor<[n, 24], f16>
  }
}
