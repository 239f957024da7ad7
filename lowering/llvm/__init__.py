"""From the loops level to the text of LLVM IR."""
