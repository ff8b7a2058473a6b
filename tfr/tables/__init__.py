"""Text files to Arrow arrays: finding files, dialects, scanning, cells and their types."""
