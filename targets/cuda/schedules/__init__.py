"""The ways in which a GPU runs a kernel."""
