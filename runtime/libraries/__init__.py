"""What compiled code leaves to libraries: patterns, Unicode, numbers as text, and images."""
