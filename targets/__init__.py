"""What a target and a schedule are, and the built-in ones."""
