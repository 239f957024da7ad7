// RUN: stepwell-opt %s --split-input-file --verify-diagnostics

func.func @value_without_a_field(%fits: i1, %n: index) {
  // expected-error @below {{for each of its values}}
  host.check %fits else "too long" (%n)
  func.return
}

// -----

func.func @named_field(%fits: i1, %n: index) {
  // expected-error @below {{for each of its values}}
  host.check %fits else "{n} is too long" (%n)
  func.return
}

// -----

func.func @size_that_is_no_index(%bytes: f32) {
  // expected-error @below {{index}}
  %a = host.allocate %bytes : memref<?xf32>
  func.return
}
