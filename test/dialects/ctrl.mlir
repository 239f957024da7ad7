// RUN: stepwell-opt %s | stepwell-opt | FileCheck %s
// RUN: stepwell-opt %s -p bufferize,outline-kernels,plan-memory | FileCheck %s --check-prefix=BUFFERS

// CHECK-LABEL: @append(
// CHECK-NEXT: ctrl.bind [v0] = %count
// CHECK-NEXT: ctrl.draw repeatable [v3]
// CHECK:      %all = ctrl.loop v1 < v0 [v2 = 0] (%so_far = %empty) : !sym.tensor<[v2], f32> {
// CHECK:        ctrl.yield(%more) [v2 + 3] while v3 mod 2
// BUFFERS-LABEL: @append(
// BUFFERS:      ctrl.loop v1 < v0 [v2 = 0] (%so_far = %{{.*}}) : !kern.buffer<[v2], f32> {
// BUFFERS-NEXT:   %more = kern.extend %so_far : !kern.buffer<[v2 + 3], f32>
// BUFFERS-NEXT:   %[[END:.*]] = kern.view %more from v2 : !kern.buffer<[3], f32>
// BUFFERS-NEXT:   kern.launch @{{.*}} [] reads(%x) writes(%[[END]])
// BUFFERS-NEXT:   ctrl.yield(%more)
func.func @append(%count: !sym.tensor<[1], i64>, %x: !sym.tensor<[3], f32>) -> !sym.tensor<[v2], f32> {
  ctrl.bind [v0] = %count
  ctrl.draw repeatable [v3]
  %empty = sym.constant f32 [] : !sym.tensor<[0], f32>
  %all = ctrl.loop v1 < v0 [v2 = 0] (%so_far = %empty) : !sym.tensor<[v2], f32> {
    %more = lin.concat(%so_far, %x) axis 0 : !sym.tensor<[v2 + 3], f32>
    ctrl.yield(%more) [v2 + 3] while v3 mod 2
  }
  func.return %all : !sym.tensor<[v2], f32>
}

// A value that is needed twice is copied, not extended, and then released.
// BUFFERS-LABEL: @double(
// BUFFERS:      ctrl.loop
// BUFFERS-NEXT:   %twice = kern.alloc : !kern.buffer<[2*v1], f32>
// BUFFERS:        kern.release %once
// BUFFERS-NEXT:   ctrl.yield(%twice)
func.func @double(%x: !sym.tensor<[n], f32>) -> !sym.tensor<[v1], f32> {
  %all = ctrl.loop v0 < 3 [v1 = n] (%once = %x) : !sym.tensor<[v1], f32> {
    %twice = lin.concat(%once, %once) axis 0 : !sym.tensor<[2*v1], f32>
    ctrl.yield(%twice) [2*v1]
  }
  func.return %all : !sym.tensor<[v1], f32>
}

// A branch copies what it yields but does not own.
// CHECK-LABEL: @choose(
// CHECK-NEXT: %y = ctrl.if n - 1 [v0] : !sym.tensor<[v0], f32> {
// CHECK-NEXT:   ctrl.yield(%a) [n]
// CHECK-NEXT: } else {
// CHECK-NEXT:   ctrl.yield(%b) [4]
// BUFFERS-LABEL: @choose(
// BUFFERS-NEXT: ctrl.if
// BUFFERS-NEXT:   %[[COPY:.*]] = kern.alloc : !kern.buffer<[n], f32>
// BUFFERS-NEXT:   kern.launch @{{.*}} [n] reads(%a) writes(%[[COPY]])
// BUFFERS-NEXT:   ctrl.yield(%[[COPY]]) [n]
func.func @choose(%a: !sym.tensor<[n], f32>, %b: !sym.tensor<[4], f32>) -> !sym.tensor<[v0], f32> {
  %y = ctrl.if n - 1 [v0] : !sym.tensor<[v0], f32> {
    ctrl.yield(%a) [n]
  } else {
    ctrl.yield(%b) [4]
  }
  func.return %y : !sym.tensor<[v0], f32>
}

// A routine changes a copy of an input in place.
// CHECK-LABEL: @clear_until_zero(
// CHECK-NEXT: %y = lin.routine [] (%out = %x) {
// CHECK-NEXT:   %last = lin.variable : !kern.buffer<[], bool>
// CHECK-NEXT:   lin.for [k0 < n] {
// CHECK-NEXT:     %set = lin.load %out[k0] : i1
// CHECK-NEXT:     lin.exit_if %set
// CHECK-NEXT:     lin.for [] if %set {
// BUFFERS-LABEL: func.func @clear_until_zero(
// BUFFERS-NEXT: %y = kern.alloc
// BUFFERS-NEXT: kern.launch @copy{{.*}} [n] reads(%x) writes(%y)
// BUFFERS-NEXT: kern.launch @routine{{.*}} [n] reads() writes(%y)
func.func @clear_until_zero(%x: !sym.tensor<[n], bool>) -> !sym.tensor<[n], bool> {
  %y = lin.routine [] (%out = %x) {
    %last = lin.variable : !kern.buffer<[], bool>
    lin.for [k0 < n] {
      %set = lin.load %out[k0] : i1
      lin.exit_if %set
      lin.for [] if %set {
        lin.write %set, %out[k0]
      }
    }
  }
  func.return %y : !sym.tensor<[n], bool>
}

// CHECK-LABEL: @named_size(
// CHECK-NEXT: ctrl.let [v0] = max(n - 2, 0)
func.func @named_size(%x: !sym.tensor<[n], f32>) -> !sym.tensor<[v0], f32> {
  ctrl.let [v0] = max(max(n - 1, 0) - 1, 0)
  %y = lin.generic [i0 < v0] : !sym.tensor<[v0], f32> {
    %0 = lin.read %x[i0 + 1] : f32
    lin.yield %0
  }
  func.return %y : !sym.tensor<[v0], f32>
}
