"""Where tasks run: in this process, in threads, in a pool, or on a Ray cluster."""
