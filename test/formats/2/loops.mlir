builtin.module attributes {stepwell.version = 2 : i64, stepwell.level = "loops", stepwell.target = "cpu:x86-64-v2"} {
  kern.kernel @copy0 [n0] (%in0: memref<?xf32>, %out: memref<?xf32>, %n0: index, %task: index) tasks (n0 + 7703)/7704 {
    %0 = arith.constant 963 : index
    %1 = arith.muli %task, %0 : index
    %2 = arith.constant 0.000000e+00 : f32
    %3 = arith.constant 0 : index
    %4 = arith.constant -1 : index
    %5 = arith.muli %1, %4 : index
    %6 = arith.constant 7 : index
    %7 = arith.addi %n0, %6 : index
    %8 = arith.constant 8 : index
    %9 = arith.divui %7, %8 : index
    %10 = arith.addi %5, %9 : index
    %11 = arith.minsi %10, %0 : index
    %12 = arith.constant 1 : index
    %13 = arith.constant 4 : index
    %14 = loop.step : vector<4xindex>
    %15 = arith.constant 2 : index
    %16 = vector.broadcast %n0 : index to vector<4xindex>
    %17 = vector.broadcast %13 : index to vector<4xindex>
    %18 = arith.muli %14, %17 : vector<4xindex>
    %19 = arith.constant 32 : index
    %20 = arith.constant 16 : index
    %21 = vector.broadcast %2 : f32 to vector<4xf32>
    scf.for %22 = %3 to %11 step %12 {
      %23 = arith.addi %1, %22 : index
      %24 = arith.muli %23, %8 : index
      %25 = vector.broadcast %24 : index to vector<4xindex>
      %26 = arith.addi %14, %25 : vector<4xindex>
      %27 = arith.muli %23, %19 : index
      %28 = vector.broadcast %27 : index to vector<4xindex>
      %29 = arith.addi %18, %28 : vector<4xindex>
      scf.for %30 = %3 to %13 step %12 {
        %31 = vector.broadcast %30 : index to vector<4xindex>
        %32 = arith.addi %29, %31 : vector<4xindex>
        %33 = arith.muli %30, %8 : index
        %34 = arith.addi %27, %33 : index
        scf.for %35 = %3 to %15 step %12 {
          %36 = arith.muli %35, %13 : index
          %37 = vector.broadcast %36 : index to vector<4xindex>
          %38 = arith.addi %26, %37 : vector<4xindex>
          %39 = loop.cmpi ult, %38, %16 : vector<4xi1>
          %40 = arith.muli %35, %20 : index
          %41 = vector.broadcast %40 : index to vector<4xindex>
          %42 = arith.addi %32, %41 : vector<4xindex>
          %43 = loop.gather %in0, %42, %39, %21 : vector<4xf32>
          %44 = arith.addi %34, %36 : index
          vector.store %43, %out[%44] : memref<?xf32>, vector<4xf32>
        }
      }
    }
    %45 = arith.constant 0 : i64
    loop.return %45
  }
  kern.kernel @contraction1 [n0] (%in0: memref<?xf32>, %in1: memref<?xf32>, %out: memref<?xf32>, %n0: index, %task: index) tasks min((n0 + 7)/8, n0/30840 + 1) {
    %0 = arith.constant 7 : index
    %1 = arith.addi %n0, %0 : index
    %2 = arith.constant 8 : index
    %3 = arith.divui %1, %2 : index
    %4 = arith.constant 30840 : index
    %5 = arith.divui %n0, %4 : index
    %6 = arith.constant 1 : index
    %7 = arith.addi %5, %6 : index
    %8 = arith.minsi %3, %7 : index
    %9 = arith.muli %task, %3 : index
    %10 = arith.constant -1 : index
    %11 = arith.addi %9, %10 : index
    %12 = arith.maxsi %8, %6 : index
    %13 = arith.floordivsi %11, %12 : index
    %14 = arith.addi %13, %6 : index
    %15 = arith.addi %3, %9 : index
    %16 = arith.addi %15, %10 : index
    %17 = arith.floordivsi %16, %12 : index
    %18 = arith.addi %17, %6 : index
    %19 = arith.cmpi ult, %14, %18 : index
    %20 = arith.constant 0 : index
    %21 = loop.alloca : memref<48xf32>
    %22 = arith.constant 0.000000e+00 : f32
    %23 = arith.constant 32 : index
    %24 = arith.constant 48 : index
    %25 = loop.step : vector<4xindex>
    %26 = arith.constant 4 : index
    %27 = arith.constant 12 : index
    %28 = arith.constant 2 : index
    %29 = arith.constant 3 : index
    %30 = arith.constant 16 : index
    %31 = arith.constant 20 : index
    %32 = arith.constant 5 : index
    %33 = arith.constant 24 : index
    %34 = arith.constant 28 : index
    %35 = arith.constant 6 : index
    %36 = arith.constant -8 : index
    %37 = arith.constant true
    scf.if %19 {
      %38 = arith.muli %14, %10 : index
      %39 = arith.addi %18, %38 : index
      %40 = vector.broadcast %22 : f32 to vector<4xf32>
      %41 = memref.load %in1[%20] : memref<?xf32>
      %42 = vector.broadcast %41 : f32 to vector<4xf32>
      %43 = memref.load %in1[%6] : memref<?xf32>
      %44 = vector.broadcast %43 : f32 to vector<4xf32>
      %45 = memref.load %in1[%28] : memref<?xf32>
      %46 = vector.broadcast %45 : f32 to vector<4xf32>
      %47 = memref.load %in1[%29] : memref<?xf32>
      %48 = vector.broadcast %47 : f32 to vector<4xf32>
      %49 = memref.load %in1[%26] : memref<?xf32>
      %50 = vector.broadcast %49 : f32 to vector<4xf32>
      %51 = memref.load %in1[%32] : memref<?xf32>
      %52 = vector.broadcast %51 : f32 to vector<4xf32>
      %53 = memref.load %in1[%35] : memref<?xf32>
      %54 = vector.broadcast %53 : f32 to vector<4xf32>
      %55 = memref.load %in1[%0] : memref<?xf32>
      %56 = vector.broadcast %55 : f32 to vector<4xf32>
      %57 = vector.broadcast %37 : i1 to vector<4xi1>
      %58 = vector.broadcast %28 : index to vector<4xindex>
      %59 = arith.muli %25, %58 : vector<4xindex>
      %60 = arith.constant 109 : index
      %61 = arith.muli %6, %60 : index
      scf.for %62 = %20 to %39 step %61 {
        %63 = arith.addi %62, %61 : index
        %64 = arith.minsi %63, %39 : index
        scf.for %65 = %62 to %64 step %6 {
          %66 = arith.addi %14, %65 : index
          %67 = arith.muli %66, %23 : index
          %68 = arith.addi %67, %23 : index
          loop.prefetch %in0, %68
          %69 = arith.addi %67, %24 : index
          loop.prefetch %in0, %69
          %70 = vector.load %in0[%67] : memref<?xf32>, vector<4xf32>
          %71 = arith.addi %67, %26 : index
          %72 = vector.load %in0[%71] : memref<?xf32>, vector<4xf32>
          %73 = math.fma %42, %70, %40 : vector<4xf32>
          %74 = math.fma %42, %72, %40 : vector<4xf32>
          %75 = math.fma %44, %70, %40 : vector<4xf32>
          %76 = math.fma %44, %72, %40 : vector<4xf32>
          %77 = arith.addi %67, %2 : index
          %78 = vector.load %in0[%77] : memref<?xf32>, vector<4xf32>
          %79 = arith.addi %67, %27 : index
          %80 = vector.load %in0[%79] : memref<?xf32>, vector<4xf32>
          %81 = math.fma %46, %78, %73 : vector<4xf32>
          %82 = math.fma %46, %80, %74 : vector<4xf32>
          %83 = math.fma %48, %78, %75 : vector<4xf32>
          %84 = math.fma %48, %80, %76 : vector<4xf32>
          %85 = arith.addi %67, %30 : index
          %86 = vector.load %in0[%85] : memref<?xf32>, vector<4xf32>
          %87 = arith.addi %67, %31 : index
          %88 = vector.load %in0[%87] : memref<?xf32>, vector<4xf32>
          %89 = math.fma %50, %86, %81 : vector<4xf32>
          %90 = math.fma %50, %88, %82 : vector<4xf32>
          %91 = math.fma %52, %86, %83 : vector<4xf32>
          %92 = math.fma %52, %88, %84 : vector<4xf32>
          %93 = arith.addi %67, %33 : index
          %94 = vector.load %in0[%93] : memref<?xf32>, vector<4xf32>
          %95 = arith.addi %67, %34 : index
          %96 = vector.load %in0[%95] : memref<?xf32>, vector<4xf32>
          %97 = math.fma %54, %94, %89 : vector<4xf32>
          %98 = math.fma %54, %96, %90 : vector<4xf32>
          %99 = math.fma %56, %94, %91 : vector<4xf32>
          %100 = math.fma %56, %96, %92 : vector<4xf32>
          vector.store %97, %21[%20] : memref<48xf32>, vector<4xf32>
          vector.store %98, %21[%26] : memref<48xf32>, vector<4xf32>
          vector.store %99, %21[%2] : memref<48xf32>, vector<4xf32>
          vector.store %100, %21[%27] : memref<48xf32>, vector<4xf32>
          %101 = arith.muli %66, %36 : index
          %102 = arith.addi %n0, %101 : index
          %103 = arith.minsi %102, %2 : index
          %104 = arith.divui %103, %26 : index
          %105 = arith.muli %66, %30 : index
          %106 = vector.broadcast %105 : index to vector<4xindex>
          %107 = arith.addi %59, %106 : vector<4xindex>
          %108 = arith.remui %103, %26 : index
          %109 = arith.cmpi ne, %108, %20 : index
          scf.for %110 = %20 to %28 step %6 {
            %111 = arith.muli %110, %2 : index
            %112 = vector.broadcast %110 : index to vector<4xindex>
            %113 = arith.addi %107, %112 : vector<4xindex>
            scf.for %114 = %20 to %104 step %6 {
              %115 = arith.muli %114, %26 : index
              %116 = arith.addi %111, %115 : index
              %117 = vector.load %21[%116] : memref<48xf32>, vector<4xf32>
              %118 = arith.muli %114, %2 : index
              %119 = vector.broadcast %118 : index to vector<4xindex>
              %120 = arith.addi %113, %119 : vector<4xindex>
              loop.scatter %out, %120, %57, %117
            }
            scf.if %109 {
              %121 = vector.create_mask %108 : vector<4xi1>
              %122 = arith.muli %104, %26 : index
              %123 = arith.addi %122, %111 : index
              %124 = vector.load %21[%123] : memref<48xf32>, vector<4xf32>
              %125 = vector.broadcast %28 : index to vector<4xindex>
              %126 = arith.muli %25, %125 : vector<4xindex>
              %127 = vector.broadcast %105 : index to vector<4xindex>
              %128 = arith.addi %126, %127 : vector<4xindex>
              %129 = arith.muli %104, %2 : index
              %130 = vector.broadcast %129 : index to vector<4xindex>
              %131 = arith.addi %128, %130 : vector<4xindex>
              %132 = vector.broadcast %110 : index to vector<4xindex>
              %133 = arith.addi %131, %132 : vector<4xindex>
              loop.scatter %out, %133, %121, %124
            } else {
            }
          }
        }
        %134 = arith.constant 16350 : index
        loop.poll %134
      }
    }
    %135 = arith.constant 0 : i64
    loop.return %135
  }
  kern.kernel @reduction2 [n0] (%in0: memref<?xf32>, %out: memref<?xf32>, %n0: index, %task: index) tasks max((n0 - 1)/(416*max(16384/max(min(141*((n0 + 3)/4) + 16, 16384), 1), 1)) + 1, 0) {
    %0 = arith.constant -1 : index
    %1 = arith.addi %n0, %0 : index
    %2 = arith.constant 16384 : index
    %3 = arith.constant 3 : index
    %4 = arith.addi %n0, %3 : index
    %5 = arith.constant 4 : index
    %6 = arith.divui %4, %5 : index
    %7 = arith.constant 141 : index
    %8 = arith.muli %6, %7 : index
    %9 = arith.constant 16 : index
    %10 = arith.addi %8, %9 : index
    %11 = arith.minsi %10, %2 : index
    %12 = arith.constant 1 : index
    %13 = arith.maxsi %11, %12 : index
    %14 = arith.divui %2, %13 : index
    %15 = arith.maxsi %14, %12 : index
    %16 = arith.constant 416 : index
    %17 = arith.muli %15, %16 : index
    %18 = arith.maxsi %17, %12 : index
    %19 = arith.floordivsi %1, %18 : index
    %20 = arith.addi %19, %12 : index
    %21 = arith.constant 0 : index
    %22 = arith.maxsi %20, %21 : index
    %23 = arith.muli %task, %20 : index
    %24 = arith.addi %23, %0 : index
    %25 = arith.maxsi %22, %12 : index
    %26 = arith.floordivsi %24, %25 : index
    %27 = arith.addi %26, %12 : index
    %28 = arith.addi %20, %23 : index
    %29 = arith.addi %28, %0 : index
    %30 = arith.floordivsi %29, %25 : index
    %31 = arith.addi %30, %12 : index
    %32 = arith.cmpi ult, %27, %31 : index
    %33 = arith.constant 1.000000e+00 : f32
    %34 = arith.constant -1.040000e+02 : f32
    %35 = arith.constant 0.000000e+00 : f32
    %36 = arith.constant 8.900000e+01 : f32
    %37 = arith.constant 1.44269502 : f32
    %38 = arith.constant 0x4B4000FE : f32
    %39 = arith.constant -0.693359375 : f32
    %40 = arith.constant 0.000212194442 : f32
    %41 = arith.constant 1 : i32
    %42 = arith.constant 8.290150e-03 : f32
    %43 = arith.constant 0.041898869 : f32
    %44 = arith.constant 0.166676447 : f32
    %45 = arith.constant 0.499991417 : f32
    %46 = arith.constant 0.999999702 : f32
    %47 = arith.constant 23 : i32
    %48 = arith.constant 415 : index
    %49 = arith.constant -416 : index
    %50 = loop.step : vector<4xindex>
    %51 = arith.constant 0xff800000 : f32
    %52 = arith.constant true
    %53 = arith.constant 2 : index
    %54 = arith.constant 832 : index
    %55 = arith.constant 8 : index
    scf.if %32 {
      %56 = arith.muli %27, %0 : index
      %57 = arith.addi %31, %56 : index
      %58 = arith.addi %n0, %48 : index
      %59 = arith.divui %58, %16 : index
      %60 = vector.broadcast %51 : f32 to vector<4xf32>
      %61 = vector.broadcast %52 : i1 to vector<4xi1>
      %62 = vector.broadcast %53 : index to vector<4xindex>
      %63 = arith.muli %50, %62 : vector<4xindex>
      %64 = vector.broadcast %35 : f32 to vector<4xf32>
      %65 = vector.broadcast %12 : index to vector<4xindex>
      %66 = vector.broadcast %34 : f32 to vector<4xf32>
      %67 = vector.broadcast %36 : f32 to vector<4xf32>
      %68 = vector.broadcast %37 : f32 to vector<4xf32>
      %69 = vector.broadcast %38 : f32 to vector<4xf32>
      %70 = vector.broadcast %39 : f32 to vector<4xf32>
      %71 = vector.broadcast %40 : f32 to vector<4xf32>
      %72 = vector.broadcast %41 : i32 to vector<4xi32>
      %73 = vector.broadcast %42 : f32 to vector<4xf32>
      %74 = vector.broadcast %43 : f32 to vector<4xf32>
      %75 = vector.broadcast %44 : f32 to vector<4xf32>
      %76 = vector.broadcast %45 : f32 to vector<4xf32>
      %77 = vector.broadcast %46 : f32 to vector<4xf32>
      %78 = vector.broadcast %33 : f32 to vector<4xf32>
      %79 = vector.broadcast %47 : i32 to vector<4xi32>
      %80 = arith.constant 2048 : index
      %81 = arith.muli %12, %80 : index
      scf.for %82 = %21 to %57 step %81 {
        %83 = arith.addi %82, %81 : index
        %84 = arith.minsi %83, %57 : index
        scf.for %85 = %82 to %84 step %12 {
          %86 = arith.addi %27, %85 : index
          %87 = arith.muli %86, %15 : index
          %88 = arith.muli %87, %0 : index
          %89 = arith.addi %59, %88 : index
          %90 = arith.minsi %89, %15 : index
          scf.for %91 = %21 to %90 step %12 {
            %92 = arith.addi %87, %91 : index
            %93 = arith.muli %92, %49 : index
            %94 = arith.addi %n0, %93 : index
            %95 = arith.minsi %94, %16 : index
            %96 = arith.divui %95, %5 : index
            %97 = arith.muli %92, %54 : index
            %98 = vector.broadcast %97 : index to vector<4xindex>
            %99 = arith.addi %63, %98 : vector<4xindex>
            scf.for %100 = %21 to %96 step %12 {
              %101 = arith.muli %100, %55 : index
              %102 = vector.broadcast %101 : index to vector<4xindex>
              %103 = arith.addi %99, %102 : vector<4xindex>
              %104 = loop.gather %in0, %103, %61, %64 : vector<4xf32>
              %105 = arith.maximumf %60, %104 : vector<4xf32>
              %106 = arith.addi %103, %65 : vector<4xindex>
              %107 = loop.gather %in0, %106, %61, %64 : vector<4xf32>
              %108 = arith.maximumf %105, %107 : vector<4xf32>
              %109 = arith.subf %104, %108 : vector<4xf32>
              %110 = loop.cmpf olt, %109, %66 : vector<4xi1>
              %111 = loop.select %110, %64, %109 : vector<4xf32>
              %112 = loop.cmpf olt, %67, %111 : vector<4xi1>
              %113 = loop.select %112, %67, %111 : vector<4xf32>
              %114 = math.fma %113, %68, %69 : vector<4xf32>
              %115 = arith.subf %114, %69 : vector<4xf32>
              %116 = math.fma %115, %70, %113 : vector<4xf32>
              %117 = math.fma %115, %71, %116 : vector<4xf32>
              %118 = arith.bitcast %114 : vector<4xf32> to vector<4xi32>
              %119 = arith.shrsi %118, %72 : vector<4xi32>
              %120 = math.fma %73, %117, %74 : vector<4xf32>
              %121 = math.fma %120, %117, %75 : vector<4xf32>
              %122 = math.fma %121, %117, %76 : vector<4xf32>
              %123 = math.fma %122, %117, %77 : vector<4xf32>
              %124 = math.fma %123, %117, %78 : vector<4xf32>
              %125 = arith.shli %119, %79 : vector<4xi32>
              %126 = arith.bitcast %125 : vector<4xi32> to vector<4xf32>
              %127 = arith.mulf %124, %126 : vector<4xf32>
              %128 = arith.subi %118, %119 : vector<4xi32>
              %129 = arith.shli %128, %79 : vector<4xi32>
              %130 = arith.bitcast %129 : vector<4xi32> to vector<4xf32>
              %131 = arith.mulf %127, %130 : vector<4xf32>
              %132 = loop.select %110, %64, %131 : vector<4xf32>
              %133 = arith.addf %64, %132 : vector<4xf32>
              %134 = arith.subf %107, %108 : vector<4xf32>
              %135 = loop.cmpf olt, %134, %66 : vector<4xi1>
              %136 = loop.select %135, %64, %134 : vector<4xf32>
              %137 = loop.cmpf olt, %67, %136 : vector<4xi1>
              %138 = loop.select %137, %67, %136 : vector<4xf32>
              %139 = math.fma %138, %68, %69 : vector<4xf32>
              %140 = arith.subf %139, %69 : vector<4xf32>
              %141 = math.fma %140, %70, %138 : vector<4xf32>
              %142 = math.fma %140, %71, %141 : vector<4xf32>
              %143 = arith.bitcast %139 : vector<4xf32> to vector<4xi32>
              %144 = arith.shrsi %143, %72 : vector<4xi32>
              %145 = math.fma %73, %142, %74 : vector<4xf32>
              %146 = math.fma %145, %142, %75 : vector<4xf32>
              %147 = math.fma %146, %142, %76 : vector<4xf32>
              %148 = math.fma %147, %142, %77 : vector<4xf32>
              %149 = math.fma %148, %142, %78 : vector<4xf32>
              %150 = arith.shli %144, %79 : vector<4xi32>
              %151 = arith.bitcast %150 : vector<4xi32> to vector<4xf32>
              %152 = arith.mulf %149, %151 : vector<4xf32>
              %153 = arith.subi %143, %144 : vector<4xi32>
              %154 = arith.shli %153, %79 : vector<4xi32>
              %155 = arith.bitcast %154 : vector<4xi32> to vector<4xf32>
              %156 = arith.mulf %152, %155 : vector<4xf32>
              %157 = loop.select %135, %64, %156 : vector<4xf32>
              %158 = arith.addf %133, %157 : vector<4xf32>
              %159 = arith.divf %78, %158 : vector<4xf32>
              scf.for %160 = %21 to %53 step %12 {
                %161 = vector.broadcast %160 : index to vector<4xindex>
                %162 = arith.addi %103, %161 : vector<4xindex>
                %163 = loop.gather %in0, %162, %61, %64 : vector<4xf32>
                %164 = arith.subf %163, %108 : vector<4xf32>
                %165 = loop.cmpf olt, %164, %66 : vector<4xi1>
                %166 = loop.select %165, %64, %164 : vector<4xf32>
                %167 = loop.cmpf olt, %67, %166 : vector<4xi1>
                %168 = loop.select %167, %67, %166 : vector<4xf32>
                %169 = math.fma %168, %68, %69 : vector<4xf32>
                %170 = arith.subf %169, %69 : vector<4xf32>
                %171 = math.fma %170, %70, %168 : vector<4xf32>
                %172 = math.fma %170, %71, %171 : vector<4xf32>
                %173 = arith.bitcast %169 : vector<4xf32> to vector<4xi32>
                %174 = arith.shrsi %173, %72 : vector<4xi32>
                %175 = math.fma %73, %172, %74 : vector<4xf32>
                %176 = math.fma %175, %172, %75 : vector<4xf32>
                %177 = math.fma %176, %172, %76 : vector<4xf32>
                %178 = math.fma %177, %172, %77 : vector<4xf32>
                %179 = math.fma %178, %172, %78 : vector<4xf32>
                %180 = arith.shli %174, %79 : vector<4xi32>
                %181 = arith.bitcast %180 : vector<4xi32> to vector<4xf32>
                %182 = arith.mulf %179, %181 : vector<4xf32>
                %183 = arith.subi %173, %174 : vector<4xi32>
                %184 = arith.shli %183, %79 : vector<4xi32>
                %185 = arith.bitcast %184 : vector<4xi32> to vector<4xf32>
                %186 = arith.mulf %182, %185 : vector<4xf32>
                %187 = loop.select %165, %64, %186 : vector<4xf32>
                %188 = arith.mulf %187, %159 : vector<4xf32>
                loop.scatter %out, %162, %61, %188
              }
            }
            %189 = arith.remui %95, %5 : index
            %190 = arith.cmpi ne, %189, %21 : index
            scf.if %190 {
              %191 = vector.create_mask %189 : vector<4xi1>
              %192 = vector.broadcast %51 : f32 to vector<4xf32>
              %193 = vector.broadcast %53 : index to vector<4xindex>
              %194 = arith.muli %50, %193 : vector<4xindex>
              %195 = arith.muli %96, %55 : index
              %196 = vector.broadcast %195 : index to vector<4xindex>
              %197 = arith.addi %194, %196 : vector<4xindex>
              %198 = vector.broadcast %97 : index to vector<4xindex>
              %199 = arith.addi %197, %198 : vector<4xindex>
              %200 = vector.broadcast %35 : f32 to vector<4xf32>
              %201 = loop.gather %in0, %199, %191, %200 : vector<4xf32>
              %202 = arith.maximumf %192, %201 : vector<4xf32>
              %203 = vector.broadcast %12 : index to vector<4xindex>
              %204 = arith.addi %199, %203 : vector<4xindex>
              %205 = loop.gather %in0, %204, %191, %200 : vector<4xf32>
              %206 = arith.maximumf %202, %205 : vector<4xf32>
              %207 = arith.subf %201, %206 : vector<4xf32>
              %208 = vector.broadcast %34 : f32 to vector<4xf32>
              %209 = loop.cmpf olt, %207, %208 : vector<4xi1>
              %210 = loop.select %209, %200, %207 : vector<4xf32>
              %211 = vector.broadcast %36 : f32 to vector<4xf32>
              %212 = loop.cmpf olt, %211, %210 : vector<4xi1>
              %213 = loop.select %212, %211, %210 : vector<4xf32>
              %214 = vector.broadcast %37 : f32 to vector<4xf32>
              %215 = vector.broadcast %38 : f32 to vector<4xf32>
              %216 = math.fma %213, %214, %215 : vector<4xf32>
              %217 = arith.subf %216, %215 : vector<4xf32>
              %218 = vector.broadcast %39 : f32 to vector<4xf32>
              %219 = math.fma %217, %218, %213 : vector<4xf32>
              %220 = vector.broadcast %40 : f32 to vector<4xf32>
              %221 = math.fma %217, %220, %219 : vector<4xf32>
              %222 = arith.bitcast %216 : vector<4xf32> to vector<4xi32>
              %223 = vector.broadcast %41 : i32 to vector<4xi32>
              %224 = arith.shrsi %222, %223 : vector<4xi32>
              %225 = vector.broadcast %42 : f32 to vector<4xf32>
              %226 = vector.broadcast %43 : f32 to vector<4xf32>
              %227 = math.fma %225, %221, %226 : vector<4xf32>
              %228 = vector.broadcast %44 : f32 to vector<4xf32>
              %229 = math.fma %227, %221, %228 : vector<4xf32>
              %230 = vector.broadcast %45 : f32 to vector<4xf32>
              %231 = math.fma %229, %221, %230 : vector<4xf32>
              %232 = vector.broadcast %46 : f32 to vector<4xf32>
              %233 = math.fma %231, %221, %232 : vector<4xf32>
              %234 = vector.broadcast %33 : f32 to vector<4xf32>
              %235 = math.fma %233, %221, %234 : vector<4xf32>
              %236 = vector.broadcast %47 : i32 to vector<4xi32>
              %237 = arith.shli %224, %236 : vector<4xi32>
              %238 = arith.bitcast %237 : vector<4xi32> to vector<4xf32>
              %239 = arith.mulf %235, %238 : vector<4xf32>
              %240 = arith.subi %222, %224 : vector<4xi32>
              %241 = arith.shli %240, %236 : vector<4xi32>
              %242 = arith.bitcast %241 : vector<4xi32> to vector<4xf32>
              %243 = arith.mulf %239, %242 : vector<4xf32>
              %244 = loop.select %209, %200, %243 : vector<4xf32>
              %245 = arith.addf %200, %244 : vector<4xf32>
              %246 = arith.subf %205, %206 : vector<4xf32>
              %247 = loop.cmpf olt, %246, %208 : vector<4xi1>
              %248 = loop.select %247, %200, %246 : vector<4xf32>
              %249 = loop.cmpf olt, %211, %248 : vector<4xi1>
              %250 = loop.select %249, %211, %248 : vector<4xf32>
              %251 = math.fma %250, %214, %215 : vector<4xf32>
              %252 = arith.subf %251, %215 : vector<4xf32>
              %253 = math.fma %252, %218, %250 : vector<4xf32>
              %254 = math.fma %252, %220, %253 : vector<4xf32>
              %255 = arith.bitcast %251 : vector<4xf32> to vector<4xi32>
              %256 = arith.shrsi %255, %223 : vector<4xi32>
              %257 = math.fma %225, %254, %226 : vector<4xf32>
              %258 = math.fma %257, %254, %228 : vector<4xf32>
              %259 = math.fma %258, %254, %230 : vector<4xf32>
              %260 = math.fma %259, %254, %232 : vector<4xf32>
              %261 = math.fma %260, %254, %234 : vector<4xf32>
              %262 = arith.shli %256, %236 : vector<4xi32>
              %263 = arith.bitcast %262 : vector<4xi32> to vector<4xf32>
              %264 = arith.mulf %261, %263 : vector<4xf32>
              %265 = arith.subi %255, %256 : vector<4xi32>
              %266 = arith.shli %265, %236 : vector<4xi32>
              %267 = arith.bitcast %266 : vector<4xi32> to vector<4xf32>
              %268 = arith.mulf %264, %267 : vector<4xf32>
              %269 = loop.select %247, %200, %268 : vector<4xf32>
              %270 = arith.addf %245, %269 : vector<4xf32>
              %271 = arith.divf %234, %270 : vector<4xf32>
              scf.for %272 = %21 to %53 step %12 {
                %273 = vector.broadcast %272 : index to vector<4xindex>
                %274 = arith.addi %199, %273 : vector<4xindex>
                %275 = loop.gather %in0, %274, %191, %200 : vector<4xf32>
                %276 = arith.subf %275, %206 : vector<4xf32>
                %277 = loop.cmpf olt, %276, %208 : vector<4xi1>
                %278 = loop.select %277, %200, %276 : vector<4xf32>
                %279 = loop.cmpf olt, %211, %278 : vector<4xi1>
                %280 = loop.select %279, %211, %278 : vector<4xf32>
                %281 = math.fma %280, %214, %215 : vector<4xf32>
                %282 = arith.subf %281, %215 : vector<4xf32>
                %283 = math.fma %282, %218, %280 : vector<4xf32>
                %284 = math.fma %282, %220, %283 : vector<4xf32>
                %285 = arith.bitcast %281 : vector<4xf32> to vector<4xi32>
                %286 = arith.shrsi %285, %223 : vector<4xi32>
                %287 = math.fma %225, %284, %226 : vector<4xf32>
                %288 = math.fma %287, %284, %228 : vector<4xf32>
                %289 = math.fma %288, %284, %230 : vector<4xf32>
                %290 = math.fma %289, %284, %232 : vector<4xf32>
                %291 = math.fma %290, %284, %234 : vector<4xf32>
                %292 = arith.shli %286, %236 : vector<4xi32>
                %293 = arith.bitcast %292 : vector<4xi32> to vector<4xf32>
                %294 = arith.mulf %291, %293 : vector<4xf32>
                %295 = arith.subi %285, %286 : vector<4xi32>
                %296 = arith.shli %295, %236 : vector<4xi32>
                %297 = arith.bitcast %296 : vector<4xi32> to vector<4xf32>
                %298 = arith.mulf %294, %297 : vector<4xf32>
                %299 = loop.select %277, %200, %298 : vector<4xf32>
                %300 = arith.mulf %299, %271 : vector<4xf32>
                loop.scatter %out, %274, %191, %300
              }
            } else {
            }
            %301 = arith.constant 14840 : index
            loop.poll %301
          }
        }
        %302 = arith.constant 16384 : index
        loop.poll %302
      }
    }
    %303 = arith.constant 0 : i64
    loop.return %303
  }
  kern.kernel @copy3 [] (%in0: memref<?xi64>, %out: memref<?xi64>, %task: index) tasks 1 {
    %0 = arith.constant 8192 : index
    %1 = arith.muli %task, %0 : index
    %2 = arith.constant 0 : index
    %3 = arith.constant -1 : index
    %4 = arith.muli %1, %3 : index
    %5 = arith.constant 1 : index
    %6 = arith.addi %4, %5 : index
    %7 = loop.step : vector<4xindex>
    %8 = vector.load %in0[%2] : memref<?xi64>, vector<4xi64>
    %9 = arith.constant 5461 : index
    %10 = arith.muli %5, %9 : index
    scf.for %11 = %2 to %6 step %10 {
      %12 = arith.addi %11, %10 : index
      %13 = arith.minsi %12, %6 : index
      scf.for %14 = %11 to %13 step %5 {
        vector.store %8, %out[%2] : memref<?xi64>, vector<4xi64>
      }
      %15 = arith.constant 16383 : index
      loop.poll %15
    }
    %16 = arith.constant 0 : i64
    loop.return %16
  }
  kern.kernel @routine4 [n0] (%in0: memref<?xf32>, %out: memref<?xi64>, %n0: index, %task: index) tasks 2 {
    %0 = arith.constant 0 : i64
    %1 = arith.constant 2 : i64
    %2 = arith.constant 1 : i64
    %3 = arith.constant true
    %4 = arith.constant 0 : index
    %5 = arith.constant 1 : index
    %6 = arith.constant 2 : index
    %7 = loop.alloca : memref<1xi64>
    %8 = arith.constant -1 : index
    %9 = arith.constant false
    %10 = scf.while (%11 = %3, %12 = %4) : (i1, index) -> index {
      %13 = arith.cmpi slt, %12, %5 : index
      %14 = arith.andi %11, %13 : i1
      scf.condition(%14) %12 : index
    } do {
    ^bb0(%15: index):
      %16 = arith.muli %task, %6 : index
      %17 = memref.load %out[%16] : memref<?xi64>
      memref.store %0, %7[%4] : memref<1xi64>
      %18 = arith.index_cast %17 : i64 to index
      %19 = arith.addi %n0, %8 : index
      %20 = arith.maxsi %19, %4 : index
      %21 = arith.minsi %18, %20 : index
      %22 = arith.maxsi %21, %4 : index
      %23 = scf.while (%24 = %3, %25 = %4) : (i1, index) -> index {
        %26 = arith.cmpi slt, %25, %6 : index
        %27 = arith.andi %24, %26 : i1
        scf.condition(%27) %25 : index
      } do {
      ^bb0(%28: index):
        %29 = memref.load %7[%4] : memref<1xi64>
        %30 = arith.muli %1, %29 : i64
        %31 = arith.addi %30, %2 : i64
        %32 = arith.cmpi sle, %1, %31 : i64
        %33 = scf.if %32 -> (i1) {
          scf.yield %9 : i1
        } else {
          %34 = arith.addi %31, %2 : i64
          %35 = arith.minsi %34, %2 : i64
          %36 = arith.index_cast %31 : i64 to index
          %37 = arith.minsi %36, %5 : index
          %38 = arith.maxsi %37, %4 : index
          %39 = arith.addi %16, %38 : index
          %40 = memref.load %out[%39] : memref<?xi64>
          %41 = arith.index_cast %35 : i64 to index
          %42 = arith.minsi %41, %5 : index
          %43 = arith.maxsi %42, %4 : index
          %44 = arith.addi %16, %43 : index
          %45 = memref.load %out[%44] : memref<?xi64>
          %46 = arith.index_cast %40 : i64 to index
          %47 = arith.minsi %46, %20 : index
          %48 = arith.maxsi %47, %4 : index
          %49 = arith.muli %48, %6 : index
          %50 = arith.addi %task, %49 : index
          %51 = memref.load %in0[%50] : memref<?xf32>
          %52 = arith.index_cast %45 : i64 to index
          %53 = arith.minsi %52, %20 : index
          %54 = arith.maxsi %53, %4 : index
          %55 = arith.muli %54, %6 : index
          %56 = arith.addi %task, %55 : index
          %57 = memref.load %in0[%56] : memref<?xf32>
          %58 = arith.cmpi slt, %40, %45 : i64
          %59 = arith.cmpf ole, %57, %51 : f32
          %60 = arith.xori %59, %3 : i1
          %61 = arith.cmpf oeq, %51, %51 : f32
          %62 = arith.andi %60, %61 : i1
          %63 = arith.xori %62, %3 : i1
          %64 = arith.cmpf ole, %51, %57 : f32
          %65 = arith.xori %64, %3 : i1
          %66 = arith.cmpf oeq, %57, %57 : f32
          %67 = arith.andi %65, %66 : i1
          %68 = arith.select %58, %63, %67 : i1
          %69 = arith.select %68, %45, %40 : i64
          %70 = arith.index_cast %69 : i64 to index
          %71 = arith.minsi %70, %20 : index
          %72 = arith.maxsi %71, %4 : index
          %73 = arith.muli %72, %6 : index
          %74 = arith.addi %task, %73 : index
          %75 = memref.load %in0[%74] : memref<?xf32>
          %76 = arith.muli %22, %6 : index
          %77 = arith.addi %task, %76 : index
          %78 = memref.load %in0[%77] : memref<?xf32>
          %79 = arith.cmpi slt, %69, %17 : i64
          %80 = arith.cmpf ole, %78, %75 : f32
          %81 = arith.xori %80, %3 : i1
          %82 = arith.cmpf oeq, %75, %75 : f32
          %83 = arith.andi %81, %82 : i1
          %84 = arith.xori %83, %3 : i1
          %85 = arith.cmpf ole, %75, %78 : f32
          %86 = arith.xori %85, %3 : i1
          %87 = arith.cmpf oeq, %78, %78 : f32
          %88 = arith.andi %86, %87 : i1
          %89 = arith.select %79, %84, %88 : i1
          %90 = scf.if %89 -> (i1) {
            scf.yield %9 : i1
          } else {
            %91 = memref.load %7[%4] : memref<1xi64>
            %92 = arith.index_cast %91 : i64 to index
            %93 = arith.minsi %92, %5 : index
            %94 = arith.maxsi %93, %4 : index
            %95 = arith.addi %16, %94 : index
            memref.store %69, %out[%95] : memref<?xi64>
            %96 = arith.select %68, %35, %31 : i64
            memref.store %96, %7[%4] : memref<1xi64>
            scf.yield %3 : i1
          }
          scf.yield %90 : i1
        }
        %97 = arith.addi %28, %5 : index
        %98 = arith.constant 127 : index
        %99 = arith.andi %28, %98 : index
        %100 = arith.cmpi eq, %99, %98 : index
        %101 = arith.constant 10240 : index
        scf.if %100 {
          loop.poll %101
        }
        scf.yield %33, %97 : i1, index
      }
      %102 = memref.load %7[%4] : memref<1xi64>
      %103 = arith.index_cast %102 : i64 to index
      %104 = arith.minsi %103, %5 : index
      %105 = arith.maxsi %104, %4 : index
      %106 = arith.addi %16, %105 : index
      memref.store %17, %out[%106] : memref<?xi64>
      %107 = arith.addi %15, %5 : index
      %108 = arith.constant 16404 : index
      loop.poll %108
      scf.yield %3, %107 : i1, index
    }
    %109 = arith.constant -2 : index
    %110 = arith.addi %n0, %109 : index
    %111 = arith.constant 4 : index
    %112 = loop.alloca : memref<1xi64>
    %113 = scf.while (%114 = %3, %115 = %4) : (i1, index) -> index {
      %116 = arith.cmpi slt, %115, %110 : index
      %117 = arith.andi %114, %116 : i1
      scf.condition(%117) %115 : index
    } do {
    ^bb0(%118: index):
      %119 = arith.muli %task, %6 : index
      %120 = memref.load %out[%119] : memref<?xi64>
      %121 = arith.muli %118, %6 : index
      %122 = arith.addi %task, %121 : index
      %123 = arith.addi %122, %111 : index
      %124 = memref.load %in0[%123] : memref<?xf32>
      %125 = arith.index_cast %120 : i64 to index
      %126 = arith.addi %n0, %8 : index
      %127 = arith.maxsi %126, %4 : index
      %128 = arith.minsi %125, %127 : index
      %129 = arith.maxsi %128, %4 : index
      %130 = arith.muli %129, %6 : index
      %131 = arith.addi %task, %130 : index
      %132 = memref.load %in0[%131] : memref<?xf32>
      %133 = arith.addi %118, %6 : index
      %134 = arith.index_cast %133 : index to i64
      %135 = arith.cmpi slt, %134, %120 : i64
      %136 = arith.cmpf ole, %132, %124 : f32
      %137 = arith.xori %136, %3 : i1
      %138 = arith.cmpf oeq, %124, %124 : f32
      %139 = arith.andi %137, %138 : i1
      %140 = arith.xori %139, %3 : i1
      %141 = arith.cmpf ole, %124, %132 : f32
      %142 = arith.xori %141, %3 : i1
      %143 = arith.cmpf oeq, %132, %132 : f32
      %144 = arith.andi %142, %143 : i1
      %145 = arith.select %135, %140, %144 : i1
      scf.if %145 {
        memref.store %0, %112[%4] : memref<1xi64>
        %146 = scf.while (%147 = %3, %148 = %4) : (i1, index) -> index {
          %149 = arith.cmpi slt, %148, %6 : index
          %150 = arith.andi %147, %149 : i1
          scf.condition(%150) %148 : index
        } do {
        ^bb0(%151: index):
          %152 = memref.load %112[%4] : memref<1xi64>
          %153 = arith.muli %1, %152 : i64
          %154 = arith.addi %153, %2 : i64
          %155 = arith.cmpi sle, %1, %154 : i64
          %156 = scf.if %155 -> (i1) {
            scf.yield %9 : i1
          } else {
            %157 = arith.addi %154, %2 : i64
            %158 = arith.minsi %157, %2 : i64
            %159 = arith.index_cast %154 : i64 to index
            %160 = arith.minsi %159, %5 : index
            %161 = arith.maxsi %160, %4 : index
            %162 = arith.addi %119, %161 : index
            %163 = memref.load %out[%162] : memref<?xi64>
            %164 = arith.index_cast %158 : i64 to index
            %165 = arith.minsi %164, %5 : index
            %166 = arith.maxsi %165, %4 : index
            %167 = arith.addi %119, %166 : index
            %168 = memref.load %out[%167] : memref<?xi64>
            %169 = arith.index_cast %163 : i64 to index
            %170 = arith.minsi %169, %127 : index
            %171 = arith.maxsi %170, %4 : index
            %172 = arith.muli %171, %6 : index
            %173 = arith.addi %task, %172 : index
            %174 = memref.load %in0[%173] : memref<?xf32>
            %175 = arith.index_cast %168 : i64 to index
            %176 = arith.minsi %175, %127 : index
            %177 = arith.maxsi %176, %4 : index
            %178 = arith.muli %177, %6 : index
            %179 = arith.addi %task, %178 : index
            %180 = memref.load %in0[%179] : memref<?xf32>
            %181 = arith.cmpi slt, %163, %168 : i64
            %182 = arith.cmpf ole, %180, %174 : f32
            %183 = arith.xori %182, %3 : i1
            %184 = arith.cmpf oeq, %174, %174 : f32
            %185 = arith.andi %183, %184 : i1
            %186 = arith.xori %185, %3 : i1
            %187 = arith.cmpf ole, %174, %180 : f32
            %188 = arith.xori %187, %3 : i1
            %189 = arith.cmpf oeq, %180, %180 : f32
            %190 = arith.andi %188, %189 : i1
            %191 = arith.select %181, %186, %190 : i1
            %192 = arith.select %191, %168, %163 : i64
            %193 = arith.index_cast %192 : i64 to index
            %194 = arith.minsi %193, %127 : index
            %195 = arith.maxsi %194, %4 : index
            %196 = arith.muli %195, %6 : index
            %197 = arith.addi %task, %196 : index
            %198 = memref.load %in0[%197] : memref<?xf32>
            %199 = memref.load %in0[%123] : memref<?xf32>
            %200 = arith.index_cast %133 : index to i64
            %201 = arith.cmpi slt, %192, %200 : i64
            %202 = arith.cmpf ole, %199, %198 : f32
            %203 = arith.xori %202, %3 : i1
            %204 = arith.cmpf oeq, %198, %198 : f32
            %205 = arith.andi %203, %204 : i1
            %206 = arith.xori %205, %3 : i1
            %207 = arith.cmpf ole, %198, %199 : f32
            %208 = arith.xori %207, %3 : i1
            %209 = arith.cmpf oeq, %199, %199 : f32
            %210 = arith.andi %208, %209 : i1
            %211 = arith.select %201, %206, %210 : i1
            %212 = scf.if %211 -> (i1) {
              scf.yield %9 : i1
            } else {
              %213 = memref.load %112[%4] : memref<1xi64>
              %214 = arith.index_cast %213 : i64 to index
              %215 = arith.minsi %214, %5 : index
              %216 = arith.maxsi %215, %4 : index
              %217 = arith.addi %119, %216 : index
              memref.store %192, %out[%217] : memref<?xi64>
              %218 = arith.select %191, %158, %154 : i64
              memref.store %218, %112[%4] : memref<1xi64>
              scf.yield %3 : i1
            }
            scf.yield %212 : i1
          }
          %219 = arith.addi %151, %5 : index
          %220 = arith.constant 127 : index
          %221 = arith.andi %151, %220 : index
          %222 = arith.cmpi eq, %221, %220 : index
          %223 = arith.constant 10112 : index
          scf.if %222 {
            loop.poll %223
          }
          scf.yield %156, %219 : i1, index
        }
        %224 = memref.load %112[%4] : memref<1xi64>
        %225 = arith.index_cast %133 : index to i64
        %226 = arith.index_cast %224 : i64 to index
        %227 = arith.minsi %226, %5 : index
        %228 = arith.maxsi %227, %4 : index
        %229 = arith.addi %119, %228 : index
        memref.store %225, %out[%229] : memref<?xi64>
      }
      %230 = arith.addi %118, %5 : index
      %231 = arith.constant 16427 : index
      loop.poll %231
      scf.yield %3, %230 : i1, index
    }
    %232 = loop.alloca : memref<1xi64>
    %233 = scf.while (%234 = %3, %235 = %4) : (i1, index) -> index {
      %236 = arith.cmpi slt, %235, %6 : index
      %237 = arith.andi %234, %236 : i1
      scf.condition(%237) %235 : index
    } do {
    ^bb0(%238: index):
      %239 = arith.muli %task, %6 : index
      %240 = memref.load %out[%239] : memref<?xi64>
      %241 = arith.muli %238, %8 : index
      %242 = arith.addi %239, %241 : index
      %243 = arith.addi %242, %5 : index
      %244 = memref.load %out[%243] : memref<?xi64>
      memref.store %0, %232[%4] : memref<1xi64>
      %245 = arith.index_cast %244 : i64 to index
      %246 = arith.addi %n0, %8 : index
      %247 = arith.maxsi %246, %4 : index
      %248 = arith.minsi %245, %247 : index
      %249 = arith.maxsi %248, %4 : index
      %250 = scf.while (%251 = %3, %252 = %4) : (i1, index) -> index {
        %253 = arith.cmpi slt, %252, %6 : index
        %254 = arith.andi %251, %253 : i1
        scf.condition(%254) %252 : index
      } do {
      ^bb0(%255: index):
        %256 = memref.load %232[%4] : memref<1xi64>
        %257 = arith.muli %1, %256 : i64
        %258 = arith.addi %257, %2 : i64
        %259 = arith.addi %241, %5 : index
        %260 = arith.index_cast %259 : index to i64
        %261 = arith.cmpi sle, %260, %258 : i64
        %262 = scf.if %261 -> (i1) {
          scf.yield %9 : i1
        } else {
          %263 = arith.addi %258, %2 : i64
          %264 = arith.index_cast %241 : index to i64
          %265 = arith.minsi %263, %264 : i64
          %266 = arith.index_cast %258 : i64 to index
          %267 = arith.minsi %266, %5 : index
          %268 = arith.maxsi %267, %4 : index
          %269 = arith.addi %239, %268 : index
          %270 = memref.load %out[%269] : memref<?xi64>
          %271 = arith.index_cast %265 : i64 to index
          %272 = arith.minsi %271, %5 : index
          %273 = arith.maxsi %272, %4 : index
          %274 = arith.addi %239, %273 : index
          %275 = memref.load %out[%274] : memref<?xi64>
          %276 = arith.index_cast %270 : i64 to index
          %277 = arith.minsi %276, %247 : index
          %278 = arith.maxsi %277, %4 : index
          %279 = arith.muli %278, %6 : index
          %280 = arith.addi %task, %279 : index
          %281 = memref.load %in0[%280] : memref<?xf32>
          %282 = arith.index_cast %275 : i64 to index
          %283 = arith.minsi %282, %247 : index
          %284 = arith.maxsi %283, %4 : index
          %285 = arith.muli %284, %6 : index
          %286 = arith.addi %task, %285 : index
          %287 = memref.load %in0[%286] : memref<?xf32>
          %288 = arith.cmpi slt, %270, %275 : i64
          %289 = arith.cmpf ole, %287, %281 : f32
          %290 = arith.xori %289, %3 : i1
          %291 = arith.cmpf oeq, %281, %281 : f32
          %292 = arith.andi %290, %291 : i1
          %293 = arith.xori %292, %3 : i1
          %294 = arith.cmpf ole, %281, %287 : f32
          %295 = arith.xori %294, %3 : i1
          %296 = arith.cmpf oeq, %287, %287 : f32
          %297 = arith.andi %295, %296 : i1
          %298 = arith.select %288, %293, %297 : i1
          %299 = arith.select %298, %275, %270 : i64
          %300 = arith.index_cast %299 : i64 to index
          %301 = arith.minsi %300, %247 : index
          %302 = arith.maxsi %301, %4 : index
          %303 = arith.muli %302, %6 : index
          %304 = arith.addi %task, %303 : index
          %305 = memref.load %in0[%304] : memref<?xf32>
          %306 = arith.muli %249, %6 : index
          %307 = arith.addi %task, %306 : index
          %308 = memref.load %in0[%307] : memref<?xf32>
          %309 = arith.cmpi slt, %299, %244 : i64
          %310 = arith.cmpf ole, %308, %305 : f32
          %311 = arith.xori %310, %3 : i1
          %312 = arith.cmpf oeq, %305, %305 : f32
          %313 = arith.andi %311, %312 : i1
          %314 = arith.xori %313, %3 : i1
          %315 = arith.cmpf ole, %305, %308 : f32
          %316 = arith.xori %315, %3 : i1
          %317 = arith.cmpf oeq, %308, %308 : f32
          %318 = arith.andi %316, %317 : i1
          %319 = arith.select %309, %314, %318 : i1
          %320 = scf.if %319 -> (i1) {
            scf.yield %9 : i1
          } else {
            %321 = memref.load %232[%4] : memref<1xi64>
            %322 = arith.index_cast %321 : i64 to index
            %323 = arith.minsi %322, %5 : index
            %324 = arith.maxsi %323, %4 : index
            %325 = arith.addi %239, %324 : index
            memref.store %299, %out[%325] : memref<?xi64>
            %326 = arith.select %298, %265, %258 : i64
            memref.store %326, %232[%4] : memref<1xi64>
            scf.yield %3 : i1
          }
          scf.yield %320 : i1
        }
        %327 = arith.addi %255, %5 : index
        %328 = arith.constant 127 : index
        %329 = arith.andi %255, %328 : index
        %330 = arith.cmpi eq, %329, %328 : index
        %331 = arith.constant 10624 : index
        scf.if %330 {
          loop.poll %331
        }
        scf.yield %262, %327 : i1, index
      }
      %332 = memref.load %232[%4] : memref<1xi64>
      %333 = arith.index_cast %332 : i64 to index
      %334 = arith.minsi %333, %5 : index
      %335 = arith.maxsi %334, %4 : index
      %336 = arith.addi %239, %335 : index
      memref.store %244, %out[%336] : memref<?xi64>
      memref.store %240, %out[%243] : memref<?xi64>
      %337 = arith.addi %238, %5 : index
      %338 = arith.constant 16409 : index
      loop.poll %338
      scf.yield %3, %337 : i1, index
    }
    loop.return %0
  }
  kern.kernel @copy5 [n0] (%in0: memref<?xi64>, %in1: memref<?xf32>, %out: memref<?xf32>, %n0: index, %task: index) tasks 1 {
    %0 = arith.constant 2048 : index
    %1 = arith.muli %task, %0 : index
    %2 = arith.constant 0 : index
    %3 = arith.constant -1 : index
    %4 = arith.muli %1, %3 : index
    %5 = arith.constant 1 : index
    %6 = arith.addi %4, %5 : index
    %7 = arith.constant 2 : index
    %8 = loop.step : vector<2xindex>
    %9 = arith.constant true
    %10 = vector.broadcast %9 : i1 to vector<2xi1>
    %11 = vector.broadcast %7 : index to vector<2xindex>
    %12 = arith.muli %8, %11 : vector<2xindex>
    %13 = arith.constant 0 : i64
    %14 = vector.broadcast %13 : i64 to vector<2xi64>
    %15 = arith.addi %n0, %3 : index
    %16 = arith.maxsi %15, %2 : index
    %17 = vector.broadcast %16 : index to vector<2xindex>
    %18 = vector.broadcast %2 : index to vector<2xindex>
    %19 = arith.constant 0.000000e+00 : f32
    %20 = vector.broadcast %19 : f32 to vector<2xf32>
    %21 = arith.constant 512 : index
    %22 = arith.muli %5, %21 : index
    scf.for %23 = %2 to %6 step %22 {
      %24 = arith.addi %23, %22 : index
      %25 = arith.minsi %24, %6 : index
      scf.for %26 = %23 to %25 step %5 {
        scf.for %27 = %2 to %7 step %5 {
          %28 = vector.broadcast %27 : index to vector<2xindex>
          %29 = arith.addi %12, %28 : vector<2xindex>
          %30 = loop.gather %in0, %29, %10, %14 : vector<2xi64>
          %31 = loop.index_cast %30 : vector<2xindex>
          %32 = arith.minsi %31, %17 : vector<2xindex>
          %33 = arith.maxsi %32, %18 : vector<2xindex>
          %34 = arith.muli %33, %11 : vector<2xindex>
          %35 = arith.addi %8, %34 : vector<2xindex>
          %36 = loop.gather %in1, %35, %10, %20 : vector<2xf32>
          %37 = arith.muli %27, %7 : index
          vector.store %36, %out[%37] : memref<?xf32>, vector<2xf32>
        }
      }
      %38 = arith.constant 16384 : index
      loop.poll %38
    }
    loop.return %13
  }
  kern.kernel @copy6 [n0, n1] (%in0: memref<?xi64>, %in1: memref<?xf32>, %out: memref<?xf32>, %n0: index, %n1: index, %task: index) tasks 1 {
    %0 = loop.alloca : memref<1xi64>
    %1 = arith.constant 0 : i64
    %2 = arith.constant 0 : index
    memref.store %1, %0[%2] : memref<1xi64>
    %3 = arith.constant 16384 : index
    %4 = arith.constant 3 : index
    %5 = arith.addi %n1, %4 : index
    %6 = arith.constant 4 : index
    %7 = arith.divui %5, %6 : index
    %8 = arith.constant 13 : index
    %9 = arith.muli %7, %8 : index
    %10 = arith.constant 2 : index
    %11 = arith.addi %9, %10 : index
    %12 = arith.divui %3, %11 : index
    %13 = arith.constant 1 : index
    %14 = arith.maxsi %12, %13 : index
    %15 = arith.muli %task, %14 : index
    %16 = arith.index_cast %n0 : index to i64
    %17 = arith.constant -1 : index
    %18 = arith.muli %15, %17 : index
    %19 = arith.addi %18, %13 : index
    %20 = arith.minsi %19, %14 : index
    %21 = loop.step : vector<4xindex>
    %22 = arith.divui %n1, %6 : index
    %23 = vector.broadcast %1 : i64 to vector<4xi64>
    %24 = vector.broadcast %16 : i64 to vector<4xi64>
    %25 = arith.constant true
    %26 = arith.constant 1 : i64
    %27 = arith.addi %n0, %17 : index
    %28 = arith.maxsi %27, %2 : index
    %29 = vector.broadcast %28 : index to vector<4xindex>
    %30 = vector.broadcast %2 : index to vector<4xindex>
    %31 = vector.broadcast %25 : i1 to vector<4xi1>
    %32 = vector.broadcast %10 : index to vector<4xindex>
    %33 = arith.constant 0.000000e+00 : f32
    %34 = vector.broadcast %33 : f32 to vector<4xf32>
    %35 = arith.muli %21, %32 : vector<4xindex>
    %36 = arith.constant 8 : index
    %37 = arith.remui %n1, %6 : index
    %38 = arith.cmpi ne, %37, %2 : index
    %39 = arith.constant 167 : index
    %40 = arith.muli %13, %39 : index
    scf.for %41 = %2 to %20 step %40 {
      %42 = arith.addi %41, %40 : index
      %43 = arith.minsi %42, %20 : index
      scf.for %44 = %41 to %43 step %13 {
        scf.for %45 = %2 to %10 step %13 {
          %46 = vector.broadcast %45 : index to vector<4xindex>
          %47 = arith.addi %35, %46 : vector<4xindex>
          %48 = arith.constant 546 : index
          %49 = arith.muli %13, %48 : index
          scf.for %50 = %2 to %22 step %49 {
            %51 = arith.addi %50, %49 : index
            %52 = arith.minsi %51, %22 : index
            scf.for %53 = %50 to %52 step %13 {
              %54 = arith.muli %53, %6 : index
              %55 = vector.load %in0[%54] : memref<?xi64>, vector<4xi64>
              %56 = loop.cmpi slt, %55, %23 : vector<4xi1>
              %57 = arith.addi %55, %24 : vector<4xi64>
              %58 = loop.select %56, %57, %55 : vector<4xi64>
              %59 = loop.cmpi sle, %23, %58 : vector<4xi1>
              %60 = loop.cmpi slt, %58, %24 : vector<4xi1>
              %61 = arith.andi %59, %60 : vector<4xi1>
              %62 = vector.reduction <and>, %61 : vector<4xi1> into i1
              %63 = memref.load %0[%2] : memref<1xi64>
              %64 = arith.select %62, %63, %26 : i64
              memref.store %64, %0[%2] : memref<1xi64>
              %65 = loop.index_cast %58 : vector<4xindex>
              %66 = arith.minsi %65, %29 : vector<4xindex>
              %67 = arith.maxsi %66, %30 : vector<4xindex>
              %68 = arith.muli %67, %32 : vector<4xindex>
              %69 = arith.addi %46, %68 : vector<4xindex>
              %70 = loop.gather %in1, %69, %31, %34 : vector<4xf32>
              %71 = arith.muli %53, %36 : index
              %72 = vector.broadcast %71 : index to vector<4xindex>
              %73 = arith.addi %47, %72 : vector<4xindex>
              loop.scatter %out, %73, %31, %70
            }
            %74 = arith.constant 16380 : index
            loop.poll %74
          }
          scf.if %38 {
            %75 = vector.create_mask %37 : vector<4xi1>
            %76 = arith.muli %22, %6 : index
            %77 = vector.broadcast %1 : i64 to vector<4xi64>
            %78 = vector.maskedload %in0[%76], %75, %77 : memref<?xi64>, vector<4xi1>, vector<4xi64> into vector<4xi64>
            %79 = loop.cmpi slt, %78, %77 : vector<4xi1>
            %80 = vector.broadcast %16 : i64 to vector<4xi64>
            %81 = arith.addi %78, %80 : vector<4xi64>
            %82 = loop.select %79, %81, %78 : vector<4xi64>
            %83 = loop.cmpi sle, %77, %82 : vector<4xi1>
            %84 = loop.cmpi slt, %82, %80 : vector<4xi1>
            %85 = arith.andi %83, %84 : vector<4xi1>
            %86 = vector.broadcast %25 : i1 to vector<4xi1>
            %87 = loop.select %75, %85, %86 : vector<4xi1>
            %88 = vector.reduction <and>, %87 : vector<4xi1> into i1
            %89 = memref.load %0[%2] : memref<1xi64>
            %90 = arith.select %88, %89, %26 : i64
            memref.store %90, %0[%2] : memref<1xi64>
            %91 = loop.index_cast %82 : vector<4xindex>
            %92 = vector.broadcast %28 : index to vector<4xindex>
            %93 = arith.minsi %91, %92 : vector<4xindex>
            %94 = vector.broadcast %2 : index to vector<4xindex>
            %95 = arith.maxsi %93, %94 : vector<4xindex>
            %96 = vector.broadcast %10 : index to vector<4xindex>
            %97 = arith.muli %95, %96 : vector<4xindex>
            %98 = vector.broadcast %45 : index to vector<4xindex>
            %99 = arith.addi %98, %97 : vector<4xindex>
            %100 = vector.broadcast %33 : f32 to vector<4xf32>
            %101 = loop.gather %in1, %99, %75, %100 : vector<4xf32>
            %102 = arith.muli %21, %96 : vector<4xindex>
            %103 = arith.muli %22, %36 : index
            %104 = vector.broadcast %103 : index to vector<4xindex>
            %105 = arith.addi %102, %104 : vector<4xindex>
            %106 = arith.addi %105, %98 : vector<4xindex>
            loop.scatter %out, %106, %75, %101
          } else {
          }
        }
      }
      %107 = arith.constant 16366 : index
      loop.poll %107
    }
    %108 = memref.load %0[%2] : memref<1xi64>
    loop.return %108
  }
  kern.kernel @map7 [n0] (%out: memref<?xi8>, %n0: index, %task: index) tasks n0/(21844*max(16384/max(min(n0/4 + 3, 16384), 1), 1)) + 1 {
    %0 = arith.constant 16384 : index
    %1 = arith.constant 4 : index
    %2 = arith.divui %n0, %1 : index
    %3 = arith.constant 3 : index
    %4 = arith.addi %2, %3 : index
    %5 = arith.minsi %4, %0 : index
    %6 = arith.constant 1 : index
    %7 = arith.maxsi %5, %6 : index
    %8 = arith.divui %0, %7 : index
    %9 = arith.maxsi %8, %6 : index
    %10 = arith.muli %task, %9 : index
    %11 = arith.constant false
    %12 = arith.extui %11 : i1 to i8
    %13 = arith.constant 0 : index
    %14 = arith.constant -1 : index
    %15 = arith.muli %10, %14 : index
    %16 = arith.constant 21844 : index
    %17 = arith.divui %n0, %16 : index
    %18 = arith.addi %15, %17 : index
    %19 = arith.addi %18, %6 : index
    %20 = arith.minsi %19, %9 : index
    %21 = arith.constant -21844 : index
    %22 = loop.step : vector<4xindex>
    %23 = vector.broadcast %12 : i8 to vector<4xi8>
    scf.for %24 = %13 to %20 step %6 {
      %25 = arith.addi %10, %24 : index
      %26 = arith.muli %25, %21 : index
      %27 = arith.addi %n0, %26 : index
      %28 = arith.addi %27, %6 : index
      %29 = arith.minsi %28, %16 : index
      %30 = arith.divui %29, %1 : index
      %31 = arith.muli %25, %16 : index
      scf.for %32 = %13 to %30 step %6 {
        %33 = arith.muli %32, %1 : index
        %34 = arith.addi %31, %33 : index
        vector.store %23, %out[%34] : memref<?xi8>, vector<4xi8>
      }
      %35 = arith.remui %29, %1 : index
      %36 = arith.cmpi ne, %35, %13 : index
      scf.if %36 {
        %37 = vector.create_mask %35 : vector<4xi1>
        %38 = vector.broadcast %12 : i8 to vector<4xi8>
        %39 = arith.muli %30, %1 : index
        %40 = arith.addi %39, %31 : index
        vector.maskedstore %out[%40], %37, %38 : memref<?xi8>, vector<4xi1>, vector<4xi8>
      } else {
      }
      %41 = arith.constant 27324 : index
      loop.poll %41
    }
    %42 = arith.constant 0 : i64
    loop.return %42
  }
  func.func @main(%x: memref<?xf32>, %row: memref<?xi64>, %0: index) -> (memref<?xf32>, index, index, memref<?xf32>, index, index, memref<?xi8>, index, memref<?xf32>, index, index) attributes {inputs = ["x", "row"], outputs = ["y", "picked", "best"], interface = (!sym.tensor<[n, 4], f32>, !sym.tensor<[n], i64>) -> (!sym.tensor<[n, 2], f32>, !onnx.unranked<f32>, !sym.tensor<[2, 2], f32>), signature = (!kern.buffer<[n, 4], f32>, !kern.buffer<[n], i64>) -> (!kern.buffer<[n, 2], f32>, !kern.buffer<[v1, 2], f32>, !kern.buffer<[v0 + 1], bool>, !kern.buffer<[2, 2], f32>)} {
    %1 = host.constant f32 [1.0, -1.0, 2.0, 0.0, 0.0, 3.0, -2.0, 1.0] bytes 32 : memref<?xf32>
    %2 = arith.constant 7 : index
    %3 = arith.addi %0, %2 : index
    %4 = arith.constant 8 : index
    %5 = arith.divui %3, %4 : index
    %6 = arith.constant 128 : index
    %7 = arith.muli %5, %6 : index
    %8 = arith.constant 32 : index
    %9 = arith.maxsi %7, %8 : index
    %10 = arith.constant 63 : index
    %11 = arith.addi %9, %10 : index
    %12 = arith.constant 64 : index
    %13 = arith.divui %11, %12 : index
    %14 = arith.muli %13, %12 : index
    %15 = arith.muli %5, %12 : index
    %16 = arith.addi %14, %15 : index
    %17 = host.arena %16 : memref<?xi8>
    %18 = arith.constant 0 : index
    %19 = host.offset %17, %18 : memref<?xf32>
    %20 = arith.constant 7703 : index
    %21 = arith.addi %0, %20 : index
    %22 = arith.constant 7704 : index
    %23 = arith.divui %21, %22 : index
    host.launch @copy0 tasks %23 (%x, %19, %0) loc("MatMul->product")
    %24 = host.offset %17, %14 : memref<?xf32>
    %25 = arith.constant 30840 : index
    %26 = arith.divui %0, %25 : index
    %27 = arith.constant 1 : index
    %28 = arith.addi %26, %27 : index
    %29 = arith.minsi %5, %28 : index
    host.launch @contraction1 tasks %29 (%19, %1, %24, %0) loc("MatMul->product")
    %30 = arith.muli %0, %4 : index
    %31 = host.allocate %30 : memref<?xf32> loc("Softmax->y")
    %32 = arith.constant -1 : index
    %33 = arith.addi %0, %32 : index
    %34 = arith.constant 16384 : index
    %35 = arith.constant 3 : index
    %36 = arith.addi %0, %35 : index
    %37 = arith.constant 4 : index
    %38 = arith.divui %36, %37 : index
    %39 = arith.constant 141 : index
    %40 = arith.muli %38, %39 : index
    %41 = arith.constant 16 : index
    %42 = arith.addi %40, %41 : index
    %43 = arith.minsi %42, %34 : index
    %44 = arith.maxsi %43, %27 : index
    %45 = arith.divui %34, %44 : index
    %46 = arith.maxsi %45, %27 : index
    %47 = arith.constant 416 : index
    %48 = arith.muli %46, %47 : index
    %49 = arith.maxsi %48, %27 : index
    %50 = arith.floordivsi %33, %49 : index
    %51 = arith.addi %50, %27 : index
    %52 = arith.maxsi %51, %18 : index
    host.launch @reduction2 tasks %52 (%24, %31, %0) loc("Softmax->y")
    %53 = arith.muli %0, %32 : index
    %54 = arith.addi %53, %27 : index
    %55 = arith.maxsi %54, %33 : index
    %56 = arith.minsi %55, %27 : index
    %57 = arith.constant 281474976710656 : index
    %58 = arith.minsi %56, %57 : index
    %59 = arith.maxsi %58, %18 : index
    %60 = arith.constant 2 : index
    %61 = arith.cmpi sle, %60, %0 : index
    host.check %61 else "node 'TopK->best' (TopK): k is {}, but axis 0 has only {} elements" (%60, %0)
    %62 = host.constant i64 [0, 1, 0, 1] bytes 32 : memref<?xi64>
    %63 = host.offset %17, %18 : memref<?xi64>
    host.launch @copy3 tasks %27 (%62, %63) loc("TopK->best")
    host.launch @routine4 tasks %60 (%24, %63, %0) loc("TopK->best")
    %64 = host.allocate %41 : memref<?xf32> loc("TopK->best")
    host.launch @copy5 tasks %27 (%63, %24, %64, %0) loc("TopK->best")
    %65 = arith.minsi %59, %27 : index
    %66 = arith.muli %65, %32 : index
    %67 = arith.addi %0, %66 : index
    %68 = arith.muli %59, %32 : index
    %69 = arith.addi %68, %27 : index
    %70 = arith.addi %59, %32 : index
    %71 = arith.maxsi %69, %70 : index
    %72 = arith.minsi %71, %27 : index
    %73 = arith.muli %72, %53 : index
    %74 = arith.addi %67, %73 : index
    %75 = arith.addi %74, %27 : index
    %76 = arith.minsi %75, %57 : index
    %77 = arith.maxsi %76, %18 : index
    %78 = arith.constant 2.000000e+00 : f64
    %79 = arith.index_cast %77 : index to i64
    %80 = arith.uitofp %79 : i64 to f64
    %81 = arith.mulf %78, %80 : f64
    %82 = arith.constant 0x4370000000000000 : f64
    %83 = arith.cmpf olt, %81, %82 : f64
    %84 = arith.muli %77, %4 : index
    %85 = arith.constant 9223372036854775807 : index
    %86 = arith.select %83, %84, %85 : index
    %87 = host.allocate %86 : memref<?xf32> loc("Squeeze->picked")
    host.launch @copy6 tasks %27 (%row, %24, %87, %0, %77) errors ["node 'Gather->rows' (Gather): an index is out of range for an axis of size n"] loc(fused["Gather->rows", "Squeeze->picked"])
    %88 = arith.constant 1.000000e+00 : f64
    %89 = arith.addi %59, %27 : index
    %90 = arith.index_cast %89 : index to i64
    %91 = arith.uitofp %90 : i64 to f64
    %92 = arith.mulf %88, %91 : f64
    %93 = arith.cmpf olt, %92, %82 : f64
    %94 = arith.select %93, %89, %85 : index
    %95 = host.allocate %94 : memref<?xi8>
    %96 = arith.divui %59, %37 : index
    %97 = arith.addi %96, %35 : index
    %98 = arith.minsi %97, %34 : index
    %99 = arith.maxsi %98, %27 : index
    %100 = arith.divui %34, %99 : index
    %101 = arith.maxsi %100, %27 : index
    %102 = arith.constant 21844 : index
    %103 = arith.muli %101, %102 : index
    %104 = arith.maxsi %103, %27 : index
    %105 = arith.divui %59, %104 : index
    %106 = arith.addi %105, %27 : index
    host.launch @map7 tasks %106 (%95, %59)
    func.return %31, %0, %60, %87, %77, %60, %95, %89, %64, %60, %60 : memref<?xf32>, index, index, memref<?xf32>, index, index, memref<?xi8>, index, memref<?xf32>, index, index
  }
}
