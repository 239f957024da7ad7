"""The ways in which a CPU runs a kernel."""
