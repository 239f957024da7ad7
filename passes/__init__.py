"""What a pass is, and the passes that all targets share."""
