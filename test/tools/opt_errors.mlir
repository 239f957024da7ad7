// RUN: not stepwell opt %s -p fuze 2>&1 | FileCheck %s --check-prefix=NAME
// RUN: not stepwell opt %s --print-ir-after fuze 2>&1 | FileCheck %s --check-prefix=NAME
// NAME: error: there is no pass named 'fuze'; see stepwell opt --list-passes

// RUN: echo '%%a = sym.size 1' | not stepwell opt -p 'fuse{tile=false}' 2>&1 | FileCheck %s --check-prefix=OPTION
// OPTION: error: bad option in 'fuse{tile=false}'

// RUN: echo '%%a = sym.size 1' | not stepwell opt -p 'linalg-to-kernels{tile=false}' 2>&1 | FileCheck %s --check-prefix=PIPELINE
// PIPELINE: no pass of linalg-to-kernels takes 'tile'

// RUN: not stepwell opt %s -p 'fuse{' 2>&1 | FileCheck %s --check-prefix=SYNTAX
// SYNTAX: error: cannot read the passes 'fuse{'

// RUN: echo '%%a = sym.size 1' | not stepwell opt --target gpu 2>&1 | FileCheck %s --check-prefix=TARGET
// TARGET: error: unknown target 'gpu'; the targets are cpu, cpu:x86-64, cpu:x86-64-v2

// Lines count from the top of the file, also in a later part of it.
// RUN: not stepwell opt %s --split-input-file 2>&1 | FileCheck %s --check-prefix=PARSE
// PARSE:      opt_errors.mlir:27:19: expected a size
// PARSE-NEXT: %b = sym.size 2 * / 3
// PARSE-NEXT: ^

%a = sym.size 1

// -----

%b = sym.size 2 * / 3
