"""A dataset in a bucket."""
