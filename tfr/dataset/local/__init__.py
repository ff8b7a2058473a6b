"""A dataset in a local folder."""
