"""Column types, and the parsers that turn cells into feature values."""
