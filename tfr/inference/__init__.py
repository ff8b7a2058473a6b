"""`tfr init`: guess metadata from the files themselves."""
