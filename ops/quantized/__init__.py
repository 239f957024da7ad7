"""Ops on tensors of a few bits."""
