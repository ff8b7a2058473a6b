"""Read a dataset into TensorFlow, NumPy, Arrow or pandas."""
