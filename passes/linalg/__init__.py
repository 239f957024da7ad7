"""Passes at the linalg level that all targets share."""
