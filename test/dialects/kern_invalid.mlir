// RUN: stepwell-opt %s --split-input-file --verify-diagnostics

func.func @strided_allocation() {
  // expected-error @below {{new memory is row-major}}
  %a = kern.alloc : !kern.buffer<[4], f32, at 2*d0>
  func.return
}

// -----

func.func @slot_with_a_halo() {
  %s = kern.arena [64]
  // expected-error @below {{new memory is row-major}}
  %a = kern.slot %s : !kern.buffer<[4], f32, halo [1:1]>
  func.return
}

// -----

func.func @slot_of_no_arena(%s: index) {
  // expected-error @below {{expected a slot of kern.arena}}
  %a = kern.slot %s : !kern.buffer<[4], f32>
  func.return
}

// -----

func.func @view_of_another_type(%x: !kern.buffer<[4], f32>) {
  // expected-error @below {{a view keeps the element type}}
  %v = kern.view %x from 0 : !kern.buffer<[4], i32>
  func.return
}
