"""Guess the columns of inputs whose values have types: JSON, Parquet, Arrow and NumPy."""
