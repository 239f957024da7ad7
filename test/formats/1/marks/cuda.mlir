builtin.module attributes {stepwell.target = "cuda:sm_80"} {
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
  kern.kernel @copy1 [] (%in0: !kern.buffer<[9216], f32>, %out: !kern.buffer<[32, 3, 3, 32], f32>) {
    lin.generic [i0 < 32, i1 < 3, i2 < 3, i3 < 32] {
      %0 = lin.read %in0[288*i0 + 3*i1 + i2 + 9*i3] : f32
      lin.write %0, %out[i0, i1, i2, i3]
    }
  }
  func.func @init() -> !kern.buffer<[32, 3, 3, 32], f32> {
    %slot = kern.arena [36864]
    %0 = kern.slot %slot : !kern.buffer<[9216], f32>
    kern.launch @map0 [] reads() writes(%0) loc(fused["Range->angles", "Sin->sines"])
    %1 = kern.alloc : !kern.buffer<[32, 3, 3, 32], f32> loc("Conv->y")
    kern.launch @copy1 [] reads(%0) writes(%1) loc(fused["Reshape->filters", "Conv->y"])
    func.return %1 : !kern.buffer<[32, 3, 3, 32], f32>
  }
  kern.kernel @copy2 [] (%in0: !kern.buffer<[1, 32, 24, 24], f32>, %out: !kern.buffer<[1, 24, 24, 32], f32>) on gpu {
    lin.generic [i0 < 1, i1 < 24, i2 < 24, i3 < 32] {
      %0 = lin.read %in0[0, i3, i1, i2] : f32
      lin.write %0, %out[0, i1, i2, i3]
    }
  }
  kern.kernel @contraction3 [] (%in0: !kern.buffer<[1, 24, 24, 32], f32>, %in1: !kern.buffer<[32, 3, 3, 32], f32>, %out: !kern.buffer<[1, 32, 24, 24], f32>) on gpu {
    lin.generic [i0 < 1, i1 < 32, i2 < 24, i3 < 24] {
      %0 = arith.constant 0.000000e+00 : f32
      %1 = lin.reduce add [k0 < 3, k1 < 3, k2 < 32] : f32 {
        %2 = lin.read %in0[0, i2 + k0 - 1, i3 + k1 - 1, k2] else %0 : f32
        %3 = lin.read %in1[i1, k0, k1, k2] : f32
        %4 = arith.mulf %2, %3 : f32
        lin.yield %4
      }
      lin.write %1, %out[0, i1, i2, i3]
    }
  }
  kern.kernel @map4 [n0] (%in0: !kern.buffer<[n0, 8], u8>, %out: !kern.buffer<[n0, 8], i16>) on gpu {
    lin.generic [i0 < n0, i1 < 8] {
      %0 = lin.read %in0[i0, i1] : i8
      %1 = arith.extui %0 : i8 to i16
      lin.write %1, %out[i0, i1]
    }
  }
  kern.kernel @contraction5 [n0] (%in0: !kern.buffer<[n0, 8], i16>, %in1: !kern.buffer<[8, 8], i16>, %out: !kern.buffer<[n0, 8], i32>) on gpu {
    lin.generic [i0 < n0, i1 < 8] {
      %0 = lin.reduce add [k0 < 8] : i32 {
        %1 = lin.read %in0[i0, k0] : i16
        %2 = arith.extsi %1 : i16 to i32
        %3 = lin.read %in1[k0, i1] : i16
        %4 = arith.extsi %3 : i16 to i32
        %5 = arith.muli %2, %4 : i32
        lin.yield %5
      }
      lin.write %0, %out[i0, i1]
    }
  }
  kern.kernel @contraction6 [n0] (%in0: !kern.buffer<[n0, 16], f16>, %in1: !kern.buffer<[16, 24], f16>, %out: !kern.buffer<[n0, 24], f16>) on gpu {
    lin.generic [i0 < n0, i1 < 24] {
      %0 = lin.reduce add [k0 < 16] matrix f16 : f32 {
        %1 = lin.read %in0[i0, k0] : f32
        %2 = lin.read %in1[k0, i1] : f32
        %3 = arith.mulf %1, %2 : f32
        lin.yield %3
      }
      lin.write %0, %out[i0, i1]
    }
  }
  func.func @main(%x: !kern.buffer<[1, 32, 24, 24], f32>, %codes: !kern.buffer<[n, 8], u8>, %left: !kern.buffer<[n, 16], f16>, %right: !kern.buffer<[16, 24], f16>) -> (!kern.buffer<[1, 32, 24, 24], f32>, !kern.buffer<[n, 8], i32>, !kern.buffer<[n, 24], f16>) attributes {inputs = ["x", "codes", "left", "right"], outputs = ["y", "sums", "product"]} {
    %slot = kern.arena [max(16*n, 73728)]
    %0 = kern.slot %slot : !kern.buffer<[1, 24, 24, 32], f32>
    kern.launch @copy2 [] reads(%x) writes(%0) loc(fused["Reshape->filters", "Conv->y"])
    %1 = sym.constant computed 0 : !kern.buffer<[32, 3, 3, 32], f32>
    %y = kern.alloc : !kern.buffer<[1, 32, 24, 24], f32> loc("Conv->y")
    kern.launch @contraction3 [] reads(%0, %1) writes(%y) loc(fused["Reshape->filters", "Conv->y"])
    %2 = kern.slot %slot : !kern.buffer<[n, 8], i16>
    kern.launch @map4 [n] reads(%codes) writes(%2) loc("MatMulInteger->sums")
    %3 = sym.constant i16 [1, 2, 3, 4, 5, 6, 7, 8, -2, -4, -6, -8, -10, -12, -14, -16, 3, 6, 9, 12, 15, 18, 21, 24, -4, -8, -12, -16, -20, -24, -28, -32, 5, 10, 15, 20, 25, 30, 35, 40, -6, -12, -18, -24, -30, -36, -42, -48, 7, 14, 21, 28, 35, 42, 49, 56, -8, -16, -24, -32, -40, -48, -56, -64] : !kern.buffer<[8, 8], i16>
    %sums = kern.alloc : !kern.buffer<[n, 8], i32> loc("MatMulInteger->sums")
    kern.launch @contraction5 [n] reads(%2, %3) writes(%sums) loc("MatMulInteger->sums")
    %product = kern.alloc : !kern.buffer<[n, 24], f16> loc("MatMul->product")
    kern.launch @contraction6 [n] reads(%left, %right) writes(%product) loc("MatMul->product")
    func.return %y, %sums, %product : !kern.buffer<[1, 32, 24, 24], f32>, !kern.buffer<[n, 8], i32>, !kern.buffer<[n, 24], f16>
  }
}
