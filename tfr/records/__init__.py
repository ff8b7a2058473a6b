"""Arrow arrays to TFRecord bytes and back. Knows nothing of CSV or clouds."""
