"""NumPy's arrays as tables: `.npy` and `.npz` files, and a dict of arrays."""
