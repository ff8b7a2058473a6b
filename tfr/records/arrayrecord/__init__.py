"""The ArrayRecord container: separately compressed chunks of records, and an index at the end."""
