"""Rewrites that only a GPU target needs. For a CPU they do nothing."""
