%a = sym.size n  // expected-error {{symbol 'm' is not bound}}
