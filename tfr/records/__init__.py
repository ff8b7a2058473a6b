"""Encode Arrow arrays as Examples, decode them, and store them in shards.

This package knows nothing about CSV or cloud storage.
"""
