"""Benchmarks of tfr: run `python -m benchmarks --help` from the project root."""
