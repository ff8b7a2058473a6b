"""Arrow arrays to Examples and back, and the containers that hold those. Knows nothing of CSV or clouds."""
