%a = sym.size n
%b = sym.size 1  // expected-error {{symbol 'n' is not bound}}
