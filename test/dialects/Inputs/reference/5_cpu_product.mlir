// A product on the CPU, with part of a schedule. Selection fills in the rest.
module attributes {stepwell.target = "cpu:x86-64-v3"} {
  func.func @main(%x: !sym.tensor<[n, 64], f32>, %w: !sym.tensor<[64, 32], f32>) -> !sym.tensor<[n, 32], f32> {
    %y = lin.generic [i0 < n, i1 < 32] : !sym.tensor<[n, 32], f32> schedule #cpu.register_tile<columns = i1, width = 16, rows = 6> {
      %sum = lin.reduce add [k0 < 64] : f32 {
        %a = lin.read %x[i0, k0] : f32
        %b = lin.read %w[k0, i1] : f32
        %product = arith.mulf %a, %b : f32
        lin.yield %product
      }
      lin.yield %sum
    }
    func.return %y : !sym.tensor<[n, 32], f32>
  }
}
