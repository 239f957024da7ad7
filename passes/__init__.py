"""Rewrites that stay within a level."""
