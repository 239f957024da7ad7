builtin.module {
  func.func @main(%x: !sym.tensor<[n, 4], f32>, %row: !sym.tensor<[1], i64>) -> (!sym.tensor<[n, 2], f32>, !sym.tensor<[v0], f32>, !sym.tensor<[1, 2], f32>) attributes {inputs = ["x", "row"], outputs = ["y", "positive", "picked"]} {
    %w = sym.constant f32 [1.0, -1.0, 2.0, 0.0, 0.0, 3.0, -2.0, 1.0] : !sym.tensor<[4, 2], f32>
    %0 = lin.generic [i0 < (n + 15)/16, i1 < 4, i2 < 16] : !sym.tensor<[(n + 15)/16, 4, 16], f32> {
      %1 = arith.constant 0.000000e+00 : f32
      %2 = lin.read %x[16*i0 + i2, i1] else %1 : f32
      lin.yield %2
    } loc("MatMul->product")
    %product = lin.generic [i0 < n, i1 < 2] : !sym.tensor<[n, 2], f32> {
      %3 = lin.reduce add [k0 < 4] panel i0 by 16 : f32 {
        %4 = lin.read %w[k0, i1] : f32
        %5 = lin.read %0[i0/16, k0, i0 mod 16] : f32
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
    %keep = lin.generic [i0 < 2*n] : !sym.tensor<[2*n], bool> {
      %19 = lin.read %product[i0/2, i0 mod 2] : f32
      %20 = arith.constant 0.000000e+00 : f32
      %21 = arith.cmpf olt, %20, %19 : f32
      lin.yield %21
    } loc(fused["Reshape->all", "Greater->keep"])
    %22 = lin.generic [i0 < 1] : !sym.tensor<[1], i64> {
      %23 = lin.reduce add [k0 < 2*n] : i64 {
        %24 = lin.read %keep[k0] : i1
        %25 = arith.extui %24 : i1 to i64
        lin.yield %25
      }
      lin.yield %23
    } loc("Compress->positive")
    flow.bind [v0] = %22 loc("Compress->positive")
    sym.check 1 <= n else "node 'Gather->picked' (Gather): cannot index an axis of size 0"
    %26 = lin.generic [i0 < v0 + 1] : !sym.tensor<[v0 + 1], i64> {
      %27 = arith.constant 0 : i64
      lin.yield %27
    } loc("Compress->positive")
    %28 = lin.routine [] (%29 = %26) {
      %30 = lin.variable : !kern.buffer<[], i64>
      %31 = arith.constant 0 : i64
      lin.write %31, %30[]
      lin.for [k0 < 2*n] {
        %32 = lin.load %30[] : i64
        %33 = sym.size k0
        lin.index j0 < v0 + 1 = %32
        lin.write %33, %29[j0]
        %34 = lin.load %30[] : i64
        %35 = lin.read %keep[k0] : i1
        %36 = arith.extui %35 : i1 to i64
        %37 = arith.addi %34, %36 : i64
        lin.write %37, %30[]
      }
    } loc("Compress->positive")
    %positive = lin.generic [i0 < v0] : !sym.tensor<[v0], f32> {
      %38 = lin.read %28[i0] : i64
      lin.index j0 < 2*n = %38
      %39 = lin.read %product[j0/2, j0 mod 2] : f32
      lin.yield %39
    } loc(fused["Reshape->all", "Compress->positive"])
    %picked = lin.generic [i0 < 1, i1 < 2] : !sym.tensor<[1, 2], f32> {
      %40 = lin.read %row[0] : i64
      %41 = arith.constant 0 : i64
      %42 = arith.cmpi slt, %40, %41 : i64
      %43 = sym.size n
      %44 = arith.addi %40, %43 : i64
      %45 = arith.select %42, %44, %40 : i64
      %46 = arith.cmpi sle, %41, %45 : i64
      %47 = arith.cmpi slt, %45, %43 : i64
      %48 = arith.andi %46, %47 : i1
      lin.assert %48 else "node 'Gather->picked' (Gather): an index is out of range for an axis of size n"
      lin.index j0 < n = %45
      %49 = lin.read %product[j0, i1] : f32
      lin.yield %49
    } loc("Gather->picked")
    func.return %y, %positive, %picked : !sym.tensor<[n, 2], f32>, !sym.tensor<[v0], f32>, !sym.tensor<[1, 2], f32>
  }
}
