builtin.module attributes {stepwell.version = 2 : i64, stepwell.level = "linalg", stepwell.target = "cpu:x86-64-v2"} {
  func.func @main(%x: !sym.tensor<[n, 4], f32>, %row: !sym.tensor<[n], i64>) -> (!sym.tensor<[n, 2], f32>, !sym.tensor<[v1, 2], f32>, !sym.tensor<[v0 + 1], bool>, !sym.tensor<[2, 2], f32>) attributes {inputs = ["x", "row"], outputs = ["y", "picked", "best"], interface = (!sym.tensor<[n, 4], f32>, !sym.tensor<[n], i64>) -> (!sym.tensor<[n, 2], f32>, !onnx.unranked<f32>, !sym.tensor<[2, 2], f32>)} {
    %w = sym.constant f32 [1.0, -1.0, 2.0, 0.0, 0.0, 3.0, -2.0, 1.0] : !sym.tensor<[4, 2], f32>
    %0 = lin.generic [i0 < (n + 7)/8, i1 < 4, i2 < 8] : !sym.tensor<[(n + 7)/8, 4, 8], f32> {
      %1 = arith.constant 0.000000e+00 : f32
      %2 = lin.read %x[8*i0 + i2, i1] else %1 : f32
      lin.yield %2
    } loc("MatMul->product")
    %product = lin.generic [i0 < n, i1 < 2] : !sym.tensor<[n, 2], f32> schedule #cpu.register_tile<columns = i0, width = 8> {
      %3 = lin.reduce add [k0 < 4] : f32 {
        %4 = lin.read %0[i0/8, k0, i0 mod 8] : f32
        %5 = lin.read %w[k0, i1] : f32
        %6 = arith.mulf %4, %5 : f32
        lin.yield %6
      }
      lin.yield %3
    } loc("MatMul->product")
    %y = lin.generic [i0 < n, i1 < 2] : !sym.tensor<[n, 2], f32> {
      %7 = lin.reduce maximumf [k0 < 2] : f32 {
        %8 = lin.read %product[i0, k0] : f32
        lin.yield %8
      }
      %9 = lin.read %product[i0, i1] : f32
      %10 = arith.subf %9, %7 : f32
      %11 = lin.reduce add [k1 < 2] : f32 {
        %12 = lin.read %product[i0, k1] : f32
        %13 = arith.subf %12, %7 : f32
        %14 = math.exp %13 : f32
        lin.yield %14
      }
      %15 = arith.constant 1.000000e+00 : f32
      %16 = arith.divf %15, %11 : f32
      %17 = math.exp %10 : f32
      %18 = arith.mulf %17, %16 : f32
      lin.yield %18
    } loc("Softmax->y")
    ctrl.let [v0] = min(max(1 - n, n - 1), 1) loc("Squeeze->picked")
    sym.check 2 <= n else "node 'TopK->best' (TopK): k is {}, but axis 0 has only {} elements" [2, n]
    %19 = sym.constant i64 [0, 1, 0, 1] : !sym.tensor<[2, 2], i64>
    %20 = lin.routine [i0 < 2] (%21 = %19) {
      %22 = arith.constant 0 : i64
      %23 = arith.constant 2 : i64
      %24 = arith.constant 1 : i64
      %25 = arith.constant true
      lin.for [k0 < 1] {
        %26 = lin.load %21[i0, 0] : i64
        %27 = lin.variable : !kern.buffer<[], i64>
        lin.write %22, %27[]
        lin.index j5 < n = %26
        lin.for [k1 < 2] {
          %28 = lin.load %27[] : i64
          %29 = arith.muli %23, %28 : i64
          %30 = arith.addi %29, %24 : i64
          %31 = arith.cmpi sle, %23, %30 : i64
          lin.exit_if %31
          %32 = arith.addi %30, %24 : i64
          %33 = arith.minsi %32, %24 : i64
          lin.index j0 < 2 = %30
          %34 = lin.load %21[i0, j0] : i64
          lin.index j1 < 2 = %33
          %35 = lin.load %21[i0, j1] : i64
          lin.index j2 < n = %34
          %36 = lin.read %product[j2, i0] : f32
          lin.index j3 < n = %35
          %37 = lin.read %product[j3, i0] : f32
          %38 = arith.cmpi slt, %34, %35 : i64
          %39 = arith.cmpf ole, %37, %36 : f32
          %40 = arith.xori %39, %25 : i1
          %41 = arith.cmpf oeq, %36, %36 : f32
          %42 = arith.andi %40, %41 : i1
          %43 = arith.xori %42, %25 : i1
          %44 = arith.cmpf ole, %36, %37 : f32
          %45 = arith.xori %44, %25 : i1
          %46 = arith.cmpf oeq, %37, %37 : f32
          %47 = arith.andi %45, %46 : i1
          %48 = arith.select %38, %43, %47 : i1
          %49 = arith.select %48, %35, %34 : i64
          lin.index j4 < n = %49
          %50 = lin.read %product[j4, i0] : f32
          %51 = lin.read %product[j5, i0] : f32
          %52 = arith.cmpi slt, %49, %26 : i64
          %53 = arith.cmpf ole, %51, %50 : f32
          %54 = arith.xori %53, %25 : i1
          %55 = arith.cmpf oeq, %50, %50 : f32
          %56 = arith.andi %54, %55 : i1
          %57 = arith.xori %56, %25 : i1
          %58 = arith.cmpf ole, %50, %51 : f32
          %59 = arith.xori %58, %25 : i1
          %60 = arith.cmpf oeq, %51, %51 : f32
          %61 = arith.andi %59, %60 : i1
          %62 = arith.select %52, %57, %61 : i1
          lin.exit_if %62
          %63 = lin.load %27[] : i64
          lin.index j6 < 2 = %63
          lin.write %49, %21[i0, j6]
          %64 = arith.select %48, %33, %30 : i64
          lin.write %64, %27[]
        }
        %65 = lin.load %27[] : i64
        lin.index j7 < 2 = %65
        lin.write %26, %21[i0, j7]
      }
      lin.for [k2 < n - 2] {
        %66 = lin.load %21[i0, 0] : i64
        %67 = lin.read %product[k2 + 2, i0] : f32
        lin.index j8 < n = %66
        %68 = lin.read %product[j8, i0] : f32
        %69 = sym.size k2 + 2
        %70 = arith.cmpi slt, %69, %66 : i64
        %71 = arith.cmpf ole, %68, %67 : f32
        %72 = arith.xori %71, %25 : i1
        %73 = arith.cmpf oeq, %67, %67 : f32
        %74 = arith.andi %72, %73 : i1
        %75 = arith.xori %74, %25 : i1
        %76 = arith.cmpf ole, %67, %68 : f32
        %77 = arith.xori %76, %25 : i1
        %78 = arith.cmpf oeq, %68, %68 : f32
        %79 = arith.andi %77, %78 : i1
        %80 = arith.select %70, %75, %79 : i1
        lin.for [] if %80 {
          %81 = lin.variable : !kern.buffer<[], i64>
          lin.write %22, %81[]
          lin.for [k3 < 2] {
            %82 = lin.load %81[] : i64
            %83 = arith.muli %23, %82 : i64
            %84 = arith.addi %83, %24 : i64
            %85 = arith.cmpi sle, %23, %84 : i64
            lin.exit_if %85
            %86 = arith.addi %84, %24 : i64
            %87 = arith.minsi %86, %24 : i64
            lin.index j9 < 2 = %84
            %88 = lin.load %21[i0, j9] : i64
            lin.index j10 < 2 = %87
            %89 = lin.load %21[i0, j10] : i64
            lin.index j11 < n = %88
            %90 = lin.read %product[j11, i0] : f32
            lin.index j12 < n = %89
            %91 = lin.read %product[j12, i0] : f32
            %92 = arith.cmpi slt, %88, %89 : i64
            %93 = arith.cmpf ole, %91, %90 : f32
            %94 = arith.xori %93, %25 : i1
            %95 = arith.cmpf oeq, %90, %90 : f32
            %96 = arith.andi %94, %95 : i1
            %97 = arith.xori %96, %25 : i1
            %98 = arith.cmpf ole, %90, %91 : f32
            %99 = arith.xori %98, %25 : i1
            %100 = arith.cmpf oeq, %91, %91 : f32
            %101 = arith.andi %99, %100 : i1
            %102 = arith.select %92, %97, %101 : i1
            %103 = arith.select %102, %89, %88 : i64
            lin.index j13 < n = %103
            %104 = lin.read %product[j13, i0] : f32
            %105 = lin.read %product[k2 + 2, i0] : f32
            %106 = sym.size k2 + 2
            %107 = arith.cmpi slt, %103, %106 : i64
            %108 = arith.cmpf ole, %105, %104 : f32
            %109 = arith.xori %108, %25 : i1
            %110 = arith.cmpf oeq, %104, %104 : f32
            %111 = arith.andi %109, %110 : i1
            %112 = arith.xori %111, %25 : i1
            %113 = arith.cmpf ole, %104, %105 : f32
            %114 = arith.xori %113, %25 : i1
            %115 = arith.cmpf oeq, %105, %105 : f32
            %116 = arith.andi %114, %115 : i1
            %117 = arith.select %107, %112, %116 : i1
            lin.exit_if %117
            %118 = lin.load %81[] : i64
            lin.index j14 < 2 = %118
            lin.write %103, %21[i0, j14]
            %119 = arith.select %102, %87, %84 : i64
            lin.write %119, %81[]
          }
          %120 = lin.load %81[] : i64
          %121 = sym.size k2 + 2
          lin.index j15 < 2 = %120
          lin.write %121, %21[i0, j15]
        }
      }
      lin.for [k4 < 2] {
        %122 = lin.load %21[i0, 0] : i64
        %123 = lin.load %21[i0, 1 - k4] : i64
        %124 = lin.variable : !kern.buffer<[], i64>
        lin.write %22, %124[]
        lin.index j21 < n = %123
        lin.for [k5 < 2] {
          %125 = lin.load %124[] : i64
          %126 = arith.muli %23, %125 : i64
          %127 = arith.addi %126, %24 : i64
          %128 = sym.size 1 - k4
          %129 = arith.cmpi sle, %128, %127 : i64
          lin.exit_if %129
          %130 = arith.addi %127, %24 : i64
          %131 = sym.size -k4
          %132 = arith.minsi %130, %131 : i64
          lin.index j16 < 2 = %127
          %133 = lin.load %21[i0, j16] : i64
          lin.index j17 < 2 = %132
          %134 = lin.load %21[i0, j17] : i64
          lin.index j18 < n = %133
          %135 = lin.read %product[j18, i0] : f32
          lin.index j19 < n = %134
          %136 = lin.read %product[j19, i0] : f32
          %137 = arith.cmpi slt, %133, %134 : i64
          %138 = arith.cmpf ole, %136, %135 : f32
          %139 = arith.xori %138, %25 : i1
          %140 = arith.cmpf oeq, %135, %135 : f32
          %141 = arith.andi %139, %140 : i1
          %142 = arith.xori %141, %25 : i1
          %143 = arith.cmpf ole, %135, %136 : f32
          %144 = arith.xori %143, %25 : i1
          %145 = arith.cmpf oeq, %136, %136 : f32
          %146 = arith.andi %144, %145 : i1
          %147 = arith.select %137, %142, %146 : i1
          %148 = arith.select %147, %134, %133 : i64
          lin.index j20 < n = %148
          %149 = lin.read %product[j20, i0] : f32
          %150 = lin.read %product[j21, i0] : f32
          %151 = arith.cmpi slt, %148, %123 : i64
          %152 = arith.cmpf ole, %150, %149 : f32
          %153 = arith.xori %152, %25 : i1
          %154 = arith.cmpf oeq, %149, %149 : f32
          %155 = arith.andi %153, %154 : i1
          %156 = arith.xori %155, %25 : i1
          %157 = arith.cmpf ole, %149, %150 : f32
          %158 = arith.xori %157, %25 : i1
          %159 = arith.cmpf oeq, %150, %150 : f32
          %160 = arith.andi %158, %159 : i1
          %161 = arith.select %151, %156, %160 : i1
          lin.exit_if %161
          %162 = lin.load %124[] : i64
          lin.index j22 < 2 = %162
          lin.write %148, %21[i0, j22]
          %163 = arith.select %147, %132, %127 : i64
          lin.write %163, %124[]
        }
        %164 = lin.load %124[] : i64
        lin.index j23 < 2 = %164
        lin.write %123, %21[i0, j23]
        lin.write %122, %21[i0, 1 - k4]
      }
    } loc("TopK->best")
    %best = lin.generic [i0 < 2, i1 < 2] : !sym.tensor<[2, 2], f32> {
      %165 = lin.read %20[i1, i0] : i64
      lin.index j0 < n = %165
      %166 = lin.read %product[j0, i1] : f32
      lin.yield %166
    } loc("TopK->best")
    ctrl.let [v1] = n + 1 - min(max(1 - v0, v0 - 1), 1)*n - min(v0, 1)
    %167 = lin.generic [i0 < v1, i1 < 2] : !sym.tensor<[v1, 2], f32> {
      %168 = lin.read %row[i0] : i64
      %169 = arith.constant 0 : i64
      %170 = arith.cmpi slt, %168, %169 : i64
      %171 = sym.size n
      %172 = arith.addi %168, %171 : i64
      %173 = arith.select %170, %172, %168 : i64
      %174 = arith.cmpi sle, %169, %173 : i64
      %175 = arith.cmpi slt, %173, %171 : i64
      %176 = arith.andi %174, %175 : i1
      lin.assert %176 else "node 'Gather->rows' (Gather): an index is out of range for an axis of size n"
      lin.index j0 < n = %173
      %177 = lin.read %product[j0, i1] : f32
      lin.yield %177
    } loc(fused["Gather->rows", "Squeeze->picked"])
    %178 = lin.generic [i0 < v0 + 1] : !sym.tensor<[v0 + 1], bool> {
      %179 = arith.constant false
      lin.yield %179
    }
    func.return %y, %167, %178, %best : !sym.tensor<[n, 2], f32>, !sym.tensor<[v1, 2], f32>, !sym.tensor<[v0 + 1], bool>, !sym.tensor<[2, 2], f32>
  }
}
