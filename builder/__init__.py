"""Builds IR: scalars and the bodies of generics, and tensors on top of those."""
