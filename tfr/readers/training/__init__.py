"""`tfr.batches` and `tfr.source`: NumPy arrays for any training loop, without TensorFlow."""
