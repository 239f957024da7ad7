"""Passes at the kernels level that all targets share."""
