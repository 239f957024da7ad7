"""Ops that make, select or rearrange elements."""
