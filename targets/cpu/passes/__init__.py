"""The passes that only a CPU needs."""
