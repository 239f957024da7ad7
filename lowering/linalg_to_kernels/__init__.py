"""From generics on tensors to a host function that launches kernels on buffers."""
