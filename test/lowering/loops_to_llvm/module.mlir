// RUN: stepwell translate %s --to llvm --target cpu:x86-64-v3+linux | FileCheck %s

// CHECK: target triple = "x86_64-unknown-linux-gnu"

// CHECK-LABEL: define internal i64 @"scalars.body"(
// CHECK-SAME: ptr noalias %[[IN:v[0-9]+]], ptr noalias %[[OUT:v[0-9]+]], i64 %[[N:v[0-9]+]], i64 %[[TASK:v[0-9]+]], ptr noalias %scratch, ptr %counter)
// A loop has a guard in front, its test at the bottom, and a phi for each value that it carries.
// CHECK:      %[[ENTERS:.*]] = icmp slt i64 0, %[[N]]
// CHECK-NEXT: br i1 %[[ENTERS]], label %[[LOOP:.*]], label %[[DONE:.*]]
// CHECK-NEXT: [[LOOP]]:
// CHECK-NEXT: %[[I:.*]] = phi i64 [0, %entry], [%[[NEXT:.*]], %[[LOOP]]]
// CHECK-NEXT: %[[SO_FAR:.*]] = phi float [0xfff0000000000000, %entry], [%[[LARGER:.*]], %[[LOOP]]]
// CHECK-NEXT: %[[AT:.*]] = getelementptr float, ptr %[[IN]], i64 %[[I]]
// CHECK-NEXT: %[[X:.*]] = load float, ptr %[[AT]], align 4
// CHECK-NEXT: %[[LARGER]] = call {{.*}}@llvm.maximum.f32(float %[[SO_FAR]], float %[[X]])
// CHECK-NEXT: %[[NEXT]] = add nsw i64 %[[I]], 1
// CHECK-NEXT: %[[AGAIN:.*]] = icmp slt i64 %[[NEXT]], %[[N]]
// CHECK-NEXT: br i1 %[[AGAIN]], label %[[LOOP]], label %[[DONE]]
// CHECK-NEXT: [[DONE]]:
// CHECK-NEXT: %[[LARGEST:.*]] = phi float [0xfff0000000000000, %entry], [%[[LARGER]], %[[LOOP]]]
// CHECK:      %[[FIRST:.*]] = icmp eq i64 %[[TASK]], 0
// CHECK-NEXT: br i1 %[[FIRST]], label %[[THEN:[a-z0-9]+]],
// CHECK-NEXT: [[THEN]]:
// CHECK-NEXT: %[[Y:.*]] = call float @sinf(float %[[LARGEST]])
// CHECK-NEXT: %[[TO:.*]] = getelementptr float, ptr %[[OUT]], i64 %[[TASK]]
// CHECK-NEXT: store float %[[Y]], ptr %[[TO]]
// CHECK:      ret i64 0
//
// The entry point unpacks an array of words.
// CHECK-LABEL: define i64 @"scalars"(ptr %arguments, i64 %task, ptr %scratch)
// CHECK:      %[[WORD:.*]] = getelementptr i64, ptr %arguments, i64 2
// CHECK-NEXT: %[[SIZE:.*]] = load i64, ptr %[[WORD]]
// CHECK-NEXT: %[[COUNTER:.*]] = getelementptr i64, ptr %arguments, i64 3
// CHECK-NEXT: %[[STATUS:.*]] = call i64 @"scalars.body"(ptr %{{.*}}, ptr %{{.*}}, i64 %[[SIZE]], i64 %task, ptr %scratch, ptr %[[COUNTER]])
// CHECK-NEXT: ret i64 %[[STATUS]]
kern.kernel @scalars [n0] (%in: memref<?xf32>, %out: memref<?xf32>, %n0: index, %task: index) tasks 1 {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %low = arith.constant 0xFF800000 : f32
  %largest = scf.for %i = %zero to %n0 step %one iter_args(%so_far = %low) -> (f32) {
    %x = memref.load %in[%i] : memref<?xf32>
    %larger = arith.maximumf %so_far, %x : f32
    scf.yield %larger : f32
  }
  %first = arith.cmpi eq, %task, %zero : index
  scf.if %first {
    %y = math.sin %largest : f32
    memref.store %y, %out[%task] : memref<?xf32>
  }
  %status = arith.constant 0 : i64
  loop.return %status
}

// A vector is only as aligned as its elements.
// CHECK-LABEL: define internal i64 @"vectors.body"(
// CHECK:      %[[A:.*]] = load <4 x float>, ptr %{{.*}}, align 4
// CHECK-NEXT: %[[B:.*]] = fneg <4 x float> %[[A]]
// CHECK-NEXT: %[[MASK:.*]] = fcmp olt <4 x float> %[[A]], %[[B]]
// CHECK-NEXT: %[[LANES:.*]] = getelementptr float, ptr %{{.*}}, <4 x i64> <i64 0, i64 1, i64 2, i64 3>
// CHECK-NEXT: %[[C:.*]] = call <4 x float> @llvm.masked.gather.v4f32.v4p0(
// CHECK-SAME:   %[[LANES]], <4 x i1> %[[MASK]], <4 x float> %[[B]])
// CHECK-NEXT: %[[D:.*]] = call <4 x float> @llvm.fmuladd.v4f32(
// CHECK-SAME:   <4 x float> %[[A]], <4 x float> %[[B]], <4 x float> %[[C]])
// CHECK:      call void @llvm.masked.store.v4f32.p0(<4 x float> %[[D]], ptr {{.*}}, <4 x i1> %[[MASK]])
// CHECK:      call void @llvm.prefetch.p0(ptr %{{.*}}, i32 0, i32 2, i32 1)
// CHECK:      declare float @sinf(float)
kern.kernel @vectors [] (%in: memref<?xf32>, %out: memref<?xf32>, %task: index) tasks 1 {
  %a = vector.load %in[%task] : memref<?xf32>, vector<4xf32>
  %b = arith.negf %a : vector<4xf32>
  %mask = loop.cmpf olt, %a, %b : vector<4xi1>
  %lanes = loop.step : vector<4xindex>
  %c = loop.gather %in, %lanes, %mask, %b : vector<4xf32>
  %d = math.fma %a, %b, %c : vector<4xf32>
  vector.maskedstore %out[%task], %mask, %d : memref<?xf32>, vector<4xi1>, vector<4xf32>
  loop.prefetch %in, %task
  %status = arith.constant 0 : i64
  loop.return %status
}
