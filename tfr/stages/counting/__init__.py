"""Passes that count over all rows before any is written: for `fit`, `stratify` and `max_missing`."""
