"""Name the files of a dataset, and put them in place so that a kill never loses one."""
