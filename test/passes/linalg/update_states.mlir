// RUN: stepwell-opt %s --split-input-file -p update-states,fuse | FileCheck %s
// RUN: stepwell-opt %s --split-input-file -p update-states,fuse,bufferize | FileCheck %s --check-prefix=BUFFERS

// CHECK-LABEL: @a_state_grows_along_its_first_axis(
// CHECK-SAME: %past: !sym.tensor<[n, 3, 4], f32>
// CHECK-SAME: carry = [{output = "present", input = "past", axis = 1 : i64}]
// CHECK: %[[ROWS:.*]] = lin.generic [i0 < s, i1 < 3, i2 < 4]
// CHECK-NEXT: lin.read %new[i1, i0, i2]
// CHECK: %present = lin.update %past from n with %[[ROWS]] : !sym.tensor<[n + s, 3, 4], f32>
// CHECK: lin.read %present[k0, i0, 0]
// CHECK: func.return %present,

// BUFFERS-LABEL: @a_state_grows_along_its_first_axis(
// BUFFERS-NEXT: %[[ALL:.*]] = kern.update %past from n to n + s : !kern.buffer<[n + s, 3, 4], f32>
// BUFFERS-NEXT: %[[END:.*]] = kern.view %[[ALL]] from 12*n : !kern.buffer<[s, 3, 4], f32>
// BUFFERS-NEXT: lin.generic [i0 < s, i1 < 3, i2 < 4]
// BUFFERS: lin.write %{{.*}}, %[[END]][i0, i1, i2]
// BUFFERS-NOT: lin.read %past
// BUFFERS: func.return %[[ALL]],
func.func @a_state_grows_along_its_first_axis(%past: !sym.tensor<[3, n, 4], f32>, %new: !sym.tensor<[3, s, 4], f32>)
    -> (!sym.tensor<[3, n + s, 4], f32>, !sym.tensor<[3], f32>)
    attributes {inputs = ["past", "new"], outputs = ["present", "y"], carry = [{output = "present", input = "past"}]} {
  %present = lin.concat(%past, %new) axis 1 : !sym.tensor<[3, n + s, 4], f32>
  %y = lin.generic [i0 < 3] : !sym.tensor<[3], f32> {
    %sum = lin.reduce add [k0 < n + s] : f32 {
      %0 = lin.read %present[i0, k0, 0] : f32
      lin.yield %0
    }
    lin.yield %sum
  }
  func.return %present, %y : !sym.tensor<[3, n + s, 4], f32>, !sym.tensor<[3], f32>
}

// -----

// CHECK-LABEL: @rows_in_the_middle_are_replaced(
// CHECK-NOT: lin.read %past
// CHECK: lin.update %past from 2 with %{{.*}} : !sym.tensor<[8], f32>

// BUFFERS-LABEL: @rows_in_the_middle_are_replaced(
// BUFFERS-NEXT: kern.update %past from 2 to 5 : !kern.buffer<[8], f32>
func.func @rows_in_the_middle_are_replaced(%past: !sym.tensor<[8], f32>, %new: !sym.tensor<[3], f32>) -> !sym.tensor<[8], f32>
    attributes {inputs = ["past", "new"], outputs = ["present"], carry = [{output = "present", input = "past"}]} {
  %before = lin.generic [i0 < 2] : !sym.tensor<[2], f32> {
    %0 = lin.read %past[i0] : f32
    lin.yield %0
  }
  %after = lin.generic [i0 < 3] : !sym.tensor<[3], f32> {
    %0 = lin.read %past[i0 + 5] : f32
    lin.yield %0
  }
  %present = lin.concat(%before, %new, %after) axis 0 : !sym.tensor<[8], f32>
  func.return %present : !sym.tensor<[8], f32>
}

// -----

// The new rows are finished before they replace what they are computed from, and a later reader of
// the old state gets a copy.
// BUFFERS-LABEL: @the_old_rows_are_still_needed(
// BUFFERS: %[[ROWS:.*]] = kern.alloc : !kern.buffer<[3], f32>
// BUFFERS: lin.read %past[7 - i0]
// BUFFERS: %[[COPY:.*]] = kern.alloc : !kern.buffer<[8], f32>
// BUFFERS: kern.update %past from 5 to 8
// BUFFERS: lin.read %[[ROWS]][i0]
// BUFFERS: lin.read %[[COPY]][7]
func.func @the_old_rows_are_still_needed(%past: !sym.tensor<[8], f32>) -> (!sym.tensor<[8], f32>, !sym.tensor<[], f32>)
    attributes {inputs = ["past"], outputs = ["present", "last"], carry = [{output = "present", input = "past"}]} {
  %before = lin.generic [i0 < 5] : !sym.tensor<[5], f32> {
    %0 = lin.read %past[i0] : f32
    lin.yield %0
  }
  %reversed = lin.generic [i0 < 3] : !sym.tensor<[3], f32> {
    %0 = lin.read %past[7 - i0] : f32
    lin.yield %0
  }
  %present = lin.concat(%before, %reversed) axis 0 : !sym.tensor<[8], f32>
  %last = lin.generic [] : !sym.tensor<[], f32> {
    %0 = lin.read %past[7] : f32
    lin.yield %0
  }
  func.return %present, %last : !sym.tensor<[8], f32>, !sym.tensor<[], f32>
}

// -----

// CHECK-LABEL: @rows_that_move_are_not_in_place(
// CHECK-SAME: carry = [{output = "present", input = "past"}]
// CHECK-NOT: lin.update
// CHECK: lin.concat
func.func @rows_that_move_are_not_in_place(%past: !sym.tensor<[8], f32>, %new: !sym.tensor<[1], f32>) -> !sym.tensor<[8], f32>
    attributes {inputs = ["past", "new"], outputs = ["present"], carry = [{output = "present", input = "past"}]} {
  %later = lin.generic [i0 < 7] : !sym.tensor<[7], f32> {
    %0 = lin.read %past[i0 + 1] : f32
    lin.yield %0
  }
  %present = lin.concat(%later, %new) axis 0 : !sym.tensor<[8], f32>
  func.return %present : !sym.tensor<[8], f32>
}

// -----

// CHECK-LABEL: @a_part_of_each_row_is_not_in_place(
// CHECK-NOT: lin.update
// CHECK: lin.concat
func.func @a_part_of_each_row_is_not_in_place(%past: !sym.tensor<[n, m], f32>, %new: !sym.tensor<[1, 4], f32>) -> !sym.tensor<[n + 1, 4], f32>
    attributes {inputs = ["past", "new"], outputs = ["present"], carry = [{output = "present", input = "past"}]} {
  sym.check 4 <= m else "too narrow"
  %left = lin.generic [i0 < n, i1 < 4] : !sym.tensor<[n, 4], f32> {
    %0 = lin.read %past[i0, i1] : f32
    lin.yield %0
  }
  %present = lin.concat(%left, %new) axis 0 : !sym.tensor<[n + 1, 4], f32>
  func.return %present : !sym.tensor<[n + 1, 4], f32>
}
