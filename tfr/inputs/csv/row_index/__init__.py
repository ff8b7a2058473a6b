"""Count the rows of all files and note where they start, so that any range can be read alone."""
