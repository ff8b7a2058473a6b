"""Tables of any format as batches of features. A new format starts at base.py."""
