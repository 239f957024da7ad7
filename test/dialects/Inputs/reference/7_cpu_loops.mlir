// A kernel for the CPU at the loops level, and the function that launches it.
kern.kernel @tour [] (%x: memref<?xf32>, %task: index) tasks 1 {
  %zero = arith.constant 0 : index
  %stack = loop.alloca : memref<4xf32>
  %scratch = loop.scratch %zero : memref<?xf32>
  %common = loop.common %zero : memref<?xf32>
  %earlier = loop.arrive : index
  loop.prefetch %x, %task
  %floats = vector.load %x[%zero] : memref<?xf32>, vector<4xf32>
  %lanes = loop.step : vector<4xindex>
  %numbers = loop.index_cast %lanes : vector<4xi32>
  %signed = loop.sitofp %numbers : vector<4xf32>
  %unsigned = loop.uitofp %numbers : vector<4xf32>
  %is_less = loop.cmpf olt, %floats, %signed : vector<4xi1>
  %chosen = loop.select %is_less, %floats, %unsigned : vector<4xf32>
  %whole = loop.fptosi %chosen : vector<4xi32>
  %natural = loop.fptoui %chosen : vector<4xi32>
  %mask = loop.cmpi eq, %whole, %natural : vector<4xi1>
  %gathered = loop.gather %x, %lanes, %mask, %floats : vector<4xf32>
  loop.scatter %scratch, %lanes, %mask, %gathered
  %many = vector.shuffle %whole, %whole [0, 1, 2, 3, 4, 5, 6, 7] : vector<4xi32>, vector<4xi32>
  %bytes = loop.trunci %many : vector<8xi8>
  %left = loop.extsi %bytes : vector<8xi16>
  %right = loop.extui %bytes : vector<8xi16>
  %pairs = loop.dot %left, %right : vector<4xi32>
  %narrow = loop.pair_dot %bytes, %bytes : vector<4xi16>
  %sums = vector.shuffle %pairs, %pairs [0, 1] : vector<4xi32>, vector<4xi32>
  %more = loop.sdot %sums, %bytes, %bytes : vector<2xi32>
  %most = loop.usdot %more, %bytes, %bytes : vector<2xi32>
  %products = loop.bfdot %floats, %left, %right : vector<4xf32>
  %work = arith.constant 100 : index
  loop.poll %work
  loop.count
  %passed = arith.constant 0 : i64
  loop.return %passed
}

func.func @main(%x: memref<?xf32>, %n: index) attributes {signature = (!kern.buffer<[n], f32>) -> ()} {
  %one = arith.constant 1 : index
  %bytes = arith.constant 64 : index
  %fits = arith.cmpi ule, %n, %bytes : index
  host.check %fits else "{} tokens are too many" (%n)
  %number = host.draw %fits : index
  %w = host.constant f32 [1.0, 2.0] bytes 8 : memref<?xf32>
  %arena = host.arena %bytes : memref<?xi8>
  %pixels, %sides, %length, %two = host.call "decode_image" ["RGB"] (%arena, %bytes) : memref<?xi8>, memref<?xi64>, index, index
  %start = arith.constant 0 : index
  %slot = host.offset %arena, %start : memref<?xf32>
  %block = host.allocate %n : memref<?xf32> loc("concat")
  %longer = host.extend %block, %bytes : memref<?xf32>
  host.launch @tour tasks %one (%slot)
  host.poll
  host.release %longer
  func.return
}
