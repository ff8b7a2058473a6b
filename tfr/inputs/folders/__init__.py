"""What the folders that other tools write say of their files: which hold rows, and of which split."""
