// RUN: stepwell-opt %s --split-input-file --verify-diagnostics

func.func @unbound_symbol(%x: !sym.tensor<[n], f32>) {
  // expected-error @below {{symbol 'm' is not bound here}}
  %size = sym.size n + m
  func.return
}

// -----

// Only a symbol that is the whole size of an axis is bound by it.
// expected-error @below {{symbol 'n' is not bound here}}
func.func @symbol_inside_an_expression(%x: !sym.tensor<[2*n], f32>) {
  func.return
}

// -----

func.func @index_outside_its_reduction(%x: !sym.tensor<[4], f32>) {
  %y = lin.generic [] : !sym.tensor<[], f32> {
    %sum = lin.reduce add [k0 < 4] : f32 {
      %v = lin.read %x[k0] : f32
      lin.yield %v
    }
    // expected-error @below {{symbol 'k0' is not bound here}}
    %late = lin.read %x[k0] : f32
    lin.yield %late
  }
  func.return
}

// -----

func.func @index_before_its_binder(%x: !sym.tensor<[4], i64>) {
  %y = lin.generic [] : !sym.tensor<[], i64> {
    // expected-error @below {{symbol 'j0' is not bound here}}
    %v = lin.read %x[j0] : i64
    lin.index j0 < 4 = %v
    lin.yield %v
  }
  func.return
}

// -----

func.func @loop_shadows_a_size(%x: !sym.tensor<[n], f32>) {
  // expected-error @below {{symbol 'n' is already bound}}
  %y = lin.generic [n < 4] : !sym.tensor<[4], f32> {
    %v = lin.read %x[0] : f32
    lin.yield %v
  }
  func.return
}

// -----

// expected-error @below {{symbol 'n0' is already bound}}
kern.kernel @same_size_twice [n0, n0] () {
}

// -----

func.func @use_before_definition() {
  // expected-error @below {{an operand is not defined above this use}}
  %b = arith.negf %a : f32
  %a = arith.constant 1.0 : f32
  func.return
}

// -----

func.func @missing_kernel(%y: !kern.buffer<[n], f32>) {
  // expected-error @below {{there is no kernel named @k}}
  kern.launch @k [n] reads() writes(%y)
  func.return
}

// -----

kern.kernel @k [n0] (%out: !kern.buffer<[n0], f32>) {
}
func.func @too_many_sizes(%y: !kern.buffer<[n], f32>) {
  // expected-error @below {{@k takes 1 size}}
  kern.launch @k [n, n] reads() writes(%y)
  func.return
}

// -----

kern.kernel @k [n0] (%out: !kern.buffer<[n0], f32>) {
}
func.func @size_does_not_match_the_buffer(%y: !kern.buffer<[n], f32>) {
  // expected-error @below {{@k takes (!kern.buffer<[n + 1], f32>)}}
  kern.launch @k [n + 1] reads() writes(%y)
  func.return
}

// -----

kern.kernel @k [n0] (%out: !kern.buffer<[n0], f32>) {
}
func.func @too_many_buffers(%y: !kern.buffer<[n], f32>) {
  // expected-error @below {{@k takes (!kern.buffer<[n], f32>)}}
  kern.launch @k [n] reads(%y) writes(%y)
  func.return
}

// -----

kern.kernel @k [n0] (%out: memref<?xf32>, %n0: index, %task: index) tasks n0 {
}
func.func @host_launch_without_its_size(%y: memref<?xf32>, %n: index) {
  // expected-error @below {{@k takes (memref<?xf32>, index)}}
  host.launch @k tasks %n (%y)
  func.return
}

// -----

kern.kernel @k [n0] (%out: !kern.buffer<[n0], f32>) {
}
func.func @use_after_release() {
  %a = kern.alloc : !kern.buffer<[4], f32>
  kern.release %a
  // expected-error @below {{a buffer is used after its release}}
  kern.launch @k [4] reads() writes(%a)
  func.return
}

// -----

kern.kernel @k [n0] (%out: !kern.buffer<[n0], f32>) {
}
func.func @view_outlives_its_slot() {
  %s = kern.arena [16]
  %a = kern.slot %s : !kern.buffer<[4], f32>
  %half = kern.view %a from 2 : !kern.buffer<[2], f32>
  %b = kern.slot %s : !kern.buffer<[4], f32>
  // expected-error @below {{a buffer is used after its slot has gone to another buffer}}
  kern.launch @k [2] reads() writes(%half)
  func.return
}

// -----

func.func @slot_too_small_for_some_sizes(%x: !kern.buffer<[n], f32>) {
  %s = kern.arena [4096]
  // expected-error @below {{a buffer of 4*n bytes may not fit a slot of 4096}}
  %a = kern.slot %s : !kern.buffer<[n], f32>
  func.return
}

// -----

kern.kernel @k [n0] (%out: !kern.buffer<[n0], f32>) {
}
func.func @valid_reuse_of_a_slot(%x: !kern.buffer<[n], f32>) {
  %s = kern.arena [max(4*n, 4096)]
  %a = kern.slot %s : !kern.buffer<[n], f32>
  kern.launch @k [n] reads() writes(%a)
  %b = kern.slot %s : !kern.buffer<[1024], f32>
  kern.launch @k [1024] reads() writes(%b)
  func.return
}
