"""Analyses of IR. They answer questions and change nothing."""
