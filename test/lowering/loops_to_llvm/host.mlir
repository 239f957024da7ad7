// RUN: stepwell translate %s --to llvm --target cpu:x86-64-v3 | FileCheck %s

kern.kernel @k [] (%out: memref<?xf32>, %task: index) tasks 1 {
  %status = arith.constant 0 : i64
  loop.return %status
}

// CHECK-LABEL: define i64 @"stepwell_main"(ptr %call, ptr %arguments, ptr %results)
// CHECK:      %[[N:.*]] = load i64, ptr
// CHECK:      %[[FITS:.*]] = icmp sle i64 %[[N]], 512
// CHECK-NEXT: br i1 %[[FITS]], label %[[PASSED:.*]], label %[[FAILED:.*]]
// CHECK-NEXT: [[FAILED]]:
// CHECK:      store i64 %[[N]], ptr
// CHECK:      %[[CODE:.*]] = call i64 %{{.*}}(ptr %call, ptr @{{.*}}, ptr %words, i64 1)
// CHECK-NEXT: ret i64 %[[CODE]]
// CHECK-NEXT: [[PASSED]]:
// CHECK:      %[[Y:.*]] = call ptr %{{.*}}(ptr %call, i64 512)
// CHECK-NEXT: icmp ne ptr %[[Y]], null
// CHECK:      store ptr %[[Y]], ptr
// CHECK:      %[[STATUS:.*]] = call i64 %{{.*}}(ptr %call, ptr @"k", ptr %words, i64 %[[N]], i64 0)
// CHECK-NEXT: icmp ne i64 %[[STATUS]], 1
// CHECK:      %[[RESULT:.*]] = getelementptr i64, ptr %results, i64 0
// CHECK-NEXT: store ptr %[[Y]], ptr %[[RESULT]]
// CHECK:      ret i64 0
// CHECK-DAG:  c"{} rows are too many\00"
// CHECK-DAG:  c"node 'n\C5\93ud' needs {} bytes of memory, which are not available\00"
// CHECK-DAG:  c"\22id\22 is out of range\00"
func.func @main(%x: memref<?xf32>, %n: index) -> (memref<?xf32>, index)
    attributes {signature = (!kern.buffer<[n], f32>) -> !kern.buffer<[n], f32>} {
  %limit = arith.constant 512 : index
  %fits = arith.cmpi sle, %n, %limit : index
  host.check %fits else "{} rows are too many" (%n)
  %y = host.allocate %limit : memref<?xf32> loc("nœud")
  host.launch @k tasks %n (%y) errors ["\"id\" is out of range"]
  func.return %y, %n : memref<?xf32>, index
}
