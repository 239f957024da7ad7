// RUN: stepwell-opt %s --split-input-file --verify-diagnostics

func.func @too_few_elements(%count: !sym.tensor<[1], i64>) {
  ctrl.bind [v0, v1] = %count  // expected-error {{expected 2 elements of i64}}
  func.return
}

// -----

func.func @yielded_size_is_not_the_values(%a: !sym.tensor<[n], f32>) {
  // expected-error @below {{expected values of types [!sym.tensor<[4], f32>]}}
  %y = ctrl.if n [v0] : !sym.tensor<[v0], f32> {
    ctrl.yield(%a) [n]
  } else {
    ctrl.yield(%a) [4]
  }
  func.return
}

// -----

func.func @index_after_its_loop() {
  ctrl.loop v0 < 3 [] () {
    ctrl.yield() []
  }
  sym.check v0 <= 3 else "late"  // expected-error {{symbol 'v0' is not bound here}}
  func.return
}

// -----

func.func @buffer_after_a_loop_took_it() {
  %a = kern.alloc : !kern.buffer<[2], f32>
  %b = ctrl.loop v0 < 3 [] (%c = %a) : !kern.buffer<[2], f32> {
    ctrl.yield(%c) []
  }
  kern.release %a  // expected-error {{used after ctrl.loop has taken it over}}
  func.return
}

// -----

func.func @exit_outside_a_loop(%x: !sym.tensor<[], bool>) {
  %y = lin.routine [] (%out = %x) {
    %set = lin.load %out[] : i1
    lin.exit_if %set  // expected-error {{must be directly inside the loop}}
  }
  func.return
}

// -----

func.func @a_name_for_itself() {
  ctrl.let [v0] = v0 + 1  // expected-error {{cannot mention its own name}}
  func.return
}
