"""Finished datasets, from tfr or any other tool: load, inspect, verify."""
