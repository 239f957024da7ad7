"""Loads and runs compiled models. Imports neither xdsl nor onnx."""
