"""`tfr diff`: what changed between two datasets, beyond what chance would give."""
