// RUN: stepwell-opt %s -p expand-narrow-types --target cpu:x86-64-v3 | FileCheck %s

// This processor has no instructions for float16.
// RUN: stepwell-opt %s -p expand-narrow-types --target cpu:x86-64-v2 | FileCheck %s --check-prefix=V2
// V2:     kern.kernel @half [] (%in: !kern.buffer<[8], u16>, %out: !kern.buffer<[8], u16>)
// V2-NOT: f16

// CHECK-LABEL: kern.kernel @half [] (%in: !kern.buffer<[8], u16>, %out: !kern.buffer<[8], u16>)
// CHECK:      %[[BITS:.*]] = lin.read %in[i0] : i16
// CHECK-NEXT: %[[HALF:.*]] = arith.bitcast %[[BITS]] : i16 to f16
// CHECK-NEXT: %[[X:.*]] = arith.extf %[[HALF]] : f16 to f32
// CHECK-NEXT: %y = arith.negf %[[X]]
// CHECK-NEXT: %[[NARROW:.*]] = arith.truncf %y : f32 to f16
// CHECK-NEXT: %[[STORED:.*]] = arith.bitcast %[[NARROW]] : f16 to i16
// CHECK-NEXT: lin.write %[[STORED]], %out[i0]
kern.kernel @half [] (%in: !kern.buffer<[8], f16>, %out: !kern.buffer<[8], f16>) {
  lin.generic [i0 < 8] {
    %x = lin.read %in[i0] : f32
    %y = arith.negf %x : f32
    lin.write %y, %out[i0]
  }
}

// CHECK-LABEL: kern.kernel @brain_float [] (%in: !kern.buffer<[8], u16>, %out: !kern.buffer<[8], f32>)
// CHECK:     %[[BITS:.*]] = lin.read %in[i0] : i16
// CHECK-DAG: %[[WIDE:.*]] = arith.extui %[[BITS]] : i16 to i32
// CHECK-DAG: %[[SIXTEEN:.*]] = arith.constant 16 : i32
// CHECK:     %[[HIGH:.*]] = arith.shli %[[WIDE]], %[[SIXTEEN]]
// CHECK:     %[[X:.*]] = arith.bitcast %[[HIGH]] : i32 to f32
// CHECK:     lin.write %[[X]], %out[i0]
kern.kernel @brain_float [] (%in: !kern.buffer<[8], bf16>, %out: !kern.buffer<[8], f32>) {
  lin.generic [i0 < 8] {
    %x = lin.read %in[i0] : f32
    lin.write %x, %out[i0]
  }
}

// CHECK-LABEL: kern.kernel @booleans [] (%in: !kern.buffer<[8], u8>, %out: !kern.buffer<[8], u8>)
// CHECK: %[[BYTE:.*]] = lin.read %in[i0] : i8
// CHECK: %[[X:.*]] = arith.cmpi ne, %[[BYTE]],
// CHECK: %[[STORED:.*]] = arith.extui %[[X]] : i1 to i8
// CHECK: lin.write %[[STORED]], %out[i0]
kern.kernel @booleans [] (%in: !kern.buffer<[8], bool>, %out: !kern.buffer<[8], bool>) {
  lin.generic [i0 < 8] {
    %x = lin.read %in[i0] : i1
    lin.write %x, %out[i0]
  }
}

// CHECK-LABEL: kern.kernel @round
// CHECK:      arith.truncf %x : f32 to f16
// CHECK:      %[[Y:.*]] = arith.extf %{{.*}} : f16 to f32
// CHECK-NEXT: lin.write %[[Y]], %out[i0]
kern.kernel @round [] (%in: !kern.buffer<[8], f32>, %out: !kern.buffer<[8], f32>) {
  lin.generic [i0 < 8] {
    %x = lin.read %in[i0] : f32
    %y = lin.round %x to f16
    lin.write %y, %out[i0]
  }
}

// CHECK-LABEL: kern.kernel @not_integers [] (%in: !kern.buffer<[8], i16>, %out: !kern.buffer<[8], i16>)
// CHECK:      %x = lin.read %in[i0] : i16
// CHECK-NEXT: lin.write %x, %out[i0]
kern.kernel @not_integers [] (%in: !kern.buffer<[8], i16>, %out: !kern.buffer<[8], i16>) {
  lin.generic [i0 < 8] {
    %x = lin.read %in[i0] : i16
    lin.write %x, %out[i0]
  }
}

// CHECK-LABEL: kern.kernel @nibbles [] (%in: !kern.buffer<[8], u8>, %out: !kern.buffer<[8], u8>)
// CHECK: %[[BYTE:.*]] = lin.read %in[i0] : i8
// CHECK: %[[HIGH:.*]] = arith.shli %[[BYTE]],
// CHECK: %[[X:.*]] = arith.shrsi %[[HIGH]],
// CHECK: %[[STORED:.*]] = arith.andi %[[X]],
// CHECK: lin.write %[[STORED]], %out[i0]
kern.kernel @nibbles [] (%in: !kern.buffer<[8], i4>, %out: !kern.buffer<[8], i4>) {
  lin.generic [i0 < 8] {
    %x = lin.read %in[i0] : i8
    lin.write %x, %out[i0]
  }
}
