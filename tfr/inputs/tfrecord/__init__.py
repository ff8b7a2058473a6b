"""Shards of TFRecords, from tfr or any other writer."""
