// Each way to point at a line.
// RUN: stepwell opt %s --split-input-file --verify-diagnostics | FileCheck %s

// RUN: not stepwell opt %S/Inputs/wrong_text.mlir --verify-diagnostics 2>&1 | FileCheck %s --check-prefix=UNEXPECTED
// RUN: not stepwell opt %S/Inputs/wrong_line.mlir --verify-diagnostics 2>&1 | FileCheck %s --check-prefix=UNEXPECTED
// RUN: echo '%%a = sym.size n' | not stepwell opt --verify-diagnostics 2>&1 | FileCheck %s --check-prefix=UNEXPECTED
// UNEXPECTED: unexpected error: {{.*}}:1:1: 'sym.size': symbol 'n' is not bound here

// RUN: not stepwell opt %S/Inputs/not_produced.mlir --verify-diagnostics 2>&1 | FileCheck %s --check-prefix=MISSING
// MISSING: not_produced.mlir:1: expected error "not bound" was not produced

// RUN: not stepwell opt %S/Inputs/no_text.mlir --verify-diagnostics 2>&1 | FileCheck %s --check-prefix=NO-TEXT
// NO-TEXT: no_text.mlir:2:1: expected-error needs

%a = sym.size n  // expected-error {{symbol 'n' is not bound}}

// -----

// expected-error @below {{symbol 'n'}}
// expected-error @below {{is not bound}}
%a = sym.size n

// -----

%a = sym.size n
// expected-error @above {{symbol 'n' is not bound}}

// -----

// expected-error @+2 {{symbol 'n' is not bound}}
%a = sym.size 1
%b = sym.size n

// -----

%a = sym.size n
%b = sym.size 1
// expected-error @-2 {{symbol 'n' is not bound}}

// -----

// Only the parts without errors are printed.
// CHECK-NOT: %a = sym.size
// CHECK:     %valid = sym.size 3
%valid = sym.size 1 + 2
