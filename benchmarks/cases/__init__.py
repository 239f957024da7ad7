"""The cases of `operators.py`. Each file's `CASES` has functions that give a model and inputs."""
