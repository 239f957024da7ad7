// RUN: stepwell opt --list-passes | FileCheck %s --check-prefix=LIST
// LIST:      onnx-to-linalg runs:
// LIST-NEXT:   infer-shapes Infer symbolic shapes
// LIST:      linalg-to-kernels runs:
// LIST-NEXT:   bufferize
// LIST:      kernels-to-loops runs:
// LIST:        schedule-kernels
// LIST-NEXT:     option tile=true
// LIST-NEXT:     option vectorize=true

// RUN: stepwell opt %s -p bufferize -p outline-kernels --print-ir-after-all --time-passes \
// RUN:   -o %t.mlir 2>&1 | FileCheck %s --check-prefix=ALL
// ALL:      IR after bufferize
// ALL-NOT:  kern.launch
// ALL:      lin.write
// ALL:      IR after outline-kernels
// ALL:      kern.launch
// ALL:      {{[0-9]+\.[0-9]+}} s (parse)
// ALL-NEXT: {{[0-9]+\.[0-9]+}} s bufferize
// ALL:      {{[0-9]+\.[0-9]+}} s outline-kernels
// ALL-NEXT: {{[0-9]+\.[0-9]+}} s total

// The output of one run is the input of the next, and a pass takes options.
// RUN: stepwell opt %t.mlir --target cpu:x86-64-v3 -p 'schedule-kernels{vectorize=false}' \
// RUN:   | FileCheck %s --check-prefix=SCALAR
// A pipeline hands an option to the pass that takes it.
// RUN: stepwell opt %t.mlir --target cpu:x86-64-v3 -p 'kernels-to-loops{vectorize=false}' \
// RUN:   | FileCheck %s --check-prefix=SCALAR
// SCALAR: stepwell.target = "cpu:x86-64-v3"
// SCALAR: arith.negf %{{.*}} : f32

// RUN: stepwell opt %t.mlir --target cpu:x86-64-v3 -p kernels-to-loops \
// RUN:   --print-ir-after schedule-kernels -o %t.loops 2>&1 | FileCheck %s --check-prefix=ONE
// ONE:     IR after
// ONE-SAME: schedule-kernels
// ONE:     arith.negf %{{.*}} : vector<8xf32>
// ONE-NOT: IR after

func.func @main(%x: !sym.tensor<[64], f32>) -> !sym.tensor<[64], f32> {
  %y = lin.generic [i0 < 64] : !sym.tensor<[64], f32> {
    %a = lin.read %x[i0] : f32
    %b = arith.negf %a : f32
    lin.yield %b
  }
  func.return %y : !sym.tensor<[64], f32>
}
