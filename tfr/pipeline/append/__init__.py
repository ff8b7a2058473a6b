"""`--append`: convert only the input files that a dataset doesn't hold yet."""
