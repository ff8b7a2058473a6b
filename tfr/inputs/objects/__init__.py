"""Rows that are Python dicts: JSON, and the dicts that `tfr.write` spools."""
