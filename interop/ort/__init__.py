"""onnxruntime's Python API, so that code which was written for it runs compiled."""
