"""The `lin` dialect: tensors defined element by element."""
