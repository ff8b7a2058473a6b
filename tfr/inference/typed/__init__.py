"""Guesses for values that have types: those of JSON, Parquet, Arrow and NumPy."""
