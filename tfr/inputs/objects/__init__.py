"""Rows that are Python dicts: JSON Lines, and the dicts that `tfr.write` spools."""
