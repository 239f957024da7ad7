builtin.module {
  kern.kernel @map0 [] (%out: !kern.buffer<[9216], f32>) {
    lin.generic [i0 < 9216] {
      %0 = sym.size i0
      %1 = arith.sitofp %0 : i64 to f32
      %2 = arith.constant 0.000000e+00 : f32
      %3 = arith.addf %2, %1 : f32
      %4 = math.sin %3 : f32
      lin.write %4, %out[i0]
    }
  }
  kern.kernel @copy1 [] (%in0: !kern.buffer<[9216], f32>, %out: !kern.buffer<[2, 3, 3, 32, 16], f32>) {
    lin.generic [i0 < 2, i1 < 3, i2 < 3, i3 < 32, i4 < 16] {
      %0 = lin.read %in0[4608*i0 + 3*i1 + i2 + 9*i3 + 288*i4] : f32
      lin.write %0, %out[i0, i1, i2, i3, i4]
    }
  }
  kern.kernel @map2 [] (%in0: !kern.buffer<[2, 3, 3, 32, 16], f32>, %in1: !kern.buffer<[6, 3], f64>, %in2: !kern.buffer<[6, 3], f64>, %out: !kern.buffer<[2, 6, 6, 32, 16], f32>) {
    lin.generic [i0 < 2, i1 < 6, i2 < 6, i3 < 32, i4 < 16] {
      %0 = lin.read %in0[i0, 0, 0, i3, i4] : f32
      %1 = arith.extf %0 : f32 to f64
      %2 = lin.read %in1[i1, 0] : f64
      %3 = lin.read %in2[i2, 0] : f64
      %4 = arith.mulf %2, %3 : f64
      %5 = arith.mulf %1, %4 : f64
      %6 = lin.read %in0[i0, 0, 1, i3, i4] : f32
      %7 = arith.extf %6 : f32 to f64
      %8 = lin.read %in2[i2, 1] : f64
      %9 = arith.mulf %2, %8 : f64
      %10 = arith.mulf %7, %9 : f64
      %11 = lin.read %in0[i0, 0, 2, i3, i4] : f32
      %12 = arith.extf %11 : f32 to f64
      %13 = lin.read %in2[i2, 2] : f64
      %14 = arith.mulf %2, %13 : f64
      %15 = arith.mulf %12, %14 : f64
      %16 = lin.read %in0[i0, 1, 0, i3, i4] : f32
      %17 = arith.extf %16 : f32 to f64
      %18 = lin.read %in1[i1, 1] : f64
      %19 = arith.mulf %18, %3 : f64
      %20 = arith.mulf %17, %19 : f64
      %21 = lin.read %in0[i0, 1, 1, i3, i4] : f32
      %22 = arith.extf %21 : f32 to f64
      %23 = arith.mulf %18, %8 : f64
      %24 = arith.mulf %22, %23 : f64
      %25 = lin.read %in0[i0, 1, 2, i3, i4] : f32
      %26 = arith.extf %25 : f32 to f64
      %27 = arith.mulf %18, %13 : f64
      %28 = arith.mulf %26, %27 : f64
      %29 = lin.read %in0[i0, 2, 0, i3, i4] : f32
      %30 = arith.extf %29 : f32 to f64
      %31 = lin.read %in1[i1, 2] : f64
      %32 = arith.mulf %31, %3 : f64
      %33 = arith.mulf %30, %32 : f64
      %34 = lin.read %in0[i0, 2, 1, i3, i4] : f32
      %35 = arith.extf %34 : f32 to f64
      %36 = arith.mulf %31, %8 : f64
      %37 = arith.mulf %35, %36 : f64
      %38 = lin.read %in0[i0, 2, 2, i3, i4] : f32
      %39 = arith.extf %38 : f32 to f64
      %40 = arith.mulf %31, %13 : f64
      %41 = arith.mulf %39, %40 : f64
      %42 = arith.addf %5, %10 : f64
      %43 = arith.addf %42, %15 : f64
      %44 = arith.addf %43, %20 : f64
      %45 = arith.addf %44, %24 : f64
      %46 = arith.addf %45, %28 : f64
      %47 = arith.addf %46, %33 : f64
      %48 = arith.addf %47, %37 : f64
      %49 = arith.addf %48, %41 : f64
      %50 = arith.truncf %49 : f64 to f32
      lin.write %50, %out[i0, i1, i2, i3, i4]
    }
  }
  kern.kernel @copy3 [] (%in0: !kern.buffer<[8, 8], i16>, %out: !kern.buffer<[1, 4, 8, 2], i16>) {
    lin.generic [i0 < 1, i1 < 4, i2 < 8, i3 < 2] {
      %0 = lin.read %in0[2*i1 + i3, i2] : i16
      lin.write %0, %out[0, i1, i2, i3]
    }
  }
  func.func @init() -> (!kern.buffer<[2, 6, 6, 32, 16], f32>, !kern.buffer<[1, 4, 8, 2], i16>) {
    %slot, %slot_1 = kern.arena [36864, 36864]
    %0 = kern.slot %slot : !kern.buffer<[9216], f32>
    kern.launch @map0 [] reads() writes(%0) loc(fused["Range->angles", "Sin->sines"])
    %1 = kern.slot %slot_1 : !kern.buffer<[2, 3, 3, 32, 16], f32>
    kern.launch @copy1 [] reads(%0) writes(%1) loc(fused["Reshape->filters", "Conv->y"])
    %2 = sym.constant f64 [1.1377777777777778, 0.0, 0.0, -0.6884033613445378, -0.43025210084033616, -0.2689075630252101, -0.6884033613445378, 0.43025210084033616, -0.2689075630252101, 0.11951447245564893, 0.1792717086834734, 0.2689075630252101, 0.11951447245564893, -0.1792717086834734, 0.2689075630252101, 0.0, 0.0, 1.0] : !kern.buffer<[6, 3], f64>
    %3 = sym.constant f64 [1.1377777777777778, 0.0, 0.0, -0.6884033613445378, -0.43025210084033616, -0.2689075630252101, -0.6884033613445378, 0.43025210084033616, -0.2689075630252101, 0.11951447245564893, 0.1792717086834734, 0.2689075630252101, 0.11951447245564893, -0.1792717086834734, 0.2689075630252101, 0.0, 0.0, 1.0] : !kern.buffer<[6, 3], f64>
    %4 = kern.alloc : !kern.buffer<[2, 6, 6, 32, 16], f32> loc("Conv->y")
    kern.launch @map2 [] reads(%1, %2, %3) writes(%4) loc(fused["Reshape->filters", "Conv->y"])
    %5 = sym.constant i16 [1, 2, 3, 4, 5, 6, 7, 8, -2, -4, -6, -8, -10, -12, -14, -16, 3, 6, 9, 12, 15, 18, 21, 24, -4, -8, -12, -16, -20, -24, -28, -32, 5, 10, 15, 20, 25, 30, 35, 40, -6, -12, -18, -24, -30, -36, -42, -48, 7, 14, 21, 28, 35, 42, 49, 56, -8, -16, -24, -32, -40, -48, -56, -64] : !kern.buffer<[8, 8], i16>
    %6 = kern.alloc : !kern.buffer<[1, 4, 8, 2], i16> loc("MatMulInteger->sums")
    kern.launch @copy3 [] reads(%5) writes(%6) loc("MatMulInteger->sums")
    func.return %4, %6 : !kern.buffer<[2, 6, 6, 32, 16], f32>, !kern.buffer<[1, 4, 8, 2], i16>
  }
  kern.kernel @copy4 [] (%in0: !kern.buffer<[1, 32, 24, 24], f32>, %out: !kern.buffer<[1, 32, 24, 24], f32, at d1 mod 8 + 4608*(d1/8) + 192*d2 + 8*d3>) {
    lin.generic [i0 < 1, i1 < 32, i2 < 24, i3 < 24] {
      %0 = lin.read %in0[0, i1, i2, i3] : f32
      lin.write %0, %out[0, i1, i2, i3]
    }
  }
  kern.kernel @winograd5 [] (%in0: !kern.buffer<[1, 32, 24, 24], f32, at d1 mod 8 + 4608*(d1/8) + 192*d2 + 8*d3>, %in1: !kern.buffer<[2, 6, 6, 32, 16], f32>, %out: !kern.buffer<[1, 32, 24, 24], f32, at d1 mod 8 + 4608*(d1/8) + 192*d2 + 8*d3>) {
    lin.generic [i0 < 1, i1 < 32, i2 < 24, i3 < 24] {
      %0 = lin.winograd [k0 < 32, k1 < 6, k2 < 6] along [i2, i3] tile [4, 4] stride [1, 1] panel i1 by 16 {
        %1 = arith.constant 0.000000e+00 : f32
        %2 = lin.read %in0[0, k0, 4*(i2/4) + k1 - 1, 4*(i3/4) + k2 - 1] else %1 : f32
        %3 = lin.read %in1[i1/16, k1, k2, k0, i1 mod 16] : f32
        %4 = arith.mulf %2, %3 : f32
        lin.yield %4
      }
      lin.write %0, %out[0, i1, i2, i3]
    }
  }
  kern.kernel @copy6 [] (%in0: !kern.buffer<[1, 32, 24, 24], f32, at d1 mod 8 + 4608*(d1/8) + 192*d2 + 8*d3>, %out: !kern.buffer<[1, 32, 24, 24], f32>) {
    lin.generic [i0 < 1, i1 < 32, i2 < 24, i3 < 24] {
      %0 = lin.read %in0[0, i1, i2, i3] : f32
      lin.write %0, %out[0, i1, i2, i3]
    }
  }
  kern.kernel @map7 [n0] (%in0: !kern.buffer<[n0, 8], u8>, %out: !kern.buffer<[n0, 8], i16>) {
    lin.generic [i0 < n0, i1 < 8] {
      %0 = lin.read %in0[i0, i1] : i8
      %1 = arith.extui %0 : i8 to i16
      lin.write %1, %out[i0, i1]
    }
  }
  kern.kernel @contraction8 [n0] (%in0: !kern.buffer<[n0, 8], i16>, %in1: !kern.buffer<[1, 4, 8, 2], i16>, %out: !kern.buffer<[n0, 8], i32>) {
    lin.generic [i0 < n0, i1 < 8] {
      %0 = lin.reduce add [k0 < 8] panel i1 by 8 : i32 {
        %1 = lin.read %in0[i0, k0] : i16
        %2 = arith.extsi %1 : i16 to i32
        %3 = lin.read %in1[0, k0/2, i1, k0 mod 2] : i16
        %4 = arith.extsi %3 : i16 to i32
        %5 = arith.muli %2, %4 : i32
        lin.yield %5
      }
      lin.write %0, %out[i0, i1]
    }
  }
  kern.kernel @copy9 [] (%in0: !kern.buffer<[16, 24], f16>, %out: !kern.buffer<[1, 16, 24], f32>) {
    lin.generic [i0 < 1, i1 < 16, i2 < 24] {
      %0 = lin.read %in0[i1, i2] : f32
      lin.write %0, %out[0, i1, i2]
    }
  }
  kern.kernel @contraction10 [n0] (%in0: !kern.buffer<[n0, 16], f16>, %in1: !kern.buffer<[1, 16, 24], f32>, %out: !kern.buffer<[n0, 24], f16>) {
    lin.generic [i0 < n0, i1 < 24] {
      %0 = lin.reduce add [k0 < 16] panel i1 by 24 : f32 {
        %1 = lin.read %in0[i0, k0] : f32
        %2 = lin.read %in1[0, k0, i1] : f32
        %3 = arith.mulf %1, %2 : f32
        lin.yield %3
      }
      lin.write %0, %out[i0, i1]
    }
  }
  func.func @main(%x: !kern.buffer<[1, 32, 24, 24], f32>, %codes: !kern.buffer<[n, 8], u8>, %left: !kern.buffer<[n, 16], f16>, %right: !kern.buffer<[16, 24], f16>) -> (!kern.buffer<[1, 32, 24, 24], f32>, !kern.buffer<[n, 8], i32>, !kern.buffer<[n, 24], f16>) attributes {inputs = ["x", "codes", "left", "right"], outputs = ["y", "sums", "product"]} {
    %slot, %slot_1 = kern.arena [73728, max(16*n, 73728)]
    %0 = kern.slot %slot : !kern.buffer<[1, 4, 24, 24, 8], f32>
    %1 = kern.view %0 from 0 : !kern.buffer<[1, 32, 24, 24], f32, at d1 mod 8 + 4608*(d1/8) + 192*d2 + 8*d3>
    kern.launch @copy4 [] reads(%x) writes(%1) loc(fused["Reshape->filters", "Conv->y"])
    %2 = sym.constant computed 0 : !kern.buffer<[2, 6, 6, 32, 16], f32>
    %3 = kern.slot %slot_1 : !kern.buffer<[1, 4, 24, 24, 8], f32>
    %y = kern.view %3 from 0 : !kern.buffer<[1, 32, 24, 24], f32, at d1 mod 8 + 4608*(d1/8) + 192*d2 + 8*d3>
    kern.launch @winograd5 [] reads(%1, %2) writes(%y) loc(fused["Reshape->filters", "Conv->y"])
    %y_1 = kern.alloc : !kern.buffer<[1, 32, 24, 24], f32> loc("Conv->y")
    kern.launch @copy6 [] reads(%y) writes(%y_1) loc(fused["Reshape->filters", "Conv->y"])
    %4 = kern.slot %slot_1 : !kern.buffer<[n, 8], i16>
    kern.launch @map7 [n] reads(%codes) writes(%4) loc("MatMulInteger->sums")
    %5 = sym.constant computed 1 : !kern.buffer<[1, 4, 8, 2], i16>
    %sums = kern.alloc : !kern.buffer<[n, 8], i32> loc("MatMulInteger->sums")
    kern.launch @contraction8 [n] reads(%4, %5) writes(%sums) loc("MatMulInteger->sums")
    %6 = kern.slot %slot_1 : !kern.buffer<[1, 16, 24], f32>
    kern.launch @copy9 [] reads(%right) writes(%6) loc("MatMul->product")
    %product = kern.alloc : !kern.buffer<[n, 24], f16> loc("MatMul->product")
    kern.launch @contraction10 [n] reads(%left, %6) writes(%product) loc("MatMul->product")
    func.return %y_1, %sums, %product : !kern.buffer<[1, 32, 24, 24], f32>, !kern.buffer<[n, 8], i32>, !kern.buffer<[n, 24], f16>
  }
}
