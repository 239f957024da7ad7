%a = sym.size 1  // expected-error {{not bound}}
