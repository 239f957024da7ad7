"""Kernels at the loops level, as text in upstream MLIR's dialects."""
