// RUN: stepwell-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{2 elements of f32 do not fit !sym.tensor<[3], f32>}}
%c = sym.constant f32 [1.0, 2.0] : !sym.tensor<[3], f32>

// -----

// expected-error @below {{1 elements of i32 do not fit !sym.tensor<[1], i64>}}
%c = sym.constant i32 [1] : !sym.tensor<[1], i64>

// -----

func.func @symbolic_constant(%x: !sym.tensor<[n], f32>) {
  // expected-error @below {{a constant needs a fixed shape}}
  %c = sym.constant stored "w" : !sym.tensor<[n], f32>
  func.return
}

// -----

// expected-error @below {{a size is negative in [2, -1]}}
func.func @negative_size(%x: !sym.tensor<[2, -1], f32>) {
  func.return
}

// -----

// expected-error @below {{expected an element type}}
%c = sym.constant stored "w" : !sym.tensor<[2], float>

// -----

// expected-error @below {{a halo needs an entry for each of the 2 axes}}
%c = sym.constant stored "w" : !sym.tensor<[2, 2], f32, halo [1:1]>

// -----

// expected-error @below {{a blocked axis needs a positive block size and no halo}}
func.func @halo_on_a_blocked_axis(%x: !sym.tensor<[16], f32, block d0 by 8, halo [1:1]>) {
  func.return
}

// -----

// expected-error @below {{expected a size}}
%n = sym.size 2 * / 3

// -----

// expected-error @below {{for each of its values, 8 at most}}
sym.check 1 <= 2 else "{} and {}" [1]

// -----

%fits = sym.constant i4 [-8, 7] : !sym.tensor<[2], i4>
// expected-error @below {{8 is not a value of i4}}
%c = sym.constant i4 [8] : !sym.tensor<[1], i4>
