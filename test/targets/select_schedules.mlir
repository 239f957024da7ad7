// RUN: stepwell-opt %s --target cpu:x86-64-v3 -p select-schedules --split-input-file \
// RUN:   --verify-diagnostics | FileCheck %s

// CHECK-LABEL: @a_map_gets_the_general_schedule
// CHECK: schedule #cpu.vector<{{.*}}along = i0, {{.*}}lanes = 8
kern.kernel @a_map_gets_the_general_schedule [] (%in: !kern.buffer<[64], f32>, %out: !kern.buffer<[64], f32>) {
  lin.generic [i0 < 64] {
    %x = lin.read %in[i0] : f32
    %y = arith.negf %x : f32
    lin.write %y, %out[i0]
  }
}

// CHECK-LABEL: @missing_fields_are_filled_in
// CHECK: schedule #cpu.register_tile<columns = i1, width = 16, lanes = 8, {{.*}}rows = 6,
kern.kernel @missing_fields_are_filled_in [] (%in: !kern.buffer<[12, 8], f32>, %panels: !kern.buffer<[2, 8, 16], f32>,
    %out: !kern.buffer<[12, 32], f32>) {
  lin.generic [i0 < 12, i1 < 32] schedule #cpu.register_tile<columns = i1, width = 16> {
    %sum = lin.reduce add [k0 < 8] : f32 {
      %a = lin.read %in[i0, k0] : f32
      %b = lin.read %panels[i1/16, k0, i1 mod 16] : f32
      %p = arith.mulf %a, %b : f32
      lin.yield %p
    }
    lin.write %sum, %out[i0, i1]
  }
}

// CHECK-LABEL: @not_a_field_that_is_given
// CHECK: schedule #cpu.register_tile<columns = i1, width = 16, lanes = 8, {{.*}}rows = 3,
kern.kernel @not_a_field_that_is_given [] (%in: !kern.buffer<[12, 8], f32>, %panels: !kern.buffer<[2, 8, 16], f32>,
    %out: !kern.buffer<[12, 32], f32>) {
  lin.generic [i0 < 12, i1 < 32] schedule #cpu.register_tile<columns = i1, width = 16, rows = 3> {
    %sum = lin.reduce add [k0 < 8] : f32 {
      %a = lin.read %in[i0, k0] : f32
      %b = lin.read %panels[i1/16, k0, i1 mod 16] : f32
      %p = arith.mulf %a, %b : f32
      lin.yield %p
    }
    lin.write %sum, %out[i0, i1]
  }
}

// -----

kern.kernel @a_width_that_fills_no_vectors [] (%in: !kern.buffer<[12, 8], f32>, %panels: !kern.buffer<[2, 8, 16], f32>,
    %out: !kern.buffer<[12, 32], f32>) {
  // expected-error @+1 {{width 12 is no multiple of the 8 lanes}}
  lin.generic [i0 < 12, i1 < 32] schedule #cpu.register_tile<columns = i1, width = 12> {
    %sum = lin.reduce add [k0 < 8] : f32 {
      %a = lin.read %in[i0, k0] : f32
      %b = lin.read %panels[i1/16, k0, i1 mod 16] : f32
      %p = arith.mulf %a, %b : f32
      lin.yield %p
    }
    lin.write %sum, %out[i0, i1]
  }
}
