"""What has to be known of all rows before any is written: vocabularies, and the splits of `stratify`."""
