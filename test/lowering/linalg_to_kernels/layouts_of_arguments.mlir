// RUN: stepwell-opt %s -p bufferize --verify-diagnostics

// expected-error @below {{must be row-major here; a lin.generic can copy it}}
func.func @main(%x: !sym.tensor<[20], f32, block d0 by 8>) {
  func.return
}
