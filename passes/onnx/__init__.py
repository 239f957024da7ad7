"""Passes at the onnx level that all targets share."""
