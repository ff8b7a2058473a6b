"""`tfr inspect`: statistics and warnings, as text or as a page."""
