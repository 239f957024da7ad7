"""The target for NVIDIA's GPUs."""
