// RUN: stepwell-opt %s | stepwell-opt | FileCheck %s

// A kernel that is compiled already may stand among those that are not.
module attributes {stepwell.level = "kernels"} {

// CHECK-LABEL: kern.kernel @copy [n0] (%in: !kern.buffer<[n0], f32>, %out: !kern.buffer<[n0], f32>) {
// CHECK:       lin.write %v, %out[i0]
kern.kernel @copy [n0] (%in: !kern.buffer<[n0], f32>, %out: !kern.buffer<[n0], f32>) {
  lin.generic [i0 < n0] {
    %v = lin.read %in[i0] : f32
    lin.write %v, %out[i0]
  }
}

// CHECK-LABEL: kern.kernel @"déjà compilé" [n0] (%out: memref<?xf32>, %n0: index, %task: index) tasks (n0 + 7)/8 {
// CHECK-NEXT:  }
kern.kernel @"déjà compilé" [n0] (%out: memref<?xf32>, %n0: index, %task: index) tasks (n0 + 7)/8 {
}

// CHECK-LABEL: @memory(
// CHECK-NEXT: %s, %t = kern.arena [4*n, 64]
// CHECK-NEXT: %a = kern.slot %s : !kern.buffer<[n], f32>
// CHECK-NEXT: kern.launch @copy [n] reads(%x) writes(%a) loc("première")
// CHECK-NEXT: %b = kern.alloc : !kern.buffer<[n], f32>
// CHECK-NEXT: kern.launch @"déjà compilé" [n] reads() writes(%b) errors ["\22é\22", "second"]
// CHECK-NEXT: kern.release %b
func.func @memory(%x: !kern.buffer<[n], f32>) {
  %s, %t = kern.arena [4*n, 64]
  %a = kern.slot %s : !kern.buffer<[n], f32>
  kern.launch @copy [n] reads(%x) writes(%a) loc("première")
  %b = kern.alloc : !kern.buffer<[n], f32>
  kern.launch @"déjà compilé" [n] reads() writes(%b) errors ["\"é\"", "second"]
  kern.release %b
  func.return
}

// CHECK-LABEL: @only_other_layouts_than_row_major_are_printed(
// CHECK-NEXT: kern.view %x from 0 : !kern.buffer<[4, 10], f32>{{$}}
// CHECK-NEXT: kern.view %x from 1 : !kern.buffer<[4, 8], f32, at 10*d0 + d1, halo [0:0, 1:1]>
func.func @only_other_layouts_than_row_major_are_printed(%x: !kern.buffer<[40], f32>) {
  %dense = kern.view %x from 0 : !kern.buffer<[4, 10], f32, at d1 + 10*d0>
  %inner = kern.view %x from 1 : !kern.buffer<[4, 8], f32, at d1 + 10*d0, halo [0:0, 1:1]>
  func.return
}

}
