builtin.module attributes {stepwell.version = 2 : i64, stepwell.level = "kernels", stepwell.target = "cpu:x86-64-v2"} {
  kern.kernel @copy0 [n0] (%in0: !kern.buffer<[n0, 4], f32>, %out: !kern.buffer<[(n0 + 7)/8, 4, 8], f32>) {
    lin.generic [i0 < (n0 + 7)/8, i1 < 4, i2 < 8] {
      %0 = arith.constant 0.000000e+00 : f32
      %1 = lin.read %in0[8*i0 + i2, i1] else %0 : f32
      lin.write %1, %out[i0, i1, i2]
    }
  }
  kern.kernel @contraction1 [n0] (%in0: !kern.buffer<[(n0 + 7)/8, 4, 8], f32>, %in1: !kern.buffer<[4, 2], f32>, %out: !kern.buffer<[n0, 2], f32>) {
    lin.generic [i0 < n0, i1 < 2] schedule #cpu.register_tile<columns = i0, width = 8> {
      %0 = lin.reduce add [k0 < 4] : f32 {
        %1 = lin.read %in0[i0/8, k0, i0 mod 8] : f32
        %2 = lin.read %in1[k0, i1] : f32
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
  kern.kernel @copy3 [] (%in0: !kern.buffer<[2, 2], i64>, %out: !kern.buffer<[2, 2], i64>) {
    lin.generic [i0 < 2, i1 < 2] {
      %0 = lin.read %in0[i0, i1] : i64
      lin.write %0, %out[i0, i1]
    }
  }
  kern.kernel @routine4 [n0] (%in0: !kern.buffer<[n0, 2], f32>, %out: !kern.buffer<[2, 2], i64>) {
    lin.routine [i0 < 2] () {
      %0 = arith.constant 0 : i64
      %1 = arith.constant 2 : i64
      %2 = arith.constant 1 : i64
      %3 = arith.constant true
      lin.for [k0 < 1] {
        %4 = lin.load %out[i0, 0] : i64
        %5 = lin.variable : !kern.buffer<[], i64>
        lin.write %0, %5[]
        lin.index j5 < n0 = %4
        lin.for [k1 < 2] {
          %6 = lin.load %5[] : i64
          %7 = arith.muli %1, %6 : i64
          %8 = arith.addi %7, %2 : i64
          %9 = arith.cmpi sle, %1, %8 : i64
          lin.exit_if %9
          %10 = arith.addi %8, %2 : i64
          %11 = arith.minsi %10, %2 : i64
          lin.index j0 < 2 = %8
          %12 = lin.load %out[i0, j0] : i64
          lin.index j1 < 2 = %11
          %13 = lin.load %out[i0, j1] : i64
          lin.index j2 < n0 = %12
          %14 = lin.read %in0[j2, i0] : f32
          lin.index j3 < n0 = %13
          %15 = lin.read %in0[j3, i0] : f32
          %16 = arith.cmpi slt, %12, %13 : i64
          %17 = arith.cmpf ole, %15, %14 : f32
          %18 = arith.xori %17, %3 : i1
          %19 = arith.cmpf oeq, %14, %14 : f32
          %20 = arith.andi %18, %19 : i1
          %21 = arith.xori %20, %3 : i1
          %22 = arith.cmpf ole, %14, %15 : f32
          %23 = arith.xori %22, %3 : i1
          %24 = arith.cmpf oeq, %15, %15 : f32
          %25 = arith.andi %23, %24 : i1
          %26 = arith.select %16, %21, %25 : i1
          %27 = arith.select %26, %13, %12 : i64
          lin.index j4 < n0 = %27
          %28 = lin.read %in0[j4, i0] : f32
          %29 = lin.read %in0[j5, i0] : f32
          %30 = arith.cmpi slt, %27, %4 : i64
          %31 = arith.cmpf ole, %29, %28 : f32
          %32 = arith.xori %31, %3 : i1
          %33 = arith.cmpf oeq, %28, %28 : f32
          %34 = arith.andi %32, %33 : i1
          %35 = arith.xori %34, %3 : i1
          %36 = arith.cmpf ole, %28, %29 : f32
          %37 = arith.xori %36, %3 : i1
          %38 = arith.cmpf oeq, %29, %29 : f32
          %39 = arith.andi %37, %38 : i1
          %40 = arith.select %30, %35, %39 : i1
          lin.exit_if %40
          %41 = lin.load %5[] : i64
          lin.index j6 < 2 = %41
          lin.write %27, %out[i0, j6]
          %42 = arith.select %26, %11, %8 : i64
          lin.write %42, %5[]
        }
        %43 = lin.load %5[] : i64
        lin.index j7 < 2 = %43
        lin.write %4, %out[i0, j7]
      }
      lin.for [k2 < n0 - 2] {
        %44 = lin.load %out[i0, 0] : i64
        %45 = lin.read %in0[k2 + 2, i0] : f32
        lin.index j8 < n0 = %44
        %46 = lin.read %in0[j8, i0] : f32
        %47 = sym.size k2 + 2
        %48 = arith.cmpi slt, %47, %44 : i64
        %49 = arith.cmpf ole, %46, %45 : f32
        %50 = arith.xori %49, %3 : i1
        %51 = arith.cmpf oeq, %45, %45 : f32
        %52 = arith.andi %50, %51 : i1
        %53 = arith.xori %52, %3 : i1
        %54 = arith.cmpf ole, %45, %46 : f32
        %55 = arith.xori %54, %3 : i1
        %56 = arith.cmpf oeq, %46, %46 : f32
        %57 = arith.andi %55, %56 : i1
        %58 = arith.select %48, %53, %57 : i1
        lin.for [] if %58 {
          %59 = lin.variable : !kern.buffer<[], i64>
          lin.write %0, %59[]
          lin.for [k3 < 2] {
            %60 = lin.load %59[] : i64
            %61 = arith.muli %1, %60 : i64
            %62 = arith.addi %61, %2 : i64
            %63 = arith.cmpi sle, %1, %62 : i64
            lin.exit_if %63
            %64 = arith.addi %62, %2 : i64
            %65 = arith.minsi %64, %2 : i64
            lin.index j9 < 2 = %62
            %66 = lin.load %out[i0, j9] : i64
            lin.index j10 < 2 = %65
            %67 = lin.load %out[i0, j10] : i64
            lin.index j11 < n0 = %66
            %68 = lin.read %in0[j11, i0] : f32
            lin.index j12 < n0 = %67
            %69 = lin.read %in0[j12, i0] : f32
            %70 = arith.cmpi slt, %66, %67 : i64
            %71 = arith.cmpf ole, %69, %68 : f32
            %72 = arith.xori %71, %3 : i1
            %73 = arith.cmpf oeq, %68, %68 : f32
            %74 = arith.andi %72, %73 : i1
            %75 = arith.xori %74, %3 : i1
            %76 = arith.cmpf ole, %68, %69 : f32
            %77 = arith.xori %76, %3 : i1
            %78 = arith.cmpf oeq, %69, %69 : f32
            %79 = arith.andi %77, %78 : i1
            %80 = arith.select %70, %75, %79 : i1
            %81 = arith.select %80, %67, %66 : i64
            lin.index j13 < n0 = %81
            %82 = lin.read %in0[j13, i0] : f32
            %83 = lin.read %in0[k2 + 2, i0] : f32
            %84 = sym.size k2 + 2
            %85 = arith.cmpi slt, %81, %84 : i64
            %86 = arith.cmpf ole, %83, %82 : f32
            %87 = arith.xori %86, %3 : i1
            %88 = arith.cmpf oeq, %82, %82 : f32
            %89 = arith.andi %87, %88 : i1
            %90 = arith.xori %89, %3 : i1
            %91 = arith.cmpf ole, %82, %83 : f32
            %92 = arith.xori %91, %3 : i1
            %93 = arith.cmpf oeq, %83, %83 : f32
            %94 = arith.andi %92, %93 : i1
            %95 = arith.select %85, %90, %94 : i1
            lin.exit_if %95
            %96 = lin.load %59[] : i64
            lin.index j14 < 2 = %96
            lin.write %81, %out[i0, j14]
            %97 = arith.select %80, %65, %62 : i64
            lin.write %97, %59[]
          }
          %98 = lin.load %59[] : i64
          %99 = sym.size k2 + 2
          lin.index j15 < 2 = %98
          lin.write %99, %out[i0, j15]
        }
      }
      lin.for [k4 < 2] {
        %100 = lin.load %out[i0, 0] : i64
        %101 = lin.load %out[i0, 1 - k4] : i64
        %102 = lin.variable : !kern.buffer<[], i64>
        lin.write %0, %102[]
        lin.index j21 < n0 = %101
        lin.for [k5 < 2] {
          %103 = lin.load %102[] : i64
          %104 = arith.muli %1, %103 : i64
          %105 = arith.addi %104, %2 : i64
          %106 = sym.size 1 - k4
          %107 = arith.cmpi sle, %106, %105 : i64
          lin.exit_if %107
          %108 = arith.addi %105, %2 : i64
          %109 = sym.size -k4
          %110 = arith.minsi %108, %109 : i64
          lin.index j16 < 2 = %105
          %111 = lin.load %out[i0, j16] : i64
          lin.index j17 < 2 = %110
          %112 = lin.load %out[i0, j17] : i64
          lin.index j18 < n0 = %111
          %113 = lin.read %in0[j18, i0] : f32
          lin.index j19 < n0 = %112
          %114 = lin.read %in0[j19, i0] : f32
          %115 = arith.cmpi slt, %111, %112 : i64
          %116 = arith.cmpf ole, %114, %113 : f32
          %117 = arith.xori %116, %3 : i1
          %118 = arith.cmpf oeq, %113, %113 : f32
          %119 = arith.andi %117, %118 : i1
          %120 = arith.xori %119, %3 : i1
          %121 = arith.cmpf ole, %113, %114 : f32
          %122 = arith.xori %121, %3 : i1
          %123 = arith.cmpf oeq, %114, %114 : f32
          %124 = arith.andi %122, %123 : i1
          %125 = arith.select %115, %120, %124 : i1
          %126 = arith.select %125, %112, %111 : i64
          lin.index j20 < n0 = %126
          %127 = lin.read %in0[j20, i0] : f32
          %128 = lin.read %in0[j21, i0] : f32
          %129 = arith.cmpi slt, %126, %101 : i64
          %130 = arith.cmpf ole, %128, %127 : f32
          %131 = arith.xori %130, %3 : i1
          %132 = arith.cmpf oeq, %127, %127 : f32
          %133 = arith.andi %131, %132 : i1
          %134 = arith.xori %133, %3 : i1
          %135 = arith.cmpf ole, %127, %128 : f32
          %136 = arith.xori %135, %3 : i1
          %137 = arith.cmpf oeq, %128, %128 : f32
          %138 = arith.andi %136, %137 : i1
          %139 = arith.select %129, %134, %138 : i1
          lin.exit_if %139
          %140 = lin.load %102[] : i64
          lin.index j22 < 2 = %140
          lin.write %126, %out[i0, j22]
          %141 = arith.select %125, %110, %105 : i64
          lin.write %141, %102[]
        }
        %142 = lin.load %102[] : i64
        lin.index j23 < 2 = %142
        lin.write %101, %out[i0, j23]
        lin.write %100, %out[i0, 1 - k4]
      }
    }
  }
  kern.kernel @copy5 [n0] (%in0: !kern.buffer<[2, 2], i64>, %in1: !kern.buffer<[n0, 2], f32>, %out: !kern.buffer<[2, 2], f32>) {
    lin.generic [i0 < 2, i1 < 2] {
      %0 = lin.read %in0[i1, i0] : i64
      lin.index j0 < n0 = %0
      %1 = lin.read %in1[j0, i1] : f32
      lin.write %1, %out[i0, i1]
    }
  }
  kern.kernel @copy6 [n0, n1] (%in0: !kern.buffer<[n0], i64>, %in1: !kern.buffer<[n0, 2], f32>, %out: !kern.buffer<[n1, 2], f32>) {
    lin.generic [i0 < n1, i1 < 2] {
      %0 = lin.read %in0[i0] : i64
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
      lin.write %9, %out[i0, i1]
    }
  }
  kern.kernel @map7 [n0] (%out: !kern.buffer<[n0 + 1], bool>) {
    lin.generic [i0 < n0 + 1] {
      %0 = arith.constant false
      lin.write %0, %out[i0]
    }
  }
  func.func @main(%x: !kern.buffer<[n, 4], f32>, %row: !kern.buffer<[n], i64>) -> (!kern.buffer<[n, 2], f32>, !kern.buffer<[v1, 2], f32>, !kern.buffer<[v0 + 1], bool>, !kern.buffer<[2, 2], f32>) attributes {inputs = ["x", "row"], outputs = ["y", "picked", "best"], interface = (!sym.tensor<[n, 4], f32>, !sym.tensor<[n], i64>) -> (!sym.tensor<[n, 2], f32>, !onnx.unranked<f32>, !sym.tensor<[2, 2], f32>)} {
    %w = sym.constant f32 [1.0, -1.0, 2.0, 0.0, 0.0, 3.0, -2.0, 1.0] : !kern.buffer<[4, 2], f32>
    %slot, %slot_1 = kern.arena [max(128*((n + 7)/8), 32), 8*n]
    %0 = kern.slot %slot : !kern.buffer<[(n + 7)/8, 4, 8], f32>
    kern.launch @copy0 [n] reads(%x) writes(%0) loc("MatMul->product")
    %product = kern.slot %slot_1 : !kern.buffer<[n, 2], f32>
    kern.launch @contraction1 [n] reads(%0, %w) writes(%product) loc("MatMul->product")
    %y = kern.alloc : !kern.buffer<[n, 2], f32> loc("Softmax->y")
    kern.launch @reduction2 [n] reads(%product) writes(%y) loc("Softmax->y")
    ctrl.let [v0] = min(max(1 - n, n - 1), 1) loc("Squeeze->picked")
    sym.check 2 <= n else "node 'TopK->best' (TopK): k is {}, but axis 0 has only {} elements" [2, n]
    %1 = sym.constant i64 [0, 1, 0, 1] : !kern.buffer<[2, 2], i64>
    %2 = kern.slot %slot : !kern.buffer<[2, 2], i64>
    kern.launch @copy3 [] reads(%1) writes(%2) loc("TopK->best")
    kern.launch @routine4 [n] reads(%product) writes(%2) loc("TopK->best")
    %best = kern.alloc : !kern.buffer<[2, 2], f32> loc("TopK->best")
    kern.launch @copy5 [n] reads(%2, %product) writes(%best) loc("TopK->best")
    ctrl.let [v1] = n + 1 - min(max(1 - v0, v0 - 1), 1)*n - min(v0, 1)
    %3 = kern.alloc : !kern.buffer<[v1, 2], f32> loc("Squeeze->picked")
    kern.launch @copy6 [n, v1] reads(%row, %product) writes(%3) errors ["node 'Gather->rows' (Gather): an index is out of range for an axis of size n"] loc(fused["Gather->rows", "Squeeze->picked"])
    %4 = kern.alloc : !kern.buffer<[v0 + 1], bool>
    kern.launch @map7 [v0] reads() writes(%4)
    func.return %y, %3, %4, %best : !kern.buffer<[n, 2], f32>, !kern.buffer<[v1, 2], f32>, !kern.buffer<[v0 + 1], bool>, !kern.buffer<[2, 2], f32>
  }
}
