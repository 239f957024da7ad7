"""Runs the definitions of a graph's nodes on a builder."""
