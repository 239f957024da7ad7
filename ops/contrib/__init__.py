"""The ops of onnxruntime's own domain, `com.microsoft`."""
