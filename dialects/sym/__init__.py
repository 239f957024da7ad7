"""The `sym` dialect: symbolic sizes, and the tensor type and constants that are built on them."""
