"""Passes that tidy IR at any level. No pipeline needs them: they are for `opt`."""
