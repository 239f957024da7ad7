// RUN: stepwell-opt %s | stepwell-opt | FileCheck %s

// CHECK-LABEL: @polynomials(
// CHECK-NEXT: lin.routine
// CHECK-NEXT: %folded = sym.size 14{{$}}
// CHECK-NEXT: %cancelled = sym.size 0{{$}}
// CHECK-NEXT: %collected = sym.size 3*h + w + 1{{$}}
// CHECK-NEXT: %expanded = sym.size 2*h + h*w + w + 2{{$}}
func.func @polynomials(%x: !sym.tensor<[h, w], f32>) {
  lin.routine [] () {
    %folded = sym.size 2 + 3*4
    %cancelled = sym.size h*w - w*h
    %collected = sym.size 1 + w + h + 2*h
    %expanded = sym.size (h + 1)*(w + 2)
  }
  func.return
}

// CHECK-LABEL: @division_rounds_down(
// CHECK-NEXT: lin.routine
// CHECK-NEXT: %negative = sym.size -4{{$}}
// CHECK-NEXT: %exact = sym.size 2*h + 1{{$}}
// CHECK-NEXT: %by_symbol = sym.size h{{$}}
// CHECK-NEXT: %two_strides = sym.size (h + 3)/4{{$}}
// CHECK-NEXT: %remainder = sym.size 1{{$}}
// CHECK-NEXT: %inexact = sym.size 2*(h/2){{$}}
func.func @division_rounds_down(%x: !sym.tensor<[h, w], f32>) {
  lin.routine [] () {
    %negative = sym.size -7/2
    %exact = sym.size (8*h + 6)/4
    %by_symbol = sym.size h*w/w
    %two_strides = sym.size ((h - 1)/2 + 1 - 1)/2 + 1
    %remainder = sym.size (4*h + 5) mod 4
    %inexact = sym.size h/2*2
  }
  func.return
}

// CHECK-LABEL: @extremes(
// CHECK-NEXT: lin.routine
// CHECK-NEXT: %ordered = sym.size h{{$}}
// CHECK-NEXT: %never_negative = sym.size h{{$}}
// CHECK-NEXT: %commuted = sym.size 0{{$}}
// CHECK-NEXT: %unordered = sym.size min(h, w){{$}}
// CHECK-NEXT: %with_one = sym.size h{{$}}
// CHECK-NEXT: %with_other = sym.size broadcast(h, w){{$}}
func.func @extremes(%x: !sym.tensor<[h, w], f32>) {
  lin.routine [] () {
    %ordered = sym.size min(h, h + 1)
    %never_negative = sym.size max(h, 0)
    %commuted = sym.size max(h, w) - max(w, h)
    %unordered = sym.size min(w, h)
    %with_one = sym.size broadcast(h, 1)
    %with_other = sym.size broadcast(w, h)
  }
  func.return
}
