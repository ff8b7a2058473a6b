"""Steps that need more than one row at a time: shuffle, split, dedup, group, pack and count."""
