// RUN: stepwell-opt %s --split-input-file --verify-diagnostics

func.func @no_loops() {
  // expected-error @below {{'lin.generic': property 'nest' is missing}}
  %y = "lin.generic"() ({
    %zero = arith.constant 0.0 : f32
    lin.yield %zero
  }) : () -> !sym.tensor<[], f32>
  func.return
}

// -----

func.func @one_side() {
  // expected-error @below {{'sides' must have 2 item(s), not 1}}
  "sym.check"() <{relation = "==", sides = #sym.sizes<[1]>, message = "", values = #sym.sizes<[]>}> : () -> ()
  func.return
}

// -----

// expected-error @below {{Redefinition of symbol "twice"}}
module {
  kern.kernel @twice [] () {
  }
  kern.kernel @twice [] () {
  }
}
