"""How a dataset is stored in a folder or a bucket: its manifest and file names, finding and publishing."""
