"""Writes the loops level as the text of LLVM IR."""
