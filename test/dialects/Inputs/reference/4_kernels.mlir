// Kernels with schedules, for a GPU and for its host, and their memory.
module attributes {stepwell.target = "cuda:sm_80"} {
  kern.kernel @negate [n0] (%in: !kern.buffer<[n0], f32>, %out: !kern.buffer<[n0], f32>) on gpu misaligned [1] {
    lin.generic [i0 < n0] schedule #cuda.threads<threads = 128> {
      %x = lin.read %in[i0] : f32
      %y = arith.negf %x : f32
      lin.write %y, %out[i0]
    }
  }
  kern.kernel @copy [n0] (%in: !kern.buffer<[n0], f32, host>, %out: !kern.buffer<[n0], f32, host>) {
    lin.generic [i0 < n0] schedule #cpu.vector<along = i0, lanes = 4> {
      %x = lin.read %in[i0] : f32
      lin.write %x, %out[i0]
    }
  }
  func.func @main(%x: !kern.buffer<[n], f32>) -> !kern.buffer<[2*n], f32> {
    %first, %second = kern.arena [4*n, 64]
    %negated = kern.slot %first : !kern.buffer<[n], f32>
    kern.launch @negate [n] reads(%x) writes(%negated) loc("neg")
    %fetched = kern.download %negated : !kern.buffer<[n], f32, host>
    %copied = kern.alloc : !kern.buffer<[n], f32, host>
    kern.launch @copy [n] reads(%fetched) writes(%copied)
    kern.release %fetched
    %half = kern.alloc : !kern.buffer<[n], f32>
    kern.upload %copied, %half
    kern.release %copied
    %both = kern.extend %half : !kern.buffer<[2*n], f32>
    %end = kern.view %both from n : !kern.buffer<[n], f32>
    kern.launch @negate [n] reads(%x) writes(%end)
    %y = kern.alloc : !kern.buffer<[2*n], f32>
    kern.launch @negate [2*n] reads(%both) writes(%y)
    kern.release %both
    func.return %y : !kern.buffer<[2*n], f32>
  }
}
