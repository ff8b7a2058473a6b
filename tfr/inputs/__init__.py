"""Read tables of any format as batches of features. To add a format, see docs/architecture.md."""
