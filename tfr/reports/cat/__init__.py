"""`tfr cat`: records as JSON Lines, and their binary values as files."""
