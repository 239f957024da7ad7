"""From kernels and their host function to loops and vectors for a CPU."""
