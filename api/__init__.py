"""`stepwell.compile`: settings, the cache of whole models, variants and the fallback."""
