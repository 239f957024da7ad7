"""Turns a float model into a standard 8-bit one."""
