"""`record_per`: make one record from all rows that share a value, wherever they are in the input."""
