// RUN: stepwell-opt %s -p plan-memory | FileCheck %s

kern.kernel @k [n0, n1] (%in: !kern.buffer<[n0], f32>, %out: !kern.buffer<[n1], f32>) {
}

// A slot is as large as its largest buffer, and the result is not in the arena.
// CHECK-LABEL: @chain_alternates_between_two_slots(
// CHECK-NEXT: %[[S:.*]], %[[T:.*]] = kern.arena [{{max\(4\*n, 256\)|max\(256, 4\*n\)|4\*max\(n, 64\)}}, 4*n]
// CHECK-NEXT: %a = kern.slot %[[S]] :
// CHECK:      %b = kern.slot %[[T]] :
// CHECK:      %c = kern.slot %[[S]] :
// CHECK:      %y = kern.alloc
func.func @chain_alternates_between_two_slots(%x: !kern.buffer<[n], f32>) -> !kern.buffer<[n], f32> {
  %a = kern.alloc : !kern.buffer<[n], f32>
  kern.launch @k [n, n] reads(%x) writes(%a)
  %b = kern.alloc : !kern.buffer<[n], f32>
  kern.launch @k [n, n] reads(%a) writes(%b)
  %c = kern.alloc : !kern.buffer<[64], f32>
  kern.launch @k [n, 64] reads(%b) writes(%c)
  %y = kern.alloc : !kern.buffer<[n], f32>
  kern.launch @k [64, n] reads(%c) writes(%y)
  func.return %y : !kern.buffer<[n], f32>
}

// CHECK-LABEL: @view_keeps_its_buffer_alive(
// CHECK-NEXT: %[[S:.*]], %[[T:.*]] = kern.arena [32, 16]
// CHECK-NEXT: %a = kern.slot %[[S]] :
// CHECK:      %b = kern.slot %[[T]] :
func.func @view_keeps_its_buffer_alive(%x: !kern.buffer<[4], f32>) {
  %a = kern.alloc : !kern.buffer<[8], f32>
  kern.launch @k [4, 8] reads(%x) writes(%a)
  %half = kern.view %a from 4 : !kern.buffer<[4], f32>
  %b = kern.alloc : !kern.buffer<[4], f32>
  kern.launch @k [4, 4] reads(%half) writes(%b)
  func.return
}

// CHECK-LABEL: @tightest_free_slot_is_taken(
// CHECK-NEXT: %{{.*}}, %[[MEDIUM:.*]], %{{.*}} = kern.arena [4000, 400, 40]
// CHECK:      %next = kern.slot %[[MEDIUM]] :
func.func @tightest_free_slot_is_taken(%x: !kern.buffer<[4], f32>) {
  %large = kern.alloc : !kern.buffer<[1000], f32>
  %medium = kern.alloc : !kern.buffer<[100], f32>
  %small = kern.alloc : !kern.buffer<[10], f32>
  kern.launch @k [4, 100] reads(%x) writes(%medium)
  kern.launch @k [100, 10] reads(%medium) writes(%small)
  kern.launch @k [10, 1000] reads(%small) writes(%large)
  %next = kern.alloc : !kern.buffer<[50], f32>
  kern.launch @k [4, 50] reads(%x) writes(%next)
  func.return
}

// CHECK-LABEL: @no_arena_for_results_alone(
// CHECK-NEXT: %y = kern.alloc
func.func @no_arena_for_results_alone(%x: !kern.buffer<[4], f32>) -> !kern.buffer<[4], f32> {
  %y = kern.alloc : !kern.buffer<[4], f32>
  kern.launch @k [4, 4] reads(%x) writes(%y)
  func.return %y : !kern.buffer<[4], f32>
}
