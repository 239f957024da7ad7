"""A model as a C library."""
