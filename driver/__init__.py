"""Runs the pipelines, LLVM and the cache, to turn a model into an artifact."""
