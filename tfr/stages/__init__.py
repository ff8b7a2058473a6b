"""What turns rows into other rows: splitting, shuffling and packing, and the counting that they need."""
