"""What to convert and how: the metadata file, and the options of one run."""
