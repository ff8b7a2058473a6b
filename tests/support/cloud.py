"""Fixtures for GCS on loopback."""
