"""The schedules for NVIDIA GPUs. A task is a block of threads."""
