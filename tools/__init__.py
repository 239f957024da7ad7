"""The command line, one file for each subcommand.

A subcommand imports the compiler inside the function that needs it, so that the others start fast.
"""
