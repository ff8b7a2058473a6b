"""Read tables of any format as batches of features. To add a format, start at base.py."""
