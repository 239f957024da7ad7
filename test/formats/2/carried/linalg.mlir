builtin.module attributes {stepwell.version = 2 : i64, stepwell.level = "linalg", stepwell.target = "cpu:x86-64-v2"} {
  func.func @main(%past: !sym.tensor<[n, 2], f32>, %x: !sym.tensor<[2, m], f32>, %sum: !sym.tensor<[2], f32>) -> (!sym.tensor<[m + n, 2], f32>, !sym.tensor<[2], f32>) attributes {inputs = ["past", "x", "sum"], outputs = ["present", "total"], carry = [{output = "present", input = "past", axis = 1 : i64}, {output = "total", input = "sum"}]} {
    %0 = lin.generic [i0 < m, i1 < 2] : !sym.tensor<[m, 2], f32> {
      %1 = lin.read %x[i1, i0] : f32
      lin.yield %1
    } loc("Concat->present")
    %present = lin.update %past from n with %0 : !sym.tensor<[m + n, 2], f32> loc("Concat->present")
    %total = lin.generic [i0 < 2] : !sym.tensor<[2], f32> {
      %2 = lin.read %sum[i0] : f32
      %3 = lin.reduce add [k0 < m + n] : f32 {
        %4 = lin.read %present[k0, i0] : f32
        lin.yield %4
      }
      %5 = arith.addf %2, %3 : f32
      lin.yield %5
    } loc(fused["Concat->present", "ReduceSum->sums", "Add->total"])
    func.return %present, %total : !sym.tensor<[m + n, 2], f32>, !sym.tensor<[2], f32>
  }
}
