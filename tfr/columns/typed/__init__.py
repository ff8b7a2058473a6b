"""Values that already have a type, as in Parquet and JSON."""
