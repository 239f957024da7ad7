// RUN: stepwell-opt %s --split-input-file --verify-diagnostics

func.func @mixed_lanes(%a: vector<4xi32>) {
  // expected-error @below {{all vectors must have the same number of lanes}}
  %b = loop.sitofp %a : vector<8xf32>
  func.return
}

// -----

func.func @short_mask(%in: memref<?xf32>, %mask: vector<4xi1>, %padding: vector<8xf32>) {
  %lanes = loop.step : vector<8xindex>
  // expected-error @below {{all vectors must have the same number of lanes}}
  %v = loop.gather %in, %lanes, %mask, %padding : vector<8xf32>
  func.return
}

// -----

func.func @select_without_a_second_choice(%mask: vector<4xi1>, %a: vector<4xf32>) {
  // expected-error @below {{expected 3 operands}}
  %b = loop.select %mask, %a : vector<4xf32>
  func.return
}

// -----

func.func @integer_predicate_on_floats(%a: vector<4xf32>) {
  // expected-error @below {{oeq}}
  %b = loop.cmpf slt, %a, %a : vector<4xi1>
  func.return
}
