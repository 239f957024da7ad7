builtin.module {
  kern.kernel @copy0 [n0] (%in0: !kern.buffer<[n0, 4], f32>, %out: !kern.buffer<[(n0 + 15)/16, 4, 16], f32>) {
    lin.generic [i0 < (n0 + 15)/16, i1 < 4, i2 < 16] {
      %0 = arith.constant 0.000000e+00 : f32
      %1 = lin.read %in0[16*i0 + i2, i1] else %0 : f32
      lin.write %1, %out[i0, i1, i2]
    }
  }
  kern.kernel @contraction1 [n0] (%in0: !kern.buffer<[4, 2], f32>, %in1: !kern.buffer<[(n0 + 15)/16, 4, 16], f32>, %out: !kern.buffer<[n0, 2], f32>) {
    lin.generic [i0 < n0, i1 < 2] {
      %0 = lin.reduce add [k0 < 4] panel i0 by 16 : f32 {
        %1 = lin.read %in0[k0, i1] : f32
        %2 = lin.read %in1[i0/16, k0, i0 mod 16] : f32
        %3 = arith.mulf %1, %2 : f32
        lin.yield %3
      }
      lin.write %0, %out[i0, i1]
    }
  }
  kern.kernel @reduction2 [n0] (%in0: !kern.buffer<[n0, 2], f32>, %out: !kern.buffer<[n0, 2], f32>) {
    lin.generic [i0 < n0, i1 < 2] {
      %0 = lin.reduce maximumf [k0 < 2] : f32 {
        %1 = lin.read %in0[i0, k0] : f32
        lin.yield %1
      }
      %2 = lin.read %in0[i0, i1] : f32
      %3 = arith.subf %2, %0 : f32
      %4 = lin.reduce add [k1 < 2] : f32 {
        %5 = lin.read %in0[i0, k1] : f32
        %6 = arith.subf %5, %0 : f32
        %7 = math.exp %6 : f32
        lin.yield %7
      }
      %8 = arith.constant 1.000000e+00 : f32
      %9 = arith.divf %8, %4 : f32
      %10 = math.exp %3 : f32
      %11 = arith.mulf %10, %9 : f32
      lin.write %11, %out[i0, i1]
    }
  }
  kern.kernel @map3 [n0] (%in0: !kern.buffer<[n0, 2], f32>, %out: !kern.buffer<[2*n0], bool>) {
    lin.generic [i0 < 2*n0] {
      %0 = lin.read %in0[i0/2, i0 mod 2] : f32
      %1 = arith.constant 0.000000e+00 : f32
      %2 = arith.cmpf olt, %1, %0 : f32
      lin.write %2, %out[i0]
    }
  }
  kern.kernel @reduction4 [n0] (%in0: !kern.buffer<[2*n0], bool>, %out: !kern.buffer<[1], i64>) {
    lin.generic [i0 < 1] {
      %0 = lin.reduce add [k0 < 2*n0] : i64 {
        %1 = lin.read %in0[k0] : i1
        %2 = arith.extui %1 : i1 to i64
        lin.yield %2
      }
      lin.write %0, %out[0]
    }
  }
  kern.kernel @map5 [n0] (%out: !kern.buffer<[n0 + 1], i64>) {
    lin.generic [i0 < n0 + 1] {
      %0 = arith.constant 0 : i64
      lin.write %0, %out[i0]
    }
  }
  kern.kernel @routine6 [n0, n1] (%in0: !kern.buffer<[2*n0], bool>, %out: !kern.buffer<[n1 + 1], i64>) {
    lin.routine [] () {
      %0 = lin.variable : !kern.buffer<[], i64>
      %1 = arith.constant 0 : i64
      lin.write %1, %0[]
      lin.for [k0 < 2*n0] {
        %2 = lin.load %0[] : i64
        %3 = sym.size k0
        lin.index j0 < n1 + 1 = %2
        lin.write %3, %out[j0]
        %4 = lin.load %0[] : i64
        %5 = lin.read %in0[k0] : i1
        %6 = arith.extui %5 : i1 to i64
        %7 = arith.addi %4, %6 : i64
        lin.write %7, %0[]
      }
    }
  }
  kern.kernel @copy7 [n0, n1] (%in0: !kern.buffer<[n1 + 1], i64>, %in1: !kern.buffer<[n0, 2], f32>, %out: !kern.buffer<[n1], f32>) {
    lin.generic [i0 < n1] {
      %0 = lin.read %in0[i0] : i64
      lin.index j0 < 2*n0 = %0
      %1 = lin.read %in1[j0/2, j0 mod 2] : f32
      lin.write %1, %out[i0]
    }
  }
  kern.kernel @copy8 [n0] (%in0: !kern.buffer<[1], i64>, %in1: !kern.buffer<[n0, 2], f32>, %out: !kern.buffer<[1, 2], f32>) {
    lin.generic [i0 < 1, i1 < 2] {
      %0 = lin.read %in0[0] : i64
      %1 = arith.constant 0 : i64
      %2 = arith.cmpi slt, %0, %1 : i64
      %3 = sym.size n0
      %4 = arith.addi %0, %3 : i64
      %5 = arith.select %2, %4, %0 : i64
      %6 = arith.cmpi sle, %1, %5 : i64
      %7 = arith.cmpi slt, %5, %3 : i64
      %8 = arith.andi %6, %7 : i1
      lin.assert %8 else 0
      lin.index j0 < n0 = %5
      %9 = lin.read %in1[j0, i1] : f32
      lin.write %9, %out[0, i1]
    }
  }
  func.func @main(%x: !kern.buffer<[n, 4], f32>, %row: !kern.buffer<[1], i64>) -> (!kern.buffer<[n, 2], f32>, !kern.buffer<[v0], f32>, !kern.buffer<[1, 2], f32>) attributes {inputs = ["x", "row"], outputs = ["y", "positive", "picked"]} {
    %w = sym.constant f32 [1.0, -1.0, 2.0, 0.0, 0.0, 3.0, -2.0, 1.0] : !kern.buffer<[4, 2], f32>
    %slot, %slot_1, %slot_2 = kern.arena [max(2*n, 256*((n + 15)/16)), 8*n, 8]
    %0 = kern.slot %slot : !kern.buffer<[(n + 15)/16, 4, 16], f32>
    kern.launch @copy0 [n] reads(%x) writes(%0) loc("MatMul->product")
    %product = kern.slot %slot_1 : !kern.buffer<[n, 2], f32>
    kern.launch @contraction1 [n] reads(%w, %0) writes(%product) loc("MatMul->product")
    %y = kern.alloc : !kern.buffer<[n, 2], f32> loc("Softmax->y")
    kern.launch @reduction2 [n] reads(%product) writes(%y) loc("Softmax->y")
    %keep = kern.slot %slot : !kern.buffer<[2*n], bool>
    kern.launch @map3 [n] reads(%product) writes(%keep) loc(fused["Reshape->all", "Greater->keep"])
    %1 = kern.slot %slot_2 : !kern.buffer<[1], i64>
    kern.launch @reduction4 [n] reads(%keep) writes(%1) loc("Compress->positive")
    flow.bind [v0] = %1 loc("Compress->positive")
    sym.check 1 <= n else "node 'Gather->picked' (Gather): cannot index an axis of size 0"
    %2 = kern.alloc : !kern.buffer<[v0 + 1], i64> loc("Compress->positive")
    kern.launch @map5 [v0] reads() writes(%2) loc("Compress->positive")
    kern.launch @routine6 [n, v0] reads(%keep) writes(%2) loc("Compress->positive")
    %positive = kern.alloc : !kern.buffer<[v0], f32> loc("Compress->positive")
    kern.launch @copy7 [n, v0] reads(%2, %product) writes(%positive) loc(fused["Reshape->all", "Compress->positive"])
    kern.release %2
    %picked = kern.alloc : !kern.buffer<[1, 2], f32> loc("Gather->picked")
    kern.launch @copy8 [n] reads(%row, %product) writes(%picked) errors ["node 'Gather->picked' (Gather): an index is out of range for an axis of size n"] loc("Gather->picked")
    func.return %y, %positive, %picked : !kern.buffer<[n, 2], f32>, !kern.buffer<[v0], f32>, !kern.buffer<[1, 2], f32>
  }
}
