// Control flow, and a routine that clears elements up to the first negative one.
func.func @main(%count: !sym.tensor<[1], i64>, %x: !sym.tensor<[n], f32>) -> !sym.tensor<[v5], f32> {
  %kept = lin.routine [] (%out = %x) schedule #cpu.routine<share = 1> {
    %last = lin.variable : !kern.buffer<[], f32>
    %zero = arith.constant 0.0 : f32
    lin.for [k0 < n] {
      %element = lin.load %out[k0] : f32
      %is_negative = arith.cmpf olt, %element, %zero : f32
      lin.exit_if %is_negative
      lin.write %element, %last[]
      lin.write %zero, %out[k0]
    }
  }
  ctrl.bind [v0] = %count
  ctrl.let [v1] = min(v0, 10)
  ctrl.draw repeatable [v2]
  %ends, %text = ctrl.call [v8, v9] = "format_signed" [] (%count) : !sym.tensor<[v8], i64>, !sym.tensor<[v9], u8>
  %all = ctrl.loop v3 < v1 [v4 = n] (%so_far = %x) : !sym.tensor<[v4], f32> {
    %more = lin.concat(%so_far, %kept) axis 0 : !sym.tensor<[n + v4], f32>
    ctrl.yield(%more) [n + v4] while v2 mod 2
  }
  %y = ctrl.if v0 [v5] : !sym.tensor<[v5], f32> {
    ctrl.yield(%all) [v4]
  } else {
    ctrl.yield(%x) [n]
  }
  func.return %y : !sym.tensor<[v5], f32>
}
