"""Runs a program on an NVIDIA GPU, through the driver API of cuda-python."""
