"""Tables in Arrow's types: Parquet and Arrow files, and a pandas DataFrame."""
