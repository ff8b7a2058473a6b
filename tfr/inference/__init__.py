"""Guess metadata from the input, for `tfr init` and for a run without a metadata file."""
