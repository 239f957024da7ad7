// Tensors by their elements: a lookup with a product, attention, and Winograd's filtering.
func.func @embed(%ids: !sym.tensor<[n], i64>, %table: !sym.tensor<[100, 64], f32>,
                 %w: !sym.tensor<[64, 32], f32>) -> !sym.tensor<[n, 32], f32> {
  sym.check n <= 512 else "{} tokens are too many" [n]
  %y = lin.generic [i0 < n, i1 < 32] : !sym.tensor<[n, 32], f32> {
    %id = lin.read %ids[i0] : i64
    %rows = sym.size 100
    %is_valid = arith.cmpi ult, %id, %rows : i64
    lin.assert %is_valid else "a token is not in the table"
    lin.index j0 < 100 = %id
    %sum = lin.reduce add [k0 < 64] : f32 {
      %a = lin.read %table[j0, k0] : f32
      %b = lin.read %w[k0, i1] : f32
      %product = arith.mulf %a, %b : f32
      lin.yield %product
    }
    %gate = lin.logistic %sum
    %rest = lin.remf %sum, %gate : f32
    %weight = lin.balanced %rest by %gate usage %sum if %is_valid
    %rounded = lin.round %weight to f16
    %angle = lin.drop_turns %rounded
    %result = arith.truncf %angle : f64 to f32
    lin.yield %result
  }
  func.return %y : !sym.tensor<[n, 32], f32>
}

func.func @attend(%x: !sym.tensor<[n, 16], f32>) -> !sym.tensor<[n, 16], f32> {
  %y = lin.generic [i0 < n, i1 < 16] : !sym.tensor<[n, 16], f32> schedule #cpu.attention<vectors = 2> {
    %sum, %total = lin.attend [k0 < n] {
      %score = lin.reduce add [k1 < 16] : f32 {
        %query = lin.read %x[i0, k1] : f32
        %key = lin.read %x[k0, k1] : f32
        %product = arith.mulf %query, %key : f32
        lin.yield %product
      }
      %value = lin.read %x[k0, i1] : f32
      lin.weigh %value by %score
    }
    %mean = arith.divf %sum, %total : f32
    lin.yield %mean
  }
  func.return %y : !sym.tensor<[n, 16], f32>
}

func.func @filter(%x: !sym.tensor<[1, 16, w], f32, block d1 by 8>, %transformed: !sym.tensor<[6, 16, 16], f32>,
                  %plain: !sym.tensor<[3, 16, 16], f32>, %usages: !sym.tensor<[16], f32>,
                  %learned: !sym.tensor<[16], bool>) {
  %y = lin.generic [i0 < 1, i1 < 16, i2 < w] : !sym.tensor<[1, 16, w], f32, block d1 by 8> schedule #cpu.winograd<columns = i1, width = 16, tile = [4]> {
    %sum = lin.winograd [k0 < 16, k1 < 6] along [i2] tile [4] stride [1] {
      %zero = arith.constant 0.0 : f32
      %sample = lin.read %x[0, k0, 4*(i2/4) + k1 - 1] else %zero : f32
      %point = lin.read %transformed[k1, k0, i1] : f32
      %weight = lin.read %plain[k1, k0, i1] else %zero : f32
      %usage = lin.read %usages[k0] : f32
      %is_learned = lin.read %learned[i1] : i1
      lin.guard %weight, %usage if %is_learned
      lin.filter %sample by %point
    }
    lin.yield %sum
  }
  func.return
}
