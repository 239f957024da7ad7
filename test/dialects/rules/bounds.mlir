// RUN: stepwell-opt %s --split-input-file --verify-diagnostics

func.func @one_past_the_end(%x: !sym.tensor<[n], f32>) {
  %y = lin.generic [i0 < n] : !sym.tensor<[n], f32> {
    // expected-error @below {{index 0 is n at i0 = n - 1, outside an axis of size n}}
    %v = lin.read %x[i0 + 1] : f32
    lin.yield %v
  }
  func.return
}

// -----

func.func @before_the_start(%x: !sym.tensor<[n], f32>) {
  %y = lin.generic [i0 < n] : !sym.tensor<[n], f32> {
    // expected-error @below {{index 0 is -1 at i0 = n - 1}}
    %v = lin.read %x[n - 2 - i0] : f32
    lin.yield %v
  }
  func.return
}

// -----

func.func @padded(%x: !sym.tensor<[n], f32>) {
  %y = lin.generic [i0 < n] : !sym.tensor<[n], f32> {
    %zero = arith.constant 0.0 : f32
    %v = lin.read %x[i0 + 1] else %zero : f32
    lin.yield %v
  }
  func.return
}

// -----

func.func @within_the_halo(%x: !sym.tensor<[n], f32, halo [0:1]>) {
  %y = lin.generic [i0 < n] : !sym.tensor<[n], f32> {
    %v = lin.read %x[i0 + 1] : f32
    lin.yield %v
  }
  func.return
}

// -----

func.func @beyond_the_halo(%x: !sym.tensor<[n], f32, halo [0:1]>) {
  %y = lin.generic [i0 < n] : !sym.tensor<[n], f32> {
    // expected-error @below {{outside an axis of size n and a halo of 0:1}}
    %v = lin.read %x[i0 + 2] : f32
    lin.yield %v
  }
  func.return
}

// -----

func.func @no_proof_either_way(%x: !sym.tensor<[4], f32>, %other: !sym.tensor<[n], f32>) {
  %y = lin.generic [i0 < n] : !sym.tensor<[n], f32> {
    %v = lin.read %x[i0] : f32
    lin.yield %v
  }
  func.return
}

// -----

func.func @empty_loop(%x: !sym.tensor<[4], f32>) {
  %y = lin.generic [i0 < 4, i1 < 0] : !sym.tensor<[4, 0], f32> {
    %v = lin.read %x[i0 + 9] : f32
    lin.yield %v
  }
  func.return
}

// -----

func.func @empty_tensor_under_a_check(%x: !sym.tensor<[0], f32>, %other: !sym.tensor<[n], f32>) {
  %y = lin.generic [i0 < n] : !sym.tensor<[n], f32> {
    %v = lin.read %x[i0] : f32
    lin.yield %v
  }
  func.return
}

// -----

func.func @inner_loop_is_empty_where_the_index_is_outside(%x: !sym.tensor<[4], f32>) {
  %y = lin.generic [i0 < 5] : !sym.tensor<[5], f32> {
    %v = lin.reduce add [k0 < i0] : f32 {
      %a = lin.read %x[i0 - 1] : f32
      lin.yield %a
    }
    lin.yield %v
  }
  func.return
}

// -----

func.func @outside_for_all_data(%x: !sym.tensor<[4], f32>, %ids: !sym.tensor<[], i64>) {
  %y = lin.generic [] : !sym.tensor<[], f32> {
    %id = lin.read %ids[] : i64
    lin.index j0 < 4 = %id
    // expected-error @below {{index 0 is j0 + 4, outside an axis of size 4}}
    %v = lin.read %x[j0 + 4] : f32
    lin.yield %v
  }
  func.return
}

// -----

kern.kernel @write [] (%out: !kern.buffer<[4], f32>) {
  lin.generic [i0 < 5] {
    %v = arith.constant 0.0 : f32
    // expected-error @below {{index 0 is 4 at i0 = 4, outside an axis of size 4}}
    lin.write %v, %out[i0]
  }
}

// -----

kern.kernel @guarded [] (%out: !kern.buffer<[4], f32>) {
  lin.routine [] () {
    %v = arith.constant 0.0 : f32
    %four = arith.constant 4 : i64
    lin.for [k0 < 9] {
      %k = sym.size k0
      %fits = arith.cmpi slt, %k, %four : i64
      lin.for [] if %fits {
        lin.write %v, %out[k0]
      }
    }
    lin.for [k1 < 9] {
      %k = sym.size k1
      %done = arith.cmpi eq, %k, %four : i64
      lin.exit_if %done
      lin.write %v, %out[k1]
    }
  }
}

// -----

func.func @view_past_the_end(%x: !kern.buffer<[n], f32>) {
  // expected-error @below {{it reaches element n of memory that has n}}
  %v = kern.view %x from 1 : !kern.buffer<[n], f32>
  func.return
}

// -----

func.func @view_of_a_view(%x: !kern.buffer<[8], f32>) {
  %half = kern.view %x from 4 : !kern.buffer<[4], f32>
  %fits = kern.view %half from 1 : !kern.buffer<[2], f32, at 2*d0>
  // expected-error @below {{it reaches element 8 of memory that has 8}}
  %v = kern.view %half from 2 : !kern.buffer<[2], f32, at 2*d0>
  func.return
}

// -----

func.func @halo_before_the_start(%x: !kern.buffer<[8], f32>) {
  // expected-error @below {{it reaches element -1}}
  %v = kern.view %x from 0 : !kern.buffer<[4], f32, halo [1:1]>
  func.return
}

// -----

// expected-error @below {{must be row-major; kern.view gives}}
func.func @argument_with_a_halo(%x: !kern.buffer<[4], f32, halo [1:1]>) {
  func.return
}
