"""Guess the dialect, the header and the types of CSV and TSV files."""
