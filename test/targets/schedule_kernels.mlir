// RUN: stepwell-opt %s --target cpu:x86-64-v3 -p schedule-kernels | FileCheck %s --check-prefix=TILED
// A tile is 4 rows of 2 vectors, and the 13 columns end in a masked store.
// TILED:     loop.prefetch %panels,
// TILED-COUNT-8: math.fma {{.*}} : vector<8xf32>
// TILED-NOT: math.fma
// TILED:     vector.maskedstore %out

// RUN: stepwell-opt %s --target cpu:x86-64-v3 -p 'schedule-kernels{tile=false}' \
// RUN:   | FileCheck %s --check-prefix=UNTILED
// UNTILED:     kern.kernel @product
// UNTILED-NOT: loop.prefetch
// UNTILED:     math.fma {{.*}} : vector<8xf32>
// UNTILED-NOT: loop.prefetch

// RUN: stepwell-opt %s --target cpu:x86-64-v3 -p 'schedule-kernels{tile=false vectorize=false}' \
// RUN:   | FileCheck %s --check-prefix=SCALAR
// SCALAR:     kern.kernel @product
// SCALAR-NOT: vector
// SCALAR:     %[[SUM:.*]] = scf.for {{.*}} -> (f32)
// SCALAR-NOT: vector
// SCALAR:     memref.store %[[SUM]], %out
// SCALAR-NOT: vector

// RUN: echo 'kern.kernel @k [] (%%out: !kern.buffer<[4], f16>) {}' \
// RUN:   | not stepwell-opt --target cpu:x86-64-v3 -p schedule-kernels 2>&1 | FileCheck %s --check-prefix=NARROW
// NARROW: cannot schedule f16; run expand-narrow-types first

kern.kernel @product [] (%in: !kern.buffer<[4, 101], f32>, %panels: !kern.buffer<[1, 101, 16], f32>,
                         %out: !kern.buffer<[4, 13], f32>) {
  lin.generic [i0 < 4, i1 < 13] schedule #cpu.register_tile<columns = i1, width = 16> {
    %sum = lin.reduce add [k0 < 101] : f32 {
      %a = lin.read %in[i0, k0] : f32
      %b = lin.read %panels[0, k0, i1] : f32
      %p = arith.mulf %a, %b : f32
      lin.yield %p
    }
    lin.write %sum, %out[i0, i1]
  }
}
