"""Cells of text as the values of each feature type."""
