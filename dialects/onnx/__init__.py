"""The `onnx` dialect: one op for each of the standard's, at the newest opset."""
