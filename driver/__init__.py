"""From IR to an artifact: the registry, the pipelines, LLVM's workers and the cache."""
