"""Values that have a type already, as those of Parquet and JSON do."""
