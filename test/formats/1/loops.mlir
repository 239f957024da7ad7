builtin.module {
  kern.kernel @copy0 [n0] (%in0: memref<?xf32>, %out: memref<?xf32>, %n0: index, %task: index) tasks (n0 + 15407)/15408 {
    %0 = arith.constant 963 : index
    %1 = arith.muli %task, %0 : index
    %2 = arith.constant 0.000000e+00 : f32
    %3 = arith.constant 0 : index
    %4 = arith.constant -1 : index
    %5 = arith.muli %1, %4 : index
    %6 = arith.constant 15 : index
    %7 = arith.addi %n0, %6 : index
    %8 = arith.constant 16 : index
    %9 = arith.divui %7, %8 : index
    %10 = arith.addi %5, %9 : index
    %11 = arith.minsi %10, %0 : index
    %12 = arith.constant 1 : index
    %13 = arith.constant 4 : index
    %14 = loop.step : vector<8xindex>
    %15 = arith.constant 2 : index
    %16 = arith.constant 8 : index
    %17 = vector.broadcast %n0 : index to vector<8xindex>
    %18 = vector.broadcast %13 : index to vector<8xindex>
    %19 = arith.muli %14, %18 : vector<8xindex>
    %20 = arith.constant 64 : index
    %21 = arith.constant 32 : index
    %22 = vector.broadcast %2 : f32 to vector<8xf32>
    scf.for %23 = %3 to %11 step %12 {
      %24 = arith.addi %1, %23 : index
      %25 = arith.muli %24, %8 : index
      %26 = vector.broadcast %25 : index to vector<8xindex>
      %27 = arith.addi %14, %26 : vector<8xindex>
      %28 = arith.muli %24, %20 : index
      %29 = vector.broadcast %28 : index to vector<8xindex>
      %30 = arith.addi %19, %29 : vector<8xindex>
      scf.for %31 = %3 to %13 step %12 {
        %32 = vector.broadcast %31 : index to vector<8xindex>
        %33 = arith.addi %30, %32 : vector<8xindex>
        %34 = arith.muli %31, %8 : index
        %35 = arith.addi %28, %34 : index
        scf.for %36 = %3 to %15 step %12 {
          %37 = arith.muli %36, %16 : index
          %38 = vector.broadcast %37 : index to vector<8xindex>
          %39 = arith.addi %27, %38 : vector<8xindex>
          %40 = loop.cmpi ult, %39, %17 : vector<8xi1>
          %41 = arith.muli %36, %21 : index
          %42 = vector.broadcast %41 : index to vector<8xindex>
          %43 = arith.addi %33, %42 : vector<8xindex>
          %44 = loop.gather %in0, %43, %40, %22 : vector<8xf32>
          %45 = arith.addi %35, %37 : index
          vector.store %44, %out[%45] : memref<?xf32>, vector<8xf32>
        }
      }
    }
    %46 = arith.constant 0 : i64
    loop.return %46
  }
  kern.kernel @contraction1 [n0] (%in0: memref<?xf32>, %in1: memref<?xf32>, %out: memref<?xf32>, %n0: index, %task: index) tasks min((n0 + 15)/16, n0/30840 + 1) {
    %0 = arith.constant 15 : index
    %1 = arith.addi %n0, %0 : index
    %2 = arith.constant 16 : index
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
    %21 = memref.alloca() {alignment = 64 : i64} : memref<96xf32>
    %22 = loop.step : vector<8xindex>
    %23 = arith.constant 0.000000e+00 : f32
    %24 = arith.constant 64 : index
    %25 = arith.constant 80 : index
    %26 = arith.constant 96 : index
    %27 = arith.constant 112 : index
    %28 = arith.constant 8 : index
    %29 = arith.constant 24 : index
    %30 = arith.constant 2 : index
    %31 = arith.constant 3 : index
    %32 = arith.constant 32 : index
    %33 = arith.constant 40 : index
    %34 = arith.constant 4 : index
    %35 = arith.constant 5 : index
    %36 = arith.constant 48 : index
    %37 = arith.constant 56 : index
    %38 = arith.constant 6 : index
    %39 = arith.constant 7 : index
    %40 = arith.constant -16 : index
    %41 = arith.constant true
    scf.if %19 {
      %42 = arith.muli %14, %10 : index
      %43 = arith.addi %18, %42 : index
      %44 = vector.broadcast %23 : f32 to vector<8xf32>
      %45 = memref.load %in0[%20] : memref<?xf32>
      %46 = vector.broadcast %45 : f32 to vector<8xf32>
      %47 = memref.load %in0[%6] : memref<?xf32>
      %48 = vector.broadcast %47 : f32 to vector<8xf32>
      %49 = memref.load %in0[%30] : memref<?xf32>
      %50 = vector.broadcast %49 : f32 to vector<8xf32>
      %51 = memref.load %in0[%31] : memref<?xf32>
      %52 = vector.broadcast %51 : f32 to vector<8xf32>
      %53 = memref.load %in0[%34] : memref<?xf32>
      %54 = vector.broadcast %53 : f32 to vector<8xf32>
      %55 = memref.load %in0[%35] : memref<?xf32>
      %56 = vector.broadcast %55 : f32 to vector<8xf32>
      %57 = memref.load %in0[%38] : memref<?xf32>
      %58 = vector.broadcast %57 : f32 to vector<8xf32>
      %59 = memref.load %in0[%39] : memref<?xf32>
      %60 = vector.broadcast %59 : f32 to vector<8xf32>
      %61 = vector.broadcast %41 : i1 to vector<8xi1>
      %62 = vector.broadcast %30 : index to vector<8xindex>
      %63 = arith.muli %22, %62 : vector<8xindex>
      scf.for %64 = %20 to %43 step %6 {
        %65 = arith.addi %14, %64 : index
        %66 = arith.muli %65, %24 : index
        %67 = arith.addi %66, %24 : index
        loop.prefetch %in1, %67
        %68 = arith.addi %66, %25 : index
        loop.prefetch %in1, %68
        %69 = arith.addi %66, %26 : index
        loop.prefetch %in1, %69
        %70 = arith.addi %66, %27 : index
        loop.prefetch %in1, %70
        %71 = vector.load %in1[%66] : memref<?xf32>, vector<8xf32>
        %72 = arith.addi %66, %28 : index
        %73 = vector.load %in1[%72] : memref<?xf32>, vector<8xf32>
        %74 = math.fma %46, %71, %44 : vector<8xf32>
        %75 = math.fma %46, %73, %44 : vector<8xf32>
        %76 = math.fma %48, %71, %44 : vector<8xf32>
        %77 = math.fma %48, %73, %44 : vector<8xf32>
        %78 = arith.addi %66, %2 : index
        %79 = vector.load %in1[%78] : memref<?xf32>, vector<8xf32>
        %80 = arith.addi %66, %29 : index
        %81 = vector.load %in1[%80] : memref<?xf32>, vector<8xf32>
        %82 = math.fma %50, %79, %74 : vector<8xf32>
        %83 = math.fma %50, %81, %75 : vector<8xf32>
        %84 = math.fma %52, %79, %76 : vector<8xf32>
        %85 = math.fma %52, %81, %77 : vector<8xf32>
        %86 = arith.addi %66, %32 : index
        %87 = vector.load %in1[%86] : memref<?xf32>, vector<8xf32>
        %88 = arith.addi %66, %33 : index
        %89 = vector.load %in1[%88] : memref<?xf32>, vector<8xf32>
        %90 = math.fma %54, %87, %82 : vector<8xf32>
        %91 = math.fma %54, %89, %83 : vector<8xf32>
        %92 = math.fma %56, %87, %84 : vector<8xf32>
        %93 = math.fma %56, %89, %85 : vector<8xf32>
        %94 = arith.addi %66, %36 : index
        %95 = vector.load %in1[%94] : memref<?xf32>, vector<8xf32>
        %96 = arith.addi %66, %37 : index
        %97 = vector.load %in1[%96] : memref<?xf32>, vector<8xf32>
        %98 = math.fma %58, %95, %90 : vector<8xf32>
        %99 = math.fma %58, %97, %91 : vector<8xf32>
        %100 = math.fma %60, %95, %92 : vector<8xf32>
        %101 = math.fma %60, %97, %93 : vector<8xf32>
        vector.store %98, %21[%20] : memref<96xf32>, vector<8xf32>
        vector.store %99, %21[%28] : memref<96xf32>, vector<8xf32>
        vector.store %100, %21[%2] : memref<96xf32>, vector<8xf32>
        vector.store %101, %21[%29] : memref<96xf32>, vector<8xf32>
        %102 = arith.muli %65, %40 : index
        %103 = arith.addi %n0, %102 : index
        %104 = arith.minsi %103, %2 : index
        %105 = arith.divui %104, %28 : index
        %106 = arith.muli %65, %32 : index
        %107 = vector.broadcast %106 : index to vector<8xindex>
        %108 = arith.addi %63, %107 : vector<8xindex>
        %109 = arith.remui %104, %28 : index
        %110 = arith.cmpi ne, %109, %20 : index
        scf.for %111 = %20 to %30 step %6 {
          %112 = arith.muli %111, %2 : index
          %113 = vector.broadcast %111 : index to vector<8xindex>
          %114 = arith.addi %108, %113 : vector<8xindex>
          scf.for %115 = %20 to %105 step %6 {
            %116 = arith.muli %115, %28 : index
            %117 = arith.addi %112, %116 : index
            %118 = vector.load %21[%117] : memref<96xf32>, vector<8xf32>
            %119 = arith.muli %115, %2 : index
            %120 = vector.broadcast %119 : index to vector<8xindex>
            %121 = arith.addi %114, %120 : vector<8xindex>
            loop.scatter %out, %121, %61, %118
          }
          scf.if %110 {
            %122 = vector.create_mask %109 : vector<8xi1>
            %123 = arith.muli %105, %28 : index
            %124 = arith.addi %123, %112 : index
            %125 = vector.load %21[%124] : memref<96xf32>, vector<8xf32>
            %126 = vector.broadcast %30 : index to vector<8xindex>
            %127 = arith.muli %22, %126 : vector<8xindex>
            %128 = vector.broadcast %106 : index to vector<8xindex>
            %129 = arith.addi %127, %128 : vector<8xindex>
            %130 = arith.muli %105, %2 : index
            %131 = vector.broadcast %130 : index to vector<8xindex>
            %132 = arith.addi %129, %131 : vector<8xindex>
            %133 = vector.broadcast %111 : index to vector<8xindex>
            %134 = arith.addi %132, %133 : vector<8xindex>
            loop.scatter %out, %134, %122, %125
          } else {
          }
        }
      }
    }
    %135 = arith.constant 0 : i64
    loop.return %135
  }
  kern.kernel @reduction2 [n0] (%in0: memref<?xf32>, %out: memref<?xf32>, %n0: index, %task: index) tasks max((n0 - 1)/(832*max(16384/max(min(141*((n0 + 7)/8) + 16, 16384), 1), 1)) + 1, 0) {
    %0 = arith.constant -1 : index
    %1 = arith.addi %n0, %0 : index
    %2 = arith.constant 16384 : index
    %3 = arith.constant 7 : index
    %4 = arith.addi %n0, %3 : index
    %5 = arith.constant 8 : index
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
    %16 = arith.constant 832 : index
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
    %48 = arith.constant 831 : index
    %49 = arith.constant -832 : index
    %50 = loop.step : vector<8xindex>
    %51 = arith.constant 0xff800000 : f32
    %52 = arith.constant true
    %53 = arith.constant 2 : index
    %54 = arith.constant 1664 : index
    scf.if %32 {
      %55 = arith.muli %27, %0 : index
      %56 = arith.addi %31, %55 : index
      %57 = arith.addi %n0, %48 : index
      %58 = arith.divui %57, %16 : index
      %59 = vector.broadcast %51 : f32 to vector<8xf32>
      %60 = vector.broadcast %52 : i1 to vector<8xi1>
      %61 = vector.broadcast %53 : index to vector<8xindex>
      %62 = arith.muli %50, %61 : vector<8xindex>
      %63 = vector.broadcast %35 : f32 to vector<8xf32>
      %64 = vector.broadcast %12 : index to vector<8xindex>
      %65 = vector.broadcast %34 : f32 to vector<8xf32>
      %66 = vector.broadcast %36 : f32 to vector<8xf32>
      %67 = vector.broadcast %37 : f32 to vector<8xf32>
      %68 = vector.broadcast %38 : f32 to vector<8xf32>
      %69 = vector.broadcast %39 : f32 to vector<8xf32>
      %70 = vector.broadcast %40 : f32 to vector<8xf32>
      %71 = vector.broadcast %41 : i32 to vector<8xi32>
      %72 = vector.broadcast %42 : f32 to vector<8xf32>
      %73 = vector.broadcast %43 : f32 to vector<8xf32>
      %74 = vector.broadcast %44 : f32 to vector<8xf32>
      %75 = vector.broadcast %45 : f32 to vector<8xf32>
      %76 = vector.broadcast %46 : f32 to vector<8xf32>
      %77 = vector.broadcast %33 : f32 to vector<8xf32>
      %78 = vector.broadcast %47 : i32 to vector<8xi32>
      scf.for %79 = %21 to %56 step %12 {
        %80 = arith.addi %27, %79 : index
        %81 = arith.muli %80, %15 : index
        %82 = arith.muli %81, %0 : index
        %83 = arith.addi %58, %82 : index
        %84 = arith.minsi %83, %15 : index
        scf.for %85 = %21 to %84 step %12 {
          %86 = arith.addi %81, %85 : index
          %87 = arith.muli %86, %49 : index
          %88 = arith.addi %n0, %87 : index
          %89 = arith.minsi %88, %16 : index
          %90 = arith.divui %89, %5 : index
          %91 = arith.muli %86, %54 : index
          %92 = vector.broadcast %91 : index to vector<8xindex>
          %93 = arith.addi %62, %92 : vector<8xindex>
          scf.for %94 = %21 to %90 step %12 {
            %95 = arith.muli %94, %9 : index
            %96 = vector.broadcast %95 : index to vector<8xindex>
            %97 = arith.addi %93, %96 : vector<8xindex>
            %98 = loop.gather %in0, %97, %60, %63 : vector<8xf32>
            %99 = arith.maximumf %59, %98 : vector<8xf32>
            %100 = arith.addi %97, %64 : vector<8xindex>
            %101 = loop.gather %in0, %100, %60, %63 : vector<8xf32>
            %102 = arith.maximumf %99, %101 : vector<8xf32>
            %103 = arith.subf %98, %102 : vector<8xf32>
            %104 = loop.cmpf olt, %103, %65 : vector<8xi1>
            %105 = loop.select %104, %63, %103 : vector<8xf32>
            %106 = loop.cmpf olt, %66, %105 : vector<8xi1>
            %107 = loop.select %106, %66, %105 : vector<8xf32>
            %108 = math.fma %107, %67, %68 : vector<8xf32>
            %109 = arith.subf %108, %68 : vector<8xf32>
            %110 = math.fma %109, %69, %107 : vector<8xf32>
            %111 = math.fma %109, %70, %110 : vector<8xf32>
            %112 = arith.bitcast %108 : vector<8xf32> to vector<8xi32>
            %113 = arith.shrsi %112, %71 : vector<8xi32>
            %114 = math.fma %72, %111, %73 : vector<8xf32>
            %115 = math.fma %114, %111, %74 : vector<8xf32>
            %116 = math.fma %115, %111, %75 : vector<8xf32>
            %117 = math.fma %116, %111, %76 : vector<8xf32>
            %118 = math.fma %117, %111, %77 : vector<8xf32>
            %119 = arith.shli %113, %78 : vector<8xi32>
            %120 = arith.bitcast %119 : vector<8xi32> to vector<8xf32>
            %121 = arith.mulf %118, %120 : vector<8xf32>
            %122 = arith.subi %112, %113 : vector<8xi32>
            %123 = arith.shli %122, %78 : vector<8xi32>
            %124 = arith.bitcast %123 : vector<8xi32> to vector<8xf32>
            %125 = arith.mulf %121, %124 : vector<8xf32>
            %126 = loop.select %104, %63, %125 : vector<8xf32>
            %127 = arith.addf %63, %126 : vector<8xf32>
            %128 = arith.subf %101, %102 : vector<8xf32>
            %129 = loop.cmpf olt, %128, %65 : vector<8xi1>
            %130 = loop.select %129, %63, %128 : vector<8xf32>
            %131 = loop.cmpf olt, %66, %130 : vector<8xi1>
            %132 = loop.select %131, %66, %130 : vector<8xf32>
            %133 = math.fma %132, %67, %68 : vector<8xf32>
            %134 = arith.subf %133, %68 : vector<8xf32>
            %135 = math.fma %134, %69, %132 : vector<8xf32>
            %136 = math.fma %134, %70, %135 : vector<8xf32>
            %137 = arith.bitcast %133 : vector<8xf32> to vector<8xi32>
            %138 = arith.shrsi %137, %71 : vector<8xi32>
            %139 = math.fma %72, %136, %73 : vector<8xf32>
            %140 = math.fma %139, %136, %74 : vector<8xf32>
            %141 = math.fma %140, %136, %75 : vector<8xf32>
            %142 = math.fma %141, %136, %76 : vector<8xf32>
            %143 = math.fma %142, %136, %77 : vector<8xf32>
            %144 = arith.shli %138, %78 : vector<8xi32>
            %145 = arith.bitcast %144 : vector<8xi32> to vector<8xf32>
            %146 = arith.mulf %143, %145 : vector<8xf32>
            %147 = arith.subi %137, %138 : vector<8xi32>
            %148 = arith.shli %147, %78 : vector<8xi32>
            %149 = arith.bitcast %148 : vector<8xi32> to vector<8xf32>
            %150 = arith.mulf %146, %149 : vector<8xf32>
            %151 = loop.select %129, %63, %150 : vector<8xf32>
            %152 = arith.addf %127, %151 : vector<8xf32>
            %153 = arith.divf %77, %152 : vector<8xf32>
            scf.for %154 = %21 to %53 step %12 {
              %155 = vector.broadcast %154 : index to vector<8xindex>
              %156 = arith.addi %97, %155 : vector<8xindex>
              %157 = loop.gather %in0, %156, %60, %63 : vector<8xf32>
              %158 = arith.subf %157, %102 : vector<8xf32>
              %159 = loop.cmpf olt, %158, %65 : vector<8xi1>
              %160 = loop.select %159, %63, %158 : vector<8xf32>
              %161 = loop.cmpf olt, %66, %160 : vector<8xi1>
              %162 = loop.select %161, %66, %160 : vector<8xf32>
              %163 = math.fma %162, %67, %68 : vector<8xf32>
              %164 = arith.subf %163, %68 : vector<8xf32>
              %165 = math.fma %164, %69, %162 : vector<8xf32>
              %166 = math.fma %164, %70, %165 : vector<8xf32>
              %167 = arith.bitcast %163 : vector<8xf32> to vector<8xi32>
              %168 = arith.shrsi %167, %71 : vector<8xi32>
              %169 = math.fma %72, %166, %73 : vector<8xf32>
              %170 = math.fma %169, %166, %74 : vector<8xf32>
              %171 = math.fma %170, %166, %75 : vector<8xf32>
              %172 = math.fma %171, %166, %76 : vector<8xf32>
              %173 = math.fma %172, %166, %77 : vector<8xf32>
              %174 = arith.shli %168, %78 : vector<8xi32>
              %175 = arith.bitcast %174 : vector<8xi32> to vector<8xf32>
              %176 = arith.mulf %173, %175 : vector<8xf32>
              %177 = arith.subi %167, %168 : vector<8xi32>
              %178 = arith.shli %177, %78 : vector<8xi32>
              %179 = arith.bitcast %178 : vector<8xi32> to vector<8xf32>
              %180 = arith.mulf %176, %179 : vector<8xf32>
              %181 = loop.select %159, %63, %180 : vector<8xf32>
              %182 = arith.mulf %181, %153 : vector<8xf32>
              loop.scatter %out, %156, %60, %182
            }
          }
          %183 = arith.remui %89, %5 : index
          %184 = arith.cmpi ne, %183, %21 : index
          scf.if %184 {
            %185 = vector.create_mask %183 : vector<8xi1>
            %186 = vector.broadcast %51 : f32 to vector<8xf32>
            %187 = vector.broadcast %53 : index to vector<8xindex>
            %188 = arith.muli %50, %187 : vector<8xindex>
            %189 = arith.muli %90, %9 : index
            %190 = vector.broadcast %189 : index to vector<8xindex>
            %191 = arith.addi %188, %190 : vector<8xindex>
            %192 = vector.broadcast %91 : index to vector<8xindex>
            %193 = arith.addi %191, %192 : vector<8xindex>
            %194 = vector.broadcast %35 : f32 to vector<8xf32>
            %195 = loop.gather %in0, %193, %185, %194 : vector<8xf32>
            %196 = arith.maximumf %186, %195 : vector<8xf32>
            %197 = vector.broadcast %12 : index to vector<8xindex>
            %198 = arith.addi %193, %197 : vector<8xindex>
            %199 = loop.gather %in0, %198, %185, %194 : vector<8xf32>
            %200 = arith.maximumf %196, %199 : vector<8xf32>
            %201 = arith.subf %195, %200 : vector<8xf32>
            %202 = vector.broadcast %34 : f32 to vector<8xf32>
            %203 = loop.cmpf olt, %201, %202 : vector<8xi1>
            %204 = loop.select %203, %194, %201 : vector<8xf32>
            %205 = vector.broadcast %36 : f32 to vector<8xf32>
            %206 = loop.cmpf olt, %205, %204 : vector<8xi1>
            %207 = loop.select %206, %205, %204 : vector<8xf32>
            %208 = vector.broadcast %37 : f32 to vector<8xf32>
            %209 = vector.broadcast %38 : f32 to vector<8xf32>
            %210 = math.fma %207, %208, %209 : vector<8xf32>
            %211 = arith.subf %210, %209 : vector<8xf32>
            %212 = vector.broadcast %39 : f32 to vector<8xf32>
            %213 = math.fma %211, %212, %207 : vector<8xf32>
            %214 = vector.broadcast %40 : f32 to vector<8xf32>
            %215 = math.fma %211, %214, %213 : vector<8xf32>
            %216 = arith.bitcast %210 : vector<8xf32> to vector<8xi32>
            %217 = vector.broadcast %41 : i32 to vector<8xi32>
            %218 = arith.shrsi %216, %217 : vector<8xi32>
            %219 = vector.broadcast %42 : f32 to vector<8xf32>
            %220 = vector.broadcast %43 : f32 to vector<8xf32>
            %221 = math.fma %219, %215, %220 : vector<8xf32>
            %222 = vector.broadcast %44 : f32 to vector<8xf32>
            %223 = math.fma %221, %215, %222 : vector<8xf32>
            %224 = vector.broadcast %45 : f32 to vector<8xf32>
            %225 = math.fma %223, %215, %224 : vector<8xf32>
            %226 = vector.broadcast %46 : f32 to vector<8xf32>
            %227 = math.fma %225, %215, %226 : vector<8xf32>
            %228 = vector.broadcast %33 : f32 to vector<8xf32>
            %229 = math.fma %227, %215, %228 : vector<8xf32>
            %230 = vector.broadcast %47 : i32 to vector<8xi32>
            %231 = arith.shli %218, %230 : vector<8xi32>
            %232 = arith.bitcast %231 : vector<8xi32> to vector<8xf32>
            %233 = arith.mulf %229, %232 : vector<8xf32>
            %234 = arith.subi %216, %218 : vector<8xi32>
            %235 = arith.shli %234, %230 : vector<8xi32>
            %236 = arith.bitcast %235 : vector<8xi32> to vector<8xf32>
            %237 = arith.mulf %233, %236 : vector<8xf32>
            %238 = loop.select %203, %194, %237 : vector<8xf32>
            %239 = arith.addf %194, %238 : vector<8xf32>
            %240 = arith.subf %199, %200 : vector<8xf32>
            %241 = loop.cmpf olt, %240, %202 : vector<8xi1>
            %242 = loop.select %241, %194, %240 : vector<8xf32>
            %243 = loop.cmpf olt, %205, %242 : vector<8xi1>
            %244 = loop.select %243, %205, %242 : vector<8xf32>
            %245 = math.fma %244, %208, %209 : vector<8xf32>
            %246 = arith.subf %245, %209 : vector<8xf32>
            %247 = math.fma %246, %212, %244 : vector<8xf32>
            %248 = math.fma %246, %214, %247 : vector<8xf32>
            %249 = arith.bitcast %245 : vector<8xf32> to vector<8xi32>
            %250 = arith.shrsi %249, %217 : vector<8xi32>
            %251 = math.fma %219, %248, %220 : vector<8xf32>
            %252 = math.fma %251, %248, %222 : vector<8xf32>
            %253 = math.fma %252, %248, %224 : vector<8xf32>
            %254 = math.fma %253, %248, %226 : vector<8xf32>
            %255 = math.fma %254, %248, %228 : vector<8xf32>
            %256 = arith.shli %250, %230 : vector<8xi32>
            %257 = arith.bitcast %256 : vector<8xi32> to vector<8xf32>
            %258 = arith.mulf %255, %257 : vector<8xf32>
            %259 = arith.subi %249, %250 : vector<8xi32>
            %260 = arith.shli %259, %230 : vector<8xi32>
            %261 = arith.bitcast %260 : vector<8xi32> to vector<8xf32>
            %262 = arith.mulf %258, %261 : vector<8xf32>
            %263 = loop.select %241, %194, %262 : vector<8xf32>
            %264 = arith.addf %239, %263 : vector<8xf32>
            %265 = arith.divf %228, %264 : vector<8xf32>
            scf.for %266 = %21 to %53 step %12 {
              %267 = vector.broadcast %266 : index to vector<8xindex>
              %268 = arith.addi %193, %267 : vector<8xindex>
              %269 = loop.gather %in0, %268, %185, %194 : vector<8xf32>
              %270 = arith.subf %269, %200 : vector<8xf32>
              %271 = loop.cmpf olt, %270, %202 : vector<8xi1>
              %272 = loop.select %271, %194, %270 : vector<8xf32>
              %273 = loop.cmpf olt, %205, %272 : vector<8xi1>
              %274 = loop.select %273, %205, %272 : vector<8xf32>
              %275 = math.fma %274, %208, %209 : vector<8xf32>
              %276 = arith.subf %275, %209 : vector<8xf32>
              %277 = math.fma %276, %212, %274 : vector<8xf32>
              %278 = math.fma %276, %214, %277 : vector<8xf32>
              %279 = arith.bitcast %275 : vector<8xf32> to vector<8xi32>
              %280 = arith.shrsi %279, %217 : vector<8xi32>
              %281 = math.fma %219, %278, %220 : vector<8xf32>
              %282 = math.fma %281, %278, %222 : vector<8xf32>
              %283 = math.fma %282, %278, %224 : vector<8xf32>
              %284 = math.fma %283, %278, %226 : vector<8xf32>
              %285 = math.fma %284, %278, %228 : vector<8xf32>
              %286 = arith.shli %280, %230 : vector<8xi32>
              %287 = arith.bitcast %286 : vector<8xi32> to vector<8xf32>
              %288 = arith.mulf %285, %287 : vector<8xf32>
              %289 = arith.subi %279, %280 : vector<8xi32>
              %290 = arith.shli %289, %230 : vector<8xi32>
              %291 = arith.bitcast %290 : vector<8xi32> to vector<8xf32>
              %292 = arith.mulf %288, %291 : vector<8xf32>
              %293 = loop.select %271, %194, %292 : vector<8xf32>
              %294 = arith.mulf %293, %265 : vector<8xf32>
              loop.scatter %out, %268, %185, %294
            }
          } else {
          }
        }
      }
    }
    %295 = arith.constant 0 : i64
    loop.return %295
  }
  kern.kernel @map3 [n0] (%in0: memref<?xf32>, %out: memref<?xi8>, %n0: index, %task: index) tasks max((n0 - 1)/(13104*max(16384/max(min(4*((n0 + 3)/4) + 1, 16384), 1), 1)) + 1, 0) {
    %0 = arith.constant -1 : index
    %1 = arith.addi %n0, %0 : index
    %2 = arith.constant 16384 : index
    %3 = arith.constant 3 : index
    %4 = arith.addi %n0, %3 : index
    %5 = arith.constant 4 : index
    %6 = arith.divui %4, %5 : index
    %7 = arith.muli %6, %5 : index
    %8 = arith.constant 1 : index
    %9 = arith.addi %7, %8 : index
    %10 = arith.minsi %9, %2 : index
    %11 = arith.maxsi %10, %8 : index
    %12 = arith.divui %2, %11 : index
    %13 = arith.maxsi %12, %8 : index
    %14 = arith.constant 13104 : index
    %15 = arith.muli %13, %14 : index
    %16 = arith.maxsi %15, %8 : index
    %17 = arith.floordivsi %1, %16 : index
    %18 = arith.addi %17, %8 : index
    %19 = arith.constant 0 : index
    %20 = arith.maxsi %18, %19 : index
    %21 = arith.muli %task, %18 : index
    %22 = arith.addi %21, %0 : index
    %23 = arith.maxsi %20, %8 : index
    %24 = arith.floordivsi %22, %23 : index
    %25 = arith.addi %24, %8 : index
    %26 = arith.addi %18, %21 : index
    %27 = arith.addi %26, %0 : index
    %28 = arith.floordivsi %27, %23 : index
    %29 = arith.addi %28, %8 : index
    %30 = arith.cmpi ult, %25, %29 : index
    %31 = arith.constant 0.000000e+00 : f32
    %32 = arith.constant 13103 : index
    %33 = arith.constant 2 : index
    %34 = arith.constant -26208 : index
    %35 = arith.constant 26208 : index
    %36 = loop.step : vector<8xindex>
    %37 = arith.constant 8 : index
    scf.if %30 {
      %38 = arith.muli %25, %0 : index
      %39 = arith.addi %29, %38 : index
      %40 = arith.addi %n0, %32 : index
      %41 = arith.divui %40, %14 : index
      %42 = arith.muli %n0, %33 : index
      %43 = vector.broadcast %31 : f32 to vector<8xf32>
      scf.for %44 = %19 to %39 step %8 {
        %45 = arith.addi %25, %44 : index
        %46 = arith.muli %45, %13 : index
        %47 = arith.muli %46, %0 : index
        %48 = arith.addi %41, %47 : index
        %49 = arith.minsi %48, %13 : index
        scf.for %50 = %19 to %49 step %8 {
          %51 = arith.addi %46, %50 : index
          %52 = arith.muli %51, %34 : index
          %53 = arith.addi %42, %52 : index
          %54 = arith.minsi %53, %35 : index
          %55 = arith.divui %54, %37 : index
          %56 = arith.muli %51, %35 : index
          scf.for %57 = %19 to %55 step %8 {
            %58 = arith.muli %57, %37 : index
            %59 = arith.addi %56, %58 : index
            %60 = vector.load %in0[%59] : memref<?xf32>, vector<8xf32>
            %61 = loop.cmpf olt, %43, %60 : vector<8xi1>
            %62 = loop.extui %61 : vector<8xi8>
            vector.store %62, %out[%59] : memref<?xi8>, vector<8xi8>
          }
          %63 = arith.remui %54, %37 : index
          %64 = arith.cmpi ne, %63, %19 : index
          scf.if %64 {
            %65 = vector.create_mask %63 : vector<8xi1>
            %66 = arith.muli %55, %37 : index
            %67 = arith.addi %66, %56 : index
            %68 = vector.broadcast %31 : f32 to vector<8xf32>
            %69 = vector.maskedload %in0[%67], %65, %68 : memref<?xf32>, vector<8xi1>, vector<8xf32> into vector<8xf32>
            %70 = loop.cmpf olt, %68, %69 : vector<8xi1>
            %71 = loop.extui %70 : vector<8xi8>
            vector.maskedstore %out[%67], %65, %71 : memref<?xi8>, vector<8xi1>, vector<8xi8>
          } else {
          }
        }
      }
    }
    %72 = arith.constant 0 : i64
    loop.return %72
  }
  kern.kernel @reduction4 [n0] (%in0: memref<?xi8>, %out: memref<?xi64>, %n0: index, %task: index) tasks 1 {
    %0 = arith.constant 16384 : index
    %1 = arith.constant 5 : index
    %2 = arith.muli %n0, %1 : index
    %3 = arith.constant 3 : index
    %4 = arith.addi %2, %3 : index
    %5 = arith.constant 4 : index
    %6 = arith.divui %4, %5 : index
    %7 = arith.constant 1 : index
    %8 = arith.addi %6, %7 : index
    %9 = arith.divui %0, %8 : index
    %10 = arith.maxsi %9, %7 : index
    %11 = arith.muli %task, %10 : index
    %12 = arith.constant 0 : i64
    %13 = vector.broadcast %12 : i64 to vector<8xi64>
    %14 = loop.step : vector<8xindex>
    %15 = arith.constant 0 : index
    %16 = arith.divui %n0, %5 : index
    %17 = arith.constant 8 : index
    %18 = arith.constant 0 : i8
    %19 = vector.broadcast %18 : i8 to vector<8xi8>
    %20 = scf.for %21 = %15 to %16 step %7 iter_args(%22 = %13) -> (vector<8xi64>) {
      %23 = arith.muli %21, %17 : index
      %24 = vector.load %in0[%23] : memref<?xi8>, vector<8xi8>
      %25 = loop.cmpi ne, %24, %19 : vector<8xi1>
      %26 = loop.extui %25 : vector<8xi64>
      %27 = arith.addi %22, %26 : vector<8xi64>
      scf.yield %27 : vector<8xi64>
    }
    %28 = arith.remui %n0, %5 : index
    %29 = arith.constant 2 : index
    %30 = arith.muli %28, %29 : index
    %31 = arith.cmpi ne, %30, %15 : index
    %32 = scf.if %31 -> (vector<8xi64>) {
      %33 = vector.create_mask %30 : vector<8xi1>
      %34 = arith.muli %16, %17 : index
      %35 = vector.broadcast %18 : i8 to vector<8xi8>
      %36 = vector.maskedload %in0[%34], %33, %35 : memref<?xi8>, vector<8xi1>, vector<8xi8> into vector<8xi8>
      %37 = loop.cmpi ne, %36, %35 : vector<8xi1>
      %38 = loop.extui %37 : vector<8xi64>
      %39 = arith.addi %20, %38 : vector<8xi64>
      %40 = loop.select %33, %39, %20 : vector<8xi64>
      scf.yield %40 : vector<8xi64>
    } else {
      scf.yield %20 : vector<8xi64>
    }
    %41 = vector.reduction <add>, %32 : vector<8xi64> into i64
    %42 = arith.constant -1 : index
    %43 = arith.muli %11, %42 : index
    %44 = arith.addi %43, %7 : index
    %45 = arith.minsi %44, %10 : index
    scf.for %46 = %15 to %45 step %7 {
      memref.store %41, %out[%15] : memref<?xi64>
    }
    loop.return %12
  }
  kern.kernel @map5 [n0] (%out: memref<?xi64>, %n0: index, %task: index) tasks n0/(65536*max(16384/max(min(n0/8 + 2, 16384), 1), 1)) + 1 {
    %0 = arith.constant 16384 : index
    %1 = arith.constant 8 : index
    %2 = arith.divui %n0, %1 : index
    %3 = arith.constant 2 : index
    %4 = arith.addi %2, %3 : index
    %5 = arith.minsi %4, %0 : index
    %6 = arith.constant 1 : index
    %7 = arith.maxsi %5, %6 : index
    %8 = arith.divui %0, %7 : index
    %9 = arith.maxsi %8, %6 : index
    %10 = arith.muli %task, %9 : index
    %11 = arith.constant 0 : i64
    %12 = arith.constant 0 : index
    %13 = arith.constant -1 : index
    %14 = arith.muli %10, %13 : index
    %15 = arith.constant 65536 : index
    %16 = arith.divui %n0, %15 : index
    %17 = arith.addi %14, %16 : index
    %18 = arith.addi %17, %6 : index
    %19 = arith.minsi %18, %9 : index
    %20 = arith.constant -65536 : index
    %21 = loop.step : vector<8xindex>
    %22 = vector.broadcast %11 : i64 to vector<8xi64>
    scf.for %23 = %12 to %19 step %6 {
      %24 = arith.addi %10, %23 : index
      %25 = arith.muli %24, %20 : index
      %26 = arith.addi %n0, %25 : index
      %27 = arith.addi %26, %6 : index
      %28 = arith.minsi %27, %15 : index
      %29 = arith.divui %28, %1 : index
      %30 = arith.muli %24, %15 : index
      scf.for %31 = %12 to %29 step %6 {
        %32 = arith.muli %31, %1 : index
        %33 = arith.addi %30, %32 : index
        vector.store %22, %out[%33] : memref<?xi64>, vector<8xi64>
      }
      %34 = arith.remui %28, %1 : index
      %35 = arith.cmpi ne, %34, %12 : index
      scf.if %35 {
        %36 = vector.create_mask %34 : vector<8xi1>
        %37 = vector.broadcast %11 : i64 to vector<8xi64>
        %38 = arith.muli %29, %1 : index
        %39 = arith.addi %38, %30 : index
        vector.maskedstore %out[%39], %36, %37 : memref<?xi64>, vector<8xi1>, vector<8xi64>
      } else {
      }
    }
    loop.return %11
  }
  kern.kernel @routine6 [n0, n1] (%in0: memref<?xi8>, %out: memref<?xi64>, %n0: index, %n1: index, %task: index) tasks 1 {
    %0 = arith.constant 0 : index
    %1 = arith.constant -5 : index
    %2 = arith.muli %task, %1 : index
    %3 = arith.constant 1 : index
    %4 = arith.addi %2, %3 : index
    %5 = memref.alloca() {alignment = 64 : i64} : memref<1xi64>
    %6 = arith.constant 0 : i64
    %7 = arith.constant true
    %8 = arith.constant 2 : index
    %9 = arith.muli %n0, %8 : index
    %10 = arith.constant 0 : i8
    scf.for %11 = %0 to %4 step %3 {
      memref.store %6, %5[%0] : memref<1xi64>
      %12 = scf.while (%13 = %7, %14 = %0) : (i1, index) -> index {
        %15 = arith.cmpi slt, %14, %9 : index
        %16 = arith.andi %13, %15 : i1
        scf.condition(%16) %14 : index
      } do {
      ^bb0(%17: index):
        %18 = memref.load %5[%0] : memref<1xi64>
        %19 = arith.index_cast %17 : index to i64
        %20 = arith.index_cast %18 : i64 to index
        %21 = arith.minsi %20, %n1 : index
        %22 = arith.maxsi %21, %0 : index
        memref.store %19, %out[%22] : memref<?xi64>
        %23 = memref.load %5[%0] : memref<1xi64>
        %24 = memref.load %in0[%17] : memref<?xi8>
        %25 = arith.cmpi ne, %24, %10 : i8
        %26 = arith.extui %25 : i1 to i64
        %27 = arith.addi %23, %26 : i64
        memref.store %27, %5[%0] : memref<1xi64>
        %28 = arith.addi %17, %3 : index
        scf.yield %7, %28 : i1, index
      }
    }
    loop.return %6
  }
  kern.kernel @copy7 [n0, n1] (%in0: memref<?xi64>, %in1: memref<?xf32>, %out: memref<?xf32>, %n0: index, %n1: index, %task: index) tasks max((n1 - 1)/(32768*max(16384/max(min(4*((n1 + 7)/8), 16384), 1), 1)) + 1, 0) {
    %0 = arith.constant -1 : index
    %1 = arith.addi %n1, %0 : index
    %2 = arith.constant 16384 : index
    %3 = arith.constant 7 : index
    %4 = arith.addi %n1, %3 : index
    %5 = arith.constant 8 : index
    %6 = arith.divui %4, %5 : index
    %7 = arith.constant 4 : index
    %8 = arith.muli %6, %7 : index
    %9 = arith.minsi %8, %2 : index
    %10 = arith.constant 1 : index
    %11 = arith.maxsi %9, %10 : index
    %12 = arith.divui %2, %11 : index
    %13 = arith.maxsi %12, %10 : index
    %14 = arith.constant 32768 : index
    %15 = arith.muli %13, %14 : index
    %16 = arith.maxsi %15, %10 : index
    %17 = arith.floordivsi %1, %16 : index
    %18 = arith.addi %17, %10 : index
    %19 = arith.constant 0 : index
    %20 = arith.maxsi %18, %19 : index
    %21 = arith.muli %task, %18 : index
    %22 = arith.addi %21, %0 : index
    %23 = arith.maxsi %20, %10 : index
    %24 = arith.floordivsi %22, %23 : index
    %25 = arith.addi %24, %10 : index
    %26 = arith.addi %18, %21 : index
    %27 = arith.addi %26, %0 : index
    %28 = arith.floordivsi %27, %23 : index
    %29 = arith.addi %28, %10 : index
    %30 = arith.cmpi ult, %25, %29 : index
    %31 = arith.constant 32767 : index
    %32 = arith.constant -32768 : index
    %33 = loop.step : vector<8xindex>
    %34 = arith.constant 2 : index
    %35 = arith.constant true
    %36 = arith.constant 0.000000e+00 : f32
    %37 = arith.constant 0 : i64
    scf.if %30 {
      %38 = arith.muli %25, %0 : index
      %39 = arith.addi %29, %38 : index
      %40 = arith.addi %n1, %31 : index
      %41 = arith.divui %40, %14 : index
      %42 = arith.muli %n0, %34 : index
      %43 = arith.addi %42, %0 : index
      %44 = arith.maxsi %43, %19 : index
      %45 = vector.broadcast %44 : index to vector<8xindex>
      %46 = vector.broadcast %19 : index to vector<8xindex>
      %47 = vector.broadcast %35 : i1 to vector<8xi1>
      %48 = vector.broadcast %36 : f32 to vector<8xf32>
      scf.for %49 = %19 to %39 step %10 {
        %50 = arith.addi %25, %49 : index
        %51 = arith.muli %50, %13 : index
        %52 = arith.muli %51, %0 : index
        %53 = arith.addi %41, %52 : index
        %54 = arith.minsi %53, %13 : index
        scf.for %55 = %19 to %54 step %10 {
          %56 = arith.addi %51, %55 : index
          %57 = arith.muli %56, %32 : index
          %58 = arith.addi %n1, %57 : index
          %59 = arith.minsi %58, %14 : index
          %60 = arith.divui %59, %5 : index
          %61 = arith.muli %56, %14 : index
          scf.for %62 = %19 to %60 step %10 {
            %63 = arith.muli %62, %5 : index
            %64 = arith.addi %61, %63 : index
            %65 = vector.load %in0[%64] : memref<?xi64>, vector<8xi64>
            %66 = loop.index_cast %65 : vector<8xindex>
            %67 = arith.minsi %66, %45 : vector<8xindex>
            %68 = arith.maxsi %67, %46 : vector<8xindex>
            %69 = loop.gather %in1, %68, %47, %48 : vector<8xf32>
            vector.store %69, %out[%64] : memref<?xf32>, vector<8xf32>
          }
          %70 = arith.remui %59, %5 : index
          %71 = arith.cmpi ne, %70, %19 : index
          scf.if %71 {
            %72 = vector.create_mask %70 : vector<8xi1>
            %73 = arith.muli %60, %5 : index
            %74 = arith.addi %73, %61 : index
            %75 = vector.broadcast %37 : i64 to vector<8xi64>
            %76 = vector.maskedload %in0[%74], %72, %75 : memref<?xi64>, vector<8xi1>, vector<8xi64> into vector<8xi64>
            %77 = loop.index_cast %76 : vector<8xindex>
            %78 = vector.broadcast %44 : index to vector<8xindex>
            %79 = arith.minsi %77, %78 : vector<8xindex>
            %80 = vector.broadcast %19 : index to vector<8xindex>
            %81 = arith.maxsi %79, %80 : vector<8xindex>
            %82 = vector.broadcast %36 : f32 to vector<8xf32>
            %83 = loop.gather %in1, %81, %72, %82 : vector<8xf32>
            vector.maskedstore %out[%74], %72, %83 : memref<?xf32>, vector<8xi1>, vector<8xf32>
          } else {
          }
        }
      }
    }
    loop.return %37
  }
  kern.kernel @copy8 [n0] (%in0: memref<?xi64>, %in1: memref<?xf32>, %out: memref<?xf32>, %n0: index, %task: index) tasks 1 {
    %0 = memref.alloca() {alignment = 64 : i64} : memref<1xi64>
    %1 = arith.constant 0 : i64
    %2 = arith.constant 0 : index
    memref.store %1, %0[%2] : memref<1xi64>
    %3 = arith.constant 1260 : index
    %4 = arith.muli %task, %3 : index
    %5 = memref.load %in0[%2] : memref<?xi64>
    %6 = arith.cmpi slt, %5, %1 : i64
    %7 = arith.index_cast %n0 : index to i64
    %8 = arith.addi %5, %7 : i64
    %9 = arith.select %6, %8, %5 : i64
    %10 = arith.cmpi sle, %1, %9 : i64
    %11 = arith.cmpi slt, %9, %7 : i64
    %12 = arith.andi %10, %11 : i1
    %13 = arith.constant 1 : i64
    %14 = memref.load %0[%2] : memref<1xi64>
    %15 = arith.select %12, %14, %13 : i64
    memref.store %15, %0[%2] : memref<1xi64>
    %16 = arith.index_cast %9 : i64 to index
    %17 = arith.constant -1 : index
    %18 = arith.addi %n0, %17 : index
    %19 = arith.maxsi %18, %2 : index
    %20 = arith.minsi %16, %19 : index
    %21 = arith.maxsi %20, %2 : index
    %22 = arith.muli %4, %17 : index
    %23 = arith.constant 1 : index
    %24 = arith.addi %22, %23 : index
    %25 = loop.step : vector<2xindex>
    %26 = arith.constant 2 : index
    %27 = arith.muli %21, %26 : index
    %28 = vector.load %in1[%27] : memref<?xf32>, vector<2xf32>
    scf.for %29 = %2 to %24 step %23 {
      vector.store %28, %out[%2] : memref<?xf32>, vector<2xf32>
    }
    %30 = memref.load %0[%2] : memref<1xi64>
    loop.return %30
  }
  func.func @main(%x: memref<?xf32>, %row: memref<?xi64>, %0: index) -> (memref<?xf32>, index, index, memref<?xf32>, index, memref<?xf32>, index, index) attributes {inputs = ["x", "row"], outputs = ["y", "positive", "picked"], signature = (!kern.buffer<[n, 4], f32>, !kern.buffer<[1], i64>) -> (!kern.buffer<[n, 2], f32>, !kern.buffer<[v0], f32>, !kern.buffer<[1, 2], f32>)} {
    %1 = host.constant f32 [1.0, -1.0, 2.0, 0.0, 0.0, 3.0, -2.0, 1.0] bytes 32 : memref<?xf32>
    %2 = arith.constant 15 : index
    %3 = arith.addi %0, %2 : index
    %4 = arith.constant 16 : index
    %5 = arith.divui %3, %4 : index
    %6 = arith.constant 256 : index
    %7 = arith.muli %5, %6 : index
    %8 = arith.constant 7 : index
    %9 = arith.addi %0, %8 : index
    %10 = arith.constant 8 : index
    %11 = arith.divui %9, %10 : index
    %12 = arith.constant 64 : index
    %13 = arith.muli %11, %12 : index
    %14 = arith.addi %7, %13 : index
    %15 = arith.addi %14, %12 : index
    %16 = host.arena %15 : memref<?xi8>
    %17 = arith.constant 0 : index
    %18 = host.offset %16, %17 : memref<?xf32>
    %19 = arith.constant 15407 : index
    %20 = arith.addi %0, %19 : index
    %21 = arith.constant 15408 : index
    %22 = arith.divui %20, %21 : index
    host.launch @copy0 tasks %22 (%x, %18, %0) loc("MatMul->product")
    %23 = host.offset %16, %7 : memref<?xf32>
    %24 = arith.constant 30840 : index
    %25 = arith.divui %0, %24 : index
    %26 = arith.constant 1 : index
    %27 = arith.addi %25, %26 : index
    %28 = arith.minsi %5, %27 : index
    host.launch @contraction1 tasks %28 (%1, %18, %23, %0) loc("MatMul->product")
    %29 = arith.muli %0, %10 : index
    %30 = host.allocate %29 : memref<?xf32> loc("Softmax->y")
    %31 = arith.constant -1 : index
    %32 = arith.addi %0, %31 : index
    %33 = arith.constant 16384 : index
    %34 = arith.constant 141 : index
    %35 = arith.muli %11, %34 : index
    %36 = arith.addi %35, %4 : index
    %37 = arith.minsi %36, %33 : index
    %38 = arith.maxsi %37, %26 : index
    %39 = arith.divui %33, %38 : index
    %40 = arith.maxsi %39, %26 : index
    %41 = arith.constant 832 : index
    %42 = arith.muli %40, %41 : index
    %43 = arith.maxsi %42, %26 : index
    %44 = arith.floordivsi %32, %43 : index
    %45 = arith.addi %44, %26 : index
    %46 = arith.maxsi %45, %17 : index
    host.launch @reduction2 tasks %46 (%23, %30, %0) loc("Softmax->y")
    %47 = arith.constant 3 : index
    %48 = arith.addi %0, %47 : index
    %49 = arith.constant 4 : index
    %50 = arith.divui %48, %49 : index
    %51 = arith.muli %50, %49 : index
    %52 = arith.addi %51, %26 : index
    %53 = arith.minsi %52, %33 : index
    %54 = arith.maxsi %53, %26 : index
    %55 = arith.divui %33, %54 : index
    %56 = arith.maxsi %55, %26 : index
    %57 = arith.constant 13104 : index
    %58 = arith.muli %56, %57 : index
    %59 = arith.maxsi %58, %26 : index
    %60 = arith.floordivsi %32, %59 : index
    %61 = arith.addi %60, %26 : index
    %62 = arith.maxsi %61, %17 : index
    host.launch @map3 tasks %62 (%23, %16, %0) loc(fused["Reshape->all", "Greater->keep"])
    %63 = host.offset %16, %14 : memref<?xi64>
    host.launch @reduction4 tasks %26 (%16, %63, %0) loc("Compress->positive")
    %64 = memref.load %63[%17] : memref<?xi64>
    %65 = arith.index_cast %64 : i64 to index
    %66 = arith.constant 281474976710656 : index
    %67 = arith.minsi %65, %66 : index
    %68 = arith.maxsi %67, %17 : index
    %69 = arith.cmpi sle, %26, %0 : index
    host.check %69 else "node 'Gather->picked' (Gather): cannot index an axis of size 0" ()
    %70 = arith.constant 1.000000e+00 : f64
    %71 = arith.addi %68, %26 : index
    %72 = arith.index_cast %71 : index to i64
    %73 = arith.uitofp %72 : i64 to f64
    %74 = arith.mulf %70, %73 : f64
    %75 = arith.constant 0x4370000000000000 : f64
    %76 = arith.cmpf olt, %74, %75 : f64
    %77 = arith.muli %68, %10 : index
    %78 = arith.addi %77, %10 : index
    %79 = arith.constant 9223372036854775807 : index
    %80 = arith.select %76, %78, %79 : index
    %81 = host.allocate %80 : memref<?xi64> loc("Compress->positive")
    %82 = arith.divui %68, %10 : index
    %83 = arith.constant 2 : index
    %84 = arith.addi %82, %83 : index
    %85 = arith.minsi %84, %33 : index
    %86 = arith.maxsi %85, %26 : index
    %87 = arith.divui %33, %86 : index
    %88 = arith.maxsi %87, %26 : index
    %89 = arith.constant 65536 : index
    %90 = arith.muli %88, %89 : index
    %91 = arith.maxsi %90, %26 : index
    %92 = arith.divui %68, %91 : index
    %93 = arith.addi %92, %26 : index
    host.launch @map5 tasks %93 (%81, %68) loc("Compress->positive")
    host.launch @routine6 tasks %26 (%16, %81, %0, %68) loc("Compress->positive")
    %94 = arith.index_cast %68 : index to i64
    %95 = arith.uitofp %94 : i64 to f64
    %96 = arith.mulf %70, %95 : f64
    %97 = arith.cmpf olt, %96, %75 : f64
    %98 = arith.muli %68, %49 : index
    %99 = arith.select %97, %98, %79 : index
    %100 = host.allocate %99 : memref<?xf32> loc("Compress->positive")
    %101 = arith.addi %68, %31 : index
    %102 = arith.addi %68, %8 : index
    %103 = arith.divui %102, %10 : index
    %104 = arith.muli %103, %49 : index
    %105 = arith.minsi %104, %33 : index
    %106 = arith.maxsi %105, %26 : index
    %107 = arith.divui %33, %106 : index
    %108 = arith.maxsi %107, %26 : index
    %109 = arith.constant 32768 : index
    %110 = arith.muli %108, %109 : index
    %111 = arith.maxsi %110, %26 : index
    %112 = arith.floordivsi %101, %111 : index
    %113 = arith.addi %112, %26 : index
    %114 = arith.maxsi %113, %17 : index
    host.launch @copy7 tasks %114 (%81, %23, %100, %0, %68) loc(fused["Reshape->all", "Compress->positive"])
    host.release %81
    %115 = host.allocate %10 : memref<?xf32> loc("Gather->picked")
    host.launch @copy8 tasks %26 (%row, %23, %115, %0) errors ["node 'Gather->picked' (Gather): an index is out of range for an axis of size n"] loc("Gather->picked")
    func.return %30, %0, %83, %100, %68, %115, %26, %83 : memref<?xf32>, index, index, memref<?xf32>, index, memref<?xf32>, index, index
  }
}
