// RUN: stepwell-opt %s -p hoist-checks | FileCheck %s

// CHECK-LABEL: @checks_come_first_in_their_order(
// CHECK-NEXT: sym.check n <= 512 else "first"
// CHECK-NEXT: sym.check 1 <= n else "second"
// CHECK-NEXT: kern.alloc
// CHECK-NEXT: kern.alloc
func.func @checks_come_first_in_their_order(%x: !kern.buffer<[n], f32>) {
  %a = kern.alloc : !kern.buffer<[n], f32>
  sym.check n <= 512 else "first"
  %b = kern.alloc : !kern.buffer<[n - 1], f32>
  sym.check 1 <= n else "second"
  func.return
}

// CHECK-LABEL: @the_first_of_equivalent_checks_stays(
// CHECK-NEXT: sym.check n <= 512 else "first"
// CHECK-NEXT: func.return
func.func @the_first_of_equivalent_checks_stays(%x: !kern.buffer<[n], f32>) {
  sym.check n <= 512 else "first"
  sym.check n <= 512 else "same"
  sym.check n + 1 <= 513 else "shifted"
  func.return
}

// CHECK-LABEL: @different_checks_stay(
// CHECK-NEXT: sym.check n <= 512 else "first"
// CHECK-NEXT: sym.check n == 512 else "other relation"
// CHECK-NEXT: sym.check 512 <= n else "other direction"
func.func @different_checks_stay(%x: !kern.buffer<[n], f32>) {
  sym.check n <= 512 else "first"
  sym.check n == 512 else "other relation"
  sym.check 512 <= n else "other direction"
  func.return
}
