// A product and attention on a GPU, with parts of their schedules.
module attributes {stepwell.target = "cuda:sm_80"} {
  func.func @main(%x: !sym.tensor<[n, 64], f32>, %w: !sym.tensor<[64, 32], f32>) -> !sym.tensor<[n, 32], f32> {
    %y = lin.generic [i0 < n, i1 < 32] : !sym.tensor<[n, 32], f32> schedule #cuda.matrix<warps = [2, 1], squares = [2, 2]> {
      %sum = lin.reduce add [k0 < 64] : f32 {
        %a = lin.read %x[i0, k0] : f32
        %b = lin.read %w[k0, i1] : f32
        %product = arith.mulf %a, %b : f32
        lin.yield %product
      }
      lin.yield %sum
    }
    %z = lin.generic [i0 < n, i1 < 32] : !sym.tensor<[n, 32], f32> schedule #cuda.attention<warps = 2, keys = 32> {
      %sum, %total = lin.attend [k0 < n] {
        %score = lin.reduce add [k1 < 32] : f32 {
          %query = lin.read %y[i0, k1] : f32
          %key = lin.read %y[k0, k1] : f32
          %product = arith.mulf %query, %key : f32
          lin.yield %product
        }
        %value = lin.read %y[k0, i1] : f32
        lin.weigh %value by %score
      }
      %mean = arith.divf %sum, %total : f32
      lin.yield %mean
    }
    func.return %z : !sym.tensor<[n, 32], f32>
  }
}
