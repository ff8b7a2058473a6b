"""How a dataset lies in a folder or a bucket: its manifest and names, finding it, and publishing it."""
