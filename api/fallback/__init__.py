"""Runs the nodes that cannot be compiled in onnxruntime."""
