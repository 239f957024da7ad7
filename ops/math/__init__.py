"""Arithmetic, products, reductions and transforms."""
