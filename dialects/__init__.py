"""Ops, types, verifiers and builders."""
